"""Delivers pending events to Kafka. A file is removed only after Kafka has acknowledged its event."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException, Message

from streamlineage.emitter.spool import PendingEvent
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.sizes import SMALL_BATCH_BYTES, TOO_LARGE, too_large

_DELIVERY_MS = 15_000
_MOST_IN_FLIGHT = 500
_POLL_SECONDS = 0.05

log = logging.getLogger(__name__)


class SpoolProducer:
    """One Kafka producer for spooled events. Use it on one thread, and make another once it has a `failure`."""

    def __init__(self, cluster: Cluster, on_done: Callable[[PendingEvent], None] = lambda _: None) -> None:
        self.sent = 0
        self.set_aside = 0
        self.failure: str | None = None
        self._on_done = on_done
        self._in_flight = 0
        self._cluster = cluster
        self._topic = cluster.topic("events")
        # The client would repeat each failed connection in the job's own log.
        quiet = {"log_level": "0", **cluster.settings}
        # Repeats are harmless, and a short script would wait half a second for an idempotent producer's id.
        self._producer = replace(cluster, settings=quiet, on_error=self._hear).producer(
            enable_idempotence=False,
            acks="all",
            message_timeout_ms=_DELIVERY_MS,
            linger_ms=1,
            batch_size=SMALL_BATCH_BYTES,
            topic_metadata_propagation_max_ms=1000,
        )

    def deliver(self, events: Iterable[PendingEvent], stopping: Callable[[], bool] = lambda: False) -> None:
        """Sends the events, and blocks until all are acknowledged, there is a `failure`, or `stopping` is true."""

        def down_to(count: int) -> bool:
            while self._in_flight > count and not (self.failure or stopping()):
                self._producer.poll(_POLL_SECONDS)
            return not (self.failure or stopping())

        for pending in events:
            if not down_to(_MOST_IN_FLIGHT):
                return
            self._produce(pending)
        down_to(0)

    def close(self) -> None:
        """Closes the producer now.

        It refers back to us, so left to the garbage collector it might be closed on any thread.
        """
        self._producer.purge(blocking=False)
        self._producer.poll(0)
        del self._producer

    def _produce(self, pending: PendingEvent) -> None:
        try:
            event = pending.content.read_bytes() if isinstance(pending.content, Path) else pending.content
        except FileNotFoundError:
            return  # Another process has sent it.
        except OSError as error:
            self._refuse(pending, f"it cannot be read: {error.strerror}")
            return
        self._in_flight += 1
        answered = partial(self._answered, pending, len(event))
        try:
            self._producer.produce(self._topic, event, pending.key, on_delivery=answered)
        except BufferError:
            self._in_flight -= 1
            self.failure = self.failure or "the client's queue is full: raise queue.buffering.max.*"
        except KafkaException as failure:
            answered(failure.args[0], None)

    def _answered(self, pending: PendingEvent, size: int, error: KafkaError | None, _: Message | None) -> None:
        self._in_flight -= 1
        if error is None:
            self.sent += 1
            if isinstance(pending.content, Path):
                with suppress(OSError):
                    pending.content.unlink()
            self._on_done(pending)
        elif error.code() in TOO_LARGE:
            self._refuse(pending, f"it {too_large(self._cluster, self._topic, size)}")
        elif error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
            self.failure = self.failure or f"there is no topic {self._topic}"
        else:
            self.failure = self.failure or error.str()

    def _refuse(self, pending: PendingEvent, reason: str) -> None:
        """Sets aside an event that can never be sent. Left in place, it would be tried for ever."""
        self.set_aside += 1
        if isinstance(pending.content, Path):
            log.warning("set aside the lineage event %s: %s", aside := pending.content.with_suffix(".refused"), reason)
            with suppress(OSError):
                pending.content.replace(aside)
        else:
            log.warning("dropped a lineage event: %s", reason)
        self._on_done(pending)

    def _hear(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self.failure = self.failure or "no broker answers: check the address and security.protocol"
        elif error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
            self.failure = self.failure or error.str()
