"""The metadata that people keep, as the fields of a record. Notes on columns lie over whichever schema stands."""

from typing import TypedDict

import orjson

from streamlineage.records import structs
from streamlineage.records.decoded import Row
from streamlineage.records.tags import CLASSIFICATION
from streamlineage.rules.statements import READER, Standing


class Governance(TypedDict):
    """The fields that a job's record and a dataset's share."""

    stewards: list[str]
    classifications: list[str]
    terms: list[str]
    status: structs.Status | None
    status_note: str | None
    access: str | None


def owners(found: Standing) -> list[structs.Owner]:
    return [structs.Owner(name=owner["name"], type=owner["type"]) for owner in found.highest("owners", [])]


def governance(found: Standing, tags: list[Row]) -> Governance:
    status, note = found.highest("status", (None, None))
    return {
        "stewards": found.highest("stewards", []),
        "classifications": _classifications(tags).get(None, []) if tags else [],
        "terms": found.highest("terms", []),
        "status": status,
        "status_note": note,
        "access": found.highest("access"),
    }


def columns(found: Standing) -> list[structs.Column]:
    """The winning schema, each column with the best description that anyone but a mere reader gave it."""
    schemas = found.get("schema")
    if not schemas:
        return _seen_columns(found)
    rows = orjson.loads(schemas[0].value)
    sources = [said for said in schemas[1:] if said.voice != READER]
    if sources or "column_notes" in found:
        # Snowflake reports in upper case what people and dbt write in lower. An exact match still comes first.
        names = {row[0].casefold(): row[0] for row in rows} | {row[0]: row[0] for row in rows}
        best = {}
        # Within a tier a note wins whatever the times. The sort is stable, and each list has its winner first.
        ranked = sorted([*found.get("column_notes", []), schemas[0], *sources], key=lambda said: said.tier)
        for said in reversed(ranked):
            for name, _, description in orjson.loads(said.value):
                if description:
                    best[names.get(name) or names.get(name.casefold())] = description
        rows = [(name, kind, best.get(name)) for name, kind, _ in rows]
    return [structs.Column(name=name, type=kind or None, description=text or None) for name, kind, text in rows]


def _seen_columns(found: Standing) -> list[structs.Column]:
    """Without a whole schema, every column that a partial one has named."""
    rows = {said.item: orjson.loads(said.value) for said in reversed(found.get("columns", []))}
    return [
        structs.Column(name=name, type=kind or None, description=text or None)
        for name, kind, text in sorted(rows.values())
    ]


def column_notes(found: Standing, tags: list[Row]) -> list[structs.ColumnNote]:
    """Also of columns that no schema lists: a spreadsheet has none, and a column may be described before it exists."""
    if not tags and "column_notes" not in found:
        return []
    classifications = _classifications(tags)
    terms: dict[str, list[str]] = {}
    descriptions: dict[str, str] = {}
    for said in reversed(found.get("column_notes", [])):
        for name, own_terms, description in orjson.loads(said.value):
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
