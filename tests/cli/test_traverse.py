import csv
import json

import pytest
from click.testing import CliRunner

from streamlineage import StreamlineageError
from streamlineage.cli import traverse
from tests.graph.building import dropped, ran, write_events
from tests.support.events import dataset, input_field, transformation

HOSTILE = "=1+1\x1b[31m"


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs in this process, with logging left alone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)
    hashed = {"h": [input_field("a", "email", transformation("DIRECT", None, True))]}
    file = write_events(
        tmp_path / "events.jsonl",
        ran("load", 1, ["a"], [dataset("b", schema=["h"], columns=hashed)]),
        ran("export", 2, ["b"], [HOSTILE, "tmp"]),
        ran("b", 2, [dataset("a", "db://other")]),
        dropped("tmp", 3),
    )

    def run(name, *arguments):
        arguments = [*arguments, "--from", str(file), "--stale-after", "5000w"]
        done = CliRunner().invoke(getattr(traverse, name), arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done

    return run


def records(done, *fields):
    return [tuple(json.loads(line)[field] for field in fields) for line in done.stdout.splitlines()]


def test_one_record_a_node(command):
    done = command("downstream", "a", "--namespace", "db://wh", "--format", "jsonl", "--depth", "3")
    assert records(done, "type", "namespace", "name", "depth", "confidence") == [
        ("job", "sched", "load", 1, "observed"),
        ("dataset", "db://wh", "b", 2, "observed"),
        ("job", "sched", "export", 3, "observed"),
    ]
    assert "column" not in done.stdout


def test_a_column(command):
    done = command("downstream", "db://wh/a", "--column", "EMAIL", "--format", "jsonl")
    assert records(done, "name", "column", "masked", "may_be_affected")[1:] == [
        ("b", "h", True, False),
        ("export", None, True, True),
        (HOSTILE, None, True, True),
    ]


def test_a_misspelt_column_does_not_pass_for_an_unused_one(command):
    with pytest.raises(StreamlineageError, match="no known column 'emial': it has email"):
        command("downstream", "db://wh/a", "--column", "emial")
    assert "no known column 'g': it has h" in command("downstream", "b", "--column", "g").stderr


def test_the_default_is_a_tree(command):
    assert command("upstream", "b", "--type", "dataset").stdout == "db://wh/b\n└─ job sched/load\n   └─ db://wh/a\n"


def test_dropped_and_inactive(command):
    assert "tmp" not in command("downstream", "export").stdout
    assert "db://wh/tmp  (dropped)" in command("downstream", "export", "--include-dropped").stdout
    assert "nothing is known downstream" in command("downstream", "export", "--active-within", "1s").stderr


@pytest.mark.parametrize("format", ["tree", "table", "mermaid", "dot"])
def test_control_characters_are_shown_not_sent(command, format):
    printed = command("downstream", "export", "--format", format).stdout
    assert "x1b" in printed
    assert "\x1b" not in printed


def test_a_name_stays_text_in_a_spreadsheet(command):
    [row] = csv.DictReader(command("downstream", "export", "--format", "csv").stdout.splitlines())
    assert (row["name"], row["depth"], row["dropped"]) == ("'" + HOSTILE, "1", "false")


def test_path(command):
    assert command("path", "load", "tmp").stdout.splitlines() == [
        "job sched/load",
        "→ db://wh/b",
        "→ job sched/export",
        "→ db://wh/tmp  (dropped)",
    ]
    with pytest.raises(StreamlineageError, match="there is one the other way"):
        command("path", "tmp", "load")


def test_an_ambiguous_name(command):
    with pytest.raises(StreamlineageError, match="dataset db://other/a, dataset db://wh/a"):
        command("upstream", "a")
