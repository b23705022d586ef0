import gzip
import json
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from streamlineage.cli.main import streamlineage
from tests.support.installation import COMMAND, environment

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "examples" / "events.jsonl"
GOOD = '{"job": "export", "finished_at": "2025-03-04T02:00:00Z", "inputs": ["orders"]}\n'


@pytest.fixture
def command(tmp_path):
    def run(*arguments, input="", status=0):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            input=input,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=environment(),
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_first_steps_show_the_edges_of_the_sample(command):
    done = command("replay", SAMPLE)
    assert len(done.stdout.splitlines()) == 5
    assert done.stdout in (ROOT / "docs/start.md").read_text()
    assert done.stderr == "read 7 events: 6 accepted, 1 duplicate\n"


@pytest.mark.parametrize(
    ("show", "header", "cell", "field", "values"),
    [
        ("edges", "KIND", "postgres://db:5432/carts", "kind", ["read", "read", "write", "write"]),
        ("runs", "JOB", "2025-03-04T03:01:00Z", "state", ["COMPLETE"] * 3),
        ("columns", "JOB", "orders.amount (DIRECT AGGREGATION)", "column", ["total"]),
        ("dead-letters", "FILE", "not-json", "offset", [2]),
    ],
)
def test_each_topic_in_each_format(command, show, header, cell, field, values):
    arguments = "replay", SAMPLE, "-", "--show", show
    table = command(*arguments, input="\n{broken\n").stdout
    assert table.startswith(header)
    assert cell in table
    assert len(table.splitlines()) == len(values) + 1
    lines = command(*arguments, "--format", "jsonl", input="\n{broken\n")
    assert [record[field] for record in records(lines)] == values


def test_an_array_and_gzip_give_the_same_edges(command, tmp_path):
    (tmp_path / "array.json").write_text(json.dumps(list(map(json.loads, SAMPLE.read_text().splitlines())), indent=2))
    (tmp_path / "lines.jsonl.gz").write_bytes(gzip.compress(SAMPLE.read_bytes()))
    assert command("replay", "array.json").stdout == command("replay", "lines.jsonl.gz").stdout != ""


def test_no_events_print_no_data(command):
    done = command("replay", "-")
    assert (done.stdout, done.stderr) == ("", "no edges\nread 0 events\n")


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--strict"], 1)])
def test_a_bad_event_is_named_and_fails_only_a_strict_replay(command, flags, status):
    done = command("replay", "-", *flags, input=GOOD + "{broken\n", status=status)
    assert "default/export" in done.stdout
    assert done.stderr.startswith("-:2: not-json: ")
    assert ("error: 1 event could not be used" in done.stderr) == bool(status)


def test_a_strict_replay_passes_good_events(command):
    assert "default/export" in command("replay", "-", "--strict", input=GOOD).stdout


@pytest.mark.parametrize(("name", "words"), [("gone.jsonl", "there is no file gone.jsonl"), (".", ". is a folder")])
def test_what_is_no_file_stops_it_before_any_output(command, name, words):
    done = command("replay", SAMPLE, name, status=1)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    assert line.startswith(f"error: {words}")


def test_control_characters_are_escaped_in_a_table_and_kept_in_json(command):
    name = "[red]a\x1b[2J\n\u202eb"
    event = json.dumps({"job": name, "run_id": "1", "inputs": ["orders"]})
    assert r"default/[red]a\x1b[2J\n\u202eb" in command("replay", "-", input=event).stdout
    (edge,) = records(command("replay", "-", "--format", "jsonl", input=event))
    assert edge["target"]["name"] == name


def test_the_example_settings_rename_and_collapse(command):
    inputs = [{"namespace": "bigquery", "name": "visits_20250304"}, "orders__dbt_tmp"]
    event = json.dumps({"job": "export", "run_id": "1", "inputs": inputs})
    flags = "--from", "-", "--config", ROOT / "examples/streamlineage.toml", "--format", "jsonl"
    assert [each["name"] for each in records(command("upstream", "export", *flags, input=event))] == ["visits"]


def test_version(command):
    assert command("--version").stdout == f"streamlineage {version('streamlineage')}\n"


def test_help_lists_every_command_with_a_whole_sentence(command):
    lines = command("--help").stdout.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in lines] == sorted(streamlineage.commands)
    assert not [line for line in lines if line.endswith("...")]
