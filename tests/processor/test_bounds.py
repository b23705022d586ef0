import json
import random
import sys

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.lag import measure_backlog
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import ensure_topics
from streamlineage.processor.failures import FAILURES_IN_A_ROW
from streamlineage.processor.layout import prepare_layout
from streamlineage.rules.limits import EVENT_BYTES
from tests.processor.state import ONE_PARTITION, changelog, logged_entries
from tests.support.events import complete, encode, job_event, start
from tests.support.installation import replayed
from tests.support.records import read_key

WITH_A_BUG = """
from streamlineage.cli.main import main
from streamlineage.reading.events import EventReader

read = EventReader.read
EventReader.read = lambda self, payload, *rest: 1 / 0 if b"poison" in payload else read(self, payload, *rest)
main()
"""


def names(count, characters, seed=0):
    """They do not compress, as Kafka's limit is on the compressed size."""
    source = random.Random(seed)
    return [source.randbytes(characters // 2).hex() for _ in range(count)]


def letters(lineage):
    return sorted(lineage.records("dead-letters").values(), key=lambda letter: letter["offset"])


def test_a_25_mb_event_and_state_past_kafkas_default_limit_pass_and_a_larger_event_does_not(lineage):
    plan = complete("plan", inputs=["a"], run_facets={"spark.logicalPlan": {"plan": [{"class": "x" * 90}] * 250_000}})
    wide = start("wide", job="wide", inputs=names(700, 3000))
    assert len(encode(plan)) > 25_000_000
    lineage.worker(*ONE_PARTITION).ready()
    lineage.process([plan, encode(complete("huge")) + b" " * EVENT_BYTES, wide])

    assert lineage.graph() == replayed([complete("plan", inputs=["a"]), wide])
    assert max(len(message.value()) for message in logged_entries(lineage).values()) > 2_000_000
    assert [(letter["offset"], letter["reason"]) for letter in letters(lineage)] == [(1, "too-large")]


def test_what_outgrows_a_small_message_limit_is_a_dead_letter_and_the_partition_goes_on(lineage):
    for topic in ensure_topics(lineage.settings.model_copy(update={"partitions": 1})):
        if topic != lineage.cluster.topic("events"):
            lineage.configure(topic, {"max.message.bytes": 50_000})
    fitting = [start("growing", inputs=names(30, 1000)), complete("last", inputs=["a"])]
    oversized = {
        "what is read from the event": complete("wide", inputs=names(100, 1000)),
        "a record for the runs topic": start("growing", 1, inputs=names(30, 1000, seed=1)),
        "an entry of the state": job_event(1, job="declared", outputs=names(12, 3000, seed=3)),
    }
    fitting.insert(0, job_event(0, job="declared", inputs=names(12, 3000, seed=2)))
    worker = lineage.worker()
    lineage.process([*fitting[:-1], *oversized.values(), fitting[-1]])

    assert lineage.graph() == replayed(fitting)
    assert [(letter["reason"], letter["message"].partition(":")[0]) for letter in letters(lineage)] == [
        ("too-large", f"bytes in {what}") for what in oversized
    ]
    assert worker.metric("restarts_total") == 0


def test_a_message_limit_too_small_for_a_dead_letter_is_refused(lineage):
    ensure_topics(lineage.settings)
    lineage.configure(changelog(lineage), {"max.message.bytes": 2000})
    with pytest.raises(StreamlineageError, match=f"{changelog(lineage)} is 2000: raise it"):
        prepare_layout(lineage.settings)


def test_a_bad_deploy_stops_early_and_a_retry_after_the_rollback_loses_nothing(lineage):
    first = [complete("poison", job="alone", inputs=["a"]), complete("good", inputs=["a"])]
    streak = [complete("poison", job=f"job{n}", inputs=["a"]) for n in range(5 * FAILURES_IN_A_ROW)]
    worker = lineage.worker(*ONE_PARTITION, program=[sys.executable, "-c", WITH_A_BUG]).ready()
    lineage.process(first)
    assert [letter["reason"] for letter in letters(lineage)] == ["internal-error"]
    assert lineage.records("edges").keys() == {read_key("a")}

    lineage.publish(streak)
    assert f"{FAILURES_IN_A_ROW} events in a row failed unexpectedly" in worker.last_words()
    # Those before the one that stopped it may have been committed.
    assert len(letters(lineage)) <= 1 + (FAILURES_IN_A_ROW - 1)
    assert measure_backlog(lineage.cluster).total > len(streak) - FAILURES_IN_A_ROW

    lineage.worker()
    lineage.command("dead-letters", "--retry")
    lineage.settle()
    assert lineage.graph() == replayed(first + streak)


@pytest.mark.parametrize(("topic", "command"), [("edges", "edges"), ("meta", "run")])
def test_a_record_in_an_unknown_format_is_refused_by_name(lineage, topic, command):
    ensure_topics(lineage.settings)
    with Publisher(lineage.cluster) as publisher:
        value = json.dumps({"format_version": 99}).encode()
        publisher.send(lineage.cluster.topic(topic), value, "a test", key=read_key("a"), partition=0)
    words = lineage.worker().last_words() if command == "run" else lineage.command(command, status=1).stderr
    assert f"{topic} partition 0 offset 0: the value has format_version 99" in words
