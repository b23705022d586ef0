"""The edges topic for a user's own Faust app.

Faust delivers aborted records unless the app itself is exactly-once, and has no setting for that. So the app gets a
consumer of ours, which touches one private attribute of aiokafka; the `faust` extra pins both libraries.
"""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from streamlineage.errors import MissingExtraError, StreamlineageError
from streamlineage.kafka.aiokafka_login import aiokafka_login
from streamlineage.kafka.follow import describe_offset, header
from streamlineage.records.keys import SCHEMAS, Change, EdgeKey
from streamlineage.records.schema_ids import SchemaIds
from streamlineage.subscriber.changes import EdgeChange, read_edge

try:
    from aiokafka import AIOKafkaConsumer, TopicPartition
    from aiokafka.errors import KafkaConnectionError, KafkaError
    from faust import Schema
    from faust.auth import OAuthCredentials, SASLCredentials, SSLCredentials
    from faust.transport.drivers.aiokafka import (
        AIOKafkaConsumerThread,
        Consumer,
        Transport,
        credentials_to_aiokafka_auth,
        server_list,
    )
    from faust.types import TP, AppT, Message, TopicT
    from faust.types.auth import CredentialsT
except ImportError as failure:
    raise MissingExtraError("A Faust subscriber", "faust") from failure

_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


def edge_topic(app: AppT, *, prefix: str = "lineage") -> TopicT:
    """Returns a topic of committed EdgeChange values, for `@app.agent`. Call it before the app starts.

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
    vars(transport).setdefault("edge_topics", {}).setdefault(name, (f"{prefix}.{SCHEMAS}", SchemaIds()))
    # Faust shares a decoded record among the channels of one value type, so ours needs a type of its own.
    return app.topic(name, schema=_ChangeSchema(value_type=EdgeChange))  # type: ignore[arg-type]


def faust_credentials(kafka: Mapping[str, str], brokers: str = "") -> CredentialsT | None:
    """Returns a Faust app's `broker_credentials` for the librdkafka settings that the other clients log in with.

    `brokers` serves only to find the region of an MSK cluster.
    """
    login = aiokafka_login(kafka, brokers)
    tls, mechanism = login.get("ssl_context"), login.get("sasl_mechanism")
    if mechanism == "OAUTHBEARER":
        return OAuthCredentials(oauth_cb=login["sasl_oauth_token_provider"], ssl_context=tls)
    if mechanism:
        user, password = login["sasl_plain_username"], login["sasl_plain_password"]
        return SASLCredentials(username=user, password=password, ssl_context=tls, mechanism=mechanism)
    return SSLCredentials(tls) if tls else None


def _require_committed(consumer: object) -> None:
    if not isinstance(consumer, _CommittedConsumer):
        raise StreamlineageError(
            "this Faust app's consumer would read aborted records: "
            "call edge_topic(app) before the app starts, and do not replace its transport or consumer"
        )


class _ChangeSchema(Schema[EdgeKey, EdgeChange]):
    def loads_key(self, app: AppT, message: Message, **_: Any) -> EdgeKey:
        return read_edge(message.key or b"", None, _where(message))[0]

    def loads_value(self, app: AppT, message: Message, **_: Any) -> EdgeChange:
        _require_committed(app.consumer)
        ids = vars(app.transport)["edge_topics"][message.topic][1]
        value = message.value and ids.unframed("edges", message.value)
        key, edge = read_edge(message.key or b"", value, _where(message))
        kind: Change = (
            "removed" if edge is None else "added" if header(message.headers, "change") == "added" else "updated"
        )
        return EdgeChange(kind, key, edge, previous=None)


def _where(message: Message) -> str:
    return describe_offset(message.topic, message.partition, message.offset)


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
        missing = vars(self.transport)["edge_topics"].keys() - await self._ensure_consumer().topics()
        if missing:
            raise StreamlineageError(
                f"there is no topic {min(missing)}: start `streamlineage run` once, or check the prefix"
            )


class _CommittedConsumer(Consumer):
    def _new_consumer_thread(self) -> AIOKafkaConsumerThread:
        return _CommittedThread(self, loop=self.loop, beacon=self.beacon)

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        """Fetches a batch, and the Avro schemas that it needs, since Faust decodes without waiting."""
        records = await super()._getmany(active_partitions, timeout)
        for partition, batch in records.items():
            topic, ids = vars(self.transport)["edge_topics"].get(partition.topic, (None, None))
            if topic and ids.lacks_any(("edges", record.value) for record in batch):
                await self._await_schemas(topic, ids)
        return records

    async def _await_schemas(self, topic: str, ids: SchemaIds) -> None:
        while True:
            try:
                return await _fetch_schemas(self.app, topic, ids)
            except KafkaError as error:
                if not (error.retriable or isinstance(error, KafkaConnectionError)):
                    raise StreamlineageError(f"cannot read {topic}: {error}") from None
                log.warning("cannot read %s: %s (trying again)", topic, error)
                await asyncio.sleep(_RETRY_SECONDS)


async def _fetch_schemas(app: AppT, topic: str, ids: SchemaIds) -> None:
    """Learns the writers' Avro schemas. It uses aiokafka, since librdkafka cannot use the app's login."""
    consumer = AIOKafkaConsumer(
        bootstrap_servers=server_list(app.transport.url, Transport.default_port),
        auto_offset_reset="earliest",
        **credentials_to_aiokafka_auth(app.conf.broker_credentials, app.conf.ssl_context),
    )
    try:
        await consumer.start()
        # Asking for a missing topic could make the broker create it.
        if topic not in await consumer.topics():
            return
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic) or [0]]
        consumer.assign(partitions)
        for partition, end in (await consumer.end_offsets(partitions)).items():
            while await consumer.position(partition) < end:
                for record in (await consumer.getmany(partition, timeout_ms=500)).get(partition, ()):
                    ids.learn(record.value)
    finally:
        await consumer.stop()
