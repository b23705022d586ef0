"""What an installation remembers about itself, in a small compacted topic."""

from collections.abc import Mapping
from typing import Any

import orjson

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import snapshot
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import META
from streamlineage.reading.names import GENERATION
from streamlineage.records.keys import FORMAT_VERSION
from streamlineage.settings import Settings

LAYOUT = b"layout"
INPUT_LOSS = b"input-loss"
"""The start of the key of each stretch of input that Kafka deleted unread."""
RETRIED = b"retried"
"""How far the dead letters of each reason have been sent again."""


def read_meta(cluster: Cluster) -> dict[bytes, dict[str, Any]]:
    return snapshot(cluster, META) if cluster.topic(META) in cluster.partition_counts() else {}


def generation_of(layout: Mapping[str, Any] | None) -> int:
    """The generation of the graph with this layout record. The first release recorded none."""
    return GENERATION if not layout or layout.get("rebuilding") else int(layout.get("generation", 1))


def for_live_graph(settings: Settings) -> Settings:
    """The settings with which names are spelled as the graph in Kafka spells them."""
    return settings.at_generation(generation_of(read_meta(settings.cluster).get(LAYOUT)))


def write_meta(cluster: Cluster, key: bytes, value: dict[str, Any]) -> None:
    with Publisher(cluster) as publisher:
        encoded = orjson.dumps({"format_version": FORMAT_VERSION, **value})
        publisher.send(cluster.topic(META), encoded, cluster.topic(META), key=key)


def input_losses(cluster: Cluster) -> list[dict[str, Any]]:
    return [value for key, value in read_meta(cluster).items() if key.startswith(INPUT_LOSS)]
