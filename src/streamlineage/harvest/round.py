"""Gathers one round's findings under the names that the graph will give them. A *round* is one run of `harvest`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import orjson

from streamlineage.harvest.events import dataset_event, dated, job_event
from streamlineage.harvest.findings import (
    Findings,
    FoundDataset,
    FoundGovernance,
    FoundJob,
    Roster,
    SqlLineage,
    Unknown,
)
from streamlineage.harvest.ledger import LedgerKey, SubjectKind
from streamlineage.reading.events import EventReader
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.reading.problems import UnreadableError
from streamlineage.records.decoded import Name
from streamlineage.records.openlineage import EventJson
from streamlineage.rules.limits import TooLargeError

_Part = TypeVar("_Part", FoundJob, FoundDataset, FoundGovernance)


class HarvestSubject(NamedTuple):
    """A job or a dataset under one method.

    The rules keep one declaration of each, whichever source sends the newest.
    """

    method: str
    kind: SubjectKind
    name: Name


@dataclass
class MergedFinding:
    """What all of this round's sources say of one subject."""

    keys: list[LedgerKey]
    found: FoundJob | FoundDataset
    time: int | None
    """When the newest of those sources was written."""
    is_usable: bool = True

    def event(self) -> EventJson:
        method, _, _, namespace, name = self.keys[0]
        if isinstance(self.found, FoundJob):
            return job_event(method, (namespace, name), self.found)
        return dataset_event(method, (namespace, name), self.found)


@dataclass
class Round:
    """All that one run of `harvest` found."""

    names: Names
    sources: set[tuple[str, str]] = field(default_factory=set)
    """The method and name of each source."""
    partial_sources: set[tuple[str, str]] = field(default_factory=set)
    """The sources that show only a part, and so withdraw nothing."""
    rosters: dict[tuple[str, str], Roster] = field(default_factory=dict)
    notes: dict[tuple[str, str], dict[Name, bytes]] = field(default_factory=dict)
    by_subject: dict[HarvestSubject, MergedFinding] = field(default_factory=dict)
    unknown: list[Unknown] = field(default_factory=list)

    def subject(self, key: LedgerKey) -> HarvestSubject:
        sent = (key.namespace, key.name)
        try:
            name = self.names.job(sent) if key.kind == "job" else self.names.dataset(sent)
        except TooLargeError:
            name = None
        return HarvestSubject(key.method, key.kind, name or sent)

    def events(self, now: int) -> list[EventJson]:
        """Returns the event of every subject, as if nothing had been published before.

        Each is dated by its source, where that says.
        """
        usable = [finding for finding in self.by_subject.values() if finding.is_usable]
        return [dated(finding.event(), now if finding.time is None else finding.time) for finding in usable]


def gather(sources: Iterable[Findings], names: NameSettings) -> Round:
    """Merges the findings of several sources by subject, and checks that each subject's event can be read."""
    gathered = Round(Names(names))
    parts: dict[HarvestSubject, list[tuple[LedgerKey, FoundJob | FoundDataset, int | None]]] = {}
    for findings in sources:
        gathered.sources.add((findings.method, findings.source))
        if not findings.withdraws:
            gathered.partial_sources.add((findings.method, findings.source))
        if findings.roster:
            gathered.rosters[findings.method, findings.source] = findings.roster
        if findings.notes is not None:
            gathered.notes.setdefault((findings.method, findings.source), {}).update(findings.notes)
        gathered.unknown += findings.unknown
        named: list[tuple[Name, FoundJob | FoundDataset]] = [*findings.datasets.items(), *findings.jobs.items()]
        for name, found in named:
            key = LedgerKey(
                findings.method, findings.source, "job" if isinstance(found, FoundJob) else "dataset", *name
            )
            parts.setdefault(gathered.subject(key), []).append((key, found, findings.time))
    reader = EventReader(names, "")
    for subject in sorted(parts):
        keys, all_found, times = zip(*sorted(parts[subject], key=lambda part: part[0]), strict=True)
        time = None if None in times else max(times)
        whole = reduce(merged_jobs, all_found) if subject.kind == "job" else reduce(_merged_datasets, all_found)
        finding = gathered.by_subject[subject] = MergedFinding(sorted(set(keys)), whole, time)
        # Sent, it would be a dead letter that the ledger counts as published.
        try:
            reader.read(orjson.dumps(finding.event()), 0, [])
        except (UnreadableError, TooLargeError, orjson.JSONEncodeError) as error:
            finding.is_usable = False
            gathered.unknown.append(Unknown("/".join(subject.name)[:200], f"its event cannot be used: {error}"))
    return gathered


def merged_jobs(first: FoundJob, second: FoundJob) -> FoundJob:
    names = first.outputs | second.outputs
    outputs = {name: _joined(first.outputs.get(name, {}), second.outputs.get(name, {})) for name in names}
    is_paired = all(job.pairs or not job.outputs for job in (first, second))
    pairs = {name: first.pairs.get(name, set()) | second.pairs.get(name, set()) for name in names if is_paired}
    return replace(_merged(first, second), outputs=outputs, pairs=pairs)


def _merged_datasets(first: FoundDataset, second: FoundDataset) -> FoundDataset:
    known = {column.name for column in first.columns}
    columns = first.columns + [column for column in second.columns if column.name not in known]
    return replace(_merged(first, second), columns=columns)


def _merged(first: _Part, second: _Part) -> _Part:
    return replace(first, **{name: _merged_value(value, getattr(second, name)) for name, value in vars(first).items()})


def _merged_value(one: Any, other: Any) -> Any:
    """Merges two values of a field. Lists and sets are joined, and of single values the first that is given wins."""
    if isinstance(one, FoundGovernance):
        return _merged(one, other)
    if isinstance(one, bool):
        return one and other
    if one is None or other is None:
        return other if one is None else one
    if isinstance(one, set):
        return one | other
    return one + other if isinstance(one, list) else one or other


def _joined(*lineages: SqlLineage) -> SqlLineage:
    joined: SqlLineage = {}
    for lineage in lineages:
        for column, inputs in lineage.items():
            for source, steps in inputs.items():
                joined.setdefault(column, {}).setdefault(source, set()).update(steps)
    return joined
