import pytest

from tests.rules.folding import Graph, fold
from tests.support.events import (
    PRODUCER,
    abort,
    at,
    complete,
    dataset,
    fail,
    other,
    parent_run,
    retirement,
    run_event,
    running,
    start,
)
from tests.support.records import run_key


def test_a_run_record_gathers_what_each_event_knew():
    graph = fold(
        start(
            "r1",
            0,
            inputs=[dataset("a", version="7", rows=10)],
            parent=parent_run("p1", "flow"),
            root="top",
            dag_run="manual__1",
            nominal_start=-60,
            tags=[("team", "shop")],
            code_version="c0ffee",
        ),
        complete("r1", 5, outputs=[dataset("b", rows=0, operation="OVERWRITE")], query_id="q1", job_type="TASK"),
    )

    assert graph.run("r1") == {
        "format_version": 1,
        "job": {"namespace": "sched", "name": "load"},
        "run_id": "r1",
        "reported_job": "load",
        "state": "COMPLETE",
        "outcome": "succeeded",
        "outcome_reason": None,
        "outcomes": ["COMPLETE"],
        "conflicting_outcomes": False,
        "streaming": False,
        "started_at": "2026-01-05T10:00:00.000000Z",
        "ended_at": "2026-01-05T10:05:00.000000Z",
        "evidence_time": "2026-01-05T10:05:00.000000Z",
        "nominal_start_time": "2026-01-05T09:00:00.000000Z",
        "parent": {"run_id": "p1", "job": {"namespace": "sched", "name": "flow"}},
        "root": {"run_id": "top", "job": None},
        "scheduler_run_id": "manual__1",
        "tags": [{"key": "team", "value": "shop"}],
        "inputs": [
            {
                "namespace": "db://wh",
                "name": "a",
                "version": "7",
                "row_count": 10,
                "operation": None,
                "failed_checks": [],
            }
        ],
        "outputs": [
            {
                "namespace": "db://wh",
                "name": "b",
                "version": None,
                "row_count": 0,
                "operation": "OVERWRITE",
                "failed_checks": [],
            }
        ],
        "external_query_id": "q1",
        "error": None,
        "producer": PRODUCER,
        "job_type": "TASK",
        "code_version": "c0ffee",
        "timeline": [
            {"event_time": "2026-01-05T10:00:00.000000Z", "event_type": "START"},
            {"event_time": "2026-01-05T10:05:00.000000Z", "event_type": "COMPLETE"},
        ],
    }


@pytest.mark.parametrize(
    ("story", "state", "ended"),
    [
        ("OTHER@0", "UNKNOWN", None),
        ("START@0 OTHER@1", "RUNNING", None),
        ("RUNNING@0", "RUNNING", None),
        ("START@0 ABORT@1", "ABORT", 1),
        ("COMPLETE@1 FAIL@2", "FAIL", 2),
        ("COMPLETE@1 COMPLETE@2", "COMPLETE", 2),
        # At equal times, the worse outcome is the last.
        ("COMPLETE@1 ABORT@1", "ABORT", 1),
        ("COMPLETE@1 ABORT@1 FAIL@1", "FAIL", 1),
        # Nothing reopens a completed run.
        ("COMPLETE@1 START@2 RUNNING@3", "COMPLETE", 1),
        ("FAIL@1 COMPLETE@2 START@3", "COMPLETE", 2),
        # Only a START strictly after a failure is a retry.
        ("START@0 FAIL@1 START@2", "RUNNING", None),
        ("ABORT@1 START@2", "RUNNING", None),
        ("FAIL@1 START@1", "FAIL", 1),
        ("FAIL@1 RUNNING@2 OTHER@3", "FAIL", 1),
        ("FAIL@1 START@2 COMPLETE@3", "COMPLETE", 3),
        ("FAIL@1 START@2 FAIL@3", "FAIL", 3),
    ],
)
def test_the_state_is_that_of_the_last_terminal_event(story, state, ended):
    steps = [step.split("@") for step in story.split()]

    run = fold(*(run_event(event_type, "r1", int(minute)) for event_type, minute in steps)).run("r1")

    assert (run["state"], run["ended_at"]) == (state, None if ended is None else at(ended))


def test_a_retried_run_started_at_its_first_start():
    assert fold(start("r1", 0), fail("r1", 1), start("r1", 2)).run("r1")["started_at"] == at(0)


def test_terminal_events_that_disagree_mark_the_run_and_its_edges():
    graph = fold(fail("r1", 1, error="no space"), complete("r1", 2, inputs=["a"], outputs=["b"]))

    run = graph.run("r1")
    assert (run["outcomes"], run["conflicting_outcomes"], run["error"]) == (["COMPLETE", "FAIL"], True, "no space")
    assert graph.observed("read", "conflicting_outcomes") == {"a": True}
    assert graph.observed("write", "conflicting_outcomes") == {"b": True}


def test_terminal_events_that_agree_are_no_conflict():
    assert fold(fail("r1", 1), fail("r1", 2)).run("r1")["conflicting_outcomes"] is False


@pytest.mark.parametrize(
    ("loser", "winner"),
    [
        pytest.param(fail("r1", 1, query_id="z"), start("r1", 2, query_id="won"), id="the newer event"),
        pytest.param(start("r1", 1, query_id="z"), other("r1", 1, query_id="won"), id="then the later type"),
        pytest.param(start("r1", 1, query_id="a"), start("r1", 1, query_id="won"), id="then the greater value"),
        pytest.param(complete("r1", 2), start("r1", 1, query_id="won"), id="silence erases nothing"),
    ],
)
def test_which_event_wins_a_fact(loser, winner):
    assert fold(loser, winner).run("r1")["external_query_id"] == "won"


def test_each_fact_of_a_dataset_is_settled_on_its_own():
    graph = fold(
        start("r1", 0, outputs=[dataset("b", version="1", operation="CREATE")]),
        complete("r1", 1, outputs=[dataset("b", version="2", rows=9)]),
        complete("r1", 1, outputs=[dataset("b", rows=10)]),
    )

    assert graph.run("r1")["outputs"] == [
        {
            "namespace": "db://wh",
            "name": "b",
            "version": "2",
            "row_count": 10,
            "operation": "CREATE",
            "failed_checks": [],
        }
    ]


def test_a_newer_event_replaces_the_values_of_the_tags_that_it_names():
    graph = fold(
        start("r1", 0, tags=[("team", "old"), ("env", "prod")]),
        complete("r1", 1, tags=[("team", "shop"), ("team", "data")]),
    )

    assert [(tag["key"], tag["value"]) for tag in graph.run("r1")["tags"]] == [
        ("env", "prod"),
        ("team", "data"),
        ("team", "shop"),
    ]


def test_a_parent_is_never_pieced_together_from_two():
    graph = fold(start("r1", 0, parent=parent_run("p1", "flow")), complete("r1", 1, parent="p2"))

    assert graph.run("r1")["parent"] == {"run_id": "p2", "job": None}


def test_one_run_id_under_two_jobs_is_two_runs():
    runs = fold(complete("r1", 1), fail("r1", 2, job="other")).records("runs")

    assert {key: run["state"] for key, run in runs.items()} == {
        run_key("r1"): "COMPLETE",
        run_key("r1", job="other"): "FAIL",
    }


def test_retirement_leaves_run_records_as_they_are():
    event = complete("r1", 1, outputs=["b"])

    assert fold(event, retirement(2)).run("r1") == fold(event).run("r1")


def test_the_timeline_orders_equal_times_by_type():
    graph = Graph(event("r1", 0) for event in [fail, running, start, abort, other, complete])

    types = [entry["event_type"] for entry in graph.run("r1")["timeline"]]
    assert types == ["START", "OTHER", "RUNNING", "COMPLETE", "ABORT", "FAIL"]


@pytest.mark.parametrize("step", [1, 69, 37], ids=["forwards", "backwards", "scattered"])
def test_a_long_timeline_keeps_both_ends_and_a_resend_publishes_nothing(step):
    events = [running("r1", n * step % 70, processing="STREAMING", outputs=["b"]) for n in range(70)]
    graph = Graph(events)

    times = [entry["event_time"] for entry in graph.run("r1")["timeline"]]
    assert times == [at(minute) for minute in [*range(10), *range(30, 70)]]
    assert [output for event in events for output in graph.send(event)] == []


def test_an_event_that_the_timeline_has_no_room_for_still_counts():
    graph = Graph(other("r1", minute) for minute in range(70))

    graph.send(fail("r1", 20, inputs=["a"]))
    assert (graph.run("r1")["state"], graph.run("r1")["inputs"][0]["name"]) == ("FAIL", "a")
    graph.send(start("r1", 21))
    assert (graph.run("r1")["state"], graph.run("r1")["started_at"]) == ("RUNNING", at(21))


def test_duplicates_and_late_events_are_counted():
    done = complete("r1", 5, outputs=["b"])
    respelled = dict(reversed(done.items()))
    said_more = complete("r1", 5, outputs=["c"])

    replay = Graph([done, respelled, said_more, start("r1", 0), start("r1", 0), start("r2", 0)]).replay

    assert +replay.outcomes == {"accepted": 4, "duplicate": 2}
    assert replay.late == 1
