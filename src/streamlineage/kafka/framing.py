"""Registers the output topics' schemas with a Schema Registry, and returns encoders that name them by its ids."""

from collections.abc import Callable
from typing import Any

import orjson

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.follow import fetch_schemas
from streamlineage.kafka.registry import NotRegisteredError, Registry
from streamlineage.kafka.schemas import publish_schemas
from streamlineage.records import avro
from streamlineage.records.codecs import Encoder, ValueFormat
from streamlineage.records.keys import MODELLED, SCHEMAS, to_json
from streamlineage.records.models import MODELS
from streamlineage.records.schema_ids import frame
from streamlineage.records.schemas import registry_json_schema
from streamlineage.settings import Settings


def framed_encoders(
    settings: Settings, registry: Registry, value_format: ValueFormat, which: avro.AvroSchemas
) -> dict[str, Encoder]:
    """Returns each output topic's encoder. They never ask the registry, so only a start waits for it."""
    cluster = settings.cluster
    if value_format == "json":
        return {
            topic: _after(frame(_id_of(registry, cluster.topic(topic), registry_json_schema(MODELS[topic]), "JSON")))
            for topic in MODELLED
        }
    schemas = {topic: avro.schema_of(topic, which) for topic in MODELLED}
    ids = {topic: _id_of(registry, cluster.topic(topic), schema, "AVRO") for topic, schema in schemas.items()}
    fetch_schemas(cluster)
    for topic, schema in schemas.items():
        if cluster.schema_ids.names_another(topic, ids[topic], schema):
            raise StreamlineageError(
                f"the Schema Registry at {registry.url} gives the schema of {cluster.topic(topic)} the id "
                f"{ids[topic]}, which {cluster.topic(SCHEMAS)} records for another, so earlier values would be "
                "misread: if the registry was replaced, import the old one's schemas into it with their ids"
            )
    publish_schemas(settings, schemas, ids)
    return {topic: avro.encoder(schema, frame(ids[topic])) for topic, schema in schemas.items()}


def _after(header: bytes) -> Callable[[Any], bytes]:
    return lambda record: header + to_json(record)


def _id_of(registry: Registry, topic: str, definition: dict[str, Any], kind: str) -> int:
    """Looks the schema up first, so that a login that may only read can use one that somebody else has registered."""
    from confluent_kafka.schema_registry import Schema

    subject, schema = f"{topic}-value", Schema(orjson.dumps(definition).decode(), kind)
    try:
        return int(registry.ask(f"look up {subject}", lambda client: client.lookup_schema(subject, schema)).schema_id)
    except NotRegisteredError:
        return int(registry.ask(f"register {subject}", lambda client: client.register_schema(subject, schema)))
