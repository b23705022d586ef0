import gzip

import orjson
import pytest
from click.testing import CliRunner

from streamlineage import Graph
from streamlineage.cli.main import streamlineage
from streamlineage.errors import StreamlineageError
from streamlineage.reading.files.backups import check_backup
from tests.support.carrying import backup_of
from tests.support.events import complete, encode
from tests.support.installation import DATA, replayed
from tests.support.memory import InMemory
from tests.upgrade.saved import differences

PREFIXING = {"dataset_rewrites": [{"pattern": "^", "replacement": "prod."}]}


def backup(**settings):
    graph = InMemory(**settings)
    graph.process([complete("r1", inputs=["a"], outputs=["b"])])
    return b"".join(line + b"\n" for line in backup_of(graph, True))


def run(*arguments, input=None):
    return CliRunner().invoke(streamlineage, list(map(str, arguments)), input, catch_exceptions=False)


def test_a_backups_rules_apply_to_the_other_files_in_any_order(tmp_path):
    saved, later = tmp_path / "backup.jsonl.gz", tmp_path / "later.jsonl"
    saved.write_bytes(gzip.compress(backup(names=PREFIXING)))
    later.write_bytes(encode(complete("r1", job="next", inputs=["b"], outputs=["c"])))
    assert Graph.from_files([later, saved]).downstream("prod.a")[-1].node.name == "prod.c"
    assert "prod.c" in run("downstream", "a", "--from", later, "--from", "-", input=backup(names=PREFIXING)).stdout
    assert "the backup's own rules are used" in run("replay", saved, "--default-namespace", "other").stderr
    with pytest.raises(StreamlineageError, match="other rules than the backup before it"):
        run("replay", saved, "-", input=backup())


@pytest.mark.parametrize("name", ["cut.jsonl", "cut.jsonl.gz", "-"])
def test_a_backup_that_is_cut_anywhere_is_refused(tmp_path, name):
    whole = gzip.compress(backup()) if name.endswith(".gz") else backup()
    for end in 100, len(whole) // 2, whole.rindex(b"\n", 0, -1) + 1 if name == "cut.jsonl" else -9, -2:
        (tmp_path / name).write_bytes(whole[:end])
        with pytest.raises(StreamlineageError, match=r"cut short|cannot read"):
            run("replay", name if name == "-" else tmp_path / name, input=whole[:end])


def test_a_backup_saved_with_other_line_ends_reads_the_same():
    assert run("replay", "-", input=b"\xef\xbb\xbf" + backup().replace(b"\n", b"\r\n\r\n")).stdout == (
        run("replay", "-", input=backup()).stdout
    )


def test_a_stored_backup_of_format_1_gives_the_graph_that_it_was_made_of():
    lines = gzip.decompress((DATA / "backup-1/backup.jsonl.gz").read_bytes()).splitlines()
    expected = orjson.loads(gzip.decompress((DATA / "backup-1/graph.json.gz").read_bytes()))
    graph = replayed(lines, **check_backup(lines, "the backup").settings)
    stored = {topic: {key.encode(): orjson.dumps(each) for key, each in expected[topic].items()} for topic in expected}
    assert not differences(stored, graph)
