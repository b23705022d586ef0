import json
import random

import pytest
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from streamlineage.health.coverage.checks import measure_coverage
from streamlineage.health.drift.comparison import compare
from streamlineage.health.jobs.summaries import summarise_datasets, summarise_jobs
from streamlineage.records.tags import PII
from streamlineage.records.times import format_time, now_micros
from streamlineage.server.metrics import LabelCap
from streamlineage.server.watching.coverage import coverage_samples
from tests.support.events import WAREHOUSE, at, complete, described, fail, job_event, retirement, running, start
from tests.support.installation import replayed

SQL = job_event(0, method="sql", inputs=["a", "b", "c"], outputs=["out"])
BRANCHES = [
    SQL,
    complete("r1", 1, inputs=["b"], outputs=["out"]),
    complete("r2", 2, inputs=["a"], outputs=["out", "x"]),
]


def compared(events, methods=(), keep_runs=True):
    graph = replayed(events)
    edges, runs = (random.Random(0).sample(found := list(graph[t].values()), len(found)) for t in ("edges", "runs"))
    jobs = summarise_jobs(edges, (), runs if keep_runs else ())
    return {row.dataset[1]: row for row in compare(jobs, summarise_datasets(graph["datasets"].values(), PII), methods)}


def kinds(events, **options):
    return {name: row.kind for name, row in compared(events, **options).items()}


def test_both_kinds_of_miss_and_when_each_last_ran():
    rows = compared([*BRANCHES, complete("r0", 0, inputs=["b"]), fail("r3", 3, inputs=["b", "c"])])
    assert {name: (row.kind, row.side, row.last_ran) for name, row in rows.items()} == {
        "a": ("agreed", "read", (at(2), "r2")),
        "b": ("dormant", "read", (at(1), "r1")),
        "c": ("dormant", "read", None),
        "out": ("agreed", "write", (at(2), "r2")),
        "x": ("undeclared", "write", (at(2), "r2")),
    }


def test_the_kinds_outlast_the_runs():
    assert kinds(BRANCHES, keep_runs=False) == kinds(BRANCHES)


def test_a_branch_that_is_newer_than_every_run_says_so():
    rows = compared([*BRANCHES, job_event(9, method="sql", inputs=["a", "new"])])
    assert rows["new"].detail == "in no retained run; declared after the newest"


@pytest.mark.parametrize("events", [[], [start("r", 1, inputs=["a"])], [fail("r", 1, inputs=["a", "z"])]])
def test_a_job_that_never_completed_has_no_dormant_branch(events):
    assert set(kinds([SQL, *events]).values()) == {"never_ran"}


def test_without_a_declaration_nothing_is_undeclared():
    assert kinds(BRANCHES[1:]) == {}
    assert kinds([*BRANCHES, retirement(5)]) == {}


def test_a_side_is_compared_only_where_both_speak_of_it():
    events = [job_event(0, method="sql", outputs=["out"]), complete("r", 1, inputs=["a"])]
    assert kinds(events) == {"a": "side_undeclared", "out": "side_unreported"}


def test_a_read_does_not_answer_for_a_write():
    rows = compared([job_event(0, inputs=["a"], outputs=["t"]), complete("r", 1, inputs=["a", "t"], outputs=["u"])])
    assert rows["t"].kind == "dormant"


def test_two_names_of_one_dataset_agree():
    path = described("lake/a", "s3://bucket", links=[(WAREHOUSE, "a")])
    events = [job_event(0, inputs=["a"]), complete("r", 1, inputs=[path])]
    assert kinds(events) == {"a": "agreed"}
    assert compared([*events, complete("r2", 2, inputs=["z"])])["a"].last_ran == (at(1), "r")


def test_a_name_that_differs_only_in_namespace_or_case_is_pointed_out():
    rows = compared([job_event(0, inputs=["a"]), complete("r", 1, inputs=[described("A", "db://other")])])
    assert rows["a"].detail == "in no retained run; is it db://other/A under another name?"


def test_a_streams_start_is_no_plan_but_stands_in_for_a_run():
    began = start("r", 1, inputs=["a", "z"], processing="STREAMING")
    plan = job_event(0, method="sql", inputs=["a", "b"])
    assert kinds([began, running("r2", 2, inputs=["y"], processing="STREAMING")]) == {}
    assert kinds([plan, began]) == {"a": "agreed", "b": "dormant", "z": "undeclared"}
    assert kinds([plan, began, complete("r2", 2, inputs=["a", "b"])]) == {"a": "agreed", "b": "agreed"}


def test_any_method_declares_unless_some_are_chosen():
    events = [*BRANCHES, job_event(0, method="manual", outputs=["x"])]
    assert (kinds(events)["x"], kinds(events, methods=["sql"])["x"]) == ("agreed", "undeclared")


def test_coverage_and_its_gauges_count_what_drift_lists():
    graph = replayed([*BRANCHES, job_event(0, job="idle", inputs=["a"]), complete("r", 1, job="free", inputs=["a"])])
    coverage = measure_coverage(graph["edges"].values(), (), graph["runs"].values(), (), 0)
    names = {row.check: row.names for row in coverage.rows}
    assert names["exercised_edges"] == ["load <- db://wh/b", "load <- db://wh/c"]
    assert names["declared_edges"] == ["load -> db://wh/x"]
    gauges = {(name, labels[0]): value for name, labels, value in coverage_samples(coverage, LabelCap(9), LabelCap(9))}
    assert (gauges["coverage_missing", "exercised_edges"], gauges["coverage_checked", "exercised_edges"]) == (2, 4)
    assert (gauges["coverage_missing", "declared_edges"], gauges["coverage_checked", "declared_edges"]) == (1, 3)


@pytest.fixture
def drift(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)
    hours_ago = [format_time(now_micros() - hours * 3600 * 10**6) for hours in (2, 1)]
    events = [
        *BRANCHES,
        job_event(0, job="idle", namespace="other", method="manual", inputs=["a"]),
        job_event(0, job="daily", inputs=["odd", "even"]),
        *(complete(day, time, job="daily", inputs=[day]) for day, time in zip(["odd", "even"], hours_ago, strict=True)),
    ]
    (tmp_path / "events").write_text("\n".join(map(json.dumps, events)))
    return lambda *arguments: CliRunner().invoke(streamlineage, ["drift", "--from", "events", *arguments])


@pytest.mark.parametrize(
    ("arguments", "listed"),
    [
        ([], ["odd", "b", "c", "x"]),
        (["sched/load", "--kind", "undeclared"], ["x"]),
        (["da*"], ["odd"]),
        (["daily", "--dormant-for", "1d"], []),
        (["--dormant-for", "90m", "--kind", "dormant"], ["odd", "b", "c"]),
        (["--method", "job-event"], ["odd"]),
        (["--namespace", "other"], []),
        (["--kind", "never_ran"], ["a"]),
    ],
)
def test_the_filters_decide_what_is_listed_and_what_fails(drift, arguments, listed):
    done = drift(*arguments, "--format", "jsonl", "--fail-on-drift")
    assert [json.loads(line)["dataset"]["name"] for line in done.stdout.splitlines()] == listed
    assert done.exit_code == (3 if listed else 0)


def test_the_table_says_what_was_not_compared(drift):
    done = drift()
    assert done.exit_code == 0
    assert "2026-01-05T10:01:00Z  in an earlier run" in done.stdout
    assert "compared 2 jobs: 3 dormant, 1 undeclared\nnot compared: 1 job declared, but never" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["laod"], "did you mean sched/load"), (["--namespace", "shed"], "shed"), (["--method", "SQL"], "manual, sql")],
)
def test_a_slip_in_a_filter_is_an_error_and_no_clean_result(drift, arguments, words):
    assert words in str(drift(*arguments).exception)


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--fail-on-drift"], 1)])
def test_a_check_with_no_declaration_does_not_pass(flags, status):
    run = '{"job": "export", "run_id": "1", "inputs": ["orders"]}'
    done = CliRunner().invoke(streamlineage, ["drift", "--from", "-", *flags], input=run)
    assert done.exit_code == status
    assert "nothing to compare" in f"{done.stderr}{done.exception}"
