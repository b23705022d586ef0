"""One round's findings, gathered under the names that the graph will give them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import orjson

from streamlineage.harvest.events import Event, dataset_event, dated, job_event
from streamlineage.harvest.findings import Findings, FoundDataset, FoundJob, Governance, Lineage, Roster, Unknown
from streamlineage.harvest.ledger import Key, Kind
from streamlineage.reading.events import EventReader
from streamlineage.reading.names import Names, NameSettings
from streamlineage.reading.problems import UnreadableError
from streamlineage.records.decoded import Name
from streamlineage.rules.limits import TooLargeError

Part = TypeVar("Part", FoundJob, FoundDataset, Governance)


class Subject(NamedTuple):
    """What the rules keep one declaration of. A newer event replaces it, whichever source sends it."""

    method: str
    kind: Kind
    name: Name


@dataclass
class Claim:
    """What this round's sources say of one subject."""

    keys: list[Key]
    found: FoundJob | FoundDataset
    time: int | None
    """When the newest of those sources was written."""
    is_usable: bool = True

    def event(self) -> Event:
        method, _, _, namespace, name = self.keys[0]
        if isinstance(self.found, FoundJob):
            return job_event(method, (namespace, name), self.found)
        return dataset_event(method, (namespace, name), self.found)


@dataclass
class Round:
    names: Names
    sources: set[tuple[str, str]] = field(default_factory=set)
    """Method and source."""
    partial_sources: set[tuple[str, str]] = field(default_factory=set)
    """Those of them that withdraw nothing."""
    rosters: dict[tuple[str, str], Roster] = field(default_factory=dict)
    claims: dict[Subject, Claim] = field(default_factory=dict)
    unknown: list[Unknown] = field(default_factory=list)

    def subject(self, key: Key) -> Subject:
        sent = (key.namespace, key.name)
        try:
            name = self.names.job(sent) if key.kind == "job" else self.names.dataset(sent)
        except TooLargeError:
            name = None
        return Subject(key.method, key.kind, name or sent)

    def events(self, now: int) -> list[Event]:
        """All of them, as if nothing had been published before. Each is dated by its source, where that says."""
        usable = [claim for claim in self.claims.values() if claim.is_usable]
        return [dated(claim.event(), now if claim.time is None else claim.time) for claim in usable]


def gather(sources: Iterable[Findings], names: NameSettings) -> Round:
    gathered = Round(Names(names))
    parts: dict[Subject, list[tuple[Key, FoundJob | FoundDataset, int | None]]] = {}
    for findings in sources:
        gathered.sources.add((findings.method, findings.source))
        if not findings.withdraws:
            gathered.partial_sources.add((findings.method, findings.source))
        if findings.roster:
            gathered.rosters[findings.method, findings.source] = findings.roster
        gathered.unknown += findings.unknown
        named: list[tuple[Name, FoundJob | FoundDataset]] = [*findings.datasets.items(), *findings.jobs.items()]
        for name, found in named:
            key = Key(findings.method, findings.source, "job" if isinstance(found, FoundJob) else "dataset", *name)
            parts.setdefault(gathered.subject(key), []).append((key, found, findings.time))
    reader = EventReader(names, "")
    for subject in sorted(parts):
        keys, all_found, times = zip(*sorted(parts[subject], key=lambda part: part[0]), strict=True)
        time = None if None in times else max(times)
        whole = reduce(merged_jobs, all_found) if subject.kind == "job" else reduce(_merged_datasets, all_found)
        claim = gathered.claims[subject] = Claim(sorted(set(keys)), whole, time)
        # Sent, it would be a dead letter that the ledger counts as published.
        try:
            reader.read(orjson.dumps(claim.event()), 0, [])
        except (UnreadableError, TooLargeError, orjson.JSONEncodeError) as error:
            claim.is_usable = False
            gathered.unknown.append(Unknown("/".join(subject.name)[:200], f"its event cannot be used: {error}"))
    return gathered


def merged_jobs(first: FoundJob, second: FoundJob) -> FoundJob:
    names = first.outputs | second.outputs
    outputs = {name: _joined(first.outputs.get(name, {}), second.outputs.get(name, {})) for name in names}
    return replace(_merged(first, second), inputs=first.inputs | second.inputs, outputs=outputs)


def _merged_datasets(first: FoundDataset, second: FoundDataset) -> FoundDataset:
    known = {column.name for column in first.columns}
    columns = first.columns + [column for column in second.columns if column.name not in known]
    return replace(_merged(first, second), columns=columns)


def _merged(first: Part, second: Part) -> Part:
    return replace(first, **{name: _merged_value(value, getattr(second, name)) for name, value in vars(first).items()})


def _merged_value(one: Any, other: Any) -> Any:
    """Lists are joined. Of single values, the first that is given stands."""
    if isinstance(one, Governance):
        return _merged(one, other)
    if isinstance(one, bool):
        return one and other
    return one + other if isinstance(one, list) else one or other


def _joined(*lineages: Lineage) -> Lineage:
    joined: Lineage = {}
    for lineage in lineages:
        for column, inputs in lineage.items():
            for source, steps in inputs.items():
                joined.setdefault(column, {}).setdefault(source, set()).update(steps)
    return joined
