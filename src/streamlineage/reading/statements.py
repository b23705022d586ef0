"""Descriptive facets, as statements. Each value is the JSON that a record will show, with free text masked and cut."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

import orjson
from msgspec import Raw

from streamlineage.reading import facets
from streamlineage.reading.envelope import DatasetFacets, JobFacets
from streamlineage.reading.memo import Memo
from streamlineage.reading.names import Names
from streamlineage.reading.run_facts import tag_value
from streamlineage.reading.secrets import masked
from streamlineage.records.decoded import check_label
from streamlineage.records.keys import to_json
from streamlineage.rules import limits
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.statements import DELETED, Statements

T = TypeVar("T")
Column = tuple[str, str, str]
"""Name, type and description."""

STEWARD = "STEWARD"
"""The type of owner that is a steward."""
_SHORT_CHARACTERS = 1000
# Flink's name for a table of one SQL session. Another job may use it for any other topic.
_SESSION_CATALOG = "default_catalog."


class StatementReader:
    def __init__(self, names: Names) -> None:
        self._names = names
        self.checks = _memo("checks", facets.assertions, _checks)
        self._schema = _memo("schema", facets.schema, _whole("schema", _columns), most_bytes=24_000_000)
        self._symlinks = _memo("symlinks", facets.symlinks, self._aliases)
        self._dataset_type = _memo("type", facets.dataset_type, _whole("type", lambda f: f["datasetType"].upper()))
        self._description = _memo("description", facets.documentation, _whole("description", _description))
        self._owners = _memo("owners stewards", facets.ownership, _ownership)
        self._governance = _memo("terms status access column_notes", facets.governance, _governance)
        self._tags = _memo("tags", facets.tags, _whole("tags", _tags))
        self._job_type = _memo("type", facets.job_type, _whole("type", _job_type))
        self._location = _memo("code_location", facets.source_code_location, _whole("code_location", _location))
        self._pipeline = _memo("pipeline", facets.parent_job, self._parent_job)

    def of_dataset(self, own: DatasetFacets, skipped: list[str]) -> Statements:
        said = self._schema(own.schema, skipped) if own.schema else {}
        if own.symlinks:
            said = said | self._symlinks(own.symlinks, skipped)
        if own.dataset_type:
            said = said | self._dataset_type(own.dataset_type, skipped)
        if own.data_quality_assertions:
            said = said | self.checks(own.data_quality_assertions, skipped)
        if own.governance:
            said = said | self._governance(own.governance, skipped)
        return self._with_common(said, own, skipped) if own.documentation or own.ownership or own.tags else said

    def of_job(self, own: JobFacets, skipped: list[str]) -> Statements:
        # The event's reader has counted these two if they are malformed.
        said = self._job_type(own.job_type, []) if own.job_type else {}
        if own.source_code_location:
            said = said | self._location(own.source_code_location, [])
        if own.parent:
            said = said | self._pipeline(own.parent, skipped)
        if own.governance:
            said = said | self._governance(own.governance, skipped)
        return self._with_common(said, own, skipped) if own.documentation or own.ownership or own.tags else said

    def _with_common(self, said: Statements, own: DatasetFacets | JobFacets, skipped: list[str]) -> Statements:
        for raw, read in (own.documentation, self._description), (own.ownership, self._owners), (own.tags, self._tags):
            if raw:
                said = said | read(raw, skipped)
        return said

    def _aliases(self, symlinks: facets.Symlinks) -> Statements:
        aliases = {}
        for link in symlinks["identifiers"]:
            name = self._names.dataset((link["namespace"], link["name"]))
            if name and not link["name"].startswith(_SESSION_CATALOG):
                alias = {"namespace": name[0], "name": name[1], "type": (link.get("type") or "SYMLINK").upper()}
                aliases["symlinks " + to_json(name).decode()] = to_json(alias)
        return dict(sorted(aliases.items()))

    def _parent_job(self, parent: facets.ParentJob) -> Statements:
        name = self._names.job((parent["job"]["namespace"], parent["job"]["name"]))
        return pipeline(*name) if name else {}


@lru_cache(maxsize=4096)
def pipeline(namespace: str, name: str) -> Statements:
    """The result is shared, and must not be changed."""
    return {"pipeline": to_json({"namespace": namespace, "name": name})}


def failed_checks(said: Statements) -> tuple[str, ...]:
    checks = [orjson.loads(value) for name, value in said.items() if name.startswith("checks ")]
    return tuple(sorted(check_label(check) for check in checks if not check["success"]))


def _memo(names: str, reader: facets.Reader[T], state: Callable[[T], Statements], **options: int) -> Memo[Statements]:
    """`names` are those of the statements that the facet can make, with spaces between."""

    def read(raw: Raw, skipped: list[str]) -> Statements:
        if facets.is_deleted(raw):
            return dict.fromkeys(names.split(), DELETED)
        found = reader(raw, skipped)
        return {} if found is None else state(found)

    return Memo(read, **options)


def _whole(facet: str, value_of: Callable[[T], Any]) -> Callable[[T], Statements]:
    """A facet that is one statement. As elsewhere, an empty one reports nothing."""
    return lambda found: {facet: to_json(value)} if (value := value_of(found)) else {}


def _text(text: str | None, limit: int = _SHORT_CHARACTERS) -> str | None:
    return masked(text, limit) if text else None


def _description(facet: facets.Documentation) -> str | None:
    return _text(facet["description"], limits.DESCRIPTION_CHARACTERS)


def _columns(schema: facets.Schema) -> list[Column]:
    """As rows, which are half the size of the record's objects: a schema travels with every event."""
    columns = list(_flattened(schema.get("fields") or [], ""))
    if len(columns) > limits.COLUMNS_PER_OUTPUT:
        raise TooLargeError("columns in a schema facet", len(columns), limits.COLUMNS_PER_OUTPUT)
    return columns


def _flattened(fields: list[facets.SchemaField], within: str) -> Iterator[Column]:
    for field in fields:
        name = within + field["name"]
        yield name, field.get("type", "")[:_SHORT_CHARACTERS], _text(field.get("description")) or ""
        yield from _flattened(field.get("fields") or [], name + ".")


def _ownership(facet: facets.Ownership) -> Statements:
    """Two statements, so that naming a steward hides nobody's owners."""
    everyone = sorted({(owner["name"], owner.get("type") or "") for owner in facet.get("owners") or []})
    return _stated(
        owners=[{"name": name, "type": kind or None} for name, kind in everyone if kind.upper() != STEWARD],
        stewards=sorted({name for name, kind in everyone if kind.upper() == STEWARD}),
    )


def _governance(facet: facets.Governance) -> Statements:
    """A statement for each field, so that each can come from another voice."""
    notes = facet.get("columns") or []
    if len(notes) > limits.COLUMNS_PER_OUTPUT:
        raise TooLargeError("columns in a streamlineage_governance facet", len(notes), limits.COLUMNS_PER_OUTPUT)
    status = facet.get("status")
    return _stated(
        terms=_terms(facet.get("terms")),
        status=status and (status, _text(facet.get("statusNote"), limits.DESCRIPTION_CHARACTERS)),
        access=_text(facet.get("access"), limits.DESCRIPTION_CHARACTERS),
        # Rows like a schema's, with the terms where that has the type.
        column_notes=sorted(
            (
                note["name"],
                _terms(note.get("terms")),
                _text(note.get("description"), limits.DESCRIPTION_CHARACTERS) or "",
            )
            for note in notes
        ),
    )


def _terms(terms: list[str] | None) -> list[str]:
    return sorted({masked(term, limits.NAME_CHARACTERS) for term in terms or []})


def _stated(**values: object) -> Statements:
    return {name: to_json(value) for name, value in values.items() if value}


def _tags(facet: facets.Tags) -> list[dict[str, Any]]:
    tags = sorted({(tag.get("field") or "", tag["key"], tag_value(tag)) for tag in facet["tags"]})
    return [{"key": key, "value": value, "column": column or None} for column, key, value in tags]


def _checks(facet: facets.Assertions) -> Statements:
    results: dict[tuple[str, str], bool] = {}
    for check in facet["assertions"]:
        # Newer clients add a status, which outranks `success`.
        status = (check.get("status") or "").lower()
        passed = status in ("pass", "passed", "success") if status else check.get("success")
        if passed is not None and status not in ("skip", "skipped"):
            identity = (check.get("name") or check["assertion"], check.get("column") or "")
            results[identity] = passed and results.get(identity, True)
    return {
        "checks " + to_json((name, column)).decode(): to_json(
            {"name": name, "column": column or None, "success": passed}
        )
        for (name, column), passed in sorted(results.items())
    }


def _job_type(facet: facets.JobType) -> dict[str, Any] | None:
    described = {
        "type": facet.get("jobType"),
        "processing_type": facet.get("processingType"),
        "integration": facet.get("integration"),
    }
    return described if any(described.values()) else None


def _location(facet: facets.SourceCodeLocation) -> dict[str, Any] | None:
    location = {"url": _text(facet.get("url")), "path": facet.get("path"), "version": facet.get("version")}
    return location if any(location.values()) else None
