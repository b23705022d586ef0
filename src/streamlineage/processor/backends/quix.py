"""The back end on Kafka and RocksDB: Quix Streams, set up for exactly-once processing.

Quix keeps the group, the checkpoints, the changelogs and recovery. This is the only file that knows its private names:

    Application._process_message        its loop takes one record at a time; ours takes a batch
    Application._on_assign              offsets and files must be checked before it opens any state
    Application._on_revoke              the loop holds work that must be committed first
    Application._on_lost                it would keep its checkpoint, and could commit that after rejoining
    Application._setup_signal_handlers  the worker has its own, which outlive an application
    Application._get_internal_producer  the one place to give it another producer
    Application._consumer               to poll for a batch
    Application._state_manager          to read a partition's state, and to know that it is being restored
    Application._processing_context     to put work into the open checkpoint, and to commit that
    InternalProducer._producer          with Producer._producer, the bare client, which needs no report of each record
    Producer._producer                  see above
    Producer._inner_producer            to poll the client for its token before it begins its transactions
    Producer._producer_config           see above
    PartitionTransaction._update_cache  takes a write in one call, where `set_bytes` makes six
"""

import gc
import math
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any, Protocol

from confluent_kafka import OFFSET_BEGINNING, KafkaException, Producer, TopicPartition
from quixstreams import Application
from quixstreams.exceptions import QuixException
from quixstreams.internal_producer import InternalProducer
from quixstreams.state.rocksdb import RocksDBOptions

from streamlineage.errors import KafkaUnavailableError
from streamlineage.kafka.offsets import KafkaPartition, Partition
from streamlineage.kafka.topics import INPUT, STATEFUL
from streamlineage.processor.backends.interface import Arrival, UncommittedWork
from streamlineage.records.keys import MODELLED
from streamlineage.settings import Settings

_MIB = 1024 * 1024
_POLL_SECONDS = 0.05
_BATCH_BYTES = 6 * _MIB
_HEADERS = {None: None} | {change: [("change", change.encode())] for change in ("added", "updated", "removed")}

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
    "queued.max.messages.kbytes": 8 * 1024,
    # A fetch is unpacked whole, and large events compress a thousandfold.
    "max.partition.fetch.bytes": 64 * 1024,
}
_PRODUCER_DEFAULTS = {"transaction.timeout.ms": 15_000, "linger.ms": 20, "compression.type": "lz4"}


class PartitionsLostError(QuixException):
    pass


class Hooks(Protocol):
    """What the back end calls on its session, always on the processing thread."""

    def assigned(self, consumer: Any, topic_partitions: list[KafkaPartition]) -> dict[KafkaPartition, int]:
        """Called with new partitions, before any state is opened.

        Returns the offset at which each resumes, changelogs aside.
        """

    def turn(self) -> None:
        """Called in a loop to process a batch, while no state is being restored."""

    def revoking(self) -> None:
        """Called before partitions are taken away, as the last chance to commit."""

    def revoked(self, lost: bool) -> None: ...

    def committed(self, work: UncommittedWork, seconds: float) -> None:
        """Called once Kafka has committed the work. Writing it to disk comes next, and may fail."""

    def ticked(self, statistics: str) -> None:
        """Called about once a second with librdkafka's statistics, also while idle or restoring."""


class StoredOnDisk:
    """Reads one partition's state from RocksDB.

    It keeps no handle of RocksDB's: one that outlived its store, say in a traceback, would keep that locked.
    """

    def __init__(self, partition: Any) -> None:
        self._store = partition

    def get(self, key: bytes, /) -> bytes | None:
        # Quix's own `get` builds a type for `cast` at each call, which costs as much as the read.
        return self._store.get_or_create_column_family("default").get(key)  # type: ignore[no-any-return]

    def after(self, key: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        return self._store.iter_items(key + b"\0")  # type: ignore[no-any-return]


class _TransactionalProducer(InternalProducer):
    """Quix's producer, changed to ask for no delivery report that it does not need, and to give up on a commit that
    hangs.
    """

    def __init__(self, brokers: str, config: dict[str, Any]) -> None:
        self.transaction_seconds = int(config["transaction.timeout.ms"]) / 1000
        super().__init__(brokers, config, _raise_quietly, 2 * self.transaction_seconds, transactional=True)
        self.positions: list[TopicPartition] = []
        """The group's offsets that the next commit sends."""
        self.on_commit: Callable[[float], None] = lambda seconds: None
        self._last_changes: dict[KafkaPartition, tuple[bytes, bytes | None, Any]] = {}

    def log_in(self) -> None:
        """Makes the client, if its login needs a callback. Quix would wait for a token that only a poll can fetch."""
        wrapper = self._producer
        if "oauth_cb" in wrapper._producer_config:
            wrapper._inner_producer = client = Producer(wrapper._producer_config)
            client.poll(0)
            client.init_transactions()

    def send(
        self, topic: str, partition: int, key: bytes, value: bytes | None, timestamp_ms: int, headers: Any
    ) -> None:
        """Adds a record to the open transaction. If it is not delivered, the commit fails."""
        client: Any = self._producer._producer
        try:
            client.produce(topic, value, key, partition, None, None, timestamp_ms, headers)
        except BufferError:
            super().flush()
            client.produce(topic, value, key, partition, None, None, timestamp_ms, headers)

    def produce(self, topic: str, key: bytes, value: bytes | None, headers: Any, partition: int, **_: Any) -> None:  # type: ignore[override]
        """Sends a changelog record, one behind.

        Quix needs the offset of each changelog's last record alone, so each is held until the next comes.
        """
        if earlier := self._last_changes.get((topic, partition)):
            self.send(topic, partition, earlier[0], earlier[1], 0, earlier[2])
        self._last_changes[topic, partition] = key, value, headers

    def flush(self, timeout: float | None = None) -> int:
        while self._last_changes:
            (topic, partition), (key, value, headers) = self._last_changes.popitem()
            super().produce(topic, value, key, headers, partition)
        return super().flush(timeout)

    def commit_transaction(self, positions: Any, group_metadata: Any, timeout: float | None = None) -> None:
        began, seconds = time.monotonic(), self.transaction_seconds
        _within(seconds + 1, partial(super().commit_transaction, self.positions, group_metadata, seconds))
        self.on_commit(time.monotonic() - began)


def _callback(method: Callable[..., None]) -> Callable[..., None]:
    """Wraps a method that the Kafka client calls, so that the back end keeps its first failure.

    The client may lose it.
    """

    def keeping_failure(backend: "QuixBackend", *arguments: Any) -> None:
        try:
            method(backend, *arguments)
        except BaseException as failure:
            backend.callback_failure = backend.callback_failure or failure
            raise

    return keeping_failure


class QuixBackend(Application):
    """A `Backend` made of a Quix application. It runs once: after a failure, build another."""

    def __init__(
        self,
        settings: Settings,
        state_dir: Path,
        worker_id: str,
        batch_bytes: int,
        hooks: Hooks,
        input_topics: Collection[str] = (),
    ) -> None:
        passed: dict[str, Any] = {**settings.cluster.client_settings, "allow.auto.create.topics": False}
        if "max.poll.interval.ms" in passed:
            passed["max.poll.interval.ms"] = int(passed["max.poll.interval.ms"])  # Quix does arithmetic with it.
        self.callback_failure: BaseException | None = None
        self._brokers = settings.brokers
        super().__init__(
            broker_address=settings.brokers,
            consumer_group=settings.cluster.group,
            processing_guarantee="exactly-once",
            commit_interval=math.inf,  # The loop decides.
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
                block_cache_size=16 * _MIB,
                write_buffer_size=3 * _MIB,
                max_write_buffer_number=2,
                max_total_wal_size=16 * _MIB,
                target_file_size_base=16 * _MIB,
                # Retries are for a lock that another process holds, and the directory's own lock rules that out.
                open_max_retries=1,
            ),
            loglevel=None,
        )
        # A batch is many short-lived objects and no cycles. At the default, the collector walks it again and again.
        gc.set_threshold(100_000)
        self._hooks = hooks
        self._has_failed = False
        self._batch: list[Arrival] = []
        self._last_offsets: dict[Partition, int] = {}
        """The last committed offset of each partition that this worker owns."""
        self._names = {topic: settings.cluster.topic(topic) for topic in (INPUT, *STATEFUL, *MODELLED)}
        self._read = {self._names[topic]: topic for topic in (INPUT, *STATEFUL)}
        # With a space, which no topic's name has, the company's topics cannot be taken for ours.
        self._read |= {name: f"{INPUT} {name}" for name in input_topics}
        self._names |= {topic: name for name, topic in self._read.items()}
        for name, topic in self._read.items():
            dataframe = self.dataframe(self.topic(name))
            if topic in STATEFUL:
                dataframe.register_store()

    @property
    def restoring(self) -> bool:
        return self._state_manager.recovery_required

    @property
    def transaction_seconds(self) -> float:
        return self._sender.transaction_seconds

    @property
    def session_seconds(self) -> float:
        return int(self.config.consumer_extra_config["session.timeout.ms"]) / 1000

    @property
    def owned(self) -> Collection[Partition]:
        # The poll that brings partitions returns before their state is restored.
        return () if self.restoring else self._last_offsets

    def process(self) -> None:
        """Runs Quix's loop until `stop` is called or something fails."""
        self._sender.log_in()
        try:
            self.run()
            return
        except SystemError:
            # When one poll runs several callbacks, confluent-kafka raises this in place of what the first raised.
            if self.callback_failure is None:
                raise
        raise self.callback_failure

    def stop(self, fail: bool = False) -> None:
        self._has_failed |= fail
        super().stop(fail)

    def poll(self, most_records: int) -> tuple[list[Arrival], bool]:
        """Returns the next batch, and whether it is full.

        It waits only for the first record, and a rebalance inside any poll empties the batch.
        """
        self._sender.poll(0)
        batch = self._batch = []
        poll, size, is_full = self._consumer.poll, 0, False
        message: Any = poll(_POLL_SECONDS)
        while message is not None:
            if message.error():
                raise KafkaException(message.error())
            source = name, number, offset = message.topic(), message.partition(), message.offset()
            micros = message.timestamp()[1] * 1000
            batch.append(Arrival((self._read[name], number), offset, message.key(), message.value(), micros, source))
            size += len(message)
            is_full = size >= _BATCH_BYTES or len(batch) >= most_records
            message = None if is_full else poll(0)
        if batch and self.restoring:
            # Quix pauses every partition as it finds one to restore. Were that to fail, stale state would be used.
            raise QuixException("records came before their state was restored")
        return batch, is_full

    def stored(self, partition: Partition) -> StoredOnDisk:
        return StoredOnDisk(self._state_manager.get_store(self._names[partition[0]]).partitions[partition[1]])

    def commit(self, work: UncommittedWork) -> None:
        """Sends the work in one transaction.

        The broker begins to time that at its first record, so the time spent on the work does not count.
        """
        names, sender, checkpoint = self._names, self._sender, self._processing_context.checkpoint
        for topic, number, key, value, timestamp_ms, change in work.records:
            sender.send(names[topic], number, key, value, timestamp_ms, _HEADERS[change])
        work.records.clear()
        changed = {partition: changes for partition, changes in work.changes.items() if changes}
        for (topic, number), changes in changed.items():
            pending = checkpoint.get_store_transaction(names[topic], number)._update_cache
            for key, value in changes.items():
                if value is None:
                    pending.delete(key, b"")
                else:
                    pending.set(key, value, b"")
        # State can change with no record from its own topic. Its changelog must still say how far that topic is done,
        # and only a commit that names an offset is checked against the group.
        self._last_offsets |= work.offsets
        done = [
            (names[topic], number, self._last_offsets[topic, number]) for topic, number in {*work.offsets, *changed}
        ]
        for name, number, offset in done:
            if offset >= 0:
                checkpoint.store_offset(name, number, offset)
        sender.positions = [TopicPartition(name, number, offset + 1) for name, number, offset in done]
        sender.on_commit = partial(self._hooks.committed, work)
        self._processing_context.commit_checkpoint(force=True)

    def _get_internal_producer(self, on_error: Any = None, transactional: bool | None = None) -> InternalProducer:
        if transactional is False:
            return super()._get_internal_producer(on_error, transactional)
        self._sender = _TransactionalProducer(self._brokers, self.config.producer_extra_config)
        return self._sender

    def _process_message(self, dataframe_composed: object) -> None:
        self._hooks.turn()

    def _setup_signal_handlers(self) -> None:
        pass

    @_callback
    def _on_tick(self, statistics: str) -> None:
        self._hooks.ticked(statistics)

    @_callback
    def _on_assign(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        starts = self._hooks.assigned(consumer, [(p.topic, p.partition) for p in topic_partitions])
        self._last_offsets = {(self._read[name], number): start - 1 for (name, number), start in starts.items()}
        for partition in topic_partitions:
            if partition.topic not in self._read:
                partition.offset = OFFSET_BEGINNING  # A changelog has no committed offset. A restore seeks for itself.
        try:
            super()._on_assign(consumer, topic_partitions)
        except BaseException:
            # A last tick comes before the failure is raised, and would report the worker as ready.
            self._let_go(lost=True)
            raise

    @_callback
    def _on_revoke(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        try:
            if not self._has_failed and not self.callback_failure:
                self._hooks.revoking()
        except BaseException:
            self.stop(fail=True)
            raise
        finally:
            self._let_go(lost=False)
            super()._on_revoke(consumer, topic_partitions)

    @_callback
    def _on_lost(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        self._let_go(lost=True)
        super()._on_lost(consumer, topic_partitions)
        raise PartitionsLostError("the group gave this worker's partitions to another")

    def _let_go(self, lost: bool) -> None:
        self._batch.clear()
        self._last_offsets = {}
        self._hooks.revoked(lost)


def _within(seconds: float, commit: Callable[[], None]) -> None:
    """Runs a commit on a thread, and raises KafkaUnavailableError if it takes longer than `seconds`.

    When the group's coordinator dies, librdkafka 2.12 can ignore its time limit and wait for ever. Such a call is left
    behind on its thread. The next session's producer fences the one that it holds.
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
    """Tells Quix to raise a producer's error without logging it.

    The worker logs it once, with what it does about it.
    """
    return False
