import time
from collections import Counter

from tests.processor.state import ONE_PARTITION, changelog, logged_entries, messages, stored_keys, wipe
from tests.support.events import complete, dataset, dataset_event, job_event, retirement, start
from tests.support.installation import replayed
from tests.support.records import key, read_key
from tests.support.waiting import wait_for

RETENTION_SECONDS = 4
LOAD, ONCE, TMP = key("sched", "load"), key("sched", "once"), key("db://wh", "tmp")
YEAR_MS = 365 * 24 * 3600 * 1000


def test_what_is_forgotten_leaves_the_store_and_the_topics_and_what_decides_an_edge_stays(lineage):
    arguments = (*ONE_PARTITION, "--run-retention", f"{RETENTION_SECONDS}s")
    worker = lineage.worker(*arguments).ready()
    # It comes first and alone: the engine's own expiry would take it along at the first expiring write.
    lineage.process([job_event(0, job="declared", inputs=["old"])])
    runs = [complete(f"r{n}", n, inputs=[f"in{n}"], parent=f"p{n}") for n in range(100)]
    ended = [
        complete("r", 1, job="once", outputs=["tmp"], job_facets={"documentation": {"description": "Runs once."}}),
        dataset_event(dataset("tmp", operation="DROP"), 2),
        retirement(3, job="once"),
    ]
    lineage.process([*ended, *runs])
    assert len({message.key() for message in messages(lineage, changelog(lineage))}) > 200

    def tombstoned():
        history = lineage.history("jobs", "datasets")
        return all(history[name][-1].value is None for name in (ONCE, TMP))

    time.sleep(RETENTION_SECONDS + 0.5)
    wait_for(tombstoned, "an idle worker to forget the retired job and the dropped dataset")
    lineage.process([start("sweeps", job="other")])
    worker.stop()
    left = logged_entries(lineage).keys()
    kinds = Counter(name.removeprefix(LOAD).split()[0] for name in left if name.startswith(LOAD))
    # Whether the archive's two rows are left in pages depends on how the runs were batched.
    kinds = {kind: count for kind, count in kinds.items() if not kind.endswith(b"#archive")}
    assert kinds == {b"job": 1, b"edges": 1, b"archive": 1, b"shape": 2}
    assert len(left) < 20
    assert [name for name in left if name.startswith(ONCE)] == [ONCE + b"job"]
    assert stored_keys(lineage, worker) == left
    assert lineage.records("edges").keys() == {read_key("old", "declared"), read_key("in99")}

    wipe(lineage, worker)
    lineage.worker(*arguments)
    lineage.process([*ended, runs[0], job_event(1, job="declared", inputs=["new"])])
    assert lineage.records("edges").keys() == {read_key("new", "declared"), read_key("in99")}
    assert len(lineage.history("edges")[read_key("in0")]) == 2
    assert tombstoned()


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
