"""Quix Streams, set up for exactly-once processing. This is the only file that knows any of its private names."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from quixstreams import Application
from quixstreams.exceptions import QuixException
from quixstreams.state.rocksdb import RocksDBOptions

from streamlineage.kafka.offsets import Place
from streamlineage.settings import Settings

_MIB = 1024 * 1024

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

    def assigned(self, consumer: Any, places: list[Place]) -> None:
        """Before any state is opened."""

    def revoked(self, lost: bool) -> None: ...

    def committed(self, offsets: dict[Place, int], seconds: float) -> None: ...

    def ticked(self, statistics: str) -> None:
        """About once a second, also while idle or restoring."""


class Engine(Application):
    """Runs once. After a failure, build another."""

    def __init__(self, settings: Settings, state_dir: Path, worker_id: str, batch_bytes: int, hooks: Hooks) -> None:
        passed: dict[str, Any] = {**settings.kafka, "allow.auto.create.topics": False}
        if "max.poll.interval.ms" in passed:
            passed["max.poll.interval.ms"] = int(passed["max.poll.interval.ms"])  # Quix does arithmetic with it.
        super().__init__(
            broker_address=settings.brokers,
            consumer_group=settings.cluster.group,
            processing_guarantee="exactly-once",
            commit_interval=settings.commit_interval.total_seconds(),
            consumer_poll_timeout=0.05,
            # An offset that is out of range stops the engine, and the next handover reports it.
            auto_offset_reset="error",
            auto_recover_from_source_offset_out_of_range=False,
            auto_create_topics=False,
            consumer_extra_config={
                **_CLIENT_DEFAULTS,
                **_CONSUMER_DEFAULTS,
                **passed,
                "group.instance.id": worker_id,
                "statistics.interval.ms": 1000,
                "stats_cb": hooks.ticked,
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
                max_evictions_per_flush=20_000,
            ),
            loglevel=None,
            on_consumer_error=_raise_quietly,
            on_processing_error=_raise_quietly,
            on_producer_error=_raise_quietly,
        )
        self._hooks = hooks
        self._producer.commit_transaction = self._observed(self._producer.commit_transaction)  # type: ignore[method-assign]

    @property
    def restoring(self) -> bool:
        return self._state_manager.recovery_required

    @property
    def produce(self) -> Callable[..., None]:
        """Adds a record to the open transaction."""
        return self._producer.produce

    def _observed(self, commit: Callable[..., None]) -> Callable[..., None]:
        def commit_and_report(positions: list[TopicPartition], *args: Any, **kwargs: Any) -> None:
            began = time.monotonic()
            commit(positions, *args, **kwargs)
            self._hooks.committed({(p.topic, p.partition): p.offset for p in positions}, time.monotonic() - began)

        return commit_and_report

    def _setup_signal_handlers(self) -> None:
        """The worker has its own, which outlive this engine."""

    def _on_assign(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        self._hooks.assigned(consumer, [(p.topic, p.partition) for p in topic_partitions])
        for partition in topic_partitions:
            if partition.topic not in self._topic_manager.non_changelog_topics:
                partition.offset = OFFSET_BEGINNING  # A changelog has no committed offset. A restore seeks for itself.
        super()._on_assign(consumer, topic_partitions)

    def _on_revoke(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        super()._on_revoke(consumer, topic_partitions)
        self._hooks.revoked(lost=False)

    def _on_lost(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        super()._on_lost(consumer, topic_partitions)
        self._hooks.revoked(lost=True)
        # Quix would keep its open checkpoint, and could commit it after rejoining, over the next owner's work.
        raise PartitionsLostError("the group gave this worker's partitions to another")


def _raise_quietly(*_: object) -> bool:
    """The worker logs the failure once, with what it does about it."""
    return False
