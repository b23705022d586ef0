"""Edges that a job event, or a streaming START, says exist."""

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules.entries import Entries, pack
from streamlineage.rules.evidence import READS, WRITES
from streamlineage.rules.observation import Observation

_KEY = b"method "
_EVENTS_REMEMBERED = 50

Seen = list[tuple[int, int]]
"""The times and digests of the newest events, to tell duplicates."""
Redeclared = dict[Name, int | None]
"""For each dataset whose declaration changed, the new time, or None if it was withdrawn."""


class Redeclaration(Struct, gc=False):
    """What events of one method changed."""

    method: str
    times: tuple[Redeclared, Redeclared] = field(default_factory=lambda: ({}, {}))
    """Of the reads, and of the writes."""
    feeds: dict[Name, list[Name] | None] = {}
    layers: dict[Name, bytes] = {}


class DeclaredSide(Struct, array_like=True, gc=False):
    time: int = NEVER
    datasets: list[Name] = []
    added: dict[Name, int] = {}
    """What partial events have declared since, each with its newest time."""

    @property
    def newest(self) -> int:
        return max(self.added.values(), default=self.time)

    def add(self, time: int, datasets: list[Name]) -> Redeclared:
        news = {name: time for name in datasets if time >= self.added.get(name, self.time)}
        self.added |= news
        return {**news}

    def replace(self, time: int, datasets: list[Name]) -> Redeclared:
        if time < self.time:
            return {}
        withdrawn: Redeclared = {}
        if time == self.time:
            self.datasets = sorted({*self.datasets, *datasets})
        else:
            withdrawn = dict.fromkeys((*self.datasets, *self.added))
            self.time, self.datasets = time, datasets
            self.added = {name: added for name, added in self.added.items() if added >= time}
        return withdrawn | dict.fromkeys(datasets, time) | self.added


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


def declare(entries: Entries, events: list[Observation]) -> Redeclaration:
    """Applies events that share a method."""
    key, method = _load(entries, events[0])
    change = Redeclaration(key.removeprefix(_KEY).decode())
    for event in events:
        assert event.declares is not None
        if event.hints and event.hints.is_partial and not (event.run_id or event.outputs):
            change.times[READS].update(method.reads.add(event.time, list(event.inputs)))
        elif event.inputs or event.declares.complete:
            change.times[READS].update(method.reads.replace(event.time, list(event.inputs)))
        if event.outputs or event.declares.complete:
            change.times[WRITES].update(method.writes.replace(event.time, list(event.outputs)))
    for event in events:
        if event.time == method.writes.time:
            pairs = event.hints.feeds if event.hints else {}
            for output in event.outputs:
                change.feeds[output] = either(change.feeds.get(output, []), pairs.get(output))
    if events[0].run_id is None:
        change.layers = events[0].columns
    entries.save(key, pack(method), expires=False)
    return change


def either(known: list[Name] | None, offered: list[Name] | None) -> list[Name] | None:
    """Joins two lists of the inputs that feed an output. None stands for all of them."""
    return None if known is None or offered is None else sorted({*known, *offered})


def _load(entries: Entries, event: Observation) -> tuple[bytes, Method]:
    assert event.declares is not None
    key = _KEY + event.declares.method.encode()
    return key, entries.load(key, _decoder) or Method()
