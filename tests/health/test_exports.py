import json
from zoneinfo import ZoneInfo

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.health.reconciliation.exports import Export
from streamlineage.health.reconciliation.matching import ENDED, FAILED, SUCCEEDED
from streamlineage.reading.parsing.times import read_time

TIME = read_time("2026-01-13T14:30:00Z")
PARIS = {"zone": ZoneInfo("Europe/Paris")}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "runs").write_text(text, encoding="utf-8")
        return Export(tmp_path / "runs", **options).read(0, 0)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "Job Name,Run ID,Status,Start Time\nload,17,SUCCEEDED,2026-01-13 14:30:00\n",
        '\ufeff\n{"jobName": "load", "runId": 17, "state": "ok", "startedAt": 1768314600000}\r\n\n',
        json.dumps([{"job": {"name": "load"}, "run_id": "17", "state": "Success", "start": 1768314600.0}], indent=2),
    ],
)
def test_each_format_gives_the_same_run(read, text):
    schedule = read(text, namespace="cron")
    [run] = schedule.runs
    assert (run.namespace, run.job, run.run_id, run.started_at, run.outcomes) == ("cron", "load", "17", TIME, SUCCEEDED)
    assert (schedule.span, schedule.namespaces) == ((TIME, TIME), {"cron"})


@pytest.mark.parametrize(
    ("spelling", "options"),
    [
        ("2026-01-13 06:30:00.000 -0800", {}),
        ("2026-01-13 14:30:00 UTC", PARIS),
        ("2026/01/13 14:30", {"date_order": "day-first"}),
        ("13.01.2026 15:30", PARIS),
        ("1/13/26 2:30 PM", {}),
        ("Tue Jan 13 15:30:00 CET 2026", PARIS),
        ("13 Jan 2026 16:30 GMT+2", {}),
        ("20260113T143000Z", {}),
    ],
)
def test_times_as_they_are_spelled(read, spelling, options):
    assert read(f"job;start\nload;{spelling}\n", **options).runs[0].started_at == TIME


@pytest.mark.parametrize(("order", "day"), [("day-first", "02-01"), ("month-first", "01-02")])
def test_the_date_order_settles_an_ambiguous_date(read, order, day):
    [run] = read("job,start\nload,01/02/2026 10:00\n", date_order=order).runs
    assert run.started_at == read_time(f"2026-{day}T10:00Z")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("load,,,01/02/2026 10:00", "can be read in two ways: pass --date-order"),
        ("load,,,2026-01-13", "is not a date with a time of day"),
        ("load,,,14:30", "has no whole date"),
        ("load,,,2026-01-13 14:30 CST", "in the zone CST"),
        ("load,,,2026-01-13 25:30", "is not a time"),
        ("load,,ok,", "names no run"),
        ("load,r,purple,", "'purple' is not known"),
        ("load,1.23457E+17,,", "rounded the run id"),
    ],
)
def test_a_doubtful_row_is_refused_by_its_line(read, row, message):
    with pytest.raises(StreamlineageError, match=f"runs:2: .*{message}"):
        read(f"job,run_id,state,start\n{row}\n")


@pytest.mark.parametrize(
    ("line", "message"), [('{"run_id": ', "not JSON Lines"), ("7", "not a JSON object"), ('{"a": 1}', "needs run_id")]
)
def test_a_bad_json_line_is_named(read, line, message):
    with pytest.raises(StreamlineageError, match=f"runs:2: .*{message}"):
        read(f'{{"run_id": "r"}}\n{line}\n')


def test_what_is_in_flight_or_never_ran_is_not_expected_to_end(read):
    rows = "a,,2026-01-13 14:30\nb,,NULL\nc,In progress,\nd,skipped,\n"
    runs = read(f"run_id,state,end\n{rows}").runs
    assert [run.run_id for run in runs if run.outcomes and run.reports] == ["a"]
    assert read("run_id\nb\n").runs[0].outcomes == ENDED


def test_of_tries_with_one_id_the_last_counts(read):
    [run] = read("run_id,state,start\nr,success,2026-01-13 15:00\nr,failed,2026-01-13 14:00\n").runs
    assert run.outcomes == SUCCEEDED


@pytest.mark.parametrize(
    "text",
    [
        "QUERY_ID,QUERY_TEXT,EXECUTION_STATUS,START_TIME\n"
        'q1,"select 1,\n2",SUCCESS,2026-01-13 06:30:00.000 -0800\nq2,x,FAILED_WITH_ERROR,2026-01-13 14:30:00 Z\n',
        '{"job_id": "q1", "state": "DONE", "error_result": null, "creation_time": "2026-01-13 14:30:00 UTC"}\n'
        '{"job_id": "q2", "state": "DONE", "error_result": {"reason": "invalid"}, "start_time": "1768314600"}\n',
    ],
    ids=["snowflake", "bigquery"],
)
def test_a_query_history_lists_queries_and_covers_no_runs(read, text):
    schedule = read(text)
    queries = [(run.query_id, run.started_at, run.outcomes) for run in schedule.runs]
    assert queries == [("q1", TIME, ENDED), ("q2", TIME, FAILED)]
    assert schedule.span is None
