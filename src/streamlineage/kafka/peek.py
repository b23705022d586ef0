"""Reads single records, or ranges of them, at known offsets."""

import time
from collections.abc import Iterable, Iterator, Mapping

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from streamlineage.errors import KafkaUnavailableError
from streamlineage.kafka.cluster import REQUEST_SECONDS
from streamlineage.kafka.offsets import KafkaPartition

_WORTH_SKIPPING = 1000
"""Reading through fewer offsets than this is quicker than starting a new fetch."""


def first_records(reader: Consumer, starts: Mapping[KafkaPartition, int]) -> dict[KafkaPartition, Message]:
    """Returns the first committed record at or after each offset.

    A partition with only markers from there is left out.
    """
    found: dict[KafkaPartition, Message] = {}
    waiting = set(starts)
    for topic_partition, message in _messages(reader, starts, waiting):
        waiting.remove(topic_partition)
        reader.incremental_unassign([TopicPartition(*topic_partition)])
        if message is not None:
            found[topic_partition] = message
    return found


def last_records(
    reader: Consumer, firsts: Mapping[KafkaPartition, int], ends: Mapping[KafkaPartition, int]
) -> dict[KafkaPartition, Message]:
    """Returns the last committed record of each partition.

    Markers and aborted records may follow it, so it is searched for.
    """
    found: dict[KafkaPartition, Message] = {}
    searching, reach = (
        {topic_partition for topic_partition in ends if ends[topic_partition] > firsts[topic_partition]},
        16,
    )
    while searching:
        starts = {
            topic_partition: max(firsts[topic_partition], ends[topic_partition] - reach)
            for topic_partition in searching
        }
        waiting = set(starts)
        for topic_partition, message in _messages(reader, starts, waiting):
            if message is None:
                waiting.remove(topic_partition)
            else:
                found[topic_partition] = message
        searching = {
            topic_partition
            for topic_partition in searching
            if topic_partition not in found and starts[topic_partition] > firsts[topic_partition]
        }
        reach *= 16
    return found


def records_at(reader: Consumer, topic_partition: KafkaPartition, offsets: Iterable[int]) -> Iterator[Message]:
    """Yields the records at exactly these offsets, in order. One that Kafka no longer holds is left out."""
    wanted = sorted(set(offsets), reverse=True)
    while wanted:
        waiting = {topic_partition}
        for _, message in _messages(reader, {topic_partition: wanted[-1]}, waiting):
            while wanted and (message is None or wanted[-1] < message.offset()):
                wanted.pop()
            if message is not None and wanted and wanted[-1] == message.offset():
                wanted.pop()
                yield message
            if message is None or not wanted or wanted[-1] - message.offset() > _WORTH_SKIPPING:
                waiting.clear()


def records_between(
    reader: Consumer, starts: Mapping[KafkaPartition, int], ends: Mapping[KafkaPartition, int]
) -> Iterator[Message]:
    """Yields every committed record from each start up to its end, which must be stable.

    The caller may lower an end meanwhile.
    """
    waiting = {topic_partition for topic_partition, end in ends.items() if starts[topic_partition] < end}
    for topic_partition, message in _messages(
        reader, {topic_partition: starts[topic_partition] for topic_partition in waiting}, waiting
    ):
        if message is not None and message.offset() < ends[topic_partition]:
            yield message
        if message is None or message.offset() + 1 >= ends[topic_partition]:
            waiting.remove(topic_partition)
            reader.incremental_unassign([TopicPartition(*topic_partition)])


def _messages(
    reader: Consumer, starts: Mapping[KafkaPartition, int], waiting: set[KafkaPartition]
) -> Iterator[tuple[KafkaPartition, Message | None]]:
    """Yields records, and None at a partition's end, until the caller has emptied `waiting`."""
    reader.incremental_assign([TopicPartition(*topic_partition, offset) for topic_partition, offset in starts.items()])
    deadline = time.monotonic() + REQUEST_SECONDS
    try:
        while waiting:
            message = reader.poll(0.1)
            if message is None:
                if time.monotonic() > deadline:
                    raise KafkaUnavailableError("{}[{}] did not answer: check its leader".format(*min(waiting)))
                continue
            deadline = time.monotonic() + REQUEST_SECONDS
            error, topic_partition = message.error(), (message.topic(), message.partition())
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if topic_partition in waiting:
                yield topic_partition, None if error else message
    finally:
        reader.incremental_unassign(reader.assignment())
