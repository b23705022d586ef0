"""The commands on files, and the routes, which must agree with them."""

import json

import pytest
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from streamlineage.records.times import micros
from tests.support.events import at, complete, described, encode, input_field, parent_run
from tests.support.serving import Served


def load(run_id, time, source, columns, code):
    output = described("t", schema=columns, columns={"id": [input_field(source, "id")]})
    return complete(run_id, time, inputs=[source], outputs=[output], code_version=code)


EVENTS = [
    complete("f1", 0, job="fill", inputs=["raw"], outputs=["new"]),
    load("r1", 1, "old", ["id"], "v1"),
    load("r2", 2, "old", ["id"], "v1"),
    load("r3", 5, "new", ["id", "name"], "v2"),
    complete("p1", 6, job="report", inputs=["t"], outputs=["kpi"]),
    load("r4", 7, "new", ["id", "name"], "v2"),
]


@pytest.fixture
def ask(monkeypatch):
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)

    def ask(*words, events=EVENTS[::-1], format="json"):
        given = b"\n".join(map(encode, events))
        done = CliRunner().invoke(streamlineage, [*words, "--from", "-", "--format", format], input=given)
        assert done.exit_code == 0, (done.output, done.exception)
        return json.loads(done.stdout) if format == "json" else done.stdout

    return ask


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("served"), EVENTS) as served, served.client:
        yield served


def brief(rows):
    return [(row["time"], row["kind"], row["action"], row["dataset"]["name"], row["detail"]) for row in rows]


def test_diff_around_a_dataset_has_its_writers_new_source_whatever_the_order_in_the_file(ask, served):
    rows = ask("diff", "t", "--since", "r2", "--until", "r3")["rows"]
    assert sorted(row[1:] for row in brief(rows)) == [
        ("column", "updated", "t", "-old.id, +new.id"),
        ("read", "added", "new", ""),
        ("read", "removed", "old", ""),
        ("schema", "updated", "t", "+name"),
    ]
    assert brief(served.get("diff", name="t", since="r2", until="r3").json()["items"]) == brief(rows)
    assert brief(served.get("diff", since=at(2)).json()["items"]) == brief(ask("diff", "--since", at(2))["rows"])


def test_diff_gives_a_drop_its_own_cause_and_doubts_a_period_to_come(ask):
    events = [
        complete("made", 0, outputs=["t"]),
        complete("renamed", 1, job="migrate", outputs=[described("u", renamed_from="t")]),
        complete("dropped", 2, job="migrate", outputs=[described("u", operation="DROP")]),
    ]
    found, ahead = (ask("diff", "--since", since, events=events) for since in ("made", "2199-01-01"))
    causes = {row["dataset"]["name"]: row["cause"]["run_id"] for row in found["rows"] if row["kind"] == "lifecycle"}
    assert causes == {"t": "renamed", "u": "dropped"}
    assert ["future" in [spot["kind"] for spot in each["blind_spots"]] for each in (found, ahead)] == [False, True]


def test_history_lists_each_change_in_order(ask, served):
    rows = brief(ask("history", "old")["rows"])
    assert rows == [(at(1), "read", "added", "old", ""), (at(5), "read", "removed", "old", "")]
    assert brief(served.get("history", name="old", newest_first=True).json()["items"]) == rows[::-1]


@pytest.mark.parametrize("question", [("upstream", "t"), ("downstream", "old", "--column", "id")])
def test_a_walk_at_a_run_is_the_walk_of_the_events_until_then(ask, question):
    question, until = (
        (*question, "--stale-after", "36500d"),
        [e for e in EVENTS if micros(e["eventTime"]) <= micros(at(2))],
    )
    then = ask(*question, "--at", "r2", format="jsonl")
    assert then == ask(*question, events=until, format="jsonl") != ask(*question, format="jsonl")


def test_impact_at_a_time_is_the_same_from_history_as_from_files(ask, served):
    rows, reply = ask("impact", "old", "--at", at(3))["rows"], served.get("impact", name="old", at=at(3)).json()
    assert [(row["name"], row["confidence"]) for row in rows] == [("load", "observed"), ("t", "observed")]
    assert reply["items"] == rows
    assert {"history_start", "present_metadata"} <= {spot["kind"] for spot in reply["blind_spots"]}


def test_lineage_at_a_time_marks_what_was_added_and_removed_since_but_not_what_only_came_within_reach(served):
    def marks(**more):
        reply = served.get("lineage", name="t", at="r2", **more).json()
        names = {node["id"]: node["name"] for node in reply["nodes"]}
        assert reply["at"] == at(2)
        edges = {f"{names[edge['source']]}>{names[edge['target']]}": edge["change_since"] for edge in reply["edges"]}
        return edges | {node["name"]: node["change_since"] for node in reply["nodes"]}

    then = {"old>load": "removed", "load>t": None, "old": "removed", "load": None, "t": None}
    assert marks() == then
    added = dict.fromkeys(["new>load", "t>report", "report>kpi", "report", "kpi"], "added")
    assert marks(with_added=True) == then | added | dict.fromkeys(["new", "fill", "raw", "fill>new", "raw>fill"])
    [item] = served.get("neighbours", name="load", direction="upstream", at=at(1)).json()["items"]
    assert (item["node"]["name"], item["edge"]["observed"]["run_id"]) == ("old", "r1")


def test_a_wrong_moment_or_period_is_explained(served):
    assert "known run" in served.get("lineage", name="t", at="soon").json()["detail"]
    assert "before the start" in served.get("diff", since="r3", until="r1").json()["detail"]
    assert served.get("lineage", name="t", at="9999999d").status_code == 400
    assert served.get("history", name="never").status_code == 404


def test_a_trace_points_out_only_the_step_that_changed(ask, served):
    def changes(rows):
        return {row["run"]["run_id"]: row["changes"] for row in rows if row["changes"]}

    rows = ask("trace", "kpi")["rows"]
    assert changes(rows) == {
        "r3": [
            {"kind": "code", "detail": "v1 -> v2"},
            {"kind": "inputs", "detail": "-old, +new"},
            {"kind": "columns", "detail": "id"},
            {"kind": "schema", "detail": "+name"},
        ]
    }
    assert changes(served.get("trace", name="kpi").json()["items"]) == changes(rows)
    assert changes(ask("trace", "t")["rows"]) == {}


def test_mapped_tasks_that_load_one_table_are_not_taken_for_a_change(ask):
    events = [
        complete(
            f"{night}{source}",
            10 * night + place,
            inputs=[source],
            outputs=["t"],
            parent=parent_run(f"n{night}", "dag"),
        )
        for night in (1, 2)
        for place, source in enumerate("ab")
    ]
    for run_id in "2a", "2b":
        assert ask("trace", "t", "--run", run_id, events=events)["rows"][0]["changes"] == []


def test_an_age_that_could_be_months_is_not_taken_for_minutes(served):
    reply = served.get("diff", since="1M")
    assert (reply.status_code, "minutes or months" in reply.json()["detail"]) == (400, True)
    assert served.get("diff", since="1m").status_code == 200
