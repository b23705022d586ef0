"""Turns a file of the right shape into findings, and checks that its parts fit together."""

import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from streamlineage.harvest.findings import (
    Denial,
    Findings,
    FoundColumnNote,
    FoundDataset,
    FoundGovernance,
    FoundJob,
    FoundOwner,
    FoundTag,
    SqlLineage,
    SqlTransformation,
)
from streamlineage.harvest.manual.document import FieldPath
from streamlineage.harvest.manual.shape import DatasetEntry, Direct, File, Governed, JobEntry, Labelled, OriginEntry
from streamlineage.reading.metadata import STEWARD
from streamlineage.reading.naming.names import Names
from streamlineage.records.decoded import Name
from streamlineage.records.tags import CLASSIFICATION
from streamlineage.rules import limits

T = TypeVar("T")

_REFERENCE = re.compile(r"([^/]+://[^/]+|[^/]+(?![^/])(?!(?<=:)//))/(.+)", re.DOTALL)
LOGIN = re.compile(r"://[^/@]*:[^/]*@")
_FURTHER_NAMESPACE = re.compile(r"(?<=[\s,])([^\s,/]+)/")
_NEARLY = 0.8


class EntryReader:
    """Reads a validated file's datasets and jobs. What is wrong with them is collected in `complaints`."""

    def __init__(self, file: File, names: Names, file_name: str) -> None:
        self.complaints: list[tuple[FieldPath, str]] = []
        self._file = file
        self._names = names
        self._file_name = file_name

    def add_to(self, findings: Findings) -> None:
        for short, namespace in self._file.namespaces.items():
            self._refuse_password(namespace, ("namespaces", short))
            if "/" in short:
                self._complain(("namespaces", short), "a short name cannot hold a /")
        for name, dataset, field in self._distinct("datasets", self._file.datasets):
            findings.datasets[name] = self._dataset(dataset, field)
        for name, job, field in self._distinct("jobs", self._file.jobs):
            findings.jobs[name] = self._job(job, field)

    def _distinct(self, section: str, entries: Mapping[str, T]) -> Iterator[tuple[Name, T, FieldPath]]:
        """Yields a section's entries by name, and complains of two that the name rules join.

        They would be one record, with a mixture of both.
        """
        normalise = self._names.job if section == "jobs" else self._names.dataset
        seen: dict[Name, str] = {}
        for text, entry in entries.items():
            if name := self._name(text, (section, text)):
                first = seen.setdefault(normalise(name) or name, text)
                if first != text:
                    self._complain((section, text), f"given twice: {first} is the same name")
                yield name, entry, (section, text)

    def _dataset(self, entry: DatasetEntry, field: FieldPath) -> FoundDataset:
        found = FoundDataset(**self._common(entry, field))
        found.governance.expect_every = entry.expect_every
        self._limit(entry.columns, limits.COLUMNS_PER_OUTPUT, (*field, "columns"))
        for name, column in entry.columns.items():
            found.tags += _tags(column, name)
            if column.definition or column.terms:
                found.governance.columns.append(FoundColumnNote(name, column.definition or None, tuple(column.terms)))
        return found

    def _job(self, entry: JobEntry, field: FieldPath) -> FoundJob:
        reads, writes = self._side(entry.reads, (*field, "reads")), self._side(entry.writes, (*field, "writes"))
        outputs: dict[Name, SqlLineage] = {name: {} for name in writes}
        for text, columns in entry.column_lineage.items():
            at = (*field, "column_lineage", text)
            self._limit(columns, limits.COLUMNS_PER_OUTPUT, at)
            lineage = outputs[output] if (output := self._among(text, writes, "writes", at)) else {}
            for column, origins in columns.items():
                for index, origin in enumerate(origins):
                    if source := self._source(origin, reads, (*at, column, index)):
                        steps = lineage.setdefault(column, {}).setdefault((source, origin.column), set())
                        steps.update(self._steps(origin, (*at, column, index)))
        return FoundJob(set(reads), outputs, denials=list(self._denials(entry, field)), **self._common(entry, field))

    def _denials(self, job: JobEntry, field: FieldPath) -> Iterator[Denial]:
        self._limit(job.deny, limits.RETRACTIONS, (*field, "deny"))
        for index, entry in enumerate(job.deny):
            at = (*field, "deny", index)
            read = self._name(entry.read, (*at, "read")) if entry.read else None
            write = self._name(entry.write, (*at, "write")) if entry.write else None
            by = entry.by or ", ".join(job.steward) or f"the file {self._file_name}"
            yield Denial(read, write, entry.column, entry.source_column, by, entry.reason or None)

    def _common(self, entry: Governed, field: FieldPath) -> dict[str, Any]:
        if entry.status_note and not entry.status:
            self._complain((*field, "status_note"), "needs a status beside it: certified or deprecated")
        if isinstance(entry, JobEntry) and entry.writes and (entry.type or "").upper() == "TEST":
            self._complain((*field, "writes"), "the writes of a job of the type test are never edges")
        return {
            "type": entry.type and entry.type.upper(),
            "description": entry.definition or None,
            "owners": [*map(FoundOwner, entry.owner), *(FoundOwner(name, STEWARD) for name in entry.steward)],
            "tags": _tags(entry, None),
            "governance": FoundGovernance(entry.terms, entry.status, entry.status_note or None, entry.access or None),
        }

    def _side(self, texts: list[str], field: FieldPath) -> dict[Name, str]:
        self._limit(texts, limits.DATASETS_PER_RUN, field)
        return {name: text for index, text in enumerate(texts) if (name := self._name(text, (*field, index)))}

    def _source(self, origin: OriginEntry, reads: dict[Name, str], field: FieldPath) -> Name | None:
        if origin.from_:
            return self._among(origin.from_, reads, "reads", (*field, "from"))
        if len(reads) == 1:
            return next(iter(reads))
        self._complain(field, f"the job has {len(reads)} reads, so write it as {{from: DATASET, column: COLUMN}}")
        return None

    def _steps(self, origin: OriginEntry, field: FieldPath) -> list[SqlTransformation]:
        how = origin.how or ("transformation" if origin.masked else None)
        if origin.masked and how == "identity":
            self._complain((*field, "masked"), "a masked value is no identity: make `how` transformation")
        return (
            [SqlTransformation("DIRECT" if how in get_args(Direct) else "INDIRECT", how.upper(), origin.masked)]
            if how
            else []
        )

    def _among(self, text: str, side: dict[Name, str], verb: str, field: FieldPath) -> Name | None:
        name = self._name(text, field)
        if name is None or name in side:
            return name
        close = get_close_matches(text, side.values(), n=1)
        self._complain(field, f"not among the job's {verb}: " + (f"did you mean {close[0]}?" if close else "add it"))
        return None

    def _name(self, text: str, field: FieldPath) -> Name | None:
        if self._refuse_password(text, field):
            return None
        parts, shorts = _REFERENCE.fullmatch(text), self._file.namespaces
        if parts is None:
            hint = "if the namespace holds a path, give it a short name under `namespaces`"
            self._complain(field, f"expected NAMESPACE/NAME, such as postgres://db:5432/shop.public.orders; {hint}")
            return None
        namespace, name = parts.groups()
        # YAML reads `a, b`, and lines that lack their dashes, as one text.
        further = _FURTHER_NAMESPACE.findall(name) if isinstance(field[-1], int) else []
        if any(each.endswith(":") or each == namespace or each in shorts for each in further):
            self._complain(field, "holds several names: write them as [a, b], or begin each line with a dash")
            return None
        if namespace not in shorts and (close := get_close_matches(namespace, shorts, n=1, cutoff=_NEARLY)):
            hint = f"if {namespace} is right, add `{namespace}: {namespace}` to `namespaces`"
            self._complain(field, f"unknown namespace: did you mean {close[0]}? ({hint})")
        return shorts.get(namespace, namespace), name

    def _refuse_password(self, text: str, field: FieldPath) -> bool:
        if found := bool(LOGIN.search(text)):
            self._complain(field, "holds a password, which would be published: take out user:password@")
        return found

    def _limit(self, items: Collection[object], limit: int, field: FieldPath) -> None:
        if len(items) > limit:
            self._complain(field, f"{len(items):,} is past the limit of {limit:,}")

    def _complain(self, field: FieldPath, message: str) -> None:
        self.complaints.append((field, message))


def _tags(entry: Labelled, column: str | None) -> list[FoundTag]:
    pairs = [(CLASSIFICATION, entry.classification), *entry.tags.items()]
    return [FoundTag(key, value, column) for key, values in pairs for value in values]
