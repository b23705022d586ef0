"""Turns current metadata into the fields of a record: owners, governance, columns and notes on columns."""

from typing import TypedDict

import orjson

from streamlineage.records import structs
from streamlineage.records.decoded import Row
from streamlineage.records.tags import CLASSIFICATION
from streamlineage.rules.metadata.merging import READER, CurrentMetadata


class GovernanceFields(TypedDict):
    """The fields that a job's record and a dataset's share."""

    stewards: list[str]
    classifications: list[str]
    terms: list[str]
    status: structs.Status | None
    status_note: str | None
    access: str | None


def owners(found: CurrentMetadata) -> list[structs.Owner]:
    return [structs.Owner(name=owner["name"], type=owner["type"]) for owner in found.highest("owners", [])]


def governance(found: CurrentMetadata, tags: list[Row]) -> GovernanceFields:
    status, note = found.highest("status", (None, None))
    return {
        "stewards": found.highest("stewards", []),
        "classifications": _classifications(tags).get(None, []) if tags else [],
        "terms": found.highest("terms", []),
        "status": status,
        "status_note": note,
        "access": found.highest("access"),
    }


def columns(found: CurrentMetadata) -> list[structs.Column]:
    """Returns the columns of the winning schema, each with its best description.

    A reader's description counts only if the reader's schema is the winning one.
    """
    schemas = found.get("schema")
    if not schemas:
        return _seen_columns(found)
    rows = orjson.loads(schemas[0].value)
    sources = [given for given in schemas[1:] if given.author != READER]
    if sources or "column_notes" in found:
        # Snowflake reports in upper case what people and dbt write in lower. An exact match still comes first.
        names = {row[0].casefold(): row[0] for row in rows} | {row[0]: row[0] for row in rows}
        best = {}
        # Within a tier a note wins whatever the times. The sort is stable, and each list has its winner first.
        ranked = sorted([*found.get("column_notes", []), schemas[0], *sources], key=lambda given: given.tier)
        for given in reversed(ranked):
            for name, _, description in orjson.loads(given.value):
                if description:
                    best[names.get(name) or names.get(name.casefold())] = description
        rows = [(name, kind, best.get(name)) for name, kind, _ in rows]
    return [structs.Column(name=name, type=kind or None, description=text or None) for name, kind, text in rows]


def _seen_columns(found: CurrentMetadata) -> list[structs.Column]:
    """Returns every column that a partial schema has named, for a dataset that has no whole schema."""
    rows = {given.item: orjson.loads(given.value) for given in reversed(found.get("columns", []))}
    return [
        structs.Column(name=name, type=kind or None, description=text or None)
        for name, kind, text in sorted(rows.values())
    ]


def column_notes(found: CurrentMetadata, tags: list[Row]) -> list[structs.ColumnNote]:
    """Returns the descriptions, terms and classifications of columns, also of those that no schema lists.

    A spreadsheet has no schema, and a column may be described before it exists.
    """
    if not tags and "column_notes" not in found:
        return []
    classifications = _classifications(tags)
    terms: dict[str, list[str]] = {}
    descriptions: dict[str, str] = {}
    for given in reversed(found.get("column_notes", [])):
        for name, own_terms, description in orjson.loads(given.value):
            if own_terms:
                terms[name] = own_terms
            if description:
                descriptions[name] = description
    return [
        structs.ColumnNote(
            name=name,
            description=descriptions.get(name),
            classifications=classifications.get(name, []),
            terms=terms.get(name, []),
        )
        for name in sorted({*terms, *descriptions, *filter(None, classifications)})
    ]


def _classifications(tags: list[Row]) -> dict[str | None, list[str]]:
    by_column: dict[str | None, list[str]] = {}
    for tag in tags:
        if tag["key"] == CLASSIFICATION and tag["value"]:
            by_column.setdefault(tag["column"], []).append(tag["value"])
    return by_column
