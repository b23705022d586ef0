"""How Debezium's connectors and Kafka Connect's transforms name topics and tables, from a connector's configuration.

A function gives None where the name depends on a record's content, or on code that is not known here.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import re2

Configuration = Mapping[str, str]
Router = Callable[[str], str | None]
"""Maps a record's topic before a transform to its topic after."""

_LONGEST_TOPIC = 249
_MOST_ROUTERS = 16
_NOT_IN_TOPIC = re.compile(r"[^a-zA-Z0-9._-]")
_LIST_COMMA = re.compile(r"(?<!\\),")
_ANCHOR = re.compile(r"(?<![\\\[])[$^]")
_ESCAPED = re.compile(r"\\.", re.DOTALL)
_SET_OPERATION = re.compile(r"\[[^\[\]]*+\[|\[[^\[\]]*?&&")
"""A union or an intersection of character classes, whose signs RE2 would take for characters."""
_REFERENCE = re.compile(r"\\(.)|\$(\d+)|\$\{(\w+)\}")
_LEVEL_DOT = re.compile(r"\.(?![\w.]*\})")
_PLACEHOLDER = re.compile(r"\$\{([\w.]+)\}")
_TWO_LEVELS = ("mysql", "mariadb", "mongodb")
REGEX_ROUTERS = {
    "RegexRouter": ("regex", "replacement"),
    "ByLogicalTableRouter": ("topic.regex", "topic.replacement"),
    "ToLogicalTopicRouter": ("topic.regex", "topic.replacement"),
}
# The patterns come from events, so they run on an engine that takes linear time, and which must not log them.
_QUIET = re2.Options()
_QUIET.log_errors = False


class CapturedTable(NamedTuple):
    database: str
    schema: str
    """Empty in a store that has none."""
    name: str

    @property
    def listed_as(self) -> str:
        """The text that the include and exclude lists are matched against."""
        return f"{self.schema or self.database}.{self.name}"


def is_sink(config: Configuration) -> bool:
    return bool(config.get("topics") or config.get("topics.regex"))


def listed(config: Configuration, key: str) -> list[str]:
    """Returns the items of a setting that is a list with commas."""
    items = (item.strip().replace("\\,", ",") for item in _LIST_COMMA.split(config.get(key, "")))
    return [item for item in items if item]


def class_of(config: Configuration, key: str) -> str:
    """Returns the Java class that a setting names, without its package."""
    return config.get(key, "").rpartition(".")[2]


def captured_table(config: Configuration, full_name: str) -> CapturedTable:
    """Splits a name such as `store.shop.orders` into its levels."""
    database, _, rest = full_name.partition(".")
    if (known := config.get("database.dbname")) and full_name.startswith(f"{known}."):
        database, rest = known, full_name[len(known) + 1 :]
    if "." not in rest or class_of(config, "connector.class").lower().startswith(_TWO_LEVELS):
        return CapturedTable(database, "", rest)
    return CapturedTable(database, *rest.split(".", 1))


def topic_of(config: Configuration, table: CapturedTable) -> str | None:
    """Returns the topic to which a source sends the table's changes, before any transform."""
    connector = class_of(config, "connector.class").lower()
    strategy = class_of(config, "topic.naming.strategy")
    strategy = strategy or ("SchemaTopicNamingStrategy" if table.schema else "DefaultTopicNamingStrategy")
    if strategy == "SchemaTopicNamingStrategy":
        levels = [table.database if connector.startswith("sqlserver") else "", table.schema]
    elif strategy == "DefaultTopicNamingStrategy":
        levels = ["" if connector.startswith("postgres") else table.database]
    else:
        return None
    topic = _delimiter(config).join(filter(None, [config.get("topic.prefix"), *levels, table.name]))
    return _NOT_IN_TOPIC.sub("_", topic)[:_LONGEST_TOPIC]


def own_topics(config: Configuration) -> set[str]:
    """Returns a source's topics that hold no rows: schema changes and their history, heartbeats and the like."""
    prefix, join = config.get("topic.prefix", ""), _delimiter(config).join
    return {
        prefix,
        join([config.get("topic.heartbeat.prefix", "__debezium-heartbeat"), prefix]),
        join([prefix, config.get("topic.transaction", "transaction")]),
        *(config.get(key, "") for key in ("schema.history.internal.kafka.topic", "notification.sink.topic.name")),
    } - {""}


def table_of(config: Configuration, topic: str, is_whole: bool = False) -> str | None:
    """Returns the table into which a sink writes a topic: unless `is_whole`, only the levels that the topic decides.

    `${source.table}` and `${source.schema}` are read from the topic's name, which holds unless the source routed it.
    """
    if class_of(config, "collection.naming.strategy") not in ("", "DefaultCollectionNamingStrategy"):
        return None
    if class_of(config, "table.naming.strategy") not in ("", "DefaultTableNamingStrategy"):
        return None
    schema, table = ["", *topic.split(".")][-2:]
    values = {"topic": topic.replace(".", "_"), "source.schema": schema, "source.table": table}
    levels = _LEVEL_DOT.split(name_format(config))
    while not is_whole and len(levels) > 1 and values.keys().isdisjoint(_PLACEHOLDER.findall(levels[0])):
        del levels[0]
    wanted = _PLACEHOLDER.findall(template := ".".join(levels))
    if len(template) > _LONGEST_TOPIC or not values.keys() >= set(wanted):
        return None
    return _PLACEHOLDER.sub(lambda found: values[found[1]], template).replace('"', "")


def name_format(config: Configuration) -> str:
    return config.get("collection.name.format") or config.get("table.name.format") or "${topic}"


def selection(config: Configuration) -> tuple[list[str], list[str]]:
    """Returns the patterns that include, and those that exclude, a whole topic or `listed_as`.

    If none includes, all is included. A list of tables stands in for a list of schemas beside it, so the result may
    include more than the connector does.
    """
    if is_sink(config):
        topics = [re.escape(topic) for topic in listed(config, "topics")]
        return topics or [_ANCHOR.sub("", config.get("topics.regex", ""))], []
    upper = "database" if class_of(config, "connector.class").lower().startswith(_TWO_LEVELS) else "schema"

    def patterns(kind: str, way: str, rest: str = "") -> list[str]:
        return [f"(?i:{_ANCHOR.sub('', pattern)}){rest}" for pattern in listed(config, f"{kind}.{way}.list")]

    include = patterns("table", "include") or patterns("collection", "include") or patterns(upper, "include", r"\..*")
    exclude = patterns("table", "exclude") + patterns("collection", "exclude") + patterns(upper, "exclude", r"\..*")
    return include, exclude


def routers(config: Configuration, transforms: Iterable[str]) -> list[Router] | None:
    """Returns a router for each of the named transforms that changes a topic, or None if one cannot be followed."""
    found: list[Router] = []
    for alias in transforms:
        kind = class_of(config, f"transforms.{alias}.type")
        if kind in REGEX_ROUTERS:
            pattern, replacement = (config.get(f"transforms.{alias}.{key}", "") for key in REGEX_ROUTERS[kind])
            router = _regex_router(pattern, replacement, condition(config, alias))
            if router is None or len(found) == _MOST_ROUTERS:
                return None
            found.append(router)
        elif "Router" in kind or "Topic" in kind or config.get(f"transforms.{alias}.route.by.field"):
            return None
    return found


def routed(chain: Iterable[Router], topic: str | None) -> str | None:
    for router in chain:
        topic = router(topic) if topic else None
    return topic


def _delimiter(config: Configuration) -> str:
    return config.get("topic.delimiter") or "."


@lru_cache(maxsize=256)
def java_pattern(pattern: str) -> Any:
    """Compiles one of Java's patterns. Returns None if RE2 cannot, or would read it otherwise."""
    if _SET_OPERATION.search(_ESCAPED.sub("x", pattern)):
        return None
    try:
        return re2.compile(pattern, _QUIET)
    except re2.error:
        return None


def condition(config: Configuration, alias: str) -> Callable[[str], bool] | None:
    """Returns a test of whether a transform applies to the rows of a topic, or None if its predicate is not known."""
    if not (predicate := config.get(f"transforms.{alias}.predicate")):
        return lambda _: True
    is_negated = config.get(f"transforms.{alias}.negate", "").lower() == "true"
    kind = class_of(config, f"predicates.{predicate}.type")
    if kind == "RecordIsTombstone":
        return lambda _: is_negated
    if kind == "TopicNameMatches" and (pattern := java_pattern(config.get(f"predicates.{predicate}.pattern", ""))):
        return lambda topic: bool(pattern.fullmatch(topic)) != is_negated
    return None


def _regex_router(source: str, replacement: str, applies: Callable[[str], bool] | None) -> Router | None:
    pattern = java_pattern(source)
    if pattern is None or applies is None or len(replacement) > _LONGEST_TOPIC:
        return None

    def route(topic: str) -> str | None:
        if len(topic) > _LONGEST_TOPIC or not (applies(topic) and pattern.fullmatch(topic)):
            return topic
        # As Java's replaceFirst does, it searches again, and may then match less than the whole.
        match = pattern.search(topic)
        try:
            middle = _REFERENCE.sub(lambda reference: _referred(reference, match), replacement)
        except IndexError:
            return None
        renamed: str = topic[: match.start()] + middle + topic[match.end() :]
        return renamed if len(renamed) <= _LONGEST_TOPIC else None

    return route


def _referred(reference: re.Match[str], match: Any) -> str:
    """Returns the text that a reference in a replacement stands for.

    Java reads `$12` as the first group and a 2, unless there are twelve groups.
    """
    escaped, digits, name = reference.groups()
    if not digits:
        return escaped or match[name] or ""
    length = 1
    while length < len(digits) and int(digits[: length + 1]) <= len(match.groups()):
        length += 1
    return f"{match[int(digits[:length])] or ''}{digits[length:]}"
