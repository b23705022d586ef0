"""Keeps the edges that job events, or a streaming run's START, declare. Each capture method is kept apart."""

from collections.abc import Callable
from functools import cache

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules.edges.retractions import Retractions
from streamlineage.rules.edges.rows import READS, WRITES
from streamlineage.rules.events.columns import overlay
from streamlineage.rules.events.duplicates import RecentEvents, note_seen
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.storage.entries import Entries, pack
from streamlineage.rules.storage.work import WorkMeter

KEY = b"method "

Redeclared = dict[Name, int | None]
"""For each dataset whose declaration changed, the new time, or None if it was withdrawn."""


class Redeclaration(Struct, gc=False):
    """What one method now declares of the datasets whose declarations may have changed."""

    times: tuple[Redeclared, Redeclared]
    """The new times of the reads, and of the writes."""
    feeds: dict[Name, list[Name]]
    layers: dict[Name, bytes]


class DeclaredSide(Struct, array_like=True, gc=False):
    """The inputs, or the outputs, that one method declares, with the time of its newest full list."""

    time: int = NEVER
    datasets: list[Name] = []
    added: dict[Name, int] = {}
    """What partial events have declared since, each with its newest time."""

    @property
    def newest(self) -> int:
        return max(self.added.values(), default=self.time)

    def times(self) -> Redeclared:
        return {**dict.fromkeys(self.datasets, self.time), **self.added}

    def add(self, time: int, datasets: list[Name]) -> Redeclared:
        """Adds the datasets of a partial event, and returns the declarations that changed."""
        news = {name: time for name in datasets if time >= self.added.get(name, self.time)}
        self.added |= news
        return {**news}

    def replace(self, time: int, datasets: list[Name]) -> Redeclared:
        """Takes a full list, unless a newer one is known, and returns the declarations that changed."""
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


class MethodState(Struct, array_like=True, gc=False):
    """What one capture method declares of one job."""

    reads: DeclaredSide = field(default_factory=DeclaredSide)
    writes: DeclaredSide = field(default_factory=DeclaredSide)
    seen: RecentEvents = []
    layers: dict[Name, bytes] | None = None
    """The column lineage of its writes. None in state format 1, where only the published edges had it."""
    feeds: dict[Name, list[Name]] = {}

    def declare(self, event: Observation, work: WorkMeter) -> tuple[Redeclared, Redeclared]:
        """Applies a declaring event, and returns the changes to the reads and to the writes.

        Column lineage and pairs are replaced along with their edges, and joined at equal times.
        """
        assert event.declares is not None
        reads: Redeclared = {}
        if event.hints and event.hints.is_partial and not (event.run_id or event.outputs):
            reads = self.reads.add(event.time, list(event.inputs))
        elif event.inputs or event.declares.complete:
            reads = self.reads.replace(event.time, list(event.inputs))
        if not (event.outputs or event.declares.complete) or event.time < self.writes.time:
            return reads, {}
        known = set(self.writes.datasets if event.time == self.writes.time else ())
        if not known or self.layers is None:
            self.layers, self.feeds = {}, {}
        pairs = event.hints.feeds if event.hints else {}
        for output in event.outputs:
            if event.run_id is None and (layer := event.columns.get(output)):
                self.layers[output] = overlay([(0, self.layers.get(output, b"")), (0, layer)], work)
            # An output without pairs is fed by every input, which holds any list.
            if output in pairs and (output in self.feeds or output not in known):
                self.feeds[output] = sorted({*self.feeds.get(output, ()), *pairs[output]})
            else:
                self.feeds.pop(output, None)
        return reads, self.writes.replace(event.time, list(event.outputs))

    def redeclaration(self, changed: tuple[Redeclared, Redeclared]) -> Redeclaration:
        return Redeclaration(changed, self.feeds, self.layers or {})

    def allowed(self, withdrawn: tuple[Redeclared, Redeclared], at: Callable[[int], Retractions]) -> Redeclaration:
        """Returns all that the method declares, less what people have retracted.

        `at` gives the retractions that apply at a time.
        """
        at = cache(at)
        times = withdrawn[READS] | self.reads.times(), withdrawn[WRITES] | self.writes.times()
        for side in READS, WRITES:
            for name, time in times[side].items():
                if time is not None and not (at(time).allows_declarations() and at(time).allows(side, name)):
                    times[side][name] = None
        inputs = [name for name in sorted(times[READS]) if times[READS][name] is not None]
        retractions = at(self.writes.time)
        feeds = {name: retractions.feeds(name, self.feeds.get(name), inputs) for name in self.writes.datasets}
        return Redeclaration(
            times,
            {name: names for name, names in feeds.items() if names is not None},
            {name: retractions.layer(name, layer) for name, layer in (self.layers or {}).items()},
        )


_decoder = Decoder(MethodState)


def load_method(entries: Entries, name: str) -> MethodState | None:
    return entries.load(KEY + name.encode(), _decoder)


def save_method(entries: Entries, name: str, method: MethodState) -> None:
    entries.save(KEY + name.encode(), pack(method), expires=False)


def note_job_event(entries: Entries, event: Observation, digest: int) -> bool:
    """Remembers a job event. Returns False if it is a duplicate."""
    assert event.declares is not None
    method = load_method(entries, event.declares.method) or MethodState()
    is_new = note_seen(method.seen, event.time, digest)
    save_method(entries, event.declares.method, method)
    return is_new
