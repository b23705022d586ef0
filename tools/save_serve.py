"""Saves a release's `serve` directory, some of its answers, and its public names. Run it after tools/save_release.py.

.venv/bin/python -m tools.save_serve ../released COMMIT
"""

import json
import lzma
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import click

from streamlineage.kafka.cluster import Cluster
from streamlineage.local.broker import LocalBroker
from tests.support.installation import DATA, Installation
from tests.upgrade.restoring import restore_topics
from tests.upgrade.saved import PREFIX, load
from tools.save_release import pack_directory

_EVERY = 5


@click.command()
@click.argument("checkout", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.argument("release")
def main(checkout, release):
    """Run the `serve` of CHECKOUT on the topics in tests/data/RELEASE, and write its files there."""
    saved = load(release)
    with (
        TemporaryDirectory() as folder,
        LocalBroker(Path(folder, "kafka")) as broker,
        Installation(Cluster(broker.address, PREFIX), Path(folder)) as lineage,
    ):
        lineage.environment["PYTHONPATH"] = str(checkout / "src")
        names = subprocess.check_output([sys.executable, "-m", "tests.upgrade.surface"], env=lineage.environment)
        (DATA / release / "surface.txt.xz").write_bytes(lzma.compress(names))
        restore_topics(saved, lineage.cluster)
        serve = lineage.server("serve", "serve", "--run-retention", saved.settings["run_retention"]).ready()
        answers = dict(_answers(serve))
        assert serve.stop() == 0
        (serve.state_dir / "answers.json").write_text(json.dumps(answers))
        pack_directory(serve.state_dir, DATA / release / "serve.tar.xz")


def _answers(serve):
    """Those that do not depend on the clock: every node in a search, and the details and runs of some."""

    def asked(route, **parameters):
        status, text = serve.get(path := f"/api/v1/{route}?{urlencode(parameters)}")
        assert status == 200, text
        return path, json.loads(text)

    yield (everything := asked("search", limit=1000, include_dropped="true"))
    for node in everything[1]["items"][::_EVERY]:
        name = {field: node[field] for field in ("namespace", "name")}
        yield asked(node["type"], **name)
        yield asked("runs", type=node["type"], limit=1000, **name)


if __name__ == "__main__":
    main()
