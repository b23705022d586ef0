"""How senders meet a topic's limit on size, and what they say of a record that is past it."""

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource

from streamlineage.kafka.cluster import MAX_BATCH_BYTES, Cluster

TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
SMALL_BATCH_BYTES = 64 * 1024
"""The size of a sender's batches.

Kafka refuses a batch whole, so a larger event travels alone and costs no neighbour.
"""
_LOOK_SECONDS = 1.0
_FRAMING_BYTES = 1024
"""Allowed for a record's key and headers, which the client counts too."""


def topic_limit(cluster: Cluster, topic: str) -> int | None:
    """Returns a topic's max.message.bytes, or None if Kafka does not tell at once.

    A sender may have no right to ask.
    """
    resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
    try:
        config = cluster.admin.describe_configs([resource], request_timeout=_LOOK_SECONDS)[resource].result()
    except KafkaException:
        return None
    entry = config.get("max.message.bytes")
    return int(entry.value) if entry and entry.value else None


def too_large(cluster: Cluster, topic: str, size: int, limit: int | None = None) -> str:
    """Returns the end of a sentence that says which limit a record is past.

    The client counts bytes before compression, and the broker after.
    """
    own = int(cluster.settings.get("message.max.bytes", MAX_BATCH_BYTES))
    if size + _FRAMING_BYTES > own:
        return f"is {size:,} bytes, too large for the client's message.max.bytes ({own:,})"
    known = f" ({limit:,})" if limit else ""
    return f"is {size:,} bytes, and even compressed is larger than max.message.bytes of the topic {topic}{known}"
