"""Single records, read at known offsets."""

import time
from collections.abc import Iterable, Iterator, Mapping

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from streamlineage.errors import KafkaUnavailableError
from streamlineage.kafka.cluster import REQUEST_SECONDS
from streamlineage.kafka.offsets import Place

_WORTH_SKIPPING = 1000
"""Reading through fewer offsets than this is quicker than starting a new fetch."""


def first_records(reader: Consumer, starts: Mapping[Place, int]) -> dict[Place, Message]:
    """The first committed record at or after each offset. A partition with only markers from there is left out."""
    found: dict[Place, Message] = {}
    waiting = set(starts)
    for place, message in _messages(reader, starts, waiting):
        waiting.remove(place)
        reader.incremental_unassign([TopicPartition(*place)])
        if message is not None:
            found[place] = message
    return found


def last_records(reader: Consumer, firsts: Mapping[Place, int], ends: Mapping[Place, int]) -> dict[Place, Message]:
    """The last committed record of each partition. Markers and aborted records may follow it, so it is searched for."""
    found: dict[Place, Message] = {}
    searching, reach = {place for place in ends if ends[place] > firsts[place]}, 16
    while searching:
        starts = {place: max(firsts[place], ends[place] - reach) for place in searching}
        waiting = set(starts)
        for place, message in _messages(reader, starts, waiting):
            if message is None:
                waiting.remove(place)
            else:
                found[place] = message
        searching = {place for place in searching if place not in found and starts[place] > firsts[place]}
        reach *= 16
    return found


def records_at(reader: Consumer, place: Place, offsets: Iterable[int]) -> Iterator[Message]:
    """The records at exactly these offsets, in order. One that Kafka no longer holds is left out."""
    wanted = sorted(set(offsets), reverse=True)
    while wanted:
        waiting = {place}
        for _, message in _messages(reader, {place: wanted[-1]}, waiting):
            while wanted and (message is None or wanted[-1] < message.offset()):
                wanted.pop()
            if message is not None and wanted and wanted[-1] == message.offset():
                wanted.pop()
                yield message
            if message is None or not wanted or wanted[-1] - message.offset() > _WORTH_SKIPPING:
                waiting.clear()


def records_between(reader: Consumer, starts: Mapping[Place, int], ends: Mapping[Place, int]) -> Iterator[Message]:
    """Every committed record from each start up to its end, which must be stable."""
    waiting = {place for place, end in ends.items() if starts[place] < end}
    for place, message in _messages(reader, {place: starts[place] for place in waiting}, waiting):
        if message is not None and message.offset() < ends[place]:
            yield message
        if message is None or message.offset() + 1 >= ends[place]:
            waiting.remove(place)
            reader.incremental_unassign([TopicPartition(*place)])


def _messages(
    reader: Consumer, starts: Mapping[Place, int], waiting: set[Place]
) -> Iterator[tuple[Place, Message | None]]:
    """Records, and None at a partition's end, for as long as the caller is `waiting` for any partition."""
    reader.incremental_assign([TopicPartition(*place, offset) for place, offset in starts.items()])
    deadline = time.monotonic() + REQUEST_SECONDS
    try:
        while waiting:
            message = reader.poll(0.1)
            if message is None:
                if time.monotonic() > deadline:
                    raise KafkaUnavailableError("{}[{}] did not answer: check its leader".format(*min(waiting)))
                continue
            deadline = time.monotonic() + REQUEST_SECONDS
            error, place = message.error(), (message.topic(), message.partition())
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if place in waiting:
                yield place, None if error else message
    finally:
        reader.incremental_unassign(reader.assignment())
