"""Publishes writers' Avro schemas, in a topic that subscribers may read. Its records are never removed."""

from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic

from streamlineage.kafka.cluster import REQUEST_SECONDS, Cluster
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import META
from streamlineage.records.avro import Schema, schema_record
from streamlineage.records.keys import SCHEMAS
from streamlineage.settings import Settings


def publish_schemas(settings: Settings, schemas: Mapping[str, Schema]) -> None:
    """Returns once Kafka holds them, so that no reader meets a value before its schema."""
    cluster = settings.cluster
    name = cluster.topic(SCHEMAS)
    if name not in cluster.partition_counts():
        _create(cluster, name)
    with Publisher(cluster) as publisher:
        for topic, schema in schemas.items():
            key, value = schema_record(topic, schema)
            publisher.send(name, value, name, key=key)


def _create(cluster: Cluster, name: str) -> None:
    with cluster.asking(f"create the topic {name}"):
        meta = cluster.admin.list_topics(timeout=REQUEST_SECONDS).topics[cluster.topic(META)]
        request = NewTopic(name, 1, len(meta.partitions[0].replicas), config={"cleanup.policy": "compact"})
        try:
            cluster.admin.create_topics([request], request_timeout=REQUEST_SECONDS)[name].result()
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise
