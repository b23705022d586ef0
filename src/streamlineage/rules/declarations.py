"""Edges that a job event, or a streaming START, says exist."""

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules.entries import Entries, pack
from streamlineage.rules.observation import Observation

_KEY = b"method "
_EVENTS_REMEMBERED = 50

Seen = list[tuple[int, int]]
"""The times and digests of the newest events, to tell duplicates."""
Redeclared = dict[Name, int | None]
"""For each dataset whose declaration changed, the new time, or None if it was withdrawn."""


class DeclaredSide(Struct, array_like=True, gc=False):
    time: int = NEVER
    datasets: list[Name] = []

    def replace(self, time: int, datasets: list[Name]) -> Redeclared:
        if time < self.time:
            return {}
        withdrawn: Redeclared = {}
        if time == self.time:
            self.datasets = sorted({*self.datasets, *datasets})
        else:
            withdrawn = dict.fromkeys(self.datasets)
            self.time, self.datasets = time, datasets
        return withdrawn | dict.fromkeys(datasets, time)


class Method(Struct, array_like=True, gc=False):
    """What one capture method declares of one job."""

    reads: DeclaredSide = field(default_factory=DeclaredSide)
    writes: DeclaredSide = field(default_factory=DeclaredSide)
    seen: Seen = []


_decoder = Decoder(Method)


def note_job_event(entries: Entries, event: Observation, digest: int) -> bool:
    """False if the event is known already."""
    key, method = _load(entries, event)
    is_new = note_seen(method.seen, event.time, digest)
    entries.save(key, pack(method), expires=False)
    return is_new


def note_seen(seen: Seen, time: int, digest: int) -> bool:
    if (time, digest) in seen:
        return False
    seen[:] = sorted([*seen, (time, digest)])[-_EVENTS_REMEMBERED:]
    return True


def declare(entries: Entries, events: list[Observation]) -> tuple[str, tuple[Redeclared, Redeclared]]:
    """Applies events that share a method. Returns that method, and what changed on each side."""
    key, method = _load(entries, events[0])
    reads: Redeclared = {}
    writes: Redeclared = {}
    for event in events:
        assert event.declares is not None
        for changed, side, named in (reads, method.reads, event.inputs), (writes, method.writes, event.outputs):
            if named or event.declares.complete:
                changed |= side.replace(event.time, list(named))
    entries.save(key, pack(method), expires=False)
    return key.removeprefix(_KEY).decode(), (reads, writes)


def _load(entries: Entries, event: Observation) -> tuple[bytes, Method]:
    assert event.declares is not None
    key = _KEY + event.declares.method.encode()
    return key, entries.load(key, _decoder) or Method()
