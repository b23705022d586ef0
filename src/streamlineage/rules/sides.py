"""Which runs count on one side of a job, its inputs or its outputs.

The deciding run only ever gives way to a newer one, and that is always the run whose event is in hand.
The facts of the runs that count are copied here, and never expire, so they outlive the runs themselves.
"""

from collections.abc import Iterable, Iterator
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
from streamlineage.rules.work import Work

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
    siblings_by_age: Node[AgeKey, None] | None = None
    """Kept from a retirement on, if it left siblings that fill pages."""


class AgedFacts:
    """Facts of which the oldest can be dropped without looking at the rest."""

    def __init__(self, facts: FactTable, by_age: Table[AgeKey, None]) -> None:
        self.facts = facts
        self.by_age = by_age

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
    __slots__ = (
        "_aged_siblings",
        "_entries",
        "_keep",
        "_kind",
        "_siblings",
        "_window",
        "_work",
        "changed_facts",
        "state",
        "tables",
        "thinned_bundles",
        "touched",
    )

    def __init__(self, state: SideState, kind: int, keep: int, entries: Entries, work: Work) -> None:
        self.state = state
        self.touched: set[Name] = set()
        """The datasets whose edges may have changed."""
        self.thinned_bundles: set[str] = set()
        """Those that may have lost an input. Their outputs are not among the touched."""
        self.changed_facts: list[FactKey] | None = None
        """Set it to a list to collect the facts that may have come or gone."""
        self._entries = entries
        self._work = work
        self._kind = kind
        self._keep = keep
        self._siblings: FactTable = Table(state.siblings, b"siblings %d" % kind, entries, fact_decoder)
        if keep and state.window is None:
            state.window = WindowState()
        self._aged_siblings = self._with_ages(state.siblings_by_age) if state.siblings_by_age else None
        self._window: AgedFacts | None = None
        """The facts of the runs that `keep_edges_for` keeps."""
        if state.window:
            kept = Table(state.window.facts, b"kept %d" % kind, entries, fact_decoder)
            self._window = AgedFacts(kept, Table(state.window.by_age, b"age %d" % kind, entries, _age_decoder))
        self.tables = [self._siblings, self._window.facts] if self._window else [self._siblings]
        """Together they hold the facts of every run that counts."""

    def newest(self, key: FactKey) -> Fact | None:
        fact = self._siblings.get(key)
        if self._window and (kept := self._window.facts.get(key)) and supersedes(kept, fact):
            return kept
        return fact

    def fact_keys(self) -> Iterator[FactKey]:
        """Of every fact that counts. One may come twice."""
        return (key for table in self.tables for key, _ in table.scan())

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
                self._work.store(facts.keys, facts.values, copies=2)
                self._window.add(facts)
                self._touch(facts.keys)

    def retire(self, time: int) -> None:
        if self.state.decider and self.state.decider[0] <= time:
            self.state.decider = None
            self._start_over()
        elif self._aged_siblings:
            self._touch_dropped(self._aged_siblings.drop_before(time + 1))
        else:
            ages = sorted((fact[0], key) for key, fact in self._siblings.scan())
            old = [key for age, key in ages if age <= time]
            for key in old:
                self._siblings.remove(key)
            self._touch_dropped(old)
            if self._siblings.root.children:
                self.state.siblings_by_age = root = Node[AgeKey, None]()
                self._aged_siblings = self._with_ages(root)
                self._aged_siblings.by_age.fill(ages[len(old) :], [None] * (len(ages) - len(old)))
        if self._window:
            self._touch_dropped(self._window.drop_before(time + 1))

    def holds_only(self, facts: Facts) -> bool:
        root = self.state.siblings
        return not (self._window or root.children) and root.keys == facts.keys and root.values == facts.values

    def stored_tables(self) -> list[Table[Any, Any]]:
        if not (self._window or self._aged_siblings):
            return self.tables
        return [*self.tables, *(aged.by_age for aged in (self._window, self._aged_siblings) if aged)]

    def _with_ages(self, root: Node[AgeKey, None]) -> AgedFacts:
        return AgedFacts(self._siblings, Table(root, b"sibling age %d" % self._kind, self._entries, _age_decoder))

    def _keeps_siblings(self, families: dict[str, Family]) -> bool:
        """Whether all that counted under the last deciding run still does under one with these parents."""
        shared = [families[parent] for parent in self.state.parents if parent in families]
        # A shared family that was forgotten cannot be copied again: what is here is all that is left of it.
        return bool(shared) and (len(shared) == len(self.state.parents) or any(family.is_new for family in shared))

    def _start_over(self) -> None:
        self._touch(key for key, _ in self._siblings.scan())
        self._siblings.clear()
        if self._aged_siblings:
            self._aged_siblings.by_age.clear()
            self._aged_siblings = self.state.siblings_by_age = None
        self.state.parents = ()

    def _follow(self, parents: tuple[str, ...], families: dict[str, Family], retired: int) -> None:
        for parent, family in families.items():
            if not family.is_new and parent not in self.state.parents:
                self._include(family.facts(self._kind, retired, self._work))
        self.state.parents = parents

    def _include(self, facts: Facts) -> None:
        self._work.store(facts.keys, facts.values, copies=2 if self._aged_siblings else 1)
        if self._aged_siblings:
            self._aged_siblings.add(facts)
        else:
            merge(self._siblings, facts)
        self._touch(facts.keys)

    def _touch(self, keys: Iterable[FactKey]) -> None:
        if self.changed_facts is not None:
            self.changed_facts += (keys := list(keys))
        self.touched.update(key[1:3] for key in keys if key[0] != FEEDS_BUNDLE)

    def _touch_dropped(self, keys: list[FactKey]) -> None:
        if keys:
            self._touch(keys)
            self.thinned_bundles.update(key[1] for key in keys if key[0] == FEEDS_BUNDLE)
