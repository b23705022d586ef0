"""Plans which events a round must publish, given the ledger. It does no I/O, and is handed the time.

The rules keep one declaration for each method and name, while the ledger has an entry for each source. So a *subject*
can have several entries, and the newest of them tells what the graph holds. A round changes only the entries of its
own sources. What it means for another source, that source reads from the newest entry at its own next round.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import orjson
from msgspec import structs
from xxhash import xxh3_128_hexdigest

from streamlineage.harvest.events import dataset_event, dated, job_event, sighting_events, unlisted_event
from streamlineage.harvest.findings import FoundDataset, FoundJob, Roster
from streamlineage.harvest.ledger import (
    Ledger,
    LedgerChanges,
    LedgerEntry,
    LedgerKey,
    Receipt,
    notes_method,
    pack_lineage,
    unpack_lineage,
)
from streamlineage.harvest.rosters import Leaving, leaving_jobs
from streamlineage.harvest.round import HarvestSubject, MergedFinding, Round, merged_jobs
from streamlineage.records.openlineage import EventJson

DAY = 24 * 3600 * 1_000_000
PATIENCE = 7 * DAY
"""How long a source that is no longer harvested keeps another from withdrawing, and a withdrawal is remembered."""

RoundOutcome = Literal["published", "renewed", "unchanged", "withdrawn", "kept", "removed"]


class Sending(NamedTuple):
    """An event to publish, with its ledger entries."""

    subject: HarvestSubject
    event: EventJson
    keys: list[LedgerKey]
    before: LedgerEntry
    """The entry to write before sending. If the round dies, the next one knows that the graph may hold either event."""
    after: LedgerEntry
    unlisting: EventJson | None = None
    """A second event, for a job that has left a roster or no longer reads what it was seen to."""

    def done(self, receipt: Receipt) -> LedgerChanges:
        return dict.fromkeys(self.keys, structs.replace(self.after, receipt=receipt))


@dataclass
class RoundPlan:
    """What a round must send and write to the ledger, and what its summary says."""

    sendings: list[Sending] = field(default_factory=list)
    sightings: list[tuple[HarvestSubject, EventJson]] = field(default_factory=list)
    """The run events of reads that were seen. The ledger does not follow them."""
    changes: LedgerChanges = field(default_factory=dict)
    """The changes to the ledger, beside those of the sendings. They are written last."""
    outcomes: Counter[tuple[RoundOutcome, str]] = field(default_factory=Counter)
    """How many subjects had each outcome, by outcome and kind."""
    emptied: Counter[str] = field(default_factory=Counter)
    """The sources that hold nothing now and were left alone, with how much each held."""
    keepers: set[str] = field(default_factory=set)
    """The other sources for whose sake something was not withdrawn."""
    rivals: dict[HarvestSubject, str] = field(default_factory=dict)
    """The jobs whose declaration replaces a different one, with the source of that."""
    not_removed: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The rosters that too many jobs have left, with how many did, and of how many."""


def plan_round(
    found: Round,
    ledger: Ledger,
    now: int,
    is_held: Callable[[LedgerEntry], bool],
    *,
    force: bool = False,
    allow_empty: bool = False,
) -> RoundPlan:
    """Plans a round. `is_held` says whether the input topic still has an entry's event, and will for a while."""
    groups: dict[HarvestSubject, Ledger] = {subject: {} for subject in found.by_subject}
    for key, entry in ledger.items():
        groups.setdefault(found.subject(key), {})[key] = entry
    filled = {key[:2] for finding in found.by_subject.values() for key in finding.keys}
    leaving = leaving_jobs(found, ledger, allow_empty)
    planner = _Planner(now, is_held, force, set() if allow_empty else found.sources - filled, leaving)
    planner.plan.not_removed = leaving.refused
    whole_sources = found.sources - found.partial_sources
    for subject in sorted(groups):
        finding = found.by_subject.get(subject)
        # A partial source has no say on a subject that it did not mention this time.
        speaking = whole_sources | {key[:2] for key in finding.keys} if finding else whole_sources
        own = {key: entry for key, entry in groups[subject].items() if key[:2] in speaking}
        others = {key: entry for key, entry in groups[subject].items() if key not in own}
        if finding:
            if finding.is_usable:
                planner.declare(subject, finding, own, others, found.rosters.get(finding.keys[0][:2]))
                if isinstance(job := finding.found, FoundJob):
                    events = sighting_events(subject.method, finding.keys[0][3:], job)
                    planner.plan.sightings += [(subject, dated(event, now)) for event in events]
        elif own:
            planner.withdraw(subject, own, others)
    planner.plan.changes |= _note_changes(found, ledger)
    return planner.plan


def _note_changes(found: Round, ledger: Ledger) -> LedgerChanges:
    sources = {(notes_method(method), source): notes for (method, source), notes in found.notes.items()}
    changes: LedgerChanges = {key: None for key in ledger if key[:2] in sources}
    for source, notes in sources.items():
        changes |= {LedgerKey(*source, "job", *name): LedgerEntry(0, 0, note=note) for name, note in notes.items()}
    return {key: entry for key, entry in changes.items() if ledger.get(key) != entry}


@dataclass
class _Planner:
    now: int
    is_held: Callable[[LedgerEntry], bool]
    force: bool
    empty_sources: set[tuple[str, str]]
    leaving: Leaving
    plan: RoundPlan = field(default_factory=RoundPlan)

    def declare(
        self, subject: HarvestSubject, finding: MergedFinding, own: Ledger, others: Ledger, roster: Roster | None
    ) -> None:
        """Plans the event of a subject that this round found, unless the graph has it already."""
        digest, holders = _digest(finding.event()), self._holders(others)
        newest = max([*own.values(), *others.values()], key=_time, default=LedgerEntry(0, 0))
        self.plan.changes |= dict.fromkeys(own.keys() - finding.keys)
        is_same = own.keys() >= set(finding.keys) and all(entry.digest == digest for entry in own.values())
        is_same = is_same and not newest.gone and not (newest.shared and not holders and newest in own.values())
        if is_same and not self.force and all(map(self.is_held, own.values())):
            self.plan.outcomes["unchanged", subject.kind] += 1
            stale = [key for key in finding.keys if others and own[key].seen < self.now - DAY]
            self.plan.changes |= {key: structs.replace(own[key], seen=self.now) for key in stale}
            return
        self.plan.outcomes["renewed" if is_same else "published", subject.kind] += 1
        found, name, unlisting = finding.found, finding.keys[0][3:], None
        after = LedgerEntry(max(self.now, newest.time + 1), self.now, digest)
        if isinstance(found, FoundDataset):
            event = dataset_event(subject.method, name, replace(found, is_whole=found.is_whole and not holders))
            after, either = structs.replace(after, shared=bool(holders)), b""
        else:
            # Even in an event that is not complete, a side that names a dataset replaces the earlier one.
            with_earlier = merged_jobs(found, unpack_lineage(newest.lineage))
            declared = found if found.is_whole else with_earlier
            event = job_event(subject.method, name, declared)
            after, either = structs.replace(after, lineage=pack_lineage(declared)), pack_lineage(with_earlier)
            if rivals := [key.source for key, entry in holders.items() if entry.digest != digest]:
                self.plan.rivals[subject] = min(rivals)
            if roster and found.seen_reading is not None and with_earlier.inputs != declared.inputs:
                # A sighting would keep its edge for ever. The job's other edges are seen again as they move.
                unlisting = self._unlisting(finding.keys[0], roster)
        self._send(subject, event, finding.keys, after, either, unlisting)

    def withdraw(self, subject: HarvestSubject, own: Ledger, others: Ledger) -> None:
        """Plans the withdrawal of a subject that this round's sources no longer hold, unless another source does."""
        key, last = max(own.items(), key=lambda item: item[1].time)
        if any(entry.time > last.time for entry in others.values()):
            # It has moved: the graph holds another source's declaration of it.
            self.plan.changes |= dict.fromkeys(own)
            return
        if not last.gone and key[:2] in self.empty_sources:
            self.plan.emptied[key.source] += 1
            return
        self.plan.changes |= dict.fromkeys(own.keys() - {key})
        is_withdrawn = last.gone and last.receipt is not None
        roster = self.leaving.allowed.get(key)
        if is_withdrawn and roster is None and last.time < self.now - PATIENCE:
            if not others and key.source not in self.leaving.refused:
                self.plan.changes[key] = None
        elif not is_withdrawn and not self.force and (holders := self._holders(others)):
            self.plan.outcomes["kept", subject.kind] += 1
            self.plan.keepers |= {holder.source for holder in holders}
            if not last.gone:
                self.plan.changes[key] = structs.replace(last, time=last.time + 1, gone=True, digest=None, receipt=None)
        elif not is_withdrawn or self.force or not self.is_held(last) or roster:
            self.plan.outcomes["renewed" if is_withdrawn else "withdrawn", subject.kind] += 1
            if subject.kind == "job":
                event = job_event(key.method, key[3:], FoundJob())
            else:
                event = dataset_event(key.method, key[3:], FoundDataset())
            after = LedgerEntry(max(self.now, last.time + 1), self.now, gone=True, is_unlisted=last.is_unlisted)
            self._send(subject, event, [key], after, last.lineage, self._unlisting(key, roster) if roster else None)
            if roster:
                self.plan.outcomes["removed", "job"] += 1

    def _unlisting(self, key: LedgerKey, roster: Roster) -> EventJson:
        """Returns the event that makes the job's runs so far stop counting."""
        return dated(unlisted_event(key.method, key.source, roster.namespace, key[3:]), min(roster.time, self.now))

    def _holders(self, others: Ledger) -> Ledger:
        return {key: entry for key, entry in others.items() if not entry.gone and entry.seen > self.now - PATIENCE}

    def _send(
        self,
        subject: HarvestSubject,
        event: EventJson,
        keys: list[LedgerKey],
        after: LedgerEntry,
        either: bytes,
        unlisting: EventJson | None,
    ) -> None:
        before = structs.replace(after, digest=None, lineage=either)
        if unlisting and after.gone:
            after = structs.replace(after, is_unlisted=True)
        self.plan.sendings.append(Sending(subject, dated(event, after.time), keys, before, after, unlisting))


def _time(entry: LedgerEntry) -> int:
    return entry.time


def _digest(event: EventJson) -> str:
    return xxh3_128_hexdigest(orjson.dumps(event))
