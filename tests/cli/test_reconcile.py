import json
from datetime import UTC, datetime, timedelta

import pytest

from streamlineage.kafka.cluster import Cluster
from tests.support.events import complete, fail, start
from tests.support.installation import Installation

pytestmark = pytest.mark.slow

FILES = ["--expected-runs", "runs.csv", "--from", "events.jsonl"]


def ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()


def write_runs(directory, ages):
    rows = [f"load,{name},success,{ago(age + 1)},{ago(age)}" for name, age in ages.items()]
    (directory / "runs.csv").write_text("\n".join(["job,run_id,state,started_at,ended_at", *rows]))


@pytest.fixture
def offline(tmp_path):
    """Four runs, of which one agrees. No broker is asked."""
    write_runs(tmp_path, {"good": 60, "lost": 50, "cut": 40, "failed": 30})
    events = [start(name, ago(45)) for name in ("good", "cut", "failed")]
    events += [complete("good", ago(44)), fail("failed", ago(44))]
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    return Installation(Cluster("127.0.0.1:1"), tmp_path)


def test_the_table_lists_the_findings_and_fail_under_sets_the_status(offline):
    done = offline.command("reconcile", *FILES, "--fail-under", "0.26", status=1)
    rows = [line.split() for line in done.stdout.splitlines()[1:]]
    assert [(row[0], row[2], row[-1]) for row in rows] == [
        ("never_reported", "lost", "runs.csv:3"),
        ("no_end", "cut", "runs.csv:4"),
        ("wrong_outcome", "failed", "runs.csv:5"),
    ]
    assert "1 of 4 runs agree (25.0%)" in done.stderr
    offline.command("reconcile", *FILES, "--fail-under", "0.25")


def test_judging_nothing_is_no_pass(offline):
    done = offline.command("reconcile", *FILES, "--since", "10m", "--fail-under", "0", status=1)
    assert "4 older than 10m" in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--airflow-url or --expected-runs"),
        ([*FILES, "--fail-under", "99"], "not a share from 0 to 1"),
        (["--airflow-password", "hunter2"], "set STREAMLINEAGE_AIRFLOW_PASSWORD"),
    ],
)
def test_misuse_is_one_line(offline, flags, message):
    [line] = offline.command("reconcile", *flags, status=2).stderr.splitlines()
    assert message in line
    assert "hunter2" not in line


def test_withheld_events_are_found_on_kafka_and_a_backlog_is_not_called_lost(lineage):
    names = [f"r{number}" for number in range(20)]
    write_runs(lineage.directory, dict.fromkeys(names, 30) | {"forgotten": 60 * 24 * 40})
    events = [start(name, ago(31)) for name in names[3:]] + [complete(name, ago(30)) for name in names[1:-4]]

    def report():
        return json.loads(lineage.command("reconcile", "--expected-runs", "runs.csv", "--format", "json").stdout)

    worker = lineage.worker().ready()
    lineage.process(events)
    found = report()
    assert found["counts"] == {"never_reported": 1, "no_start": 2, "no_end": 4, "wrong_outcome": 0, "unknown_run": 0}
    assert (found["ratio"], found["outside_window"]) == (13 / 20, 1)

    worker.stop()
    sent_ms = int(datetime.fromisoformat(ago(30)).timestamp() * 1000)
    lineage.publish([complete(names[-1], ago(30))], timestamp=sent_ms)
    found = report()
    assert (found["judged"], found["pending"]) == (0, 20)
