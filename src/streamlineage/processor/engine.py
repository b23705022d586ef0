"""Quix Streams, set up for exactly-once processing. This is the only file that knows any of its private names.

Quix keeps the group, the checkpoints, the changelogs and recovery. Its loop takes one record at a time through a
dataframe; ours hands over a batch, which lets a run's events be folded together.
"""

import gc
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property, partial
from pathlib import Path
from threading import Thread
from typing import Any, Protocol

from confluent_kafka import OFFSET_BEGINNING, KafkaException, Message, TopicPartition
from quixstreams import Application
from quixstreams.exceptions import QuixException
from quixstreams.internal_producer import InternalProducer
from quixstreams.state.base import PartitionTransaction
from quixstreams.state.metadata import Marker
from quixstreams.state.rocksdb import RocksDBOptions

from streamlineage.errors import KafkaUnavailableError
from streamlineage.kafka.offsets import Place
from streamlineage.settings import Settings

_MIB = 1024 * 1024
_POLL_SECONDS = 0.05
_FIRST_BATCH_RECORDS = 100
_MOST_BATCH_RECORDS = 5000
_BATCH_SECONDS = 1.0
_BATCH_BYTES = 8 * _MIB
_COMMIT_SECONDS_WHEN_BEHIND = 1.0

Handler = Callable[[list[Message]], None]

_CLIENT_DEFAULTS = {
    "client.id": "streamlineage",
    # Otherwise a new input partition goes unread for five minutes.
    "topic.metadata.refresh.interval.ms": 5000,
    "reconnect.backoff.max.ms": 2000,
}
_CONSUMER_DEFAULTS = {
    "session.timeout.ms": 15_000,
    "heartbeat.interval.ms": 1000,
    "fetch.wait.max.ms": 50,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16 * 1024,
    # A fetch is unpacked whole, and large events compress a thousandfold.
    "max.partition.fetch.bytes": 64 * 1024,
}
_PRODUCER_DEFAULTS = {"transaction.timeout.ms": 15_000, "linger.ms": 20, "compression.type": "lz4"}


class PartitionsLostError(QuixException):
    pass


class Hooks(Protocol):
    """All are called on the processing thread."""

    def assigned(self, consumer: Any, places: list[Place]) -> dict[Place, int]:
        """Before any state is opened. Returns where each partition, changelogs aside, resumes."""

    def revoked(self, lost: bool) -> None: ...

    def committed(self, offsets: dict[Place, int], seconds: float) -> None: ...

    def ticked(self, statistics: str) -> None:
        """About once a second, also while idle or restoring."""


class Transaction:
    """A partition's state within the open checkpoint. Quix's own accessors cost more than the reads behind them."""

    def __init__(self, transaction: PartitionTransaction[bytes, Any]) -> None:
        partition: Any = transaction._partition
        self._changes = transaction._update_cache
        self._on_disk: Callable[[bytes], bytes | None] = partition.get_or_create_column_family("default").get

    def get(self, key: bytes) -> bytes | None:
        changed = self._changes.get(key, b"")
        if changed is Marker.UNDEFINED:
            return self._on_disk(key)
        return None if changed is Marker.DELETED else changed

    def set(self, key: bytes, value: bytes) -> None:
        self._changes.set(key, value, b"")

    def delete(self, key: bytes) -> None:
        self._changes.delete(key, b"")


def _callback(method: Callable[..., None]) -> Callable[..., None]:
    """For what the Kafka client calls. The engine keeps the first failure, which the client may lose."""

    def keeping_failure(engine: "Engine", *arguments: Any) -> None:
        try:
            method(engine, *arguments)
        except BaseException as failure:
            engine._callback_failure = engine._callback_failure or failure
            raise

    return keeping_failure


class Engine(Application):
    """Runs once. After a failure, build another."""

    def __init__(self, settings: Settings, state_dir: Path, worker_id: str, batch_bytes: int, hooks: Hooks) -> None:
        passed: dict[str, Any] = {**settings.kafka, "allow.auto.create.topics": False}
        if "max.poll.interval.ms" in passed:
            passed["max.poll.interval.ms"] = int(passed["max.poll.interval.ms"])  # Quix does arithmetic with it.
        self._callback_failure: BaseException | None = None
        super().__init__(
            broker_address=settings.brokers,
            consumer_group=settings.cluster.group,
            processing_guarantee="exactly-once",
            commit_interval=settings.commit_interval.total_seconds(),
            # An offset that is out of range stops the engine, and the next handover reports it.
            auto_offset_reset="error",
            auto_recover_from_source_offset_out_of_range=False,
            auto_create_topics=False,
            # The clients reconnect by themselves. An outage that outlasts a transaction fails its commit.
            broker_availability_timeout=0,
            consumer_extra_config={
                **_CLIENT_DEFAULTS,
                **_CONSUMER_DEFAULTS,
                **passed,
                "group.instance.id": worker_id,
                # librdkafka has announced another default, which Quix does not speak.
                "group.protocol": "classic",
                "statistics.interval.ms": 1000,
                "stats_cb": self._on_tick,
            },
            producer_extra_config={
                **_CLIENT_DEFAULTS,
                **_PRODUCER_DEFAULTS,
                "batch.size": min(batch_bytes // 2, 1_000_000),
                **passed,
                "message.max.bytes": batch_bytes,
                "transactional.id": worker_id,
            },
            state_dir=state_dir,
            rocksdb_options=RocksDBOptions(
                block_cache_size=32 * _MIB,
                write_buffer_size=8 * _MIB,
                max_write_buffer_number=2,
                max_total_wal_size=16 * _MIB,
                target_file_size_base=16 * _MIB,
                # Retries are for a lock that another process holds, and the directory's own lock rules that out.
                open_max_retries=1,
            ),
            loglevel=None,
            on_producer_error=_raise_quietly,
        )
        # A batch is many short-lived objects and no cycles. At the default, the collector walks it again and again.
        gc.set_threshold(100_000)
        self._hooks = hooks
        self._transaction_seconds = int(self.config.producer_extra_config["transaction.timeout.ms"]) / 1000
        self._producer._producer._flush_timeout = 2 * self._transaction_seconds
        self._handlers: dict[str, Handler] = {}
        self._batch: list[Message] = []
        self._batch_records = _FIRST_BATCH_RECORDS
        self._last_offsets: dict[Place, int] = {}
        """The last that is processed, of each partition that is ours."""
        self._last_changes: dict[Place, tuple[str, bytes, bytes | None, int, int, Any]] = {}
        self._producer.flush = self._flush  # type: ignore[method-assign]
        self._producer.commit_transaction = self._observed(self._producer.commit_transaction)  # type: ignore[method-assign]
        self._producer.produce = self._produce_change  # type: ignore[method-assign,assignment]

    @property
    def restoring(self) -> bool:
        return self._state_manager.recovery_required

    def process(self) -> None:
        """Until `stop`, or a failure."""
        try:
            self.run()
            return
        except SystemError:
            # When one poll runs several callbacks, confluent-kafka raises this in place of what the first raised.
            if self._callback_failure is None:
                raise
        raise self._callback_failure

    def handle(self, topic: str, handler: Handler, *, stateful: bool) -> None:
        """`handler` gets each batch of the topic's records."""
        self._handlers[topic] = handler
        dataframe = self.dataframe(self.topic(topic))
        if stateful:
            dataframe.register_store()

    def owns(self, topic: str, partition: int) -> bool:
        return (topic, partition) in self._last_offsets

    def transaction(self, topic: str, partition: int) -> Transaction:
        checkpoint, last = self._processing_context.checkpoint, self._last_offsets[topic, partition]
        # State can change with no record from its own topic. Its changelog must still say how far that topic is done.
        if last >= 0 and (topic, partition) not in checkpoint._tp_offsets:
            checkpoint.store_offset(topic, partition, last)
        return Transaction(checkpoint.get_store_transaction(topic, partition))

    def send(
        self,
        topic: str,
        key: bytes,
        value: bytes | None,
        partition: int,
        timestamp_ms: int,
        headers: Any,
        done: Any = None,
    ) -> None:
        """Adds a record to the open transaction. No report of its delivery is needed: a failure fails the commit."""
        try:
            self._client.produce(topic, value, key, partition, done, None, timestamp_ms, headers)
        except BufferError:
            InternalProducer.flush(self._producer)
            self._client.produce(topic, value, key, partition, done, None, timestamp_ms, headers)

    @cached_property
    def _client(self) -> Any:
        return self._producer._producer._producer

    def _produce_change(
        self, topic: str, key: bytes, value: bytes | None, headers: Any, partition: int, **_: Any
    ) -> None:
        """Quix needs a delivery report for the changelog's last record alone, so each waits here for the next."""
        if earlier := self._last_changes.pop((topic, partition), None):
            self.send(*earlier)
        self._last_changes[topic, partition] = (topic, key, value, partition, 0, headers)

    def _flush(self, timeout: float | None = None) -> int:
        while self._last_changes:
            self.send(*self._last_changes.popitem()[1], self._producer._on_delivery)
        return InternalProducer.flush(self._producer, timeout)

    def _process_message(self, _: object) -> None:
        self._producer.poll(0)
        by_topic: dict[str, list[Message]] = {}
        (batch, is_full), began = self._poll_batch(), time.monotonic()
        for message in batch:
            by_topic.setdefault(message.topic(), []).append(message)
        for topic, messages in by_topic.items():
            self._handlers[topic](messages)
            for partition, message in {message.partition(): message for message in messages}.items():
                self._processing_context.store_offset(topic, partition, message.offset())
                self._last_offsets[topic, partition] = message.offset()
        # A commit writes each job's and dataset's state once, so a backlog goes faster in longer ones.
        longer = min(_COMMIT_SECONDS_WHEN_BEHIND, self._transaction_seconds / 10) if is_full else 0
        self._processing_context.checkpoint._commit_interval = max(self.config.commit_interval, longer)
        # A batch that outlasted its transaction would fail at every try, so its size follows what records cost.
        if (seconds := time.monotonic() - began) > _BATCH_SECONDS:
            self._batch_records = max(1, int(len(batch) * _BATCH_SECONDS / seconds))
        elif len(batch) == self._batch_records:
            self._batch_records = min(2 * len(batch), _MOST_BATCH_RECORDS)

    def _poll_batch(self) -> tuple[list[Message], bool]:
        """Also says if it is full. Waits only for the first record. A rebalance inside any poll empties the batch."""
        batch = self._batch = []
        poll, size = self._consumer._consumer.poll, 0
        message = poll(_POLL_SECONDS)
        while message is not None:
            if message.error():
                raise KafkaException(message.error())
            batch.append(message)
            size += len(message)
            if size >= _BATCH_BYTES or len(batch) >= self._batch_records:
                return batch, True
            message = poll(0)
        return batch, False

    def _observed(self, commit: Callable[..., None]) -> Callable[..., None]:
        def commit_and_report(positions: list[TopicPartition], group: Any, timeout: float | None) -> None:
            began = time.monotonic()
            seconds = min(timeout or math.inf, self._transaction_seconds)
            _within(seconds + 1, partial(commit, positions, group, seconds))
            self._hooks.committed({(p.topic, p.partition): p.offset for p in positions}, time.monotonic() - began)

        return commit_and_report

    def _setup_signal_handlers(self) -> None:
        """The worker has its own, which outlive this engine."""

    @_callback
    def _on_tick(self, statistics: str) -> None:
        self._hooks.ticked(statistics)

    @_callback
    def _on_assign(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        starts = self._hooks.assigned(consumer, [(p.topic, p.partition) for p in topic_partitions])
        self._last_offsets = {place: start - 1 for place, start in starts.items()}
        for partition in topic_partitions:
            if partition.topic not in self._topic_manager.non_changelog_topics:
                partition.offset = OFFSET_BEGINNING  # A changelog has no committed offset. A restore seeks for itself.
        try:
            super()._on_assign(consumer, topic_partitions)
        except BaseException:
            # A last tick comes before the failure is raised, and would report the worker as ready.
            self._hooks.revoked(lost=True)
            raise

    @_callback
    def _on_revoke(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        self._batch.clear()
        super()._on_revoke(consumer, topic_partitions)
        self._hooks.revoked(lost=False)

    @_callback
    def _on_lost(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        super()._on_lost(consumer, topic_partitions)
        self._hooks.revoked(lost=True)
        # Quix would keep its open checkpoint, and could commit it after rejoining, over the next owner's work.
        raise PartitionsLostError("the group gave this worker's partitions to another")


def _within(seconds: float, commit: Callable[[], None]) -> None:
    """When the group's coordinator dies, librdkafka 2.12 can ignore its time limit and wait for ever.

    Such a call is left behind on its thread. The next session's producer fences the one that it holds.
    """
    outcome: Future[None] = Future()

    def attempt() -> None:
        try:
            commit()
            outcome.set_result(None)
        except BaseException as failure:
            outcome.set_exception(failure)

    Thread(target=attempt, name="commit", daemon=True).start()
    try:
        outcome.result(seconds)
    except TimeoutError:
        raise KafkaUnavailableError(f"Kafka did not answer a commit within {seconds:.0f} s") from None


def _raise_quietly(*_: object) -> bool:
    """The worker logs the failure once, with what it does about it."""
    return False
