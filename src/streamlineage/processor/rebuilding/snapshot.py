"""Copies the workers' state as it was at one moment, without stopping them.

State, internal records and offsets change together in transactions. So at a moment when none is open they agree, and
applying the internal records that waited then gives the state of exactly the events before the input's offsets.
"""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import KafkaException, TopicPartition

from streamlineage.errors import KafkaUnavailableError
from streamlineage.kafka.cluster import REQUEST_SECONDS, Cluster
from streamlineage.kafka.offsets import (
    KafkaPartition,
    await_open_transactions,
    end_offsets,
    first_offsets,
    stable_offsets,
)
from streamlineage.kafka.topics import STATEFUL, changelog_of, describe_topics, internal_topics
from streamlineage.processor.rebuilding.incremental import IncrementalReader, ShowStep
from streamlineage.processor.rebuilding.scratch import LocalProcessor, Scratch
from streamlineage.processor.stages import Stages
from streamlineage.settings import Settings

_TRYING_SECONDS = 120


class StateSnapshot(NamedTuple):
    """A local copy of the workers' state, and the input offsets that it reflects."""

    processor: LocalProcessor
    offsets: dict[KafkaPartition, int]
    """How far the input had been read. A partition for which the group has no offset is left out."""


def take_snapshot(
    settings: Settings, scratch: Scratch, progress: ShowStep, inputs: Sequence[KafkaPartition] = ()
) -> StateSnapshot:
    """Copies the workers' state into `scratch`, with their offsets in `inputs`.

    `settings` must have the graph's own rules.
    """
    cluster, local = settings.cluster, LocalProcessor(scratch, "live", Stages(settings))
    states = {changelog_of(cluster, topic): local.states[topic, 0] for topic in STATEFUL}
    stateful = {cluster.topic(topic): topic for topic in STATEFUL}
    changes = IncrementalReader(cluster, states, "read the state", progress)
    waiting = IncrementalReader(cluster, stateful, "read the records that wait", progress)

    def copy_changes(ends: dict[KafkaPartition, int] | None = None) -> None:
        for message in changes.read(ends):
            state, key, value = states[message.topic()], message.key(), message.value()
            if value is None:
                state.pop(key)
            else:
                state[key] = value

    # The bulk is read first, so that compaction has no time to remove a record of the moment for a later one.
    copy_changes()
    deadline = time.monotonic() + _TRYING_SECONDS
    while time.monotonic() < deadline:
        ends, offsets = _quiet_moment(
            cluster,
            changes.topic_partitions() + waiting.topic_partitions(),
            [*inputs, *waiting.topic_partitions()],
            deadline,
        )
        waiting.positions = {
            topic_partition: offsets[topic_partition]
            for topic_partition in waiting.topic_partitions()
            if topic_partition in offsets
        }
        firsts = first_offsets(cluster, waiting.topic_partitions())
        unread = [
            topic_partition
            for topic_partition in firsts
            if offsets.get(topic_partition, firsts[topic_partition]) < ends[topic_partition]
        ]
        records = [(stateful[each.topic()], each.key(), each.value()) for each in waiting.read(ends)]
        # Workers delete what they have processed, and may have done so meanwhile.
        if all(
            at <= offsets.get(topic_partition, firsts[topic_partition])
            for topic_partition, at in first_offsets(cluster, unread).items()
        ):
            copy_changes(ends)
            for record in records:
                local.take_record(*record)
            local.finish()
            return StateSnapshot(
                local,
                {topic_partition: offsets[topic_partition] for topic_partition in inputs if topic_partition in offsets},
            )
    raise _too_busy()


def has_state(cluster: Cluster, recorded: dict[str, str]) -> bool:
    """Whether the internal topics are still those with these ids."""
    names, counts = internal_topics(cluster), cluster.partition_counts()
    return all(name in counts for name in names) and all(
        recorded.get(name) == found.id for name, found in describe_topics(cluster, names).items()
    )


def _quiet_moment(
    cluster: Cluster, written: list[KafkaPartition], read: list[KafkaPartition], deadline: float
) -> tuple[dict[KafkaPartition, int], dict[KafkaPartition, int]]:
    """Waits for a moment with no open transaction.

    Returns where the `written` partitions ended then, and the group's offsets in those that are `read`.
    """
    await_open_transactions(cluster, written)
    # This consumer never joins the group. It waits for offsets that are still inside a transaction.
    with closing(cluster.reader(group_id=cluster.group)) as consumer, cluster.asking("read the workers' offsets"):
        while time.monotonic() < deadline:
            ends = stable_offsets(cluster, written)
            answer = consumer.committed(
                [TopicPartition(*topic_partition) for topic_partition in read], timeout=2 * REQUEST_SECONDS
            )
            if errors := [partition.error for partition in answer if partition.error]:
                raise KafkaException(errors[0])
            if end_offsets(cluster, written) == ends:
                return ends, {(each.topic, each.partition): each.offset for each in answer if each.offset >= 0}
    raise _too_busy()


def _too_busy() -> KafkaUnavailableError:
    return KafkaUnavailableError(
        f"for {_TRYING_SECONDS} s some worker was always in the middle of a commit: "
        "try again when the backlog is gone, or raise commit_interval"
    )
