"""Reads descriptive facets into metadata.

Each value is the JSON that a record will show, with free text masked and cut.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import orjson
from msgspec import Raw

from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget, weight_of
from streamlineage.reading.parsing.envelope import DatasetFacets, JobFacets
from streamlineage.reading.parsing.memo import Memo
from streamlineage.reading.run_facts import count_tag, tag_value
from streamlineage.records.decoded import Name, check_label, has_failed
from streamlineage.records.keys import to_json
from streamlineage.rules import limits
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.metadata.merging import DELETED, Metadata

T = TypeVar("T")
ColumnRow = tuple[str, str, str]
"""A column's name, type and description."""

STEWARD = "STEWARD"
"""The type of owner that is a steward."""
_SHORT_CHARACTERS = 1000
# Flink's name for a table of one SQL session. Another job may use it for any other topic.
_SESSION_CATALOG = "default_catalog."


class MetadataReader:
    """Reads the metadata of jobs and datasets, with a cache for each facet."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self.checks = _memo("checks", facets.assertions, _checks)
        self._schema = _memo("schema", facets.schema, _whole("schema", _columns), most_bytes=24_000_000)
        self._symlinks = _memo("symlinks", facets.symlinks, self._aliases)
        self._dataset_type = _memo("type", facets.dataset_type, _whole("type", lambda f, _: f["datasetType"].upper()))
        self._description = _memo("description", facets.documentation, _whole("description", _description))
        self._owners = _memo("owners stewards", facets.ownership, _ownership)
        self._governance = _memo("terms status access expect_every column_notes", facets.governance, _governance)
        self._tags = _memo("tags", facets.tags, _whole("tags", _tags))
        self._job_type = _memo("type", facets.job_type, _whole("type", _job_type))
        self._location = _memo("code_location", facets.source_code_location, _whole("code_location", _location))
        self._pipeline = _memo("pipeline", facets.parent_job, self._parent_job)

    def of_dataset(self, own: DatasetFacets, budget: Budget) -> Metadata:
        metadata = self._schema(own.schema, budget) if own.schema else {}
        if own.symlinks:
            metadata = metadata | self._symlinks(own.symlinks, budget)
        if own.dataset_type:
            metadata = metadata | self._dataset_type(own.dataset_type, budget)
        if own.data_quality_assertions:
            metadata = metadata | self.checks(own.data_quality_assertions, budget)
        if own.governance:
            metadata = metadata | self._governance(own.governance, budget)
        return self._with_common(metadata, own, budget) if own.documentation or own.ownership or own.tags else metadata

    def of_job(self, own: JobFacets, budget: Budget) -> Metadata:
        # The event's reader has counted these two if they are malformed.
        skipped = len(budget.skipped)
        metadata = self._job_type(own.job_type, budget) if own.job_type else {}
        if own.source_code_location:
            metadata = metadata | self._location(own.source_code_location, budget)
        del budget.skipped[skipped:]
        if own.parent:
            metadata = metadata | self._pipeline(own.parent, budget)
        if own.governance:
            metadata = metadata | self._governance(own.governance, budget)
        return self._with_common(metadata, own, budget) if own.documentation or own.ownership or own.tags else metadata

    def _with_common(self, metadata: Metadata, own: DatasetFacets | JobFacets, budget: Budget) -> Metadata:
        for raw, read in (own.documentation, self._description), (own.ownership, self._owners), (own.tags, self._tags):
            if raw:
                metadata = metadata | read(raw, budget)
        return metadata

    def _aliases(self, symlinks: facets.Symlinks, budget: Budget) -> Metadata:
        aliases = {}
        budget.count_symlinks(len(symlinks["identifiers"]))
        for link in symlinks["identifiers"]:
            name = self._names.dataset((link["namespace"], link["name"]))
            if name and not link["name"].startswith(_SESSION_CATALOG):
                budget.count_names(len(name[0]) + len(name[1]))
                alias = {"namespace": name[0], "name": name[1], "type": (link.get("type") or "SYMLINK").upper()}
                aliases[symlink_key(name)] = to_json(alias)
        return dict(sorted(aliases.items()))

    def _parent_job(self, parent: facets.ParentJob, _: Budget) -> Metadata:
        name = self._names.job((parent["job"]["namespace"], parent["job"]["name"]))
        return pipeline(*name) if name else {}


@lru_cache(maxsize=1024)
def pipeline(namespace: str, name: str) -> Metadata:
    """Returns the metadata that names a job's pipeline. The result is shared, and must not be changed."""
    return {"pipeline": to_json({"namespace": namespace, "name": name})}


def symlink_key(name: Name) -> str:
    """Returns the name under which a symlink is kept in metadata."""
    return "symlinks " + to_json(name).decode()


def with_partial_schema(metadata: Metadata) -> Metadata:
    """Returns the metadata with its schema split into a value for each column, so that it adds to others' columns."""
    columns = orjson.loads(metadata.get("schema", DELETED)) or []
    others = {name: value for name, value in metadata.items() if name != "schema"}
    return others | {f"columns {column[0]}": to_json(column) for column in columns}


def failed_checks(metadata: Metadata) -> tuple[str, ...]:
    """Returns the labels of the checks in some metadata that failed."""
    checks = [orjson.loads(value) for name, value in metadata.items() if name.startswith("checks ")]
    return tuple(sorted(check_label(check) for check in checks if has_failed(check)))


def _memo(
    names: str, reader: facets.FacetReader[T], state: Callable[[T, Budget], Metadata], **options: int
) -> Memo[Metadata]:
    """Returns a cached reader of one facet. `names` lists, with spaces between, the values that deleting it deletes."""

    def read(raw: Raw, budget: Budget) -> Metadata:
        if facets.is_deleted(raw):
            return dict.fromkeys(names.split(), DELETED)
        found = reader(raw, budget)
        return {} if found is None else state(found, budget)

    return Memo(read, **options)


def _whole(facet: str, value_of: Callable[[T, Budget], Any]) -> Callable[[T, Budget], Metadata]:
    """Returns a converter for a facet that gives one value. As elsewhere, an empty facet reports nothing."""
    return lambda found, budget: {facet: to_json(value)} if (value := value_of(found, budget)) else {}


def _text(text: str | None, budget: Budget, limit: int = _SHORT_CHARACTERS) -> str | None:
    return budget.masked(text, limit) if text else None


def _description(facet: facets.Documentation, budget: Budget) -> str | None:
    return _text(facet["description"], budget, limits.DESCRIPTION_CHARACTERS)


def _columns(schema: facets.SchemaFacet, budget: Budget) -> list[ColumnRow]:
    """Returns a schema's columns as rows, which are half the size of the record's objects.

    A schema travels with every event.
    """
    fields = schema.get("fields") or []
    if (count := _count_columns(fields)) > limits.COLUMNS_PER_OUTPUT:
        raise TooLargeError("columns in a schema facet", count, limits.COLUMNS_PER_OUTPUT)
    columns: list[ColumnRow] = []
    _flatten(fields, "", columns, budget)
    if (repeated := count - len({column[0] for column in columns})) > limits.REPEATED_COLUMNS:
        raise TooLargeError("repeated column names in a schema facet", repeated, limits.REPEATED_COLUMNS)
    return columns


def _count_columns(fields: list[facets.SchemaField]) -> int:
    return len(fields) + sum(_count_columns(nested) for field in fields if (nested := field.get("fields")))


def _flatten(fields: list[facets.SchemaField], within: str, columns: list[ColumnRow], budget: Budget) -> None:
    budget.count_names(weight_of(within) * len(fields) + sum([len(field["name"]) for field in fields]))
    for field in fields:
        name = within + field["name"]
        if len(name) > limits.NAME_CHARACTERS:
            raise TooLargeError("characters in a nested column's name", len(name), limits.NAME_CHARACTERS)
        columns.append((name, field.get("type", "")[:_SHORT_CHARACTERS], _text(field.get("description"), budget) or ""))
        if nested := field.get("fields"):
            _flatten(nested, name + ".", columns, budget)


def _ownership(facet: facets.OwnershipFacet, _: Budget) -> Metadata:
    """Returns the owners and the stewards as two values, so that naming a steward hides nobody's owners."""
    everyone = sorted({(owner["name"], owner.get("type") or "") for owner in facet.get("owners") or []})
    return _stated(
        owners=[{"name": name, "type": kind or None} for name, kind in everyone if kind.upper() != STEWARD],
        stewards=sorted({name for name, kind in everyone if kind.upper() == STEWARD}),
    )


def _governance(facet: facets.GovernanceFacet, budget: Budget) -> Metadata:
    """Returns a value for each field of the facet, so that each can come from another author."""
    notes = facet.get("columns") or []
    if len(notes) > limits.COLUMNS_PER_OUTPUT:
        raise TooLargeError("columns in a streamlineage_governance facet", len(notes), limits.COLUMNS_PER_OUTPUT)
    status = facet.get("status")
    return _stated(
        terms=_terms(facet.get("terms"), budget),
        status=status and (status, _text(facet.get("statusNote"), budget, limits.DESCRIPTION_CHARACTERS)),
        access=_text(facet.get("access"), budget, limits.DESCRIPTION_CHARACTERS),
        expect_every=facet.get("expectEvery"),
        # Rows like a schema's, with the terms where that has the type.
        column_notes=sorted(
            (
                note["name"],
                _terms(note.get("terms"), budget),
                _text(note.get("description"), budget, limits.DESCRIPTION_CHARACTERS) or "",
            )
            for note in notes
        ),
    )


def _terms(terms: list[str] | None, budget: Budget) -> list[str]:
    return sorted({budget.masked(term, limits.NAME_CHARACTERS) for term in terms or []})


def _stated(**values: object) -> Metadata:
    return {name: to_json(value) for name, value in values.items() if value}


def _tags(facet: facets.Tags, budget: Budget) -> list[dict[str, Any]]:
    for tag in facet["tags"]:
        count_tag(tag, budget)
    tags = sorted({(tag.get("field") or "", tag["key"], tag_value(tag)) for tag in facet["tags"]})
    return [{"key": key, "value": value, "column": column or None} for column, key, value in tags]


def _checks(facet: facets.Assertions, _: Budget) -> Metadata:
    results: dict[tuple[str, str], dict[str, Any]] = {}
    for check in facet["assertions"]:
        # Newer clients add a status, which outranks `success`.
        status = (check.get("status") or "").lower()
        passed = status in ("pass", "passed", "success") if status else check.get("success")
        if passed is not None and status not in ("skip", "skipped"):
            name, column = check.get("name") or check["assertion"], check.get("column")
            result = {"name": name, "column": column or None, "success": passed}
            if severity := "warn" if status in ("warn", "warning") else check.get("severity", "").lower():
                result["severity"] = severity
            identity = name, column or ""
            results[identity] = max(result, results.get(identity, result), key=_gravity)
    return {"checks " + to_json(identity).decode(): to_json(results[identity]) for identity in sorted(results)}


def _gravity(check: dict[str, Any]) -> tuple[bool, bool, str]:
    return has_failed(check), not check["success"], check.get("severity", "")


def _job_type(facet: facets.JobType, _: Budget) -> dict[str, Any] | None:
    described = {
        "type": facet.get("jobType"),
        "processing_type": facet.get("processingType"),
        "integration": facet.get("integration"),
    }
    return described if any(described.values()) else None


def _location(facet: facets.SourceCodeLocation, budget: Budget) -> dict[str, Any] | None:
    location = {"url": _text(facet.get("url"), budget), "path": facet.get("path"), "version": facet.get("version")}
    return location if any(location.values()) else None
