"""Turns a connector into a job. It does no I/O."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from streamlineage.harvest.findings import FoundJob
from streamlineage.harvest.kafka.connect.client import ListedConnector
from streamlineage.harvest.kafka.connect.debezium import SCHEMES, with_current_names
from streamlineage.harvest.kafka.connect.flows import ConnectorFlows, KafkaSide
from streamlineage.harvest.kafka.connect.sinks import read_sink
from streamlineage.harvest.kafka.connect.sources import read_source
from streamlineage.harvest.kafka.usage import Usage
from streamlineage.reading.engines import connectors
from streamlineage.records.decoded import Name

BOOKKEEPERS = ("MirrorCheckpoint", "MirrorHeartbeat")
"""The kinds of connector that move none of the company's data."""
UNKNOWN_CLUSTER = "it works on a Kafka cluster whose address its configuration does not show"
_CHOOSING = (
    *("connector.class", "transforms", "topic", "topics", "topics.exclude", "kafka.topic", "topic.prefix"),
    *("table.whitelist", "table.blacklist", "table.include.list", "table.exclude.list", "schema.pattern"),
)


class _Note(msgspec.Struct):
    """What Connect has told of a connector. It forgets its topics at a reset, and has no tasks while one is stopped."""

    choice: str = ""
    """A digest of the settings that chose them, none of which is secret."""
    topics: list[str] = []
    parts: list[str] = []


class ConnectorJob(NamedTuple):
    job: FoundJob
    note: bytes


def job_name(connector: ListedConnector, namespace: str) -> Name:
    """Returns a connector's name as a job. One that emits OpenLineage has the name that its first task reports."""
    if not emits_events(connector):
        return namespace, connector.name
    logical = connector.config.get("topic.prefix") or connector.name
    return connector.config.get("openlineage.integration.job.namespace") or logical, f"{logical}.0"


def emits_events(connector: ListedConnector) -> bool:
    return connector.config.get("openlineage.integration.enabled", "").lower() == "true"


def workings_of(connector: ListedConnector) -> set[str]:
    """Returns the topics in which a connector keeps its own affairs, such as a schema's history."""
    own = {connector.config.get("offsets.storage.topic", "")}
    if connector.kind in SCHEMES:
        own |= connectors.own_topics(config := with_current_names(connector.config))
        if connector.kind in ("Postgres", "MongoDb"):
            # They have no topic of schema changes, so one with that name is the company's.
            own.discard(config["topic.prefix"])
    return own


def connector_job(
    connector: ListedConnector,
    kafka: KafkaSide,
    is_shown: Callable[[str], bool],
    usage: Usage | None,
    note: bytes | None,
) -> ConnectorJob:
    """Returns a connector's job. `usage` is that of its consumer group, and `note` is the last round's."""
    role = "consumer" if connector.is_sink else "producer"
    servers = connector.config.get(f"{role}.override.bootstrap.servers")
    own = kafka.at(servers) if servers else kafka
    connector, noted = _with_remembered(connector, own or kafka, note)
    job = FoundJob(gaps=[UNKNOWN_CLUSTER], is_streaming=True)
    if not emits_events(connector):
        job.type, job.integration = "SINK" if connector.is_sink else "SOURCE", "KAFKA_CONNECT"
    if own is None:
        return ConnectorJob(job, noted)
    flows = ConnectorFlows(connector, own, kafka)
    if connector.is_sink:
        read_sink(flows, usage.topics if usage else ())
    else:
        read_source(flows)
    for origin, target in flows.pairs:
        if all(end is None or end[0] != kafka.namespace or is_shown(end[1]) for end in (origin, target)):
            job.inputs.update([origin] if origin else [])
            if target:
                job.outputs[target] = {}
                job.pairs.setdefault(target, set()).update([origin] if origin else [])
    job.gaps, job.pairs = sorted(flows.gaps), job.pairs if flows.is_paired else {}
    if connector.is_sink:
        job.seen_reading = job.inputs.intersection((kafka.namespace, topic) for topic in (usage.moved if usage else ()))
    return ConnectorJob(job, noted)


def _with_remembered(connector: ListedConnector, kafka: KafkaSide, note: bytes | None) -> tuple[ListedConnector, bytes]:
    """Adds what Connect told earlier rounds, so that its silence withdraws nothing. Returns the new note too."""
    known = msgspec.json.decode(note, type=_Note) if note else _Note()
    choice = xxh3_64_hexdigest(msgspec.json.encode([connector.config.get(key) for key in _CHOOSING]))
    is_same = known.choice == choice
    # The readers of these kinds check each topic against the configuration, so an old one does no harm.
    is_checked = connector.kind in (*SCHEMES, "MirrorSource")
    topics = set(filter(kafka.may_have, connector.topics.union(known.topics if is_same or is_checked else ())))
    parts = connector.parts or set(known.parts if is_same else ())
    noted = msgspec.json.encode(_Note(choice, sorted(topics), sorted(parts)))
    return replace(connector, topics=topics, parts=parts), noted
