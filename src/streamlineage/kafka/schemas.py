"""Publishes writers' Avro schemas, in a topic that subscribers may read. Its records are never removed."""

from collections.abc import Mapping

from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import ensure_topics
from streamlineage.records.avro import AvroSchema, schema_record
from streamlineage.records.keys import SCHEMAS
from streamlineage.settings import Settings


def publish_schemas(
    settings: Settings, schemas: Mapping[str, AvroSchema], ids: Mapping[str, int] | None = None
) -> None:
    """Publishes the schemas, and returns once Kafka holds them, so that no reader meets a value before its schema."""
    cluster = settings.cluster
    name = cluster.topic(SCHEMAS)
    ensure_topics(settings, [name])
    with Publisher(cluster) as publisher:
        for topic, schema in schemas.items():
            key, value = schema_record(topic, schema, ids[topic] if ids else None)
            publisher.send(name, value, name, key=key)
