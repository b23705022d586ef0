"""What a worker tells its operator: probes, metrics and logs."""

import json
import os
from contextlib import suppress
from importlib.metadata import version

import pytest

from tests.support.events import complete, start
from tests.support.waiting import wait_for

ONE_PARTITION = ("--partitions", "1")


def writing_end(pipe):
    """None until something is reading it."""
    with suppress(OSError):
        return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)


def test_healthz_fails_while_the_loop_is_stuck(lineage, cluster):
    # A read of a named pipe hangs as a read from a dead disk does.
    pipe = lineage.directory / "worker" / cluster.group / "default" / cluster.topic("by-job") / "0.current"
    pipe.parent.mkdir(parents=True)
    os.mkfifo(pipe)
    worker = lineage.worker(*ONE_PARTITION, "--stuck-after", "3s")
    held = wait_for(lambda: writing_end(pipe), "the worker to read the pipe", 90)
    last_poll = worker.metric("last_poll_timestamp_seconds")

    wait_for(lambda: worker.get("/healthz")[0] == 503, "/healthz to fail", 30)
    assert "stuck" in worker.get("/healthz")[1]
    assert "stuck" in worker.get("/readyz")[1]
    assert worker.metric("last_poll_timestamp_seconds") == last_poll

    os.close(held)
    wait_for(lambda: worker.get("/healthz")[0] == 200, "/healthz to recover")
    assert worker.ready().metric("last_poll_timestamp_seconds") > last_poll


@pytest.mark.long
def test_readyz_fails_while_state_is_restored(lineage):
    # Small batches, fetched one at a time and each after a wait, make a restore that is slow on any machine.
    first = lineage.worker(*ONE_PARTITION, "-X", "batch.num.messages=4", "-X", "session.timeout.ms=3000").ready()
    lineage.process([complete(f"r{number}", number, outputs=["b"]) for number in range(200)])
    assert first.stop() == 0
    slowly = ("max.partition.fetch.bytes=1", "fetch.min.bytes=1000000", "fetch.wait.max.ms=100")
    worker = lineage.worker(*(f"-X{setting}" for setting in slowly), name="empty")

    def remaining():
        return worker.metric("restore_remaining_records")

    at_first = wait_for(remaining, "the restore to begin", 90)
    assert worker.get("/readyz") == (503, "restoring state\n")
    assert worker.get("/healthz")[0] == 200
    assert worker.metric("worker_ready") == 0
    wait_for(lambda: 0 < remaining() < at_first, "the restore to advance")

    worker.ready()
    assert remaining() == 0
    assert worker.metric("worker_ready") == 1


def test_the_operators_metrics_move_and_every_log_line_is_json(lineage):
    options = (*ONE_PARTITION, "--log-format", "json", "--log-level", "debug")
    worker = lineage.worker(*options).ready()
    assert worker.metric("commits_total") == 0
    empty_bytes = worker.metric("state_size_bytes")

    done = complete("r1", 5, outputs=["b"], run_facets={"parent": None})
    lineage.process([done])
    lineage.process([start("r1", 1), b"not json", {"eventType": "START"}])
    wait_for(lambda: worker.metric("events_total") == 4, "the events to be counted")
    assert worker.metric("late_events_total") == 1
    assert worker.metric("dead_letters_total", reason="not-json") == 1
    assert worker.metric("dead_letters_total", reason="invalid-event") == 1
    assert worker.metric("skipped_facets_total", facet="parent") == 1
    assert worker.metric("commits_total") >= 2
    assert worker.metric("commit_duration_seconds_count") >= 2
    assert worker.metric("last_commit_timestamp_seconds") > 0
    assert worker.metric("state_size_bytes") > empty_bytes
    assert worker.metric("build_info", version=version("streamlineage")) == 1

    assigned = worker.metric("rebalances_total", kind="assigned")
    other = lineage.worker(*options, name="other")
    wait_for(lambda: worker.metric("rebalances_total", kind="assigned") > assigned, "a rebalance")
    assert worker.metric("rebalances_total", kind="revoked") >= 1

    assert other.ready().stop() == worker.stop() == 0
    lines = [json.loads(line) for line in (worker.log + other.log).splitlines()]
    assert all(line.keys() == {"time", "level", "logger", "message"} for line in lines)
    assert {line["logger"].partition(".")[0] for line in lines} >= {"streamlineage", "quixstreams"}


def test_a_fatal_error_is_a_json_log_line_too(lineage):
    (lineage.directory / "worker").write_text("a file, where the state directory should be")
    worker = lineage.worker("--log-format", "json")
    line = json.loads(worker.last_words())
    assert line["level"] == "ERROR"
    assert "check --state-dir" in line["message"]
