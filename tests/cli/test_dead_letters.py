import json
import time
from contextlib import closing
from typing import get_args

from streamlineage.cli.dead_letters import ADVICE
from streamlineage.kafka.dead_letters import DeadLetterQueue
from streamlineage.kafka.offsets import end_offsets
from streamlineage.kafka.peek import records_at
from streamlineage.kafka.topics import ensure_topics
from streamlineage.reading.problems import Reason
from streamlineage.records.times import format_time
from tests.processor.state import LEAVES_SOON, ONE_PARTITION, messages
from tests.support.events import complete
from tests.support.records import read_key

DAY_MS = 24 * 3600 * 1000


def listed(lineage, *arguments):
    lines = lineage.command("dead-letters", "--format", "jsonl", *arguments).stdout.splitlines()
    return [(letter["offset"], letter["reason"], letter["retry"]) for letter in map(json.loads, lines)]


def input_size(lineage):
    return sum(end_offsets(lineage.cluster, [(lineage.cluster.topic("events"), 0)]).values())


def test_every_reason_has_advice():
    assert ADVICE.keys() == set(get_args(Reason))


def test_it_lists_and_explains_and_says_which_sources_have_expired(lineage):
    lineage.worker(*ONE_PARTITION, "--value-format", "avro").ready()
    assert lineage.command("dead-letters").stderr == "no dead letters\n"
    lineage.process([b"{", complete("r1"), complete("r2") | {"eventType": "\x1b[2J"}, None])
    lineage.expire(lineage.cluster.topic("events"), before=1)

    table = lineage.command("dead-letters")
    assert [line.split()[2:5] for line in table.stdout.splitlines()[1:]] == [
        ["0", "not-json", "expired"],
        ["2", "invalid-event", "possible"],
        ["3", "not-json", "possible"],
    ]
    assert "\x1b" not in table.stdout
    assert table.stderr.split("\n")[1:-1] == [
        f"2 not-json: {ADVICE['not-json']}",
        f"1 invalid-event: {ADVICE['invalid-event']}",
    ]

    retried = lineage.command("dead-letters", "--retry", "--reason", "not-json", status=1).stderr
    assert "sent 1 record again" in retried
    assert f"expired: {lineage.cluster.topic('events')}[0] offset 0" in retried
    lineage.settle()
    assert listed(lineage, "--reason", "not-json") == [
        (0, "not-json", "expired"),
        (3, "not-json", "sent"),
        (4, "not-json", "possible"),
    ]
    assert listed(lineage, "--reason", "invalid-event") == [(2, "invalid-event", "possible")]


def test_a_retry_keeps_the_records_time_unless_that_was_the_fault(lineage):
    ensure_topics(lineage.settings.model_copy(update={"partitions": 1}))
    then_ms = time.time_ns() // 1_000_000 - 3 * DAY_MS
    early = complete("r1", format_time((then_ms + 2 * DAY_MS) * 1000), job="early", inputs=["a"])
    untimed = complete("r1", None, job="untimed", inputs=["a"], outputs=[f"{n:03000}" for n in range(20)])
    worker = lineage.worker("-X", "message.max.bytes=50000")
    lineage.process([early, untimed], timestamp=then_ms, key="sender's")
    assert listed(lineage) == [(0, "future-event", "possible"), (1, "too-large", "possible")]
    worker.stop()

    assert lineage.command("dead-letters", "--retry").stderr == "sent 2 records again\n"
    assert "no dead letters are waiting" in lineage.command("dead-letters", "--retry").stderr
    lineage.worker()
    lineage.settle()
    edges = lineage.records("edges")
    assert read_key("a", "early") in edges
    assert edges[read_key("a", "untimed")]["observed"]["event_time"] == format_time(then_ms * 1000)
    assert [message.key() for message in messages(lineage, lineage.cluster.topic("events"))] == [b"sender's"] * 4


def test_a_record_that_keeps_failing_is_sent_once_a_retry_even_after_a_rebuild(lineage):
    worker = lineage.worker(*ONE_PARTITION, *LEAVES_SOON).ready()
    lineage.process([b"{"])
    for size in 2, 3, 4:
        DeadLetterQueue(lineage.cluster).retry()
        lineage.settle()
        assert input_size(lineage) == size
    worker.stop()
    lineage.rebuild()
    lineage.worker()
    lineage.settle()
    found = DeadLetterQueue(lineage.cluster)
    assert len(found.letters) == 4
    assert found.retry() == (1, [])


def test_records_are_found_near_and_far_and_missing_ones_are_left_out(lineage):
    lineage.publish([b"%d" % n for n in range(3000)], partition=0)
    topic = lineage.cluster.topic("events")
    lineage.expire(topic, before=10)
    with closing(lineage.cluster.reader()) as reader:
        found = records_at(reader, (topic, 0), [2999, 5, 11, 10, 2500, 3000, 9000])
        assert [message.value() for message in found] == [b"10", b"11", b"2500", b"2999"]
