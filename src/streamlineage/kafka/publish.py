"""Sends records, and knows whether Kafka acknowledged each."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from confluent_kafka import KafkaError, KafkaException, Message

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.sizes import SMALL_BATCH_BYTES, TOO_LARGE, too_large, topic_limit

Acknowledged = Callable[[int, int], None]
"""A callback that is given the partition and offset of an acknowledged record."""

_DELIVERY_MS = 30_000
_QUEUE_KBYTES = 96 * 1024


class Publisher:
    """Sends records to Kafka. Leaving its `with` waits for every acknowledgement, and raises if one is missing."""

    def __init__(self, cluster: Cluster) -> None:
        self.sent = 0
        self.acknowledged = 0
        self._cluster = cluster
        self._producer = cluster.producer(
            batch_size=SMALL_BATCH_BYTES, message_timeout_ms=_DELIVERY_MS, queue_buffering_max_kbytes=_QUEUE_KBYTES
        )
        self._first_failure: str | None = None
        self._given_up = False
        self._last_untimed_ms = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        while kind is not KeyboardInterrupt and self._producer.flush(0.2):
            pass
        if kind is None and self.acknowledged < self.sent:
            raise self._failure()

    def send_event(self, payload: bytes, origin: str, timestamp_ms: int = 0, *, key: bytes | None = None) -> None:
        if not timestamp_ms and b'"eventTime"' not in payload:
            # The record's timestamp will stand in for the event's time, so it has to rise from one to the next.
            timestamp_ms = self._last_untimed_ms = max(time.time_ns() // 1_000_000, self._last_untimed_ms + 1)
        self.send(self._cluster.topic("events"), payload, origin, key=key, timestamp=timestamp_ms)

    def send(
        self, topic: str, value: bytes | None, origin: str, then: Acknowledged | None = None, **fields: Any
    ) -> None:
        """Queues a record, which `origin` names in an error.

        One that is too large does not stop the rest, but an outage does.
        """
        if self._given_up:
            raise self._failure()
        self.sent += 1
        delivered = partial(self._delivered, topic, len(value or b""), origin, then)
        while True:
            try:
                self._producer.produce(topic, value, on_delivery=delivered, **fields)
                break
            except BufferError:
                self._producer.poll(0.1)
            except KafkaException as failure:
                delivered(failure.args[0], None)
                break
        self._producer.poll(0)

    def _delivered(
        self,
        topic: str,
        size: int,
        origin: str,
        then: Acknowledged | None,
        error: KafkaError | None,
        message: Message | None,
    ) -> None:
        if error is None:
            self.acknowledged += 1
            if then and message is not None:
                then(message.partition(), message.offset())
            return
        is_too_large = error.code() in TOO_LARGE
        self._given_up |= not is_too_large
        if self._first_failure is None:
            cause = error.str()
            if is_too_large:
                cause = f"it {too_large(self._cluster, topic, size, topic_limit(self._cluster, topic))}"
            self._first_failure = f"{origin}: {cause}"

    def _failure(self) -> StreamlineageError:
        return StreamlineageError(
            f"Kafka at {self._cluster.brokers} acknowledged only {self.acknowledged:,} of {self.sent:,} records "
            f"({self._first_failure}); sending them all again is safe"
        )
