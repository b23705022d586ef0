"""Lists the fields of an Avro, JSON or Protobuf schema. A nested field is listed after its parent, by its path.

The members of an array's items or a map's values count as members of the field itself.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from streamlineage.harvest.findings import FoundColumn

MOST_FIELDS = 5000
_MOST_LEVELS = 16


class RecordField(NamedTuple):
    column: FoundColumn
    records: list[Any]
    """The record types that hold its members. A union may have several."""


Members = Callable[[Any], Iterator[RecordField]]
"""Yields the fields of one record type."""


class UnreadableSchemaError(Exception):
    """Its message quotes nothing of the schema."""


def flattened(records: list[Any], members: Members) -> list[FoundColumn]:
    """Returns the fields of these records at every level. A record is not opened inside itself."""
    columns: dict[str, FoundColumn] = {}
    # Level by level, so that a schema past the limit loses its deepest fields.
    level: list[tuple[tuple[int, ...], str, Any, tuple[int, ...]]] = [
        ((), "", each, tuple(map(id, records))) for each in records
    ]
    places: dict[str, tuple[int, ...]] = {}
    while level and len(columns) < MOST_FIELDS:
        deeper = []
        for place, path, record, around in level[:MOST_FIELDS]:
            for column, inner in members(record):
                if (name := path + column.name) not in columns:
                    if path and len(columns) >= MOST_FIELDS:
                        break
                    columns[name], places[name] = column._replace(name=name), (*place, len(columns))
                opened = [each for each in inner if id(each) not in around and len(place) + 1 < _MOST_LEVELS]
                deeper += [(places[name], f"{name}.", each, (*around, *map(id, opened))) for each in opened]
        level = deeper
    return [columns[name] for name in sorted(columns, key=places.__getitem__)]


def avro_fields(text: str, references: Mapping[str, str]) -> list[FoundColumn]:
    named: dict[str, Any] = {}
    spaces: dict[int, str] = {}

    def define(schema: Any, space: str) -> None:
        if isinstance(schema, list):
            for branch in schema:
                define(branch, space)
        elif isinstance(schema, dict):
            if schema["type"] in ("record", "error", "enum", "fixed"):
                own, _, name = schema["name"].rpartition(".")
                spaces[id(schema)] = space = own or schema.get("namespace", space) or ""
                named[f"{space}.{name}".lstrip(".")] = schema
            fields = [field["type"] for field in schema.get("fields", ())]
            define([schema["type"], schema.get("items"), schema.get("values"), *fields], space)

    def describe(schema: Any, space: str) -> tuple[str, list[Any]]:
        if isinstance(schema, list):
            branches = [describe(branch, space) for branch in schema if branch != "null"]
            return "|".join(kind for kind, _ in branches) or "null", [each for _, inner in branches for each in inner]
        if isinstance(schema, str):
            found = named.get(f"{space}.{schema}") or named.get(schema)
            return describe(found, space) if found else (schema, [])
        if (kind := schema["type"]) in ("array", "map"):
            item, inner = describe(schema.get("items") or schema["values"], space)
            return f"{kind}<{item}>", inner
        if kind in ("record", "error"):
            return "record", [schema]
        return (schema["logicalType"], []) if "logicalType" in schema else describe(kind, space)

    def members(record: Any) -> Iterator[RecordField]:
        for field in record["fields"]:
            kind, inner = describe(field["type"], spaces[id(record)])
            yield RecordField(FoundColumn(str(field["name"]), str(kind), _text(field.get("doc"))), inner)

    root = json.loads(text)
    define([*map(json.loads, references.values()), root], "")
    return flattened(describe(root, "")[1], members)


def json_fields(text: str, references: Mapping[str, str]) -> list[FoundColumn]:
    documents = {name: json.loads(referred) for name, referred in references.items()}
    homes: dict[int, Any] = {}

    def alternatives(schema: Any, home: Any, seen: set[int]) -> Iterator[dict[str, Any]]:
        """Yields the schema, and all that it refers to or is combined from."""
        if not isinstance(schema, dict) or id(schema) in seen:
            return
        seen.add(id(schema))
        homes[id(schema)] = home
        yield schema
        if isinstance(reference := schema.get("$ref"), str):
            # A reference that the registry does not hold is never fetched.
            document, _, pointer = reference.partition("#")
            target = other = documents.get(document) if document else home
            for step in unquote(pointer).split("/")[1:]:
                target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
            yield from alternatives(target, other, seen)
        for part in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
            yield from alternatives(part, home, seen)

    def describe(schema: Any, home: Any, seen: set[int]) -> tuple[str, list[Any]]:
        kinds: list[str] = []
        records: list[Any] = []
        for each in list(alternatives(schema, home, seen)):
            given = each.get("type", "object" if "properties" in each else [])
            for kind in [given] if isinstance(given, str) else given:
                if kind == "array":
                    item, inner = describe(each.get("items"), homes[id(each)], seen)
                    kind, records = f"array<{item}>" if item else kind, records + inner
                kinds.append(kind)
            records += [each] if "properties" in each else []
        return "|".join(kind for kind in dict.fromkeys(kinds) if kind != "null"), records

    def members(record: Any) -> Iterator[RecordField]:
        for name, schema in record["properties"].items():
            kind, inner = describe(schema, homes[id(record)], set())
            said = schema.get("description") if isinstance(schema, dict) else None
            yield RecordField(FoundColumn(name, kind or None, _text(said)), inner)

    root = json.loads(text)
    return flattened(describe(root, root, set())[1], members)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
