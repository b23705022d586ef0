"""The edges topic for a user's own Faust app.

Faust delivers aborted records unless the app itself is exactly-once, and has no setting for that. So the app gets a
consumer of ours, which touches one private attribute of aiokafka; the `faust` extra pins both libraries.
"""

import asyncio
from typing import Any

from streamlineage.errors import MissingExtraError, StreamlineageError
from streamlineage.kafka.follow import change_header, describe_place
from streamlineage.records.keys import Change, EdgeKey
from streamlineage.subscriber.changes import EdgeChange, read_edge

try:
    from faust import Schema
    from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer, Transport
    from faust.types import AppT, Message, TopicT
except ImportError as failure:
    raise MissingExtraError("A Faust subscriber", "faust") from failure


def edge_topic(app: AppT, *, prefix: str = "lineage") -> TopicT:
    """A topic for `@app.agent` whose values are EdgeChange, committed ones only. Call it before the app starts.

    It makes the app read all its topics with `read_committed`.
    """
    transport = app.transport
    if not isinstance(transport, Transport):
        raise StreamlineageError(
            "edge_topic can keep aborted records out only with Faust's aiokafka driver: give the app a kafka:// broker"
        )
    transport.Consumer = _CommittedConsumer  # type: ignore[misc]
    if (consumer := getattr(app, "_consumer", None)) is not None:
        _require_committed(consumer)
    name = f"{prefix}.edges"
    vars(transport).setdefault("edge_topics", set()).add(name)
    # Faust shares a decoded record among the channels of one value type, so ours needs a type of its own.
    return app.topic(name, schema=_ChangeSchema(value_type=EdgeChange))  # type: ignore[arg-type]


def _require_committed(consumer: object) -> None:
    if not isinstance(consumer, _CommittedConsumer):
        raise StreamlineageError(
            "this Faust app's consumer would read aborted records: "
            "call edge_topic(app) before the app starts, and do not replace its transport or consumer"
        )


class _ChangeSchema(Schema[EdgeKey, EdgeChange]):
    def loads_key(self, app: AppT, message: Message, **_: Any) -> EdgeKey:
        return read_edge(message.key or b"", None, _place(message))[0]

    def loads_value(self, app: AppT, message: Message, **_: Any) -> EdgeChange:
        _require_committed(app.consumer)
        key, edge = read_edge(message.key or b"", message.value, _place(message))
        kind: Change = (
            "removed" if edge is None else "added" if change_header(message.headers) == "added" else "updated"
        )
        return EdgeChange(kind, key, edge, previous=None)


def _place(message: Message) -> str:
    return describe_place(message.topic, message.partition, message.offset)


class _CommittedThread(AIOKafkaConsumerThread):
    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> Any:
        consumer = super()._create_consumer(loop)
        if not hasattr(consumer, "_isolation_level"):
            raise StreamlineageError("this aiokafka cannot be made to skip aborted records: install the 'faust' extra")
        consumer._isolation_level = "read_committed"
        return consumer

    async def on_start(self) -> None:
        await super().on_start()
        # Subscribing to a missing topic could make the broker create it, without compaction.
        missing = vars(self.transport)["edge_topics"] - await self._ensure_consumer().topics()
        if missing:
            raise StreamlineageError(
                f"there is no topic {min(missing)}: start `streamlineage run` once, or check the prefix"
            )


class _CommittedConsumer(Consumer):
    def _new_consumer_thread(self) -> AIOKafkaConsumerThread:
        return _CommittedThread(self, loop=self.loop, beacon=self.beacon)
