"""Ways in which the engine, left to itself, loses state in silence.

Most tests end with a run that replaces the one before it. A worker that has lost its state leaves the old edge behind.
"""

import json
import signal
import time
from unittest.mock import Mock

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import MAX_BATCH_BYTES
from streamlineage.kafka.meta import input_losses, read_meta
from streamlineage.kafka.offsets import first_offsets
from streamlineage.kafka.topics import describe_topics, ensure_topics
from streamlineage.processor.backends.quix import QuixBackend
from streamlineage.processor.layout import prepare_layout
from streamlineage.rules.storage.entries import STATE_FORMAT
from tests.processor.state import (
    IMPATIENT,
    LEAVES_SOON,
    ONE_PARTITION,
    THROUGH_KAFKA,
    await_empty_group,
    changelog,
    logged_entries,
    messages,
    open_transaction,
    rewrite,
    stored_keys,
    wipe,
)
from tests.support.events import complete
from tests.support.installation import replayed
from tests.support.records import read_key
from tests.support.waiting import wait_for

RUNS = [complete(f"r{n}", n, inputs=[f"in{n}"]) for n in range(4)]


def forget_group(lineage):
    await_empty_group(lineage)
    lineage.cluster.admin.delete_consumer_groups([lineage.cluster.group])[lineage.cluster.group].result()


@pytest.mark.long
def test_a_restore_waits_for_an_open_transaction_that_hides_committed_state(lineage):
    worker = lineage.worker(*ONE_PARTITION).ready()
    lineage.process(RUNS[:1])
    with open_transaction(lineage, changelog(lineage)):
        lineage.process(RUNS[1:2])
        worker.stop()
        wipe(lineage, worker)
        worker = lineage.worker()
        wait_for(lambda: "waiting for Kafka to end" in worker.log or worker.get("/readyz")[0] == 200, "the handover")
    lineage.process(RUNS[2:3])
    assert lineage.graph() == replayed(RUNS[:3])


@pytest.mark.long
def test_a_transaction_that_stays_open_is_named_in_the_log(lineage):
    prepare_layout(lineage.settings)
    with open_transaction(lineage, changelog(lineage)):
        worker = lineage.worker(program=IMPATIENT)
        wait_for(lambda: "(trying again)" in worker.log, "the worker to give up")
        assert f"a transaction is still open on {changelog(lineage)}[0]" in worker.log
    worker.ready()


@pytest.mark.long
def test_lost_group_offsets_and_an_empty_directory_do_not_cost_the_state(lineage):
    worker = lineage.worker(*ONE_PARTITION, *LEAVES_SOON, program=THROUGH_KAFKA).ready()
    lineage.process(RUNS[:2])
    worker.stop()
    # The last change of state comes from no record of the internal topic.
    worker = lineage.worker(*LEAVES_SOON).ready()
    lineage.process(RUNS[2:3])
    worker.stop()
    assert "lost or rewound" not in worker.log
    wipe(lineage, worker)
    lineage.expire(lineage.cluster.topic("by-job"))
    lineage.expire(lineage.cluster.topic("events"), before=1)
    forget_group(lineage)

    worker = lineage.worker().ready()
    lineage.process(RUNS[3:])
    assert lineage.graph() == replayed(RUNS)
    assert [record.change for record in lineage.history("edges")[read_key("in1")]] == ["added", "removed"]
    assert "lost or rewound" in worker.log
    assert not input_losses(read_meta(lineage.cluster))


@pytest.mark.long
def test_a_rewound_internal_topic_brings_no_old_edge_back(lineage):
    cluster = lineage.cluster
    worker = lineage.worker(*ONE_PARTITION, *LEAVES_SOON, program=THROUGH_KAFKA).ready()
    for run in RUNS[:2]:
        lineage.process([run])
    worker.stop()
    wipe(lineage, worker)
    await_empty_group(lineage)
    rewound = ConsumerGroupTopicPartitions(cluster.group, [TopicPartition(cluster.topic("by-job"), 0, 0)])
    cluster.admin.alter_consumer_group_offsets([rewound])[cluster.group].result()

    lineage.worker().ready()
    lineage.process(RUNS[2:3])
    assert lineage.graph() == replayed(RUNS[:3])
    assert [record.change for record in lineage.history("edges")[read_key("in0")]] == ["added", "removed"]


def test_input_deleted_under_a_stalled_worker_is_loud_and_the_graph_is_kept(lineage):
    worker = lineage.worker(*ONE_PARTITION).ready()
    lineage.process(RUNS[:1])
    worker.signal(signal.SIGSTOP)
    time.sleep(1)  # A fetch that is under way would still be answered.
    lineage.publish(RUNS[1:3])
    lineage.expire(lineage.cluster.topic("events"))
    worker.signal(signal.SIGCONT)
    lineage.process([other_job := complete("r", job="other", inputs=["a"])])

    assert lineage.graph() == replayed([RUNS[0], other_job])
    assert f"INPUT LOST: Kafka deleted {lineage.cluster.topic('events')}[0] offsets 1 to 2" in worker.log
    assert worker.metric("input_records_lost_total") == 2
    assert json.loads(lineage.command("status", "--format", "json").stdout)["input_records_lost"] == 2


@pytest.mark.long
def test_an_outage_that_outlasts_both_the_groups_offsets_and_the_input_is_loud(lineage):
    worker = lineage.worker(*ONE_PARTITION, *LEAVES_SOON).ready()
    lineage.process(RUNS[:1])
    worker.stop()
    lineage.publish(RUNS[1:3])
    lineage.expire(lineage.cluster.topic("events"), before=2)
    forget_group(lineage)

    worker = lineage.worker().ready()
    lineage.settle()
    assert lineage.graph() == replayed([RUNS[0], RUNS[2]])
    assert "INPUT LOST" in worker.log
    assert [loss["records"] for loss in input_losses(read_meta(lineage.cluster))] == [2]


@pytest.mark.long
def test_a_directory_that_missed_compacted_tombstones_is_dropped(lineage):
    worker = lineage.worker(*ONE_PARTITION).ready()
    lineage.process([complete("kept"), complete("deleted")])
    worker.stop()
    entries = logged_entries(lineage)
    (deleted,) = (key for key in entries if key.endswith(b"deleted"))
    (kept,) = (message for key, message in entries.items() if key.endswith(b"kept"))
    assert deleted in stored_keys(lineage, worker)
    eager = {"delete.retention.ms": 100, "segment.ms": 100, "min.cleanable.dirty.ratio": 0.0}
    lineage.configure(changelog(lineage), eager)
    rewrite(lineage, entries[deleted], None)

    def compacted():
        rewrite(lineage, kept, kept.value())  # Only a write closes a segment.
        return deleted not in {message.key() for message in messages(lineage, changelog(lineage))}

    wait_for(compacted, "the tombstone to be compacted away")
    lineage.worker().ready().stop()
    # The store notes how far it has searched the restored state for jobs and datasets that have ended.
    assert stored_keys(lineage, worker) - {b"searched"} == entries.keys() - {deleted, b"searched"}


def test_state_begins_with_its_format_and_an_unknown_one_is_refused_by_name(lineage):
    worker = lineage.worker(*ONE_PARTITION).ready()
    lineage.process(RUNS[:1])
    worker.stop()
    entries = logged_entries(lineage).values()
    # The engine takes a value that begins with 0 or 255 for one that has an expiry, and cuts that off.
    assert {message.value()[0] for message in entries} == {STATE_FORMAT} - {0, 255}

    for message in entries:
        rewrite(lineage, message, b"\x63" + message.value()[1:])
    lineage.publish(RUNS[1:2])
    assert f"found state in format 99, and this release reads format {STATE_FORMAT}" in lineage.worker().last_words()
    assert not lineage.records("dead-letters")


def test_a_new_input_partition_is_read_and_what_is_folded_is_deleted(lineage):
    cluster = lineage.cluster
    lineage.worker(*ONE_PARTITION, program=THROUGH_KAFKA).ready()
    lineage.process(RUNS[:1])
    lineage.grow(cluster.topic("events"), 2)
    lineage.process(RUNS[1:2], partition=1)
    assert lineage.graph() == replayed(RUNS[:2])

    by_job = cluster.topic("by-job")
    assert describe_topics(cluster, [by_job])[by_job].config["retention.ms"] == "-1"
    lineage.process(RUNS[2:3])
    wait_for(lambda: first_offsets(cluster, [(by_job, 0)])[by_job, 0] > 0, "folded records to be deleted")
    assert first_offsets(cluster, [(cluster.topic("events"), 0)]) == {(cluster.topic("events"), 0): 0}


def test_grown_internal_topics_are_refused(lineage):
    prepare_layout(lineage.settings)
    for topic in lineage.cluster.topic("by-job"), changelog(lineage):
        lineage.grow(topic, 5)
    words = lineage.worker().last_words()
    assert "by-job has 5 partitions and had 4" in words
    assert "streamlineage rebuild" in words


@pytest.mark.parametrize("part", ["edges", "changelog"])
def test_a_deleted_topic_is_not_quietly_made_again(lineage, part):
    prepare_layout(lineage.settings)
    topic = changelog(lineage) if part == "changelog" else lineage.cluster.topic(part)
    lineage.cluster.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in lineage.cluster.partition_counts(), "the topic to go")
    assert f"the topic {topic} was deleted" in lineage.worker().last_words()


def test_retention_on_an_internal_topic_is_refused(lineage):
    prepare_layout(lineage.settings)
    lineage.configure(lineage.cluster.topic("by-job"), {"retention.ms": 3_600_000})
    with pytest.raises(StreamlineageError, match=r"by-job has retention\.ms=3600000 and needs -1"):
        prepare_layout(lineage.settings)


def test_fetches_are_small_because_each_is_unpacked_whole(lineage):
    ensure_topics(lineage.settings)
    backend = QuixBackend(lineage.settings, lineage.directory, "worker", MAX_BATCH_BYTES, Mock())
    assert backend.config.consumer_extra_config["max.partition.fetch.bytes"] <= 64 * 1024
