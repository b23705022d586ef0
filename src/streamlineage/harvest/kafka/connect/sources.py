"""Where each kind of source connector reads, and which topics it writes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streamlineage.harvest.kafka.connect.databases import DatabaseServer, database_at, levels_of
from streamlineage.harvest.kafka.connect.debezium import SCHEMES, DebeziumSource
from streamlineage.harvest.kafka.connect.flows import LISTED_ONLY, UNKNOWN_KIND, UNKNOWN_PLACE, ConnectorFlows
from streamlineage.harvest.kafka.connect.places import local_file, s3_folder
from streamlineage.harvest.kafka.connect.routing import any_of, spelled_out
from streamlineage.harvest.kafka.internal import is_internal
from streamlineage.reading.engines.connectors import class_of, listed
from streamlineage.records.decoded import Name
from streamlineage.sql.query import analyse_query

UNREAD_QUERY = "not all the tables of its query can be told"
NO_TABLES = "neither its configuration nor its tasks name its tables, so its far end is unknown"
NO_MIRRORED = "it chooses topics by a pattern, and Connect lists none, so what it mirrors is unknown"
_DIALECTS = {"mssql": "tsql", **{name: name for name in ("postgres", "mysql", "oracle", "redshift", "snowflake")}}
_NOT_MIRRORED = r"mm2.*\.internal, .*\.replica, __.*"
_USUAL_TOPIC_SETTINGS = ("topic", "kafka.topic")


def read_source(flows: ConnectorFlows) -> None:
    kind = flows.connector.kind
    if kind in SCHEMES and flows.config["connector.class"].startswith(("io.debezium.", kind)):
        DebeziumSource(flows).read()
    else:
        _READERS.get(kind, _unknown)(flows)


def _unknown(flows: ConnectorFlows) -> None:
    named = (flows.routing.route(topic) for key in _USUAL_TOPIC_SETTINGS for topic in listed(flows.config, key))
    if topics := [topic for topic in named if topic and flows.kafka.may_have(topic)]:
        flows.send_unknown(topics, UNKNOWN_KIND)
    else:
        flows.send_unknown(flows.listed, UNKNOWN_KIND, LISTED_ONLY)


def _file(flows: ConnectorFlows) -> None:
    flows.send(local_file(flows.config), flows.config.get("topic"))


def _s3(flows: ConnectorFlows) -> None:
    """Confluent's source either restores what its sink wrote, a folder for each topic, or sends any files to topics."""
    config = flows.config
    if "s3.bucket.name" not in config:
        _unknown(flows)
    elif entries := listed(config, "topic.regex.list"):
        for entry in entries:
            flows.send(s3_folder(config), entry.partition(":")[0])
    else:
        flows.gaps.add(LISTED_ONLY)
        for topic in flows.listed:
            is_unrouted = flows.routing.route(topic) == topic and not flows.routing.may_give(topic)
            flows.pairs.add((s3_folder(config, topic) if is_unrouted else s3_folder(config), flows.topic(topic)))
        if not s3_folder(config):
            flows.gaps.add(UNKNOWN_PLACE)


@dataclass
class _QueryScope:
    database: DatabaseServer

    def name(self, catalog: str | None, schema: str | None, table: str) -> Name:
        return self.database.table([level for level in (catalog, schema, table) if level]) or ("", "")

    def columns(self, name: Name) -> Sequence[str] | None:
        return None


def _jdbc(flows: ConnectorFlows) -> None:
    config, prefix = flows.config, flows.config.get("topic.prefix", "")
    database = database_at(config.get("connection.url", ""), config.get("connection.user", ""))
    if database and (schema := config.get("schema.pattern")):
        database = database._replace(schema=schema)
    if query := config.get("query"):
        found = database and analyse_query(query, _DIALECTS.get(database.scheme, ""), _QueryScope(database))
        tables = sorted(found.inputs - {("", "")}) if found else []
        for table in tables or [None]:  # type: ignore[list-item]
            flows.send(table, prefix)
        if found and not (found.has_all_inputs and len(tables) == len(found.inputs)):
            flows.gaps.add(UNREAD_QUERY)
        return
    patterns = listed(config, "table.include.list")
    spelled = [*listed(config, "table.whitelist"), *(name for each in patterns for name in spelled_out(each) or ())]
    # A task has each table's whole name, where the list may leave the schema out.
    for levels in filter(None, map(levels_of, flows.connector.parts or spelled)):
        flows.send(database and database.table(levels), prefix + levels[-1])
    if not flows.connector.parts and (not spelled or None in map(spelled_out, patterns)):
        flows.send_unknown(flows.listed, NO_TABLES, LISTED_ONLY)


def _mirror(flows: ConnectorFlows) -> None:
    config = flows.config
    origin = flows.harvested.at(config.get("source.cluster.bootstrap.servers", ""))
    policy = class_of(config, "replication.policy.class") or "DefaultReplicationPolicy"
    start = {
        "DefaultReplicationPolicy": config.get("source.cluster.alias", "source")
        + config.get("replication.policy.separator", "."),
        "IdentityReplicationPolicy": "",
    }.get(policy)
    patterns = listed(config, "topics") or [".*"]
    excluded = {"list": config.get("topics.exclude", config.get("topics.blacklist", _NOT_MIRRORED))}
    is_included, is_excluded = any_of(patterns), any_of(listed(excluded, "list"))
    topics = {re.sub(r"-\d+$", "", partition) for partition in flows.connector.parts}
    if not topics:
        topics = {topic.removeprefix(start) for topic in flows.listed if start is not None and topic.startswith(start)}
        topics |= {name for pattern in patterns for name in spelled_out(pattern) or ()}
        topics = {topic for topic in topics if not (is_excluded and is_excluded(topic))}
        topics = {topic for topic in topics if not is_included or is_included(topic)}
        if start is not None and flows.routing.is_known:
            # MirrorMaker creates the copy of each topic that it finds, and so shows which of them exist.
            topics = {topic for topic in topics if flows.kafka.may_have(flows.routing.route(start + topic))}
        if not topics and None in map(spelled_out, patterns):
            flows.gaps.add(NO_MIRRORED)
    for topic in sorted(topics):
        if not is_internal(topic) and topic.rpartition(".")[2] != "heartbeats":
            flows.send((origin.namespace, topic) if origin else None, None if start is None else start + topic)


_READERS: dict[str, Callable[[ConnectorFlows], None]] = {
    "FileStreamSource": _file,
    "JdbcSource": _jdbc,
    "MirrorSource": _mirror,
    "S3Source": _s3,
}
