"""Reads the notifier's topics through a Faust app, from the notifier's own positions.

Faust supplies the consumer and the agent, and nothing else: no tables, no group, no committed offsets. A notification
must be neither lost nor decided twice, so the positions, the decider's memory and the outbox have to change in one
transaction, which `store.py` gives them. Faust commits offsets apart from its tables, and its exactly-once mode stalled
when workers were killed (docs/architecture.md). One notifier must also see every partition, to know what is downstream.

So the consumer joins no group: there is no rebalance to drop buffered records, no offset but ours, and no second
notifier to take partitions away. It fetches again only when the agent has handled the last batch, and that is when it
reports its positions: they include the commit markers and aborted records that the agent never sees.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamlineage.errors import KafkaUnavailableError, MissingExtraError, StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Received, fetch_schemas, header
from streamlineage.kafka.offsets import Partition
from streamlineage.records.keys import REBUILD_HEADER

try:
    import faust
    from aiokafka import AIOKafkaConsumer, TopicPartition
    from aiokafka.errors import KafkaError, OffsetOutOfRangeError
    from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
    from faust.types import TP, StreamT
except ImportError as failure:
    raise MissingExtraError("streamlineage notify", "faust") from failure

_BATCH_RECORDS = 1000
_FETCH_SECONDS = 0.25
_STOP_SECONDS = 5.0


class TopicsChangedError(Exception):
    """The positions no longer fit the topics, and have to be checked as at a start."""


@dataclass(frozen=True)
class Subscription:
    """What to read, from where, and whom to hand it to."""

    cluster: Cluster
    login: Mapping[str, Any]
    start: Mapping[Partition, int]
    on_record: Callable[[Received], None]
    on_positions: Callable[[dict[Partition, int]], None]
    """Called between batches, also while idle. Every record before the positions has been through `on_record`."""


async def follow(subscription: Subscription, folder: Path) -> None:
    """Hands records to the callbacks until it is cancelled, or until Kafka or a callback fails."""
    dispatcher = _Dispatcher(subscription)
    app = faust.App(
        f"{subscription.cluster.prefix}.notifier",
        broker=[f"kafka://{address}" for address in dispatcher.addresses],
        datadir=folder / "faust",
        topic_disable_leader=True,
        topic_allow_declare=False,
        stream_wait_empty=False,
        stream_recovery_delay=0,
        loop=asyncio.get_running_loop(),
    )
    app.boot_strategy = app.BootStrategy(app, enable_web=False, enable_kafka_producer=False)
    app.transport.Consumer = type("Consumer", (_AssignedConsumer,), {"dispatcher": dispatcher})  # type: ignore[misc]
    topic = app.topic(*dispatcher.topics, key_serializer="raw", value_serializer="raw", allow_empty=True, acks=False)

    @app.agent(topic)
    async def notifier(stream: StreamT[bytes]) -> None:
        async for event in stream.events():
            dispatcher.handle(event.message)

    running = asyncio.ensure_future(_run(app))
    try:
        await asyncio.wait([running, dispatcher.failed], return_when=asyncio.FIRST_COMPLETED)
        raise dispatcher.failed.result() if dispatcher.failed.done() else running.result()
    except OffsetOutOfRangeError:
        raise TopicsChangedError from None
    except KafkaError as error:
        kind = KafkaUnavailableError if error.retriable else StreamlineageError
        raise kind(f"cannot read {', '.join(dispatcher.topics)} at {subscription.cluster.brokers}: {error}") from None
    finally:
        dispatcher.stop(asyncio.CancelledError())
        # Nothing is lost if Faust does not finish: it holds no state.
        await asyncio.wait([asyncio.ensure_future(app.stop())], timeout=_STOP_SECONDS)
        running.cancel()


async def _run(app: faust.App) -> BaseException:
    try:
        await app.start()
        await app.wait_until_stopped()
    except Exception as error:
        return error
    return app.crash_reason or StreamlineageError("Faust stopped by itself: run with --log-level debug to see why")


async def _await_schemas(cluster: Cluster) -> None:
    """Fetches the Avro schemas. It waits out an outage, which the session reports."""
    while True:
        with suppress(KafkaUnavailableError):
            return await asyncio.to_thread(fetch_schemas, cluster)
        await asyncio.sleep(_FETCH_SECONDS)


class _Dispatcher:
    def __init__(self, subscription: Subscription) -> None:
        self.subscription = subscription
        self.addresses = [address.strip().rpartition("://")[2] for address in subscription.cluster.brokers.split(",")]
        self.topics = {subscription.cluster.topic(topic): topic for topic, _ in subscription.start}
        self.failed: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self.start = {
            TopicPartition(subscription.cluster.topic(t), number): at for (t, number), at in subscription.start.items()
        }
        self.unhandled = 0
        self.handled_all = asyncio.Event()

    def handle(self, message: Any) -> None:
        if self.failed.done():
            return
        topic, key, change = self.topics[message.topic], message.key or b"", header(message.headers, "change")
        written_ms, rebuild = round(message.timestamp * 1000), header(message.headers, REBUILD_HEADER)
        value = message.value and self.subscription.cluster.schema_ids.unframed(topic, message.value)
        try:
            self.subscription.on_record(
                Received(topic, message.partition, message.offset, key, value, change, written_ms, rebuild)
            )
        except Exception as error:
            # Faust would restart the agent, and go on with the next record.
            self.stop(error)
        self.unhandled -= 1
        if not self.unhandled:
            self.handled_all.set()

    def stop(self, error: BaseException) -> None:
        if not self.failed.done():
            self.failed.set_result(error)


class _AssignedThread(AIOKafkaConsumerThread):
    dispatcher: _Dispatcher

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> Any:
        subscription = self.dispatcher.subscription
        return AIOKafkaConsumer(
            bootstrap_servers=self.dispatcher.addresses,
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",
            retry_backoff_ms=500,
            **subscription.login,
        )

    async def assign(self) -> None:
        consumer = self._ensure_consumer()
        consumer.assign(list(self.dispatcher.start))
        for partition, offset in self.dispatcher.start.items():
            consumer.seek(partition, offset)

    async def fetch(self) -> tuple[dict[TP, list[Any]], dict[Partition, int]]:
        consumer = self._ensure_consumer()
        records = await consumer.getmany(timeout_ms=int(_FETCH_SECONDS * 1000), max_records=_BATCH_RECORDS)
        return records, {
            (self.dispatcher.topics[p.topic], p.partition): await consumer.position(p) for p in self.dispatcher.start
        }

    async def on_thread_stop(self) -> None:
        # During an outage aiokafka lets the cancellation of its own fetches escape, and Faust would then wait forever.
        with suppress(asyncio.CancelledError):
            await super().on_thread_stop()

    def on_crash(self, msg: str, *fmt: Any, **kwargs: Any) -> None:
        """Logs nothing. The error is told once, by whoever started the app."""


class _AssignedConsumer(Consumer):
    dispatcher: _Dispatcher
    _thread: _AssignedThread
    _positions: dict[Partition, int] | None = None

    def _new_consumer_thread(self) -> AIOKafkaConsumerThread:
        thread = _AssignedThread(self, loop=self.loop, beacon=self.beacon)
        thread.dispatcher = self.dispatcher
        return thread

    async def subscribe(self, topics: Iterable[str]) -> None:
        await self._thread.call_thread(self._thread.assign)
        self.app.on_rebalance_start()
        # Not awaited: it waits for this call to return.
        self.add_future(self.on_partitions_assigned({TP(*partition) for partition in self.dispatcher.start}))

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Does nothing, where Faust would warn that nothing is committed."""

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        dispatcher = self.dispatcher
        if dispatcher.unhandled:
            await dispatcher.handled_all.wait()
        try:
            if not dispatcher.failed.done():
                if self._positions:
                    dispatcher.subscription.on_positions(self._positions)
                records, self._positions = await self._thread.call_thread(self._thread.fetch)
                values = ((dispatcher.topics[each.topic], each.value) for batch in records.values() for each in batch)
                if dispatcher.subscription.cluster.schema_ids.lacks_any(values):
                    await _await_schemas(dispatcher.subscription.cluster)
                dispatcher.unhandled = sum(map(len, records.values()))
                dispatcher.handled_all.clear()
                return records
        except Exception as error:
            dispatcher.stop(error)
        await asyncio.sleep(_FETCH_SECONDS)
        return {}
