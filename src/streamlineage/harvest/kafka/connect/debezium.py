"""Which tables a Debezium source captures, and into which topics.

Connect does not know a source's tables. Those that the include list spells out are taken from it. Any other is worked
back from a topic that Connect has seen the connector write, and counts only if it alone leads to that very topic.
"""

import re
from collections.abc import Callable, Iterator
from itertools import combinations, product

from streamlineage.harvest.kafka.connect.databases import HOSTS, DatabaseServer, database_at
from streamlineage.harvest.kafka.connect.flows import LISTED_ONLY, ROUTED_BY_CONTENT, UNKNOWN_PLACE, ConnectorFlows
from streamlineage.harvest.kafka.connect.routing import any_of, spelled_out
from streamlineage.reading.engines import connectors
from streamlineage.reading.engines.connectors import CapturedTable, Configuration, listed

SCHEMES = {
    "Postgres": "postgres",
    "MySql": "mysql",
    "MariaDb": "mysql",
    "SqlServer": "mssql",
    "Oracle": "oracle",
    "Db2": "db2",
    "MongoDb": "mongodb",
}
"""The sources that are known, each with its store."""

NOTHING_LISTED = "it does not name all its tables, and Connect lists none of its topics, so some tables may be unknown"
UNTRACED = "it writes topics whose names do not tell which of its tables feed them"
UNREADABLE_LIST = "one of its include or exclude lists cannot be run, so a table that it has dropped may still be shown"
_WORD = re.compile(r"[^._-]+")
_MOST_WORDS = 16
_SHARD_ENDS = ("x", "1", "_1")
_FIRST_LEVEL = re.compile(r"\^?([\w-]+)(?:\\\.|\[\.\]|\.(?![*+?{]))[^|]*")


def with_current_names(config: Configuration) -> dict[str, str]:
    """Returns a configuration with the settings of Debezium 1 under their present names."""
    renamed = {
        key.replace(".whitelist", ".include.list").replace(".blacklist", ".exclude.list"): value
        for key, value in config.items()
    }
    older = {
        "topic.prefix": config.get("database.server.name") or config.get("mongodb.name", ""),
        "schema.history.internal.kafka.topic": config.get("database.history.kafka.topic", ""),
    }
    return older | renamed


class DebeziumSource:
    def __init__(self, flows: ConnectorFlows) -> None:
        self._flows, self._routing = flows, flows.routing
        self._config = config = with_current_names(flows.config)
        self._scheme = scheme = SCHEMES[flows.connector.kind]
        self._has_schemas = scheme not in ("mysql", "mongodb")
        self._upper = "schema" if self._has_schemas else "database"
        """The level above a table, as the lists call it."""
        self._lower = "collection" if scheme == "mongodb" else "table"
        one = config.get("database.pdb.name") or config.get("database.dbname", "")
        self._databases = (listed(config, "database.names") or [one]) if self._has_schemas else [""]
        self._tests = {
            (level, way): any_of(patterns, ignoring_case=True)
            for level, way in product((self._upper, self._lower), ("include", "exclude"))
            if (patterns := listed(config, f"{level}.{way}.list"))
        }
        self._patterns = listed(config, f"{self._lower}.include.list")
        self._sample = CapturedTable("any", "any" if self._has_schemas else "", "any")
        may_omit_upper = self._routing.renames or "topic.naming.strategy" in config
        self._uppers = self._spelled_uppers() if may_omit_upper else []
        """The levels to try for a topic whose name may not hold its own."""

    def read(self) -> None:
        flows, own = self._flows, connectors.own_topics(self._config)
        # A router that gives every topic one name sends the tables' rows there too.
        workings = {*own, *map(self._routing.route, own)} - {self._routing.route(self._unrouted(self._sample))}
        flows.listed = [topic for topic in flows.listed if topic not in workings]
        spelled = [spelled_out(pattern) for pattern in self._patterns]
        is_closed = bool(spelled) and None not in spelled
        traced = {topic: self._origins(topic) for topic in flows.listed}
        tables = {found[0] for found in traced.values() if found and len(found) == 1}
        # The lists ignore case and topics do not, so a topic knows a table's spelling better.
        known = set(map(_folded, tables))
        named = (table for names in spelled for name in names or () for table in self._tables(*name.split(".", 1)))
        tables |= {self._as_spelled(table) for table in named if _folded(table) not in known and self._admits(table)}
        server = self._server()
        for table in sorted(tables):
            flows.send(server and server.table([level for level in table if level]), self._unrouted(table))
        if None in self._tests.values():
            flows.gaps.add(UNREADABLE_LIST)
        if self._topic(self._sample) is None:
            flows.is_paired = False
            flows.send_unknown(flows.listed, ROUTED_BY_CONTENT if not self._routing.is_known else UNKNOWN_PLACE)
            flows.gaps.update([LISTED_ONLY] if is_closed else [LISTED_ONLY, UNTRACED])
        elif not is_closed or self._routing.has_own_code:
            fed = set(map(self._topic, tables))
            doubtful = [topic for topic, found in traced.items() if (topic not in fed if found is None else found[1:])]
            flows.send_unknown(doubtful, *([UNTRACED] if doubtful else []))
            if not is_closed and not flows.listed:
                flows.gaps.add(NOTHING_LISTED)

    def _origins(self, topic: str) -> list[CapturedTable] | None:
        """Returns the captured tables that would be sent to a topic: [] if it is no longer used, None if in doubt."""
        fitting = {table for table in self._guesses(topic) if self._is_only_origin(table, topic)}
        if fitting:
            return sorted(filter(self._admits, fitting))
        return None if self._routing.may_give(topic) or self._routing.has_own_code else []

    def _guesses(self, topic: str) -> Iterator[CapturedTable]:
        """Yields each table that is named by a run of the topic's words, under the run before it or a listed level."""
        words = list(_WORD.finditer(topic))[-_MOST_WORDS:]
        # A table's name may itself begin or end with an underscore.
        starts = {at for word in words for at in (word.start(), word.end() + 1)} | {0}
        ends = {word.end() for word in words} | {len(topic)}
        for start, end in combinations(sorted(starts | ends), 2):
            if start in starts and end in ends:
                before = (topic[at : start - 1] for at in starts if at < start - 1)
                for upper in {*self._uppers, *before}:
                    yield from self._tables(upper, topic[start:end])

    def _is_only_origin(self, table: CapturedTable, topic: str) -> bool:
        """Whether the table is sent to the topic, and the topic's name tells it from the tables like it."""
        if self._topic(table) != topic:
            return False
        if self._unrouted(table) == topic:
            if self._routing.may_give(topic):
                return False
        elif self._routing.merges:
            return False
        alike = [table._replace(name=table.name + end) for end in _SHARD_ENDS]
        if (upper := table.schema or table.database) not in self._uppers:
            alike += self._tables(upper + "x", table.name)
        return topic not in map(self._topic, alike)

    def _tables(self, upper: str, name: str = "") -> list[CapturedTable]:
        if not name:
            return []
        if not self._has_schemas:
            return [CapturedTable(upper, "", name)]
        return [CapturedTable(database, upper, name) for database in self._databases]

    def _spelled_uppers(self) -> list[str]:
        """Returns the schemas, or databases, that the lists name. It is empty unless there can be no other."""
        spelled = [spelled_out(pattern) for pattern in listed(self._config, f"{self._upper}.include.list")]
        if spelled and None not in spelled:
            return sorted({name for names in spelled for name in names or ()})
        starts = [_FIRST_LEVEL.fullmatch(re.sub(r"\([^()]*\)", "()", pattern)) for pattern in self._patterns]
        return sorted({start[1] for start in starts if start}) if all(starts) else []

    def _admits(self, table: CapturedTable) -> bool:
        names = {self._upper: table.schema or table.database, self._lower: table.listed_as}
        return all(not test or test(names[level]) == (way == "include") for (level, way), test in self._tests.items())

    def _as_spelled(self, table: CapturedTable) -> CapturedTable:
        """Returns a listed table in the letter case for which a topic exists, or else as it is listed."""
        cases: tuple[Callable[[str], str], ...] = str, str.lower, str.upper
        spellings = [self._respelled(table, case) for case in cases]
        return next((each for each in spellings if self._flows.kafka.may_have(self._topic(each))), table)

    def _respelled(self, table: CapturedTable, case: Callable[[str], str]) -> CapturedTable:
        database = table.database if self._has_schemas else case(table.database)
        return CapturedTable(database, case(table.schema), case(table.name))

    def _unrouted(self, table: CapturedTable) -> str | None:
        prefix = self._config["topic.prefix"]
        return connectors.topic_of(self._config, table) if prefix and "${" not in prefix else None

    def _topic(self, table: CapturedTable) -> str | None:
        return self._routing.route(self._unrouted(table))

    def _server(self) -> DatabaseServer | None:
        config = self._config
        if url := config.get("mongodb.connection.string") or config.get("database.url"):
            return database_at(url)
        hosts = ":".join(filter(None, [config.get("database.hostname"), config.get("database.port")]))
        return (
            DatabaseServer(self._scheme, hosts) if config.get("database.hostname") and HOSTS.fullmatch(hosts) else None
        )


def _folded(table: CapturedTable) -> tuple[str, ...]:
    return tuple(level.casefold() for level in table)
