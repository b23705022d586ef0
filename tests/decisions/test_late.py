"""Times are minutes after a Monday at 10:00. A nightly job runs on the days before it, and `tonight` is minute 0."""

import random
from pathlib import Path

import pytest

from streamlineage.decisions.late.answer import late
from streamlineage.readmodel.reader import Reader
from streamlineage.records.times import micros
from tests.support.events import (
    at,
    complete,
    dataset,
    dataset_event,
    described,
    fail,
    job_event,
    retirement,
    running,
    start,
)
from tests.support.models import graph_holding, topics_of

HOUR, DAY = 60, 1440
MINUTE_MICROS = 60_000_000


def ran(job, time, inputs=(), outputs=None, end=complete, **more):
    """It takes a minute, and writes the table that it is named after."""
    said = {"job": job, "inputs": list(inputs), "outputs": [job] if outputs is None else outputs}
    return [start(f"{job}@{time}", time, **said), end(f"{job}@{time}", time + 1, **said, **more)]


def nightly(job, minute=0, inputs=(), nights=9, **more):
    return [event for night in range(-nights, 0) for event in ran(job, night * DAY + minute, inputs, **more)]


def failed(job, time, inputs=(), **more):
    return ran(job, time, inputs, end=fail, **{"error": f"{job} broke"} | more)


def expecting(name, every):
    return dataset_event(dataset(name, facets={"streamlineage_governance": {"expectEvery": every}}), -99 * DAY)


def graph_of(events, **outcomes):
    """`outcomes` gives the ids of the runs that were skipped, or moved nothing."""
    verdicts = {run_id: outcome for outcome, ids in outcomes.items() for run_id in ids}
    idle = [event for event in events if event.get("run", {}).get("runId") in verdicts]
    topics = topics_of([event for event in events if event not in idle])
    for run in topics_of(idle)["runs"]:
        topics["runs"].append(run | {"outcome": verdicts[run["run_id"]], "evidence_time": None})
    return graph_holding(**topics)


def answer(events, time, **outcomes):
    return late(graph_of(events, **outcomes), micros(at(time)))


def findings(found):
    return {
        (cause["job"]["name"], cause["kind"]): {row["name"]: row["status"] for row in cause["datasets"]}
        for cause in found["rows"]
    }


def spots(found):
    return {spot["kind"]: [name.rpartition("/")[2] for name in spot["names"]] for spot in found["blind_spots"]}


CHAIN = [*nightly("a"), *nightly("b", 30, ["a"]), *nightly("c", 60, ["b"])]


def test_a_chain_that_never_came_is_one_finding_once_its_head_is_overdue():
    graph = graph_of(CHAIN)
    assert findings(late(graph, micros(at(12 * HOUR)))) == {}
    found = late(graph, micros(at(12 * HOUR + 30)))
    assert findings(found) == {("a", "never_came"): {"a": "overdue", "b": "waiting", "c": "waiting"}}
    [cause] = late(graph, micros(at(20 * HOUR)))["rows"]
    assert (cause["time"], cause["run_id"], cause["id"]) == (at(1), None, found["rows"][0]["id"])
    assert [(row["status"], row["depth"], (row["because_of"] or {}).get("name")) for row in cause["datasets"]] == [
        ("overdue", 0, None),
        ("overdue", 1, "a"),
        ("overdue", 2, "b"),
    ]
    assert spots(found)["unreported_runs"] == ["a"]


@pytest.mark.parametrize("outputs", [None, []], ids=["naming its output", "naming none"])
def test_one_failed_load_that_holds_up_forty_tables_is_one_finding(outputs):
    owner = job_event(-20 * DAY, job="a", job_facets={"ownership": {"owners": [{"name": "team:a"}]}})
    marts = [event for number in range(40) for event in nightly(f"m{number}", 30, ["a"], nights=4)]
    graph = graph_of([owner, *nightly("a", nights=4), *marts, *failed("a", 0, outputs=outputs)])
    for time, statuses in (2, {"failed"}), (3 * HOUR, {"failed", "waiting"}), (DAY, {"failed", "overdue"}):
        [cause] = late(graph, micros(at(time)))["rows"]
        assert (cause["kind"], cause["run_id"], cause["error"]) == ("failed", "a@0", "a broke")
        assert cause["owners"] == ["team:a"]
        assert {row["status"] for row in cause["datasets"]} == statuses
    assert len(cause["datasets"]) == 41


def test_what_was_rebuilt_from_a_stale_input_is_listed_until_it_is_built_again():
    night = [*failed("a", 0), *ran("b", 30, ["a"]), *ran("c", 60, ["b"])]
    graph = graph_of([*CHAIN, *night, *ran("a", 300), *ran("b", 400, ["a"]), *ran("c", 500, ["b"])])
    seen = {time: late(graph, micros(at(900)), micros(at(time))) for time in (-5, 100, 350, 450, 550)}
    assert [findings(each).get(("a", "failed")) for each in seen.values()] == [
        None,
        {"a": "failed", "b": "stale", "c": "stale"},
        {"b": "stale", "c": "stale"},
        {"c": "stale"},
        None,
    ]
    assert [seen[time]["rows"][0]["repaired_at"] for time in (100, 350)] == [None, at(301)]
    assert "present_graph" in spots(seen[100])


def test_an_input_that_never_came_makes_stale_only_what_was_built_after_its_usual_time():
    others = [*nightly("early", -3 * HOUR, ["a"]), *ran("early", -3 * HOUR, ["a"]), *ran("b", 30, ["a"])]
    events = [*nightly("a"), *nightly("b", 30, ["a"]), *others]
    assert findings(answer(events, 13 * HOUR)) == {("a", "never_came"): {"a": "overdue", "b": "stale"}}
    assert findings(answer([*events, *ran("a", 14 * HOUR)], 15 * HOUR)) == {("a", "never_came"): {"b": "stale"}}


def test_a_view_passes_staleness_on():
    view = dataset_event(dataset("v", facets={"datasetType": {"datasetType": "VIEW"}}), -20 * DAY)
    declared = job_event(-20 * DAY, job="define", method="crawl", inputs=["a"], outputs=["v"])
    found = answer([view, declared, *nightly("a"), *failed("a", 0), *ran("b", 30, ["v"])], HOUR)
    assert findings(found) == {("a", "failed"): {"a": "failed", "v": "stale", "b": "stale"}}
    assert spots(found)["unproved_reads"] == ["a"]


def test_a_failure_goes_under_the_one_before_it_only_if_the_times_fit():
    together = answer([*CHAIN, *failed("a", 0), *failed("b", 30, ["a"])], 50)
    assert findings(together) == {("a", "failed"): {"a": "failed", "b": "failed"}}
    assert together["rows"][0]["datasets"][1]["error"] == "b broke"
    # It has shown that it runs whether or not its input is fresh.
    apart = answer([*CHAIN, *failed("a", 0), *ran("b", 30, ["a"]), *failed("b", 40, ["a"])], 50)
    assert findings(apart) == {("a", "failed"): {"a": "failed"}, ("b", "failed"): {"b": "failed"}}
    assert len(answer([*CHAIN, *failed("b", 30, ["a"]), *failed("a", 40)], 50)["rows"]) == 2


@pytest.mark.parametrize("outcome", ["skipped", "moved_nothing"])
def test_an_idle_run_is_a_cause_only_once_something_is_overdue(outcome):
    events = [*CHAIN, *ran("a", 0), *ran("b", 30, ["a"]), expecting("c", "1d")]
    assert findings(answer(events, 50, **{outcome: ["b@30"]})) == {}
    assert findings(answer(events, 100, **{outcome: ["b@30"]})) == {("b", outcome): {"b": "waiting", "c": "overdue"}}


def test_a_run_that_was_skipped_behind_a_failure_waits_at_once_however_short_its_history():
    events = [*ran("a", -DAY), *ran("b", -DAY + 5, ["a"]), *failed("a", 0), *ran("b", 5, ["a"])]
    assert findings(answer(events, 9, skipped=["b@5"])) == {("a", "failed"): {"a": "failed", "b": "waiting"}}


def test_the_cause_is_found_beyond_a_table_that_cannot_be_judged():
    events = [*nightly("a"), *ran("b", -DAY + 30, ["a"]), *nightly("c", 60, ["b"]), *failed("a", 0)]
    assert findings(answer(events, DAY)) == {("a", "failed"): {"a": "failed", "c": "overdue"}}


def test_a_run_that_hangs_or_leaves_its_table_out_is_named():
    hung = [*nightly("a"), start("hung", 0, job="a")]
    assert [(cause["kind"], cause["run_id"]) for cause in answer(hung, DAY)["rows"]] == [("unfinished", "hung")]
    moved = [*nightly("a"), *ran("a", 0, outputs=["other"])]
    assert findings(answer(moved, DAY)) == {}
    assert findings(answer([*moved, *ran("b", -5 * HOUR, ["a"])], DAY)) == {("a", "left_out"): {"a": "overdue"}}


def test_one_job_is_one_finding_and_a_cycle_ends():
    events = [*nightly("a", 0, ["y", "c"], outputs=["x", "y"]), *nightly("c", 1, ["x"])]
    assert [sorted(rows) for rows in findings(answer(events, DAY)).values()] == [["c", "x", "y"]]


def test_a_mapped_task_that_fails_before_it_names_its_output_blames_no_sibling():
    def instance(table, night, time):
        return complete(f"{table}{night}", time, job="copy", outputs=[table], parent=f"p{night}")

    events = [instance("x", 0, -DAY), instance("y", 0, -DAY), instance("x", 1, 0)]
    found = answer([*events, fail("f", 5, job="copy", parent="p1")], 9)
    assert (findings(found), spots(found)["unknown_outputs"]) == ({}, ["copy (run f)"])
    retried = answer([*events, fail("f", 5, job="copy", parent="p1"), instance("y", 1, 7)], 9)
    assert (findings(retried), list(spots(retried))) == ({}, ["short_history", "retention"])
    named = fail("f", 5, job="copy", parent="p1", outputs=["y"])
    assert findings(answer([*events, named], 9)) == {("copy", "failed"): {"y": "failed"}}


@pytest.mark.parametrize("sibling_ends", [0, 7, 20], ids=["before it", "after it", "not yet"])
@pytest.mark.parametrize("has_own_input", [True, False])
def test_a_failed_instance_is_known_by_inputs_that_are_its_own(sibling_ends, has_own_input):
    def instance(end, table, night, time, **more):
        source = f"raw_{table}" if has_own_input else "raw"
        return end(f"{table}{night}", time, job="copy", inputs=[source], parent=f"p{night}", **more)

    events = [instance(complete, table, 0, -DAY, outputs=[table]) for table in "xy"]
    events += [instance(complete, "x", 1, sibling_ends, outputs=["x"]), instance(fail, "y", 1, 5)]
    found = answer(events, 9)
    if has_own_input:
        assert findings(found) == {("copy", "failed"): {"y": "failed"}}
    assert spots(found)["guessed_outputs" if has_own_input else "unknown_outputs"] == ["copy (run y1)"]


def test_a_plain_tasks_retry_leaves_no_doubt():
    def night(number, time):
        return complete(f"r{number}", time, job="a", outputs=[f"day{number}"], parent=f"p{number}")

    found = answer([night(0, -DAY), fail("f", 0, job="a", parent="p1"), night(1, 5)], 9)
    assert (findings(found), list(spots(found))) == ({}, ["short_history", "retention"])


def test_a_failed_load_is_still_named_when_another_job_has_written_its_table():
    shared = {"outputs": ["t"]}
    events = [*nightly("eu", **shared), *nightly("us", 60, **shared), *failed("eu", 0, **shared)]
    graph = graph_of([*events, *ran("us", 60, **shared), *ran("eu", 200, **shared)])
    seen = [late(graph, micros(at(time))) for time in (30, 100, 300)]
    assert [(len(each["rows"]), spots(each).get("covered_failures")) for each in seen] == [
        (1, None),
        (0, ["t"]),
        (0, None),
    ]


def test_a_miss_on_a_day_that_a_young_table_has_not_lived_through_is_named():
    def judged(days, *times):
        graph = graph_of([event for day in days for event in ran("a", day * DAY)])
        answers = (late(graph, micros(at(time))) for time in times)
        return [(len(each["rows"]), spots(each).get("unknown_days_off")) for each in answers]

    saturday, monday = 5 * DAY + 13 * HOUR, 7 * DAY + 13 * HOUR
    assert judged(range(5), saturday - 2 * HOUR, saturday, monday) == [(0, None), (0, ["a"]), (1, None)]
    assert judged([-3, *range(5)], saturday) == judged([-3, 0, 1, 2, 3], 4 * DAY) == [(0, None)]


def test_a_failure_is_not_laid_at_a_table_that_its_job_has_stopped_writing():
    events = [*ran("a", -3 * DAY, outputs=["former"]), *nightly("a", nights=2), *failed("a", 0, outputs=[])]
    assert findings(answer(events, 9)) == {("a", "failed"): {"a": "failed"}}


@pytest.mark.parametrize(
    "ending", [ran("a", 10), [retirement(10, job="a")], [dataset_event(dataset("a", operation="DROP"), 10)]]
)
def test_a_retry_a_retirement_or_a_drop_ends_a_finding(ending):
    assert findings(answer([*nightly("a"), *failed("a", 0), *ending], 14 * HOUR)) == {}


def test_a_one_off_that_failed_is_listed_for_a_day():
    graph = graph_of(failed("once", 0))
    assert [len(late(graph, micros(at(time)))["rows"]) for time in (DAY - 5, DAY + 5)] == [1, 0]


def test_a_table_that_is_swapped_in_or_written_by_a_new_job_each_time_keeps_its_rhythm():
    swapped = [described("t", renamed_from="t_tmp")]
    events = [*nightly("build", outputs=["t_tmp"]), *nightly("swap", 5, outputs=swapped)]
    events += [event for night in range(-9, 0) for event in ran(f"query{night}", night * DAY, outputs=["q"])]
    assert findings(answer(events, 0)) == {}
    assert sorted(name for rows in findings(answer(events, DAY)).values() for name in rows) == ["q", "t"]


def test_a_stream_is_judged_by_steady_heartbeats_and_a_restart_ends_its_failure():
    stream = {"job": "s", "processing": "STREAMING", "outputs": ["s"]}
    beats = [start("r", -DAY, **stream), *(running("r", minute, **stream) for minute in range(-30, 1))]
    assert findings(answer(beats, 10)) == findings(answer(beats, -HOUR)) == {}
    assert findings(answer(beats, 20)) == {("s", "never_came"): {"s": "overdue"}}
    assert findings(answer([*beats, fail("r", 2, **stream)], 5)) == {("s", "failed"): {"s": "failed"}}
    assert findings(answer([*beats, fail("r", 2, **stream), start("again", 3, **stream)], DAY)) == {}
    unsteady = [beats[0], *(running("r", minute, **stream) for minute in (-90, -89, -88, -60, -59, -30, -29, 0))]
    assert findings(answer(unsteady, DAY)) == {}


def test_too_little_history_is_not_judged_and_is_named():
    burst = [event for minute in range(0, 300, 10) for event in ran("burst", minute - 3 * DAY)]
    found = answer([*nightly("few", nights=3), *burst, expecting("source", "1h")], 9 * DAY)
    assert findings(found) == {}
    assert (spots(found)["short_history"], spots(found)["never_written"]) == (["burst", "few"], ["source"])


def test_a_stewards_word_outranks_the_rhythm_and_outlasts_the_runs():
    assert findings(answer([*nightly("a"), expecting("a", "1w")], 5 * DAY)) == {}
    topics = topics_of([*ran("a", -40 * DAY), expecting("a", "31d")]) | {"runs": []}
    [cause] = late(graph_holding(**topics), micros(at(0)))["rows"]
    [row] = cause["datasets"]
    assert (row["judged_by"], row["last_updated"], row["due_at"]) == (
        "expect_every",
        at(1 - 40 * DAY),
        at(31 - 9 * DAY),
    )


@pytest.mark.parametrize(("every", "is_late"), [("1d", True), ("1D on  Weekdays", False)])
def test_an_expectation_may_leave_out_the_weekend(every, is_late):
    graph = graph_of([*ran("a", -3 * DAY), expecting("a", every)])
    assert [bool(late(graph, micros(at(time)))["rows"]) for time in (0, HOUR)] == [is_late, True]


@pytest.mark.parametrize(
    ("state", "waited", "asked", "judged", "spot"),
    [
        ("current", 2, None, DAY - 2, None),
        ("behind", 60, None, None, "processor_behind"),
        ("behind", 60, DAY - 30, None, "processor_behind"),
        ("behind", 60, DAY - 90, DAY - 90, None),
        ("down", 0, None, None, "processor_down"),
        ("unknown", None, DAY - 90, None, "processor_unknown"),
        ("unchecked", None, None, DAY, "processor_unchecked"),
    ],
)
def test_no_pipeline_is_blamed_for_a_time_that_the_workers_have_not_reached(state, waited, asked, judged, spot):
    processor = {"state": state, "backlog_age_seconds": waited and waited * 60}
    found = late(graph_of(nightly("a")), micros(at(DAY)), asked and micros(at(asked)), processor)
    assert (found["subject"]["at"], len(found["rows"])) == (judged and at(judged), bool(judged))
    assert [kind for kind in spots(found) if kind.startswith("processor")] == [spot] * bool(spot)


def test_dbts_own_events_blame_the_model_that_failed():
    events = (Path(__file__).parents[1] / "data/engines/dbt-structured-logs.jsonl").read_bytes().splitlines()
    topics = topics_of(events)
    [failure] = [run for run in topics["runs"] if run["outcome"] == "failed" and run["job_type"] == "MODEL"]
    [cause] = late(graph_holding(**topics), micros(failure["ended_at"]) + MINUTE_MICROS)["rows"]
    assert (cause["run_id"], cause["error"]) == (failure["run_id"], failure["error"])
    assert {row["status"] for row in cause["datasets"]} == {"failed", "waiting"}


def troubled(dice):
    """Jobs that each read some earlier ones, at various paces, and now and then fail or stay away."""
    events = []
    for number in range(8):
        inputs, pause = [f"t{each}" for each in range(number) if dice.random() < 0.3], dice.choice([8 * HOUR, DAY])
        events += [expecting(f"t{number}", "30h")] * (dice.random() < 0.2)
        for time in range(-9 * DAY + 10 * number, 0, pause):
            luck = dice.random() if time > -3 * DAY else 1
            named = dice.choice([None, []])
            events += (
                []
                if luck < 0.3
                else failed(f"t{number}", time, outputs=named)
                if luck < 0.4
                else ran(f"t{number}", time, inputs)
            )
    return events


@pytest.mark.parametrize("seed", range(6))
def test_neither_the_order_of_events_nor_the_screening_query_changes_the_answer(seed, monkeypatch):
    events = troubled(dice := random.Random(seed))
    graph, times = graph_of(events), [micros(at(time)) for time in range(-2 * DAY, DAY, 7 * HOUR)]
    screened = [late(graph, time)["rows"] for time in times]
    assert any(screened)
    dice.shuffle(events)
    monkeypatch.setattr(Reader, "screen_for_lateness", lambda reader, _: ((n, True) for n in reader.nodes("dataset")))
    graph = graph_of(events)
    assert [late(graph, time)["rows"] for time in times] == screened


def test_a_time_to_come_is_marked_as_a_forecast():
    graph, now = graph_of(nightly("a")), micros(at(-HOUR))
    ahead, past = late(graph, now, micros(at(DAY))), late(graph, now, micros(at(-2 * HOUR)))
    assert findings(ahead) == {("a", "never_came"): {"a": "overdue"}}
    assert "future" in spots(ahead)
    assert "future" not in spots(past)
