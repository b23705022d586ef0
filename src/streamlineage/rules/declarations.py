"""Edges that a job event, or a streaming START, says exist."""

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.times import NEVER
from streamlineage.rules.entries import Entries, pack
from streamlineage.rules.observation import Name, Observation

_EVENTS_REMEMBERED = 50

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
    seen: list[tuple[int, int]] = []
    """The times and digests of its newest events, to tell duplicates."""

    def note(self, event: Observation, digest: int) -> bool:
        """False if the event is known already."""
        if (event.time, digest) in self.seen:
            return False
        self.seen = sorted([*self.seen, (event.time, digest)])[-_EVENTS_REMEMBERED:]
        return True

    def declare(self, event: Observation, complete: bool) -> tuple[Redeclared, Redeclared]:
        reads, writes = (
            side.replace(event.time, list(named)) if named or complete else {}
            for side, named in ((self.reads, event.inputs), (self.writes, event.outputs))
        )
        return reads, writes


_decoder = Decoder(Method)


def load_method(entries: Entries, name: str) -> Method:
    return entries.load(b"method " + name.encode(), _decoder) or Method()


def save_method(entries: Entries, name: str, method: Method) -> None:
    entries.save(b"method " + name.encode(), pack(method), expires=False)
