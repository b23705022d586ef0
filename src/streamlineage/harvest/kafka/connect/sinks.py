"""Which topics a sink connector reads, and where each kind writes them."""

import re
from collections.abc import Callable, Collection

from streamlineage.harvest.kafka.connect.databases import database_at, levels_of
from streamlineage.harvest.kafka.connect.flows import (
    LISTED_ONLY,
    ROUTED_BY_CONTENT,
    TOPIC,
    UNKNOWN_KIND,
    UNKNOWN_PLACE,
    ConnectorFlows,
)
from streamlineage.harvest.kafka.connect.places import local_file, s3_folder
from streamlineage.harvest.kafka.connect.routing import any_of
from streamlineage.reading.engines import connectors
from streamlineage.reading.engines.connectors import listed
from streamlineage.records.decoded import Name

BY_TOPIC_NAME = "it names tables by a record's source, which is taken to be the table in its topic's name"

Target = Callable[[ConnectorFlows, str], Name | None]
"""Returns where a sink writes a topic, which is named as the transforms left it."""


def read_sink(flows: ConnectorFlows, of_group: Collection[str]) -> None:
    """`of_group` are the topics that its consumer group uses."""
    target = _target(flows)
    # A sink that writes all to one place does so however its topics are renamed.
    fixed = target and (first := target(flows, "a.a")) == target(flows, "b.b") and first
    failures = flows.topic(flows.config.get("errors.deadletterqueue.topic.name"))
    if target is None:
        flows.gaps.add(UNKNOWN_KIND)
    for topic in _topics(flows, of_group):
        routed = flows.routing.route(topic)
        place = target(flows, routed) if target and routed else (routed is None and fixed) or None
        flows.pairs |= {(flows.topic(topic), place), (flows.topic(topic), failures)}
        if target and place is None and routed != "":
            flows.gaps.add(UNKNOWN_PLACE if routed else f"{ROUTED_BY_CONTENT}, so its far end is unknown")


def _topics(flows: ConnectorFlows, of_group: Collection[str]) -> list[str]:
    named = listed(flows.config, "topics")
    if named and all(map(TOPIC.fullmatch, named)):
        return named
    if not named and flows.kafka.topics is not None and (fits := any_of([flows.config.get("topics.regex", "")])):
        return [topic for topic in flows.kafka.topics if fits(topic)]
    flows.gaps.add(LISTED_ONLY)
    return sorted(of_group) or flows.listed


def _target(flows: ConnectorFlows) -> Target | None:
    kind, config = flows.connector.kind, flows.config
    if kind == "JdbcSink":
        # Under their short names, the two connectors differ only in what they call the user.
        full_name = config["connector.class"]
        is_debezium = full_name.startswith("io.debezium.") if "." in full_name else "connection.username" in config
        return _debezium_table if is_debezium else _jdbc_table
    if kind == "S3Sink" and "s3.bucket.name" in config:
        return lambda flows, topic: s3_folder(flows.config, topic)
    return (lambda flows, _: local_file(flows.config)) if kind == "FileStreamSink" else None


def _debezium_table(flows: ConnectorFlows, topic: str) -> Name | None:
    config = flows.config
    database = database_at(config.get("connection.url", ""), config.get("connection.username", ""))
    if not database or not (table := connectors.table_of(config, topic, is_whole=True)):
        return None
    if "${source." in connectors.name_format(config):
        flows.gaps.add(BY_TOPIC_NAME)
    is_folded = database.scheme == "postgres" and config.get("quote.identifiers", "").lower() != "true"
    return database.table(levels_of(table.lower() if is_folded else table))


def _jdbc_table(flows: ConnectorFlows, topic: str) -> Name | None:
    """Confluent's and Aiven's sinks keep a topic's dots, and so read them as levels."""
    config = flows.config
    database = database_at(config.get("connection.url", ""), config.get("connection.user", ""))
    table = (config.get("table.name.format") or "${topic}").replace("${topic}", topic)
    if config.get("table.name.normalize", "").lower() == "true":
        table = re.sub(r"[^a-zA-Z0-9_]", "_", table)
    mapped = dict(entry.partition(":")[::2] for entry in listed(config, "topics.to.tables.mapping"))
    table = mapped.get(topic, table)
    if not database:
        return None
    is_folded = database.scheme == "postgres" and config.get("quote.sql.identifiers", "").lower() == "never"
    return database.table(levels_of(table.lower() if is_folded else table))
