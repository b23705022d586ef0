"""A roster: the jobs that have belonged to something, such as a DAG, set against its newest list of them.

A job is unlisted while the newest list lacks it and it has had no event since. It is told at each change.
"""

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from xxhash import xxh3_64_intdigest

from streamlineage.records.decoded import Name
from streamlineage.records.keys import encode_key
from streamlineage.records.times import NEVER
from streamlineage.rules.entries import Entries, encode
from streamlineage.rules.signals import AnySignal, Listing, Member, Unlisted
from streamlineage.rules.tables import Node, Table, save_entry

_KEY = b"roster"


class _Membership(Struct, array_like=True, gc=False):
    is_listed: bool = False
    active: int = NEVER
    """The time of its newest event."""
    revision: int = 0
    until: int = NEVER
    """What it was last told."""


class _RosterState(Struct, array_like=True, gc=False):
    newest: tuple[int, int] = (NEVER, 0)
    """The time and digest of the newest list."""
    jobs: Node[Name, _Membership] = field(default_factory=Node)
    newer: Node[Name, None] = field(default_factory=Node)
    """The jobs that the list lacks, and that have had an event since."""


_decoder = Decoder(_RosterState)
_jobs_decoder = Decoder(Node[Name, _Membership])
_newer_decoder = Decoder(Node[Name, None])


def roster_signals(roster: Name, entries: Entries) -> list[AnySignal]:
    """Those that would make this roster again."""
    state = entries.load(_KEY, _decoder) or _RosterState()
    jobs = list(Table(state.jobs, b"jobs", entries, _jobs_decoder).scan())
    listing = Listing(roster, state.newest[0], [name for name, known in jobs if known.is_listed])
    members = [Member(roster, name, known.active) for name, known in jobs if known.active != NEVER]
    return [*([listing] if listing.time != NEVER else []), *members]


def fold_roster(signal: Listing | Member, entries: Entries) -> list[AnySignal]:
    state = entries.load(_KEY, _decoder) or _RosterState()
    jobs = Table(state.jobs, b"jobs", entries, _jobs_decoder)
    newer = Table(state.newer, b"newer", entries, _newer_decoder)
    if isinstance(signal, Member):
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
            signals.append(Unlisted(name, encode_key(*signal.roster).decode(), known.revision, until))
        jobs.put(name, known)
        if is_newer:
            newer.put(name, None)
        elif newer.root.keys:
            newer.remove(name)
    save_entry(entries, _KEY, state, [jobs, newer], expires=False)
    return signals
