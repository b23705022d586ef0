import time

from tests.processor.state import ONE_PARTITION, changelog, logged_entries, messages, stored_keys, wipe
from tests.support.events import complete, job_event, start
from tests.support.installation import replayed
from tests.support.records import read_key

RETENTION_SECONDS = 4
YEAR_MS = 365 * 24 * 3600 * 1000


def test_forgotten_runs_leave_the_store_and_the_changelog_and_what_decides_an_edge_stays(lineage):
    arguments = (*ONE_PARTITION, "--run-retention", f"{RETENTION_SECONDS}s")
    worker = lineage.worker(*arguments).ready()
    # It comes first and alone: the engine's own expiry would take it along at the first expiring write.
    lineage.process([job_event(0, job="declared", inputs=["old"])])
    runs = [complete(f"r{n}", n, inputs=[f"in{n}"], parent=f"p{n}") for n in range(100)]
    lineage.process(runs)
    assert len({message.key() for message in messages(lineage, changelog(lineage))}) > 200

    time.sleep(RETENTION_SECONDS + 0.5)
    lineage.process([start("sweeps", job="other")])
    worker.stop()
    left = logged_entries(lineage).keys()
    assert len(left) < 10
    assert stored_keys(lineage, worker) == left
    assert lineage.records("edges").keys() == {read_key("old", "declared"), read_key("in99")}

    wipe(lineage, worker)
    lineage.worker(*arguments)
    lineage.process([runs[0], job_event(1, job="declared", inputs=["new"])])
    assert lineage.records("edges").keys() == {read_key("new", "declared"), read_key("in99")}
    assert len(lineage.history("edges")[read_key("in0")]) == 2


def test_a_record_timestamp_far_in_the_past_or_future_expires_nothing(lineage):
    lineage.worker(*ONE_PARTITION).ready()
    lineage.configure(
        lineage.cluster.topic("events"), {"message.timestamp.after.max.ms": 2**63 - 1, "retention.ms": -1}
    )
    now_ms = time.time_ns() // 1_000_000
    # The first two are only whole if their STARTs are still remembered at the end.
    sent = [
        (start("now", inputs=["a"]), now_ms),
        (start("past", "2001-01-01T00:00:00Z", inputs=["b"]), now_ms - 20 * YEAR_MS),
        (start("future", inputs=["c"]), now_ms + 100 * YEAR_MS),
        (complete("now", 1), now_ms),
        (complete("past", 2), now_ms),
    ]
    for event, timestamp_ms in sent:
        lineage.process([event], timestamp=timestamp_ms)
    assert lineage.graph() == replayed([event for event, _ in sent])
    # The runs topic deletes by these.
    stamps = [message.timestamp()[1] for message in messages(lineage, lineage.cluster.topic("runs"))]
    assert now_ms <= min(stamps) <= max(stamps) <= time.time() * 1000
