"""What programs and operators had of a release's read side is still there."""

import json
import lzma
import tarfile

import pytest

from tests.support.installation import DATA
from tests.upgrade.restoring import restore_topics
from tests.upgrade.saved import RELEASES, load, with_fields_of
from tests.upgrade.surface import surface


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.slow
def test_every_released_name_flag_route_and_field_is_still_there(release):
    released = set(lzma.decompress((DATA / release / "surface.txt.xz").read_bytes()).decode().splitlines())
    assert len(released) > 1000
    assert sorted(released - surface()) == []


def differing(released, answer, field=""):
    """Yields where two answers differ. The release lacked `updated_at` for what has runs but no current edge."""
    if isinstance(released, dict) and isinstance(answer, dict) and released.keys() == answer.keys():
        for name in released:
            yield from differing(released[name], answer[name], name)
    elif isinstance(released, list) and isinstance(answer, list) and len(released) == len(answer):
        for pair in zip(released, answer, strict=True):
            yield from differing(*pair, field)
    elif released != answer and not (field == "updated_at" and released is None):
        yield field, released, answer


@pytest.mark.parametrize("release", RELEASES)
def test_serve_opens_the_releases_directory_and_gives_its_answers(lineage, release):
    saved, directory = load(release), lineage.directory / "serve"
    restore_topics(saved, lineage.cluster)
    with tarfile.open(DATA / release / "serve.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    audit_log, answers = directory / "serve/audit.jsonl", json.loads((directory / "answers.json").read_text())
    entries = audit_log.read_text()
    assert entries
    assert list(directory.glob("serve/runs/MANIFEST*"))

    serve = lineage.server("serve", "serve", "--run-retention", saved.settings["run_retention"]).ready()
    for path, released in answers.items():
        answer = with_fields_of(released, json.loads(serve.get(path)[1]))
        assert not list(differing(released, answer)), path
    assert audit_log.read_text().startswith(entries)
    assert len(audit_log.read_text().splitlines()) == len(entries.splitlines()) + len(answers)
    assert not (directory / "serve/runs").exists()
    assert "WARNING" not in serve.log
    assert "ERROR" not in serve.log
