"""Records and checks the *layout*: the topics as the first worker found them. State is valid only for those topics."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import MAX_BATCH_BYTES, MAX_RECORD_BYTES
from streamlineage.kafka.framing import framed_encoders
from streamlineage.kafka.history import writable_history
from streamlineage.kafka.meta import (
    LAYOUT,
    is_half_reset,
    publish_collapse_patterns,
    read_meta,
    with_layout,
    write_meta,
)
from streamlineage.kafka.offsets import end_offsets
from streamlineage.kafka.registry import registry_of
from streamlineage.kafka.schemas import publish_schemas
from streamlineage.kafka.topics import (
    INPUT,
    META,
    FoundTopic,
    describe_topics,
    ensure_topics,
    internal_topics,
    tell_size_limits,
)
from streamlineage.processor.recording import note_gaps
from streamlineage.reading.naming.names import GENERATION
from streamlineage.records.avro import AvroSchemas, schema_of
from streamlineage.records.codecs import Encoder, encoder
from streamlineage.records.keys import CHANGES, GRAPH, MODELLED
from streamlineage.settings import GRAPH_RULES, Settings

REBUILD = "run `streamlineage rebuild`"
_LEAST_BATCH_BYTES = 32 * 1024
"""The smallest limit on a message that is accepted. Any dead letter must fit, as it has nowhere else to go."""

log = logging.getLogger(__name__)


class Layout(NamedTuple):
    """What a worker needs to know of a graph's topics."""

    topics: dict[str, FoundTopic]
    partitions: dict[str, int]
    """How many partitions of each topic are written to. Those added later stay empty, so that no key ever moves."""
    batch_bytes: int
    """The largest message that every topic that we write takes."""
    encoders: Mapping[str, Encoder]
    """The encoder of each output topic, by its name after the prefix."""
    settings: Settings
    """The settings, with the graph's own rules and internal topics."""

    @property
    def generation(self) -> int:
        """The GENERATION of the release that began this graph, at its first start or its last rebuild."""
        return self.settings.names.generation

    @property
    def keeps_history(self) -> bool:
        """False where Kafka refuses the changes topic."""
        return self.settings.cluster.topic(CHANGES) in self.partitions

    @property
    def record_bytes(self) -> int:
        return self.batch_bytes - min(self.batch_bytes // 8, MAX_BATCH_BYTES - MAX_RECORD_BYTES)


def prepare_layout(settings: Settings) -> Layout:
    """Returns the graph's layout.

    It makes the topics on the first start, and later refuses any that cannot go with the state.
    """
    recorded = read_meta(settings.cluster).get(LAYOUT)
    given, settings = settings, with_layout(settings, recorded)
    cluster = settings.cluster
    if recorded:
        if is_half_reset(recorded):
            raise StreamlineageError("a rebuild has begun and not ended: wait for it, or run `streamlineage rebuild`")
        check_unchanged(settings, recorded["topics"])
        _compare_rules(given, recorded)
    # History comes first, so that a reader who finds the other topics finds that one too.
    found = writable_history(settings) | ensure_topics(settings)
    tell_size_limits(cluster, found)
    if len({found[name].partitions for name in internal_topics(cluster)}) > 1:
        counts = ", ".join(f"{name} has {found[name].partitions}" for name in internal_topics(cluster))
        raise StreamlineageError(f"the internal topics need equal partition counts, but {counts}: {REBUILD}")
    recorded = recorded or _first_layout(settings, found)
    if "settings" not in recorded and recorded["rules"] == rules_digest(given):
        # The first release kept only a digest of its rules, and these are they.
        recorded = recorded | {"settings": given.graph_rules(), "input": found[cluster.topic(INPUT)].id}
        write_meta(cluster, LAYOUT, recorded)
    publish_collapse_patterns(given)
    return layout_of(with_layout(settings, recorded), found, recorded)


def layout_of(settings: Settings, found: Mapping[str, FoundTopic], recorded: Mapping[str, Any]) -> Layout:
    cluster, topics = settings.cluster, recorded["topics"]
    unwritten = (cluster.topic(INPUT), cluster.topic(META))
    limits = {
        f"max.message.bytes of the topic {name}": int(topic.config["max.message.bytes"])
        for name, topic in found.items()
        if name not in unwritten
    }
    limits["the setting message.max.bytes"] = int(settings.kafka.get("message.max.bytes", MAX_BATCH_BYTES))
    tightest, batch_bytes = min(limits.items(), key=lambda limit: limit[1])
    if batch_bytes < _LEAST_BATCH_BYTES:
        raise StreamlineageError(f"{tightest} is {batch_bytes}: raise it to at least {_LEAST_BATCH_BYTES}")
    encoders = encoders_of(settings, recorded)
    note_gaps(settings, encoders[CHANGES], cluster.topic(CHANGES) in found)
    return Layout(
        {name: found[name] for name in topics},
        {name: topics.get(name, topic._asdict())["partitions"] for name, topic in found.items()},
        batch_bytes,
        encoders,
        settings,
    )


def layout_record(settings: Settings, found: Mapping[str, FoundTopic], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the layout's record for the meta topic.

    `earlier` is the record before, whose Avro schemas stay, as its subscribers may still be running.
    """
    cluster, before = settings.cluster, earlier.get("topics", {})
    topics = {}
    for name in [*internal_topics(cluster), *map(cluster.topic, GRAPH)]:
        same = name in before and before[name]["id"] == found[name].id
        topics[name] = before[name] if same else {"id": found[name].id, "partitions": found[name].partitions}
    return {
        "topics": topics,
        "input": found[cluster.topic(INPUT)].id,
        "rules": rules_digest(settings),
        "settings": settings.graph_rules(),
        "generation": settings.names.generation,
        "avro_schemas": usual_schemas(earlier),
    }


def rules_of(given: Settings, recorded: Mapping[str, Any]) -> Settings | None:
    """Returns the settings with this graph's rules, or None if those are not known.

    The first release recorded only a digest of its rules.
    """
    if not recorded or "settings" in recorded:
        return with_layout(given, recorded)
    candidates = with_layout(given, recorded), with_layout(given.with_graph_rules({}, 1), recorded)
    return next((each for each in candidates if rules_digest(each) == recorded.get("rules")), None)


def usual_schemas(recorded: Mapping[str, Any]) -> AvroSchemas:
    """Returns which Avro schemas a graph writes unless its operator chooses. The first release recorded no choice."""
    return "newest" if recorded.get("avro_schemas") == "newest" else "first"


def _first_layout(settings: Settings, found: Mapping[str, FoundTopic]) -> dict[str, Any]:
    cluster = settings.cluster
    topic_partitions = [
        (name, number) for name in map(cluster.topic, GRAPH) for number in range(found[name].partitions)
    ]
    if not any(end_offsets(cluster, topic_partitions).values()):
        recorded = layout_record(settings, found, {"avro_schemas": "newest"})
    else:
        # The meta topic was lost, and any release may have begun the graph.
        recorded = layout_record(settings.at_generation(1), found, {})
    # Another worker may just have begun it.
    if other := read_meta(cluster).get(LAYOUT):
        return other
    write_meta(cluster, LAYOUT, recorded)
    return recorded


def _compare_rules(given: Settings, recorded: Mapping[str, Any]) -> None:
    if recorded["rules"] == rules_digest(given):
        return
    if "settings" not in recorded:
        log.warning(
            "the name rules or keep_edges_for differ from those that built this graph, so what is already "
            "published may disagree with what follows; to recompute it, %s",
            REBUILD,
        )
    elif given.graph_rules():
        log.warning(
            "the name rules or keep_edges_for differ from those that built this graph, so the graph's own are "
            "used; to change them, %s",
            REBUILD,
        )


def encoders_of(settings: Settings, recorded: Mapping[str, Any]) -> dict[str, Encoder]:
    """Returns each output topic's encoder, once readers can find the schemas that it writes with."""
    registry = registry_of(settings)
    # The first release's subscribers cannot read a registry's framing, so its schemas would serve nobody.
    usual = "newest" if registry else usual_schemas(recorded)
    which = usual if settings.avro_schemas == "auto" else settings.avro_schemas
    if registry:
        value_format = settings.value_format if "value_format" in settings.model_fields_set else "avro"
        encoders = framed_encoders(settings, registry, value_format, which)
        log.info("writing %s, framed for the Schema Registry at %s", value_format, registry.url)
        return encoders
    if settings.value_format == "avro":
        log.info("writing Avro with the %s schemas", which)
        publish_schemas(settings, {topic: schema_of(topic, which) for topic in MODELLED})
    return {topic: encoder(topic, settings.value_format, which) for topic in MODELLED}


def check_unchanged(settings: Settings, recorded: Mapping[str, Mapping[str, Any]]) -> None:
    """Raises if a recorded topic was deleted or made anew, or an internal one has gained partitions."""
    cluster = settings.cluster
    existing = cluster.partition_counts()
    found = describe_topics(cluster, kept) if (kept := [name for name in recorded if name in existing]) else {}
    for name, before in recorded.items():
        if name not in found or found[name].id != before["id"]:
            raise StreamlineageError(f"the topic {name} was deleted, and with it part of the graph: {REBUILD}")
        if name in internal_topics(cluster) and found[name].partitions != before["partitions"]:
            raise StreamlineageError(
                f"the topic {name} has {found[name].partitions} partitions and had {before['partitions']}; "
                f"each job's state lives in the partition where it began, so {REBUILD}"
            )


def rules_digest(settings: Settings) -> str:
    """Returns the digest of the graph's rules, as the first release made it.

    The generation and the collapse patterns are no part of it.
    """
    names = settings.names.model_copy(
        update={"generation": GENERATION, "collapse_datasets": None, "collapse_jobs": None}
    )
    rules = settings.model_copy(update={"names": names}).model_dump_json(include=GRAPH_RULES, exclude_defaults=True)
    return xxh3_64_hexdigest(rules.encode())
