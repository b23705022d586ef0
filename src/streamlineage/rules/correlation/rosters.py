"""Finds the jobs that have left a *roster*: something that lists all of its jobs, as a DAG lists its tasks.

A job is unlisted while the newest list lacks it and it has had no event since. It gets a signal at each change.
"""

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from xxhash import xxh3_64_intdigest

from streamlineage.records.decoded import Name
from streamlineage.records.keys import encode_key
from streamlineage.records.times import NEVER
from streamlineage.rules.events.signals import AnySignal, JobUnlisted, RosterListing, RosterMember
from streamlineage.rules.storage.entries import Entries, encode
from streamlineage.rules.storage.tables import Page, PagedTable, save_entry

_KEY = b"roster"


class _Membership(Struct, array_like=True, gc=False):
    is_listed: bool = False
    active: int = NEVER
    """The time of its newest event."""
    revision: int = 0
    until: int = NEVER
    """The `until` of the last signal that the job was sent."""


class _RosterState(Struct, array_like=True, gc=False):
    newest: tuple[int, int] = (NEVER, 0)
    """The time and digest of the newest list."""
    jobs: Page[Name, _Membership] = field(default_factory=Page)
    newer: Page[Name, None] = field(default_factory=Page)
    """The jobs that the list lacks, and that have had an event since."""


_decoder = Decoder(_RosterState)
_jobs_decoder = Decoder(Page[Name, _Membership])
_newer_decoder = Decoder(Page[Name, None])


def roster_signals(roster: Name, entries: Entries) -> list[AnySignal]:
    """Returns the signals that would make this roster's state again."""
    state = entries.load(_KEY, _decoder) or _RosterState()
    jobs = list(PagedTable(state.jobs, b"jobs", entries, _jobs_decoder).scan())
    listing = RosterListing(roster, state.newest[0], [name for name, known in jobs if known.is_listed])
    members = [RosterMember(roster, name, known.active) for name, known in jobs if known.active != NEVER]
    return [*([listing] if listing.time != NEVER else []), *members]


def fold_roster(signal: RosterListing | RosterMember, entries: Entries) -> list[AnySignal]:
    """Applies a list or a member's event to a roster. Returns a signal for each job whose listing changed."""
    state = entries.load(_KEY, _decoder) or _RosterState()
    jobs = PagedTable(state.jobs, b"jobs", entries, _jobs_decoder)
    newer = PagedTable(state.newer, b"newer", entries, _newer_decoder)
    if isinstance(signal, RosterMember):
        known = jobs.get(signal.job) or _Membership()
        known.active = max(known.active, signal.time)
        changed = {signal.job: known}
    else:
        listed = set(signal.jobs)
        offered = signal.time, xxh3_64_intdigest(encode(sorted(listed)))
        if offered <= state.newest:
            return []
        names = {name for name, _ in newer.scan()}
        if offered[1] != state.newest[1]:
            names |= listed ^ {name for name, known in jobs.scan() if known.is_listed}
        state.newest, changed = offered, {name: jobs.get(name) or _Membership() for name in sorted(names)}
        for name, known in changed.items():
            known.is_listed = name in listed

    signals: list[AnySignal] = []
    for name, known in changed.items():
        is_newer = not known.is_listed and known.active > state.newest[0]
        until = NEVER if known.is_listed or is_newer else known.active
        if until != known.until:
            known.revision, known.until = known.revision + 1, until
            signals.append(JobUnlisted(name, encode_key(*signal.roster).decode(), known.revision, until))
        jobs.put(name, known)
        if is_newer:
            newer.put(name, None)
        elif newer.root.keys:
            newer.remove(name)
    save_entry(entries, _KEY, state, [jobs, newer], expires=False)
    return signals
