"""Which events a round must publish, given the ledger. It does no I/O, and is handed the time.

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

from streamlineage.harvest.claims import Claim, Round, Subject, merged_jobs
from streamlineage.harvest.events import Event, dataset_event, dated, job_event, unlisted_event
from streamlineage.harvest.findings import FoundDataset, FoundJob, Roster
from streamlineage.harvest.ledger import Changes, Entry, Key, Ledger, Receipt, pack_lineage, unpack_lineage
from streamlineage.harvest.rosters import Leaving, leaving_jobs

DAY = 24 * 3600 * 1_000_000
PATIENCE = 7 * DAY
"""How long a silent source keeps another from withdrawing, and how long a withdrawal is remembered."""

Outcome = Literal["published", "renewed", "unchanged", "withdrawn", "kept", "removed"]


class Sending(NamedTuple):
    subject: Subject
    event: Event
    keys: list[Key]
    before: Entry
    """Written first. If the round dies, the next one knows that the graph may hold either event."""
    after: Entry
    unlisting: Event | None = None
    """Sent with the event of a job that has left a roster."""

    def done(self, receipt: Receipt) -> Changes:
        return dict.fromkeys(self.keys, structs.replace(self.after, receipt=receipt))


@dataclass
class Plan:
    sendings: list[Sending] = field(default_factory=list)
    changes: Changes = field(default_factory=dict)
    """To the ledger, beside those of the sendings. They are written last."""
    outcomes: Counter[tuple[Outcome, str]] = field(default_factory=Counter)
    """By outcome and kind."""
    emptied: Counter[str] = field(default_factory=Counter)
    """The sources that hold nothing now and were left alone, with how much each held."""
    keepers: set[str] = field(default_factory=set)
    """The other sources for whose sake something was not withdrawn."""
    rivals: dict[Subject, str] = field(default_factory=dict)
    """The jobs whose declaration replaces a different one, with the source of that."""
    not_removed: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The rosters that too many jobs have left, with how many did, and of how many."""


def plan_round(
    found: Round,
    ledger: Ledger,
    now: int,
    is_held: Callable[[Entry], bool],
    *,
    force: bool = False,
    allow_empty: bool = False,
) -> Plan:
    """`is_held` says whether the input topic still has an entry's event, and will for a while."""
    groups: dict[Subject, Ledger] = {subject: {} for subject in found.claims}
    for key, entry in ledger.items():
        groups.setdefault(found.subject(key), {})[key] = entry
    filled = {key[:2] for claim in found.claims.values() for key in claim.keys}
    leaving = leaving_jobs(found, ledger, allow_empty)
    planner = _Planner(now, is_held, force, set() if allow_empty else found.sources - filled, leaving)
    planner.plan.not_removed = leaving.refused
    whole_sources = found.sources - found.partial_sources
    for subject in sorted(groups):
        claim = found.claims.get(subject)
        # A partial source has no say on a subject that it did not mention this time.
        speaking = whole_sources | {key[:2] for key in claim.keys} if claim else whole_sources
        own = {key: entry for key, entry in groups[subject].items() if key[:2] in speaking}
        others = {key: entry for key, entry in groups[subject].items() if key not in own}
        if claim:
            if claim.is_usable:
                planner.declare(subject, claim, own, others)
        elif own:
            planner.withdraw(subject, own, others)
    return planner.plan


@dataclass
class _Planner:
    now: int
    is_held: Callable[[Entry], bool]
    force: bool
    empty_sources: set[tuple[str, str]]
    leaving: Leaving
    plan: Plan = field(default_factory=Plan)

    def declare(self, subject: Subject, claim: Claim, own: Ledger, others: Ledger) -> None:
        digest, holders = _digest(claim.event()), self._holders(others)
        newest = max([*own.values(), *others.values()], key=_time, default=Entry(0, 0))
        self.plan.changes |= dict.fromkeys(own.keys() - claim.keys)
        is_same = own.keys() >= set(claim.keys) and all(entry.digest == digest for entry in own.values())
        is_same = is_same and not newest.gone and not (newest.shared and not holders and newest in own.values())
        if is_same and not self.force and all(map(self.is_held, own.values())):
            self.plan.outcomes["unchanged", subject.kind] += 1
            stale = [key for key in claim.keys if others and own[key].seen < self.now - DAY]
            self.plan.changes |= {key: structs.replace(own[key], seen=self.now) for key in stale}
            return
        self.plan.outcomes["renewed" if is_same else "published", subject.kind] += 1
        found, name = claim.found, claim.keys[0][3:]
        after = Entry(max(self.now, newest.time + 1), self.now, digest)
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
        self._send(subject, event, claim.keys, after, either)

    def withdraw(self, subject: Subject, own: Ledger, others: Ledger) -> None:
        key, last = max(own.items(), key=lambda item: item[1].time)
        if any(entry.time > last.time for entry in others.values()):
            # It has moved: the graph holds another source's word on it.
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
            after = Entry(max(self.now, last.time + 1), self.now, gone=True, is_unlisted=last.is_unlisted)
            self._send(subject, event, [key], after, last.lineage)
            if roster:
                self._unlist(key, roster)

    def _unlist(self, key: Key, roster: Roster) -> None:
        """Joins the sending of the job's withdrawal."""
        sending = self.plan.sendings.pop()
        event = dated(unlisted_event(key.method, key.source, roster.namespace, key[3:]), min(roster.time, self.now))
        after = structs.replace(sending.after, is_unlisted=True)
        self.plan.sendings.append(sending._replace(after=after, unlisting=event))
        self.plan.outcomes["removed", "job"] += 1

    def _holders(self, others: Ledger) -> Ledger:
        return {key: entry for key, entry in others.items() if not entry.gone and entry.seen > self.now - PATIENCE}

    def _send(self, subject: Subject, event: Event, keys: list[Key], after: Entry, either: bytes) -> None:
        before = structs.replace(after, digest=None, lineage=either)
        self.plan.sendings.append(Sending(subject, dated(event, after.time), keys, before, after))


def _time(entry: Entry) -> int:
    return entry.time


def _digest(event: Event) -> str:
    return xxh3_128_hexdigest(orjson.dumps(event))
