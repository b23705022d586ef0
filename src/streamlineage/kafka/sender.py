"""Sends events to the input topic from an event loop, and says within a deadline whether Kafka holds each.

Two threads serve it: one runs `deliver`, and one calls `check` whenever `in_doubt`. A failed delivery raises doubt.
While the check fails too, events are refused at once, so an outage neither fills memory nor holds up the senders' jobs.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from threading import Event
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.sizes import SMALL_BATCH_BYTES, TOO_LARGE, too_large, topic_limit
from streamlineage.kafka.topics import INPUT, ensure_topics
from streamlineage.settings import Settings

PUSHED_BY = "pushed-by"
"""The header of an input record that names the key with which it was pushed."""
_QUEUE_KBYTES = 96 * 1024
_CHECK_SECONDS = 2.0
_POLL_SECONDS = 0.1

log = logging.getLogger(__name__)


class PushedEvent(NamedTuple):
    value: bytes
    key: bytes | None
    timestamp_ms: int
    pushed_by: str | None = None
    """The name of the sender's key."""


class Undelivered(NamedTuple):
    """Why an event was not acknowledged. Kafka may hold it all the same, if only its answer was lost."""

    message: str
    too_large: bool = False


class _Answers:
    """Kafka's answers for one call. They are noted on the delivering thread, and the last wakes the event loop."""

    def __init__(self, count: int) -> None:
        self.errors: dict[int, KafkaError | None] = {}
        self.complete = asyncio.Event()
        self._count = count
        self._loop = asyncio.get_running_loop()

    def note(self, index: int, error: KafkaError | None, _: Message | None = None) -> None:
        self.errors[index] = error
        if len(self.errors) == self._count:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self.complete.set)


class AsyncSender:
    """Sends pushed events. It connects to nothing, and creates no topic, until the first event comes."""

    def __init__(self, settings: Settings, timeout_seconds: float) -> None:
        self._settings = settings
        self._topic = settings.cluster.topic(INPUT)
        self._timeout_seconds = timeout_seconds
        self._producer: Producer | None = None
        self._spoiled = False
        self._doubted = False
        self._outage: str | None = None

    async def send(self, records: Sequence[PushedEvent]) -> list[Undelivered | None]:
        """Sends the events. Returns for each why it failed, or None if every in-sync replica has acknowledged it."""
        if not records:
            return []
        answers = _Answers(len(records))
        try:
            async with asyncio.timeout(self._timeout_seconds):
                producer = await self._connected()
                for index, (value, key, timestamp_ms, pushed_by) in enumerate(records):
                    answer = partial(answers.note, index)
                    headers = {PUSHED_BY: pushed_by} if pushed_by else {}
                    try:
                        producer.produce(
                            self._topic, value, key, timestamp=timestamp_ms, headers=headers, on_delivery=answer
                        )
                    except BufferError:
                        answer(KafkaError(KafkaError._QUEUE_FULL))
                    except KafkaException as failure:
                        answer(failure.args[0])
                await answers.complete.wait()
        except KafkaUnavailableError as outage:
            return [Undelivered(str(outage))] * len(records)
        except TimeoutError:
            pass
        late = KafkaError(KafkaError._MSG_TIMED_OUT)
        errors, limit = [answers.errors.get(index, late) for index in range(len(records))], None
        if any(error is not None and error.code() in TOO_LARGE for error in errors):
            # Asked for each time, as an administrator may have changed it.
            limit = await asyncio.to_thread(topic_limit, self._settings.cluster, self._topic)
        return [self._verdict(error, len(record.value), limit) for error, record in zip(errors, records, strict=True)]

    def deliver(self, stop: Event) -> None:
        """Polls the producer, which runs the delivery callbacks, until `stop` is set."""
        while not stop.is_set():
            if (producer := self._producer) is None:
                stop.wait(_POLL_SECONDS / 2)
                continue
            try:
                producer.poll(_POLL_SECONDS)
            except (KafkaException, SystemError):
                # Only a fatal error is raised, and the client wraps it if another callback runs in the same poll.
                self._spoiled = self._doubted = True

    def in_doubt(self) -> bool:
        return self._doubted

    def check(self) -> None:
        """Finds or creates the topic. It blocks for seconds, and raises what stands in the way."""
        self._doubted = False
        try:
            self._find_topic()
        except Exception as failure:
            self._doubted = True
            self._outage = str(failure) if isinstance(failure, StreamlineageError) else "see the server's log"
            raise
        if self._outage:
            log.info("pushed events can be sent to %s again", self._topic)
        self._outage = None

    def _find_topic(self) -> None:
        cluster, producer = self._settings.cluster, self._producer
        if producer is not None and not self._spoiled:
            with cluster.asking(f"reach the topic {self._topic}"):
                if not producer.list_topics(self._topic, timeout=_CHECK_SECONDS).topics[self._topic].error:
                    return
        if self._topic not in cluster.partition_counts():
            ensure_topics(self._settings, [self._topic])
        # A producer's sequence numbers mean nothing to a topic that was made anew.
        self._spoiled = False
        self._producer = cluster.producer(
            linger_ms=0,
            batch_size=SMALL_BATCH_BYTES,
            message_timeout_ms=max(1, int(self._timeout_seconds * 1000)),
            queue_buffering_max_kbytes=_QUEUE_KBYTES,
            reconnect_backoff_max_ms=1000,
        )

    async def _connected(self) -> Producer:
        while self._outage is None:
            if self._producer is not None:
                return self._producer
            self._doubted = True
            await asyncio.sleep(_POLL_SECONDS / 5)
        raise KafkaUnavailableError(self._outage)

    def _verdict(self, error: KafkaError | None, size: int, limit: int | None) -> Undelivered | None:
        if error is None:
            return None
        if error.code() in TOO_LARGE:
            return Undelivered(f"the event {too_large(self._settings.cluster, self._topic, size, limit)}", True)
        self._doubted = True
        if error.code() == KafkaError._MSG_TIMED_OUT:
            return Undelivered(f"Kafka did not acknowledge the event within {self._timeout_seconds:g} s")
        return Undelivered(f"Kafka did not take the event for {self._topic}: {error.str()}")
