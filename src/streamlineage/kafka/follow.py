"""Reads output topics from their start, and knows when it has caught up.

Commit markers and aborted records take offsets but are never delivered, so the last record of a partition says nothing
about its end. A partition's *position* also moves with the client's end-of-partition events, and the follower has
caught up once every position has reached its *target*.

The target is the high watermark at the start, not the last stable offset: that one can trail a transaction that has
already committed. The price is that a transaction left open by a dead producer holds the target out of reach, so the
follower waits only a short while for it.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.offsets import KafkaPartition, Partition, end_offsets, first_offsets, stable_offsets
from streamlineage.records.codecs import decode
from streamlineage.records.keys import MODELLED, REBUILD_HEADER, SCHEMAS

OPEN_TRANSACTION_SECONDS = 5.0
SILENCE_SECONDS = 20.0
POLL_SECONDS = 0.2
"""The longest wait inside the client, where Ctrl-C has no effect."""
BATCH_RECORDS = 2000


log = logging.getLogger(__name__)


class Received(NamedTuple):
    """A committed record of an output topic."""

    topic: str
    """The topic's name after the prefix."""
    partition: int
    offset: int
    key: bytes
    value: bytes | None
    """None in a tombstone. A registry's framing has been taken off."""
    change: str | None
    """The value of the `change` header."""
    timestamp_ms: int
    rebuild: str | None = None
    """The number of the rebuild that wrote it, if one did."""

    def decoded(self) -> dict[str, Any] | None:
        """Returns the value as a dictionary, or None for a tombstone. An error says which record it is about."""
        try:
            return None if self.value is None else decode(self.value, self.topic)
        except StreamlineageError as failure:
            raise type(failure)(f"{describe_offset(self.topic, self.partition, self.offset)}: {failure}") from None


def describe_offset(topic: str, partition: int, offset: int) -> str:
    return f"{topic} partition {partition} offset {offset}"


def header(headers: Any, wanted: str) -> str | None:
    """Returns a header's value, from the (name, value) pairs that Kafka clients give."""
    for name, value in headers or ():
        if name == wanted and value:
            return str(value, "utf-8", "replace")
    return None


class Follower:
    """Reads the committed records of some topics, in order within each partition. Use it in `with`, on one thread.

    Until it has caught up, a Kafka that stays silent raises KafkaUnavailableError. After that it waits out any outage.
    `start` takes the `positions` of an earlier follower. A value's Avro schema is fetched before it is handed out.
    """

    def __init__(self, cluster: Cluster, topics: Sequence[str], start: Mapping[Partition, int] | None = None) -> None:
        self._cluster = cluster
        self._short_names = {cluster.topic(topic): topic for topic in topics}
        self._start = dict(start or {})
        self._consumer: Consumer | None = None
        self._positions: dict[Partition, int] = {}
        self._targets: dict[Partition, int] = {}
        self._caught_up = False
        self._progress_at = 0.0
        self._stalled_seconds = 0.0
        self._failure: KafkaError | None = None
        self._may_hold_avro = any(topic in MODELLED for topic in topics)
        self._held: list[Message] = []
        """A batch that waits for its schemas."""

    def __enter__(self) -> Self:
        partitions = [
            (short_name, number)
            for name, short_name in self._short_names.items()
            for number in self._cluster.partitions(name)
        ]
        earliest = self._offsets(partitions, first_offsets)
        self._targets = self._offsets(partitions, end_offsets)
        self._positions = {partition: self._first_offset(partition, earliest[partition]) for partition in partitions}
        self._caught_up = not self.remaining
        self._held = []
        self._consumer = self._cluster.reader()
        self._consumer.assign(
            [TopicPartition(self._cluster.topic(topic), number, at) for (topic, number), at in self._positions.items()]
        )
        self._progress_at, self._stalled_seconds, self._failure = time.monotonic(), 0.0, None
        return self

    def __exit__(self, *_: object) -> None:
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None

    @property
    def caught_up(self) -> bool:
        """Whether everything that was committed at the start has been handed out. Once true, it stays true."""
        return self._caught_up

    @property
    def positions(self) -> dict[Partition, int]:
        """The offsets at which to resume.

        They cover the whole of the last batch, so store them only once it is applied.
        """
        return dict(self._positions)

    @property
    def remaining(self) -> int:
        """Offsets left before catching up. Markers and compaction make that an upper bound on the records."""
        if self._caught_up:
            return 0
        return sum(max(0, target - self._positions[partition]) for partition, target in self._targets.items())

    def poll(self, timeout: float = POLL_SECONDS) -> list[Received]:
        """Returns the next batch: as soon as there are records or it catches up, else after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        was_caught_up = self._caught_up
        while True:
            batch = self._poll_once(min(POLL_SECONDS, max(0.0, deadline - time.monotonic())))
            if batch or self._caught_up != was_caught_up or time.monotonic() >= deadline:
                return batch

    def until_caught_up(self) -> Iterator[Received]:
        while not self._caught_up:
            yield from self.poll()

    def _poll_once(self, timeout: float) -> list[Received]:
        if self._consumer is None:
            raise StreamlineageError("the subscription is not open: use it inside a `with` block")
        # Failures are raised before reading, so that the positions never pass a record that the caller did not get.
        if self._failure is not None:
            raise StreamlineageError(
                f"cannot read {', '.join(self._short_names)} at {self._cluster.brokers}: {self._failure.str()}"
            )
        if not self._caught_up and self._stalled_seconds >= OPEN_TRANSACTION_SECONDS:
            self._judge_stall()

        remaining = self.remaining
        # consume() alone would wait for a full batch.
        if not self._held and (first := self._consumer.poll(timeout)) is not None:
            self._held = [first, *self._consumer.consume(BATCH_RECORDS - 1, 0)]
        if self._may_hold_avro and not self._await_schemas():
            return []
        messages, self._held = self._held, []
        batch = self._receive(messages)
        if self.remaining < remaining:
            self._progress_at = time.monotonic()
        self._stalled_seconds = time.monotonic() - self._progress_at
        self._caught_up = not self.remaining
        return batch

    def _await_schemas(self) -> bool:
        """Fetches the Avro schemas that the held batch needs.

        Returns False during an outage that is to be waited out.
        """
        names = self._short_names
        values = ((names[message.topic()], message.value()) for message in self._held if not message.error())
        try:
            if self._cluster.schema_ids.lacks_any(values):
                fetch_schemas(self._cluster)
        except KafkaUnavailableError as outage:
            if not self._caught_up:
                raise
            log.warning("%s (trying again)", outage)
            return False
        return True

    def _receive(self, messages: Iterable[Message]) -> list[Received]:
        batch = []
        for message in messages:
            error = message.error()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                self._note(error)
                continue
            topic, number, offset = self._short_names[message.topic()], message.partition(), message.offset()
            if error is not None:
                self._positions[topic, number] = offset
                continue
            self._positions[topic, number] = offset + 1
            key, headers, written_ms = message.key() or b"", message.headers(), message.timestamp()[1]
            change, rebuild = header(headers, "change"), header(headers, REBUILD_HEADER)
            if (value := message.value()) and topic in MODELLED:
                value = self._cluster.schema_ids.unframed(topic, value)
            batch.append(Received(topic, number, offset, key, value, change, written_ms, rebuild))
        return batch

    def _note(self, error: KafkaError) -> None:
        # After the last two, the client would go on past records that it could not unpack.
        final = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)
        if error.fatal() or error.code() in final:
            self._failure = error
        else:
            log.warning("Kafka at %s reported: %s", self._cluster.brokers, error.str())

    def _judge_stall(self) -> None:
        """Counts as caught up if only an open transaction is in the way, and raises if Kafka stays silent.

        The two are equally quiet, so it asks the broker.
        """
        behind = [partition for partition, target in self._targets.items() if self._positions[partition] < target]
        try:
            stable = self._offsets(behind, stable_offsets)
        except KafkaUnavailableError:
            stable = None
        if stable is not None and all(self._positions[partition] >= stable[partition] for partition in behind):
            log.warning(
                "a transaction is still open on %s after %.0f s: counting as caught up; "
                "records behind it will follow when it ends",
                ", ".join(f"{self._cluster.topic(topic)} partition {number}" for topic, number in behind),
                self._stalled_seconds,
            )
            self._caught_up = True
        elif self._stalled_seconds >= SILENCE_SECONDS:
            raise KafkaUnavailableError(
                f"Kafka at {self._cluster.brokers} sent nothing for {self._stalled_seconds:.0f} s with "
                f"{self.remaining} offsets left to read: check the brokers and try again"
            )

    def _first_offset(self, partition: Partition, earliest: int) -> int:
        wanted = self._start.get(partition, earliest)
        where = describe_offset(self._cluster.topic(partition[0]), partition[1], wanted)
        if wanted > self._targets[partition]:
            raise StreamlineageError(
                f"cannot resume at {where}, as the partition ends at {self._targets[partition]}: "
                "the topic was probably recreated, so discard what was read from it and start again"
            )
        if wanted < earliest:
            log.warning("Kafka no longer holds %s: resuming at offset %d", where, earliest)
        return max(wanted, earliest)

    def _offsets(
        self, partitions: Sequence[Partition], ask: Callable[[Cluster, list[KafkaPartition]], dict[KafkaPartition, int]]
    ) -> dict[Partition, int]:
        found = ask(self._cluster, [(self._cluster.topic(topic), number) for topic, number in partitions])
        return {(self._short_names[topic], number): offset for (topic, number), offset in found.items()}


def fetch_schemas(cluster: Cluster) -> None:
    """Learns every writer's Avro schema. A graph that has only held JSON has no such topic."""
    if cluster.topic(SCHEMAS) in cluster.partition_counts():
        with Follower(cluster, [SCHEMAS]) as follower:
            for record in follower.until_caught_up():
                cluster.schema_ids.learn(record.value)


def snapshot(cluster: Cluster, topic: str) -> dict[bytes, dict[str, Any]]:
    """Returns the current value of every key of a compacted topic. `topic` is the name after the prefix."""
    current: dict[bytes, Received] = {}
    with Follower(cluster, [topic]) as follower:
        for record in follower.until_caught_up():
            if record.value is None:
                current.pop(record.key, None)
            else:
                current[record.key] = record
    return {key: value for key, record in current.items() if (value := record.decoded()) is not None}
