"""`serve` as a process, on a real Kafka."""

import json
import socket

import orjson
import pytest

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.meta import INPUT_LOSS, write_meta
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import ensure_topics
from streamlineage.local.broker import free_port
from streamlineage.processor.advice import ADVICE
from streamlineage.processor.replay import Replay
from streamlineage.records.times import format_time, now_micros
from streamlineage.settings import Settings
from tests.support.events import SCHEDULER, complete, encode, start
from tests.support.installation import Installation
from tests.support.waiting import wait_for

QUICK = ["--backlog-every", "0.3s", "--coverage-every", "0.3s", "--reconcile-every", "0.3s"]
CLASSES = ("whole", "no_start", "no_end", "open")


def api(server, route):
    return json.loads(server.get(f"/api/v1/{route}")[1])


def runs(server):
    return {name: server.metric("runs", completeness=name) for name in CLASSES}


def write_runs(lineage, *run_ids, tombstone=False):
    """As a worker would, without waiting for one to start."""
    replay = Replay(Settings())
    for run_id in run_ids:
        replay.apply(encode(complete(run_id)))
    with Publisher(lineage.cluster) as publisher:
        for key, run in replay.records("runs").items():
            value = None if tombstone else orjson.dumps(run | {"observed_time": format_time(now_micros())})
            publisher.send(lineage.cluster.topic("runs"), value, "a test", key=key, partition=0)


def test_withheld_events_are_reported_exactly_and_lag_grows_with_the_worker_dead(lineage, tmp_path):
    no_start, no_end, never = {0, 1, 2}, {3, 4, 5, 6, 7}, {8, 9}
    events = [start(f"r{n}", n) for n in range(20) if n not in no_start | never]
    events += [complete(f"r{n}", n + 1, inputs=["a"], outputs=["b"]) for n in range(20) if n not in no_end | never]
    (tmp_path / "runs.csv").write_text("job,run_id,state\n" + "".join(f"load,r{n},success\n" for n in range(20)))
    (tmp_path / "jobs.txt").write_text("absent\n")
    source = ["--expected-runs", "runs.csv", "--scheduler-namespace", SCHEDULER]
    timeout = ["--run-timeout", "1s"]

    # It shares the worker's state directory, and starts before the topics exist.
    serve = lineage.server("serve", "worker", *QUICK, *source, *timeout, "--expected-jobs", "jobs.txt")
    wait_for(lambda: "there is no topic" in serve.get("/readyz")[1], "serve to miss the topics")
    assert (serve.get("/healthz")[0], serve.metric("serve_ready"), serve.metric("edges")) == (200, 0, None)
    assert serve.get("/api/v1/coverage")[0] == 503
    assert "there is no topic" in api(serve, "status")["waiting_for"]
    worker = lineage.worker().ready()
    lineage.process([*events, {"eventType": "COMPLETE"}])

    classes = {"whole": 10, "no_start": 3, "no_end": 5, "open": 0}
    wait_for(lambda: runs(serve) == classes, "the gauges to show what was withheld")
    status = json.loads(lineage.command("status", "--format", "json", *timeout).stdout)
    assert status["runs"] == classes
    assert serve.metric("event_completeness_ratio", namespace=SCHEDULER) == status["event_completeness"] == 10 / 18
    assert serve.metric("edges") == 2
    # The senders are taken from raw events, which the API never shows.
    assert status.keys() - {"senders"} <= api(serve, "status").keys()
    assert [api(serve, "status")[field] for field in ("runs", "event_completeness")] == [classes, 10 / 18]
    wait_for(lambda: api(serve, "dead-letters")["total"] == 1, "the dead letter")
    letter = json.loads(lineage.command("dead-letters", "--format", "jsonl").stdout)
    assert api(serve, "dead-letters")["items"][0] | {"retry": "possible"} == letter | {
        "advice": ADVICE["invalid-event"]
    }

    findings = {"never_reported": 2, "no_start": 3, "no_end": 5, "wrong_outcome": 0, "unknown_run": 0}
    report = json.loads(lineage.command("reconcile", "--format", "json", *source).stdout)
    assert report["counts"] == findings
    for kind, numbers in {"never_reported": never, "no_start": no_start, "no_end": no_end}.items():
        assert {found["run_id"] for found in report["findings"] if found["kind"] == kind} == {f"r{n}" for n in numbers}
    wait_for(lambda: {k: serve.metric("reconciliation_runs", finding=k) for k in findings} == findings, "the findings")
    assert serve.metric("reconciliation_ratio") == report["ratio"] == 0.5

    wait_for(lambda: serve.metric("coverage_missing", check="expected_jobs") == 1, "the job that never reported")
    assert serve.metric("coverage_checked", check="expected_jobs") == 2
    assert serve.metric("producer_silent", namespace=SCHEDULER) is not None
    rows = api(serve, "coverage")["items"]
    assert [gap["name"] for row in rows if row["check"] == "expected_jobs" for gap in row["gaps"]] == ["absent"]

    failures = serve.metric("reconciliation_failures_total")
    (tmp_path / "runs.csv").unlink()
    wait_for(lambda: serve.metric("reconciliation_failures_total") > failures, "the lost file to count as a failure")
    assert serve.metric("reconciliation_ratio") == 0.5

    wait_for(lambda: serve.metric("consumer_lag_records") == 0, "no lag")
    assert [serve.metric(name) for name in ("backlog_age_seconds", "workers", "kafka_reachable")] == [0, 1, 1]
    worker.kill()
    age = 0
    for waiting in 4, 8:
        lineage.publish([complete(f"late{waiting}-{n}") for n in range(4)])
        wait_for(lambda waiting=waiting: serve.metric("consumer_lag_records") == waiting, "the lag to grow")
        earlier, age = age, serve.metric("backlog_age_seconds")
        assert age > earlier
        assert api(serve, "status")["lag_records"] == waiting
    assert serve.stop() == 0


@pytest.mark.long
def test_a_restart_resumes_and_a_recreated_topic_is_read_again(lineage):
    topic = lineage.cluster.topic("runs")
    ensure_topics(lineage.settings)
    write_runs(lineage, "a", "b", "c")
    serve = lineage.server("serve", "serve").ready()
    assert serve.metric("runs") == 3
    assert "another serve uses" in lineage.server("serve", "serve").last_words()
    serve.kill()

    # Only the index still knows these three.
    lineage.expire(topic)
    write_runs(lineage, "a", tombstone=True)
    write_runs(lineage, "d", "e")
    serve = lineage.server("serve", "serve").ready()
    assert serve.metric("runs") == 4

    lineage.cluster.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in lineage.cluster.partition_counts(), "the topic to go")
    ensure_topics(lineage.settings)
    write_runs(lineage, *"tuvwxyz")
    wait_for(lambda: serve.metric("runs") == 7, "the new topic to be read")


def test_runs_and_lost_input_leave_the_window(lineage):
    ensure_topics(lineage.settings)
    serve = lineage.server("serve", "serve", "--completeness-window", "3s").ready()
    write_runs(lineage, "a", "b")
    wait_for(lambda: serve.metric("runs") == 2, "the runs")
    write_meta(lineage.cluster, INPUT_LOSS + b" 1", {"records": 7, "observed_time": format_time(now_micros())})
    wait_for(lambda: serve.metric("input_records_lost") == 7, "the loss")
    wait_for(lambda: serve.metric("runs") == serve.metric("input_records_lost") == 0, "the window to pass")
    assert serve.metric("event_completeness_ratio") is None


@pytest.mark.slow
@pytest.mark.long
def test_without_kafka_it_is_healthy_but_not_ready_and_stops_with_0(tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with Installation(Cluster(f"127.0.0.1:{unanswered.getsockname()[1]}"), tmp_path) as lineage:
            serve = lineage.server("serve", "serve")
            wait_for(lambda: "cannot reach Kafka" in serve.get("/readyz")[1], "serve to miss Kafka")
            wait_for(lambda: serve.metric("kafka_reachable") == 0, "the gauge to say so")
            assert (serve.get("/healthz")[0], serve.get("/readyz")[0]) == (200, 503)
            assert serve.metric("backlog_age_seconds") is None
            assert "cannot listen" in lineage.command("serve", "--http-port", serve.port, status=1).stderr
            arguments = ["--http-port", free_port(), "--coverage-every", "0"]
            assert "longer than 0" in lineage.command("serve", *arguments, status=2).stderr
            assert serve.stop() == 0
