"""A copy of examples/dbt, run by a real dbt.

`DBT_VENV=... python -m tests.e2e.dbt` writes tests/data/dbt, the trimmed recording that `make test` uses.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.installation import DATA

EXAMPLE = Path(__file__).parents[2] / "examples" / "dbt"
_LEFT_OUT = {
    *("macros", "docs", "child_map", "user_id", "root_path", "created_at", "checksum", "raw_code", "stats"),
    *("unrendered_config", "compiled_path", "build_path", "_producer", "_schemaURL", "dataSource"),
    *("dbt_run", "dbt_version", "processing_engine"),
}


class Shop:
    def __init__(self, directory):
        self.folder = directory / "shop"
        shutil.copytree(EXAMPLE, self.folder, ignore=shutil.ignore_patterns("target", "logs", "*.duckdb"))
        self.environment = {
            "PATH": f"{Path(os.environ['DBT_VENV']).absolute()}/bin:{os.defpath}",
            "HOME": str(directory),
            "DO_NOT_TRACK": "1",
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
            "DBT_VERSION_CHECK": "false",
        }

    def send_to(self, **transport):
        (self.folder / "openlineage.yml").write_text(json.dumps({"transport": transport}))

    def run(self, *command, input=""):
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, input=input, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def build(self, structured_logs):
        self.run("dbt-ol", "build", *(["--consume-structured-logs"] if structured_logs else []))

    def python(self, program, given=None):
        """Runs it where dbt is installed. JSON goes in and out."""
        return json.loads(self.run("python", "-c", program, input=json.dumps(given)))


def record(shop):
    for mode in "default", "structured-logs":
        sent = shop.folder / f"{mode}.jsonl"
        shop.send_to(type="file", log_file_path=str(sent), append=True)
        shop.build(mode == "structured-logs")
        events = [_trimmed(json.loads(line)) for line in sent.read_text().splitlines()]
        kept = [event for event in events if event["eventType"] != "START" and ".sql." not in event["job"]["name"]]
        (DATA / "dbt" / sent.name).write_text("".join(json.dumps(event) + "\n" for event in kept))
    shop.run("dbt", "docs", "generate")
    for name in "manifest.json", "catalog.json":
        artifact = _trimmed(json.loads((shop.folder / "target" / name).read_text()))
        (DATA / "dbt" / name).write_text(json.dumps(artifact) + "\n")


def _trimmed(value):
    if isinstance(value, dict):
        return {key: _trimmed(each) for key, each in value.items() if key not in _LEFT_OUT}
    if isinstance(value, list):
        return [_trimmed(each) for each in value]
    # A fixed day, so that no machine's clock finds the events in its future.
    return re.sub(r"^\d{4}-\d\d-\d\dT", "2026-01-05T", value) if isinstance(value, str) else value


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Shop(Path(scratch)))
