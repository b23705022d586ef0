"""What the changes topic holds, and what `diff` and the graph at a time make of it."""

from datetime import timedelta

import pytest

from streamlineage.decisions.changes import diff, find_with_history, history
from streamlineage.decisions.past import graph_at, past_gaps, time_of
from streamlineage.errors import StreamlineageError
from streamlineage.graph.model import TOPICS
from streamlineage.readmodel.records import change_of
from streamlineage.readmodel.writer import Writer
from streamlineage.records.changes import Aspect
from streamlineage.records.models import GraphChange
from streamlineage.records.times import micros
from tests.history.recording import Recorded, after_all, states_in
from tests.reading.engines.test_airflow import dag_end, tables, task
from tests.support.events import at, complete, dataset, dataset_event, described, job_event, retirement, start
from tests.support.retractions import forgetting


def told(changes):
    return [
        (change["kind"], (change["dataset"] or change["job"])["name"], bool(change["before"]), bool(change["after"]))
        for change in changes
    ]


def rows(answer):
    return [
        (row["kind"], row["action"], (row["dataset"] or row["job"])["name"], row["detail"]) for row in answer["rows"]
    ]


def minute(number):
    return micros(at(number))


def upstream(graph, name):
    return {each.name for each in graph.upstream(name)}


def test_a_run_that_repeats_gives_nothing_and_a_new_source_gives_its_cause():
    worker = Recorded([complete("r1", 1, inputs=["a"], outputs=["c"])])
    assert worker.send(start("r2", 2), complete("r2", 3, inputs=["a"], outputs=["c"], code_version="v2")) == []
    changes = worker.send(complete("r3", 5, inputs=["b"], outputs=["c"], code_version="v3"))
    assert told(changes) == [("read", "a", True, False), ("read", "b", False, True)]
    cause = GraphChange.model_validate(changes[1]).cause
    assert (cause.kind, cause.job.name, cause.run_id, cause.code_version) == ("run", "load", "r3", "v3")
    assert changes[1]["cause"]["event_time"] == at(5) < changes[1]["cause"]["observed_time"]


def test_each_kind_of_change_is_put_in_words_with_the_kind_of_its_cause():
    worker = Recorded(
        [complete("r1", 1, inputs=["a"], outputs=[described("t", schema=["id", "name"], owners=["ann"])])],
        [job_event(2, method="sql", inputs=["a", "b"])],
        [dataset_event(described("t", schema=["id", "mail"], owners=["bob"], manual=True), 3)],
        [complete("r2", 4, job="move", outputs=[described("u", renamed_from="t")])],
        [dataset_event(dataset("u", operation="DROP"), 5)],
        [retirement(6, job="move")],
    )
    answer = diff(worker.graph(), minute(1))
    assert [
        (*row, each["cause"]["kind"], each["cause"]["method"])
        for row, each in zip(rows(answer), answer["rows"], strict=True)
    ] == [
        ("read", "updated", "a", "+declared (sql)", "declaration", "sql"),
        ("read", "added", "b", "declared (sql)", "declaration", "sql"),
        ("schema", "updated", "t", "-name, +mail", "declaration", "manual"),
        ("owners", "updated", "t", "-ann, +bob", "declaration", "manual"),
        ("lifecycle", "added", "t", "renamed to u", "run", None),
        ("lifecycle", "added", "u", "dropped, renamed from t", "declaration", None),
    ]
    assert history(worker.graph(), worker.graph().find("move"))["rows"][-1]["cause"]["kind"] == "retirement"


def test_an_edge_that_came_and_went_with_a_skipped_run_is_no_change_wherever_the_period_is_cut():
    worker = Recorded(
        [task(complete, "t1", 1, inputs=tables("a"), outputs=tables("c"))],
        [task(complete, "t2", 5, dag_run="d2", inputs=tables("b"), outputs=tables("c"))],
        [dag_end("d2", 7, load="skipped")],
    )
    graph = worker.graph()
    for since, until in (2, 9), (2, 6), (6, 9):
        assert diff(graph, minute(since), minute(until))["rows"] == []
    listed = history(graph, graph.find("dag.load"), minute(2))["rows"]
    assert [(row["time"], row["cause"]["kind"], row["is_undone"]) for row in listed] == [
        *[(at(5), "run", True)] * 2,
        *[(at(7), "outcome", True)] * 2,
    ]
    assert upstream(graph_at(graph, minute(6)), "w.s.c") == {"dag.load", "w.s.b"}


def test_a_table_that_is_made_again_each_night_is_in_history_but_not_in_a_diff():
    def night(time):
        return [dataset_event(dataset("t", operation="DROP"), time), complete(f"r{time}", time + 1, outputs=["t"])]

    graph = Recorded(night(0), night(10), night(20)).graph()
    assert diff(graph, minute(5))["rows"] == []
    assert [row[3] for row in rows(diff(graph, minute(5), minute(20)))] == ["dropped"]
    assert [row[3] for row in rows(history(graph, graph.find("t"), minute(15)))] == ["dropped", "made again"]


def test_a_late_event_counts_from_the_change_that_it_follows_and_the_answer_says_so():
    worker = Recorded([complete("r1", 9, inputs=["a"])], [job_event(2, method="sql", inputs=["a"])])
    graph = worker.graph()
    answer = history(graph, graph.find("a"))
    assert [(row["time"], row["cause"]["event_time"]) for row in answer["rows"]] == [(at(9), at(9)), (at(9), at(2))]
    assert [spot["kind"] for spot in answer["blind_spots"]] == ["late_events", "history_start"]


def test_a_late_event_of_a_run_is_dated_by_the_runs_end():
    worker = Recorded([complete("r1", 9, inputs=["a"])])
    assert worker.send(start("r1", 2, inputs=["b"]))[0]["cause"]["event_time"] == at(9)


def test_without_the_runs_an_edge_still_belongs_to_the_right_dataset_and_the_answer_says_what_is_unknown():
    def night(time):
        build = complete(f"b{time}", time, job="build", inputs=["raw"], outputs=["tmp"])
        return [build, complete(f"s{time}", time + 1, job="swap", outputs=[described("t", renamed_from="tmp")])]

    past = graph_at(Recorded(night(0), night(10), night(20)).graph(TOPICS), minute(15))
    assert upstream(past, "t") == {"build", "raw", "swap"}
    assert [len(spot["names"]) for spot in past_gaps(past) if spot["kind"] == "estimated_evidence"] == [2]


def test_what_was_forgotten_leaves_the_graph_and_keeps_its_history():
    worker = Recorded([complete("r1", 1, inputs=[described("oops", schema=["id"])], outputs=["t"])])
    assert {change["cause"]["kind"] for change in worker.send(*forgetting("oops", 2))} == {"correction"}
    graph = worker.graph()
    assert not graph.identity.knows(gone := find_with_history(graph, "oops", None, None))
    assert [row[:2] for row in rows(history(graph, gone, minute(1)))] == [("read", "removed"), ("schema", "removed")]
    assert upstream(graph_at(graph, minute(1)), "t") == {"load", "oops"}


def test_forgetting_a_dropped_table_keeps_the_net_effect_and_is_no_change_in_a_diff():
    worker = Recorded(
        [dataset_event(described("t", schema=["id"]), 1), dataset_event(dataset("t", operation="DROP"), 2)]
    )
    worker.now += timedelta(days=40) // timedelta(microseconds=1)
    assert {change["cause"]["kind"] for change in worker.send()} == {"expiry"}
    assert after_all(worker.changes) == states_in(worker.topics) == {}
    assert diff(worker.graph(), minute(3))["rows"] == []
    assert graph_at(worker.graph(), minute(1)).columns("t") == ["id"]


def test_a_change_too_large_for_a_record_is_cut_and_costs_no_event():
    wide = [[f"{side}_column_{number:030}" for number in range(300)] for side in "ab"]
    events = [dataset_event(described("t", schema=names), time) for time, names in enumerate(wide)]
    worker = Recorded(events, record_bytes=32_000)
    assert worker.topics["dead-letters"] == {}
    assert [change["is_cut"] for change in worker.changes] == [False, True]
    answer = diff(worker.graph(), minute(0))
    assert rows(answer) == [("schema", "updated", "t", "too large to record")]
    assert answer["blind_spots"][0]["kind"] == "cut_changes"


def test_a_run_stands_for_its_end_also_once_it_has_expired_and_must_be_of_one_job():
    worker = Recorded([complete("r1", 1, inputs=["a"]), complete("r2", 3), complete("r2", 4, job="copy")])
    reader = worker.graph().reader
    assert [time_of(reader, each) for each in ("r1", "copy@r2", at(7))] == [minute(1), minute(4), minute(7)]
    assert time_of(worker.graph(TOPICS).reader, "r1") == minute(1)
    with pytest.raises(StreamlineageError, match="copy@r2"):
        time_of(reader, "r2")
    with pytest.raises(StreamlineageError, match="nor the id of a known run"):
        time_of(reader, "yesterday")


def test_expired_changes_go_with_their_names_and_history_then_begins_later():
    worker = Recorded(
        [complete("r1", 1, inputs=["a"])], [complete("r2", 2, inputs=["b"])], [complete("r3", 3, inputs=["c"])]
    )
    graph = worker.graph(["edges"])
    writer = Writer(graph.reader._database)
    writer.expire_history(1 + 3)
    writer.commit()
    answer = diff(graph, minute(0))
    assert [row[1:3] for row in rows(answer)] == [("removed", "b"), ("added", "c")]
    assert "older changes have expired" in answer["blind_spots"][0]["message"]
    assert graph.reader.named("a") == []


def test_a_record_that_lacks_what_its_kind_calls_for_is_refused():
    [change] = Recorded([complete("r1", inputs=["a"])]).changes
    key = Aspect.of(change).key()
    change_of("changes", key, change | {"kind": "from a later release"})
    for broken in {"job": None}, {"kind": "schema"}:
        with pytest.raises(ValueError, match="lacks"):
            change_of("changes", key, change | broken)
