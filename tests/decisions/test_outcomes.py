"""Answers go by a run's outcome, and say what a job's events leave unknown. Verdicts are set on the records."""

import orjson
import pytest
from msgspec import convert

from streamlineage.cli.views import print_records
from streamlineage.decisions.activity import Activity
from streamlineage.decisions.history import History
from streamlineage.decisions.impact import impact
from streamlineage.decisions.trace import add_job_gaps, trace
from streamlineage.graph.runs import newest_runs
from streamlineage.health.coverage.checks import measure_coverage
from streamlineage.health.coverage.measurement import measure
from streamlineage.health.reconciliation.matching import FAILED, Expected, Schedule, Terms, reconcile
from streamlineage.health.status.completeness import RunProgress
from streamlineage.records.codecs import decode
from streamlineage.records.structs import Run
from streamlineage.records.times import now_micros
from tests.graph.test_pairs import read, write
from tests.support.events import WAREHOUSE, complete, start
from tests.support.models import graph_holding, topics_of


def run(run_id, time, outcome="succeeded", **changes):
    [record] = topics_of([start(run_id, time), complete(run_id, time + 1, inputs=["a"], outputs=["b"])])["runs"]
    return record | {"outcome": outcome} | ({} if outcome == "succeeded" else {"evidence_time": None}) | changes


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({}, "succeeded"),
        ({"state": "RUNNING"}, None),
        ({"state": "ABORT", "evidence_time": None}, "failed"),
        ({"evidence_time": None}, "moved_nothing"),
        ({"outcomes": ["COMPLETE", "FAIL"]}, "succeeded"),
        ({"outcomes": ["COMPLETE", "FAIL"], "evidence_time": None}, "failed"),
    ],
)
def test_a_record_without_the_field_gets_its_outcome(changes, outcome):
    old = {field: value for field, value in run("r", 0, **changes).items() if not field.startswith("outcome_")}
    del old["outcome"]
    assert decode(orjson.dumps(old), "runs")["outcome"] == outcome


def test_a_trace_shows_a_complete_run_that_failed_and_passes_over_idle_ones():
    runs = [run("good", 0), run("bad", 2, "failed"), run("skip", 4, "skipped"), run("empty", 6, "moved_nothing")]
    rows = trace(History(graph_holding(runs=runs).reader), (WAREHOUSE, "b"))["rows"]
    shown = [(row["relation"], row["run"]["run_id"], row["run"]["outcome"]) for row in rows if row["run"]]
    assert shown == [("wrote", "good", "succeeded"), ("attempted", "bad", "failed")]


def test_runs_are_filtered_and_shown_by_outcome(capsys):
    graph = graph_holding(runs=[run("good", 0), run("bad", 2, "failed")])
    found = [each for _, each in newest_runs(graph, None, outcomes=["failed"])]
    print_records("runs", found, "table")
    assert [each["run_id"] for each in found] == ["bad"]
    assert "COMPLETE (failed)" in capsys.readouterr().out


@pytest.mark.parametrize(("outcome", "findings"), [("failed", []), ("succeeded", ["wrong_outcome"])])
def test_a_schedulers_failure_agrees_with_a_complete_run_that_failed(outcome, findings):
    schedule = Schedule([Expected("line 1", job="load", run_id="r", outcomes=FAILED)])
    report = reconcile(schedule, [run("r", 0, outcome)], now_micros(), Terms())
    assert [finding.kind for finding in report.findings] == findings


def test_a_skipped_run_owes_no_start():
    runs = [convert(run("r", 0, each, started_at=None), Run) for each in ("skipped", "failed")]
    assert [RunProgress.of(each).started for each in runs] == [True, False]


def test_a_jobs_gaps_are_in_coverage_and_among_the_blind_spots():
    topics, gap = topics_of([complete("r", 1, inputs=["a"], outputs=["b"])]), "a statement could not be read"
    graph = graph_holding(**topics | {"jobs": [job | {"gaps": [gap]} for job in topics["jobs"]]})
    measured = measure(graph.reader, now_micros())
    assert [row.gaps for row in measured.coverage.rows if row.check == "settled_jobs"] == [{"load": gap}]
    activity = Activity.of(measured)
    add_job_gaps(graph, traced := trace(History(graph.reader), (WAREHOUSE, "b")))
    for answer in traced, impact(graph, graph.find("a")), impact(graph, graph.find("b"), activity=activity):
        named = [spot["names"] for spot in answer["blind_spots"] if spot["kind"] == "job_gaps"]
        assert named == [[f"sched/load ({gap})"]]


@pytest.mark.parametrize(("pairs", "missing"), [(None, 1), ("b", 0), ("", 0)])
def test_coverage_names_a_job_whose_reads_and_writes_are_unpaired(pairs, missing):
    edges = [read("a", "run"), read("b", "run"), write("x", run="a"), write("y", run=pairs)]
    rows = measure_coverage(edges, (), (), None, now_micros()).rows
    assert [(row.checked, row.missing) for row in rows if row.check == "paired_jobs"] == [(1, missing)]
