"""Reads and writes the meta topic, a small compacted topic in which an installation remembers things about itself."""

from collections.abc import Mapping
from typing import Any

import orjson

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import snapshot
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import META
from streamlineage.reading.naming.names import GENERATION
from streamlineage.records import keys
from streamlineage.records.keys import COLLAPSE, FORMAT_VERSION
from streamlineage.settings import Settings

LAYOUT = keys.LAYOUT
INPUT_LOSS = b"input-loss"
"""The prefix of the keys that each record a range of input that Kafka deleted unread."""
RETRIED = b"retried"
"""The key of the record of how far the dead letters of each reason have been sent again."""

Meta = Mapping[bytes, Mapping[str, Any]]
"""The meta topic's records, by key."""


def read_meta(cluster: Cluster) -> dict[bytes, dict[str, Any]]:
    return snapshot(cluster, META) if cluster.topic(META) in cluster.partition_counts() else {}


def is_half_reset(layout: Mapping[str, Any]) -> bool:
    """Whether the first release's `rebuild` was interrupted. Later ones set its flag to keep its workers out."""
    return bool(layout.get("rebuilding")) and not layout.get("epoch")


def generation_of(layout: Mapping[str, Any] | None) -> int:
    """Returns the generation of the graph with this layout record. The first release recorded none."""
    return GENERATION if not layout or is_half_reset(layout) else int(layout.get("generation", 1))


def with_layout(settings: Settings, layout: Mapping[str, Any] | None) -> Settings:
    """Returns the settings with the rules of the graph that has this layout record.

    The first release recorded no rules.
    """
    settings = settings.at_generation(generation := generation_of(layout)).at_epoch((layout or {}).get("epoch", 0))
    return settings.with_graph_rules(layout["settings"], generation) if layout and "settings" in layout else settings


def for_live_graph(settings: Settings) -> Settings:
    """Returns the settings with the rules of the graph in Kafka, so that names are spelled as it spells them."""
    return with_layout(settings, read_meta_if_allowed(settings.cluster).get(LAYOUT))


def encode_meta(value: Mapping[str, Any]) -> bytes:
    return orjson.dumps({"format_version": FORMAT_VERSION, **value})


def write_meta(cluster: Cluster, key: bytes, value: dict[str, Any]) -> None:
    with Publisher(cluster) as publisher:
        publisher.send(cluster.topic(META), encode_meta(value), cluster.topic(META), key=key)


def input_losses(meta: Mapping[bytes, dict[str, Any]]) -> list[dict[str, Any]]:
    return [value for key, value in meta.items() if key.startswith(INPUT_LOSS)]


def read_meta_if_allowed(cluster: Cluster) -> dict[bytes, dict[str, Any]]:
    """Returns the meta topic's records, or none for a login that may not read it, as a subscriber's may not."""
    try:
        return read_meta(cluster)
    except KafkaUnavailableError:
        raise
    except StreamlineageError:
        return {}


def publish_collapse_patterns(settings: Settings) -> None:
    """Writes the collapse patterns to the meta topic, for readers.

    A list that the settings do not give stays as it is.
    """
    if given := {setting: list(patterns) for setting, patterns in settings.names.collapse_patterns().items()}:
        published = read_meta(settings.cluster).get(COLLAPSE, {})
        if published | given != published:
            write_meta(settings.cluster, COLLAPSE, published | given)
