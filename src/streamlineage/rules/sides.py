"""Which runs count on one side of a job, its inputs or its outputs.

The deciding run only ever gives way to a newer one, and that is always the run whose event is in hand.
The facts of the runs that count are copied here, and never expire, so they outlive the runs themselves.
"""

from typing import Any

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.times import LATEST
from streamlineage.rules.entries import Entries
from streamlineage.rules.evidence import (
    FEEDS_BUNDLE,
    Evidence,
    Fact,
    FactKey,
    FactNode,
    Facts,
    FactTable,
    fact_decoder,
    merge,
    supersedes,
)
from streamlineage.rules.families import Family
from streamlineage.rules.tables import Node, Table

AgeKey = tuple[int, FactKey]
_age_decoder = Decoder(Node[AgeKey, None])


class WindowState(Struct, array_like=True, gc=False):
    facts: FactNode = field(default_factory=Node)
    by_age: Node[AgeKey, None] = field(default_factory=Node)


class SideState(Struct, array_like=True, gc=False):
    decider: tuple[int, str] | None = None
    """Evidence time and run id."""
    parents: tuple[str, ...] = ()
    siblings: FactNode = field(default_factory=Node)
    """The facts of the deciding run and its siblings."""
    window: WindowState | None = None


class Window:
    """The facts of the runs that `keep_edges_for` keeps."""

    def __init__(self, state: WindowState, side: int, entries: Entries) -> None:
        self.facts: FactTable = Table(state.facts, b"kept %d" % side, entries, fact_decoder)
        self.by_age = Table(state.by_age, b"age %d" % side, entries, _age_decoder)

    def add(self, facts: Facts) -> None:
        for key, fact in zip(facts.keys, facts.values, strict=True):
            known = self.facts.get(key)
            if supersedes(fact, known):
                if known:
                    self.by_age.remove((known[0], key))
                self.by_age.put((fact[0], key), None)
                self.facts.put(key, fact)

    def drop_before(self, time: int) -> list[FactKey]:
        old = [age for age, _ in self.by_age.items(high=(time,))]
        for age in old:
            self.by_age.remove(age)
            self.facts.remove(age[1])
        return [key for _, key in old]


class Side:
    __slots__ = ("_keep", "_kind", "_siblings", "_window", "all_touched", "state", "tables", "touched")

    def __init__(self, state: SideState, kind: int, keep: int, entries: Entries) -> None:
        self.state = state
        self.touched: set[Name] = set()
        """The datasets whose edges may have changed."""
        self.all_touched = False
        self._kind = kind
        self._keep = keep
        self._siblings: FactTable = Table(state.siblings, b"siblings %d" % kind, entries, fact_decoder)
        if keep and state.window is None:
            state.window = WindowState()
        self._window = Window(state.window, kind, entries) if state.window else None
        self.tables = [self._siblings, self._window.facts] if self._window else [self._siblings]
        """Together they hold the facts of every run that counts."""

    def newest(self, key: FactKey) -> Fact | None:
        fact = self._siblings.get(key)
        if self._window and (kept := self._window.facts.get(key)) and supersedes(kept, fact):
            return kept
        return fact

    def count(self, evidence: Evidence, facts: Facts, families: dict[str, Family], retired: int) -> None:
        """Takes in a run that names a dataset on this side. `families` are its own, as they were before it."""
        state, offered = self.state, (evidence.time, evidence.run_id)
        decider = state.decider
        if decider and decider[1] == evidence.run_id:
            decider = max(decider, offered)
            self._follow(tuple(sorted({*state.parents, *evidence.parents})), families, retired)
            self._include(facts)
        elif decider is None or offered > decider:
            decider = offered
            if not self._keeps_siblings(families):
                self._start_over()
            self._follow(evidence.parents, families, retired)
            self._include(facts)
        elif not families.keys().isdisjoint(state.parents):
            self._include(facts)
        state.decider = decider
        if self._window:
            # A window that the settings no longer ask for is emptied.
            oldest = decider[0] - self._keep if self._keep else LATEST + 1
            self._touch_dropped(self._window.drop_before(oldest))
            if evidence.time >= oldest:
                self._window.add(facts)
                self._touch(facts.keys)

    def retire(self, time: int) -> None:
        self.all_touched = True
        if self.state.decider and self.state.decider[0] <= time:
            self.state.decider = None
            self._start_over()
        for key, fact in self._siblings.items():
            if fact[0] <= time:
                self._siblings.remove(key)
        if self._window:
            self._window.drop_before(time + 1)

    def holds_only(self, facts: Facts) -> bool:
        root = self.state.siblings
        return not (self._window or root.children) and root.keys == facts.keys and root.values == facts.values

    def stored_tables(self) -> list[Table[Any, Any]]:
        return [*self.tables, self._window.by_age] if self._window else self.tables

    def _keeps_siblings(self, families: dict[str, Family]) -> bool:
        """Whether all that counted under the last deciding run still does under one with these parents."""
        shared = [families[parent] for parent in self.state.parents if parent in families]
        # A shared family that was forgotten cannot be copied again: what is here is all that is left of it.
        return bool(shared) and (len(shared) == len(self.state.parents) or any(family.is_new for family in shared))

    def _start_over(self) -> None:
        self._touch([key for key, _ in self._siblings.items()])
        self._siblings.clear()
        self.state.parents = ()

    def _follow(self, parents: tuple[str, ...], families: dict[str, Family], retired: int) -> None:
        for parent, family in families.items():
            if not family.is_new and parent not in self.state.parents:
                self._include(family.facts(self._kind, retired))
        self.state.parents = parents

    def _include(self, facts: Facts) -> None:
        merge(self._siblings, facts)
        self._touch(facts.keys)

    def _touch(self, keys: list[FactKey]) -> None:
        self.touched.update([key[1:3] for key in keys if key[0] != FEEDS_BUNDLE])

    def _touch_dropped(self, keys: list[FactKey]) -> None:
        self._touch(keys)
        # Nothing leads from a bundle back to its outputs.
        self.all_touched |= any(key[0] == FEEDS_BUNDLE for key in keys)
