"""Which runs count on one side of a job, its inputs or its outputs.

The facts of the runs that count are copied here, and never expire. A run that proves more than before is counted by
itself, at the cost of what it changes. When one proves less, the side is counted again from the archive.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules.archive import Archive
from streamlineage.rules.entries import Entries
from streamlineage.rules.evidence import (
    FEEDS_BUNDLE,
    INFERRED_READ,
    Evidence,
    Fact,
    FactKey,
    FactNode,
    Facts,
    FactTable,
    fact_decoder,
    facts_of,
    merge,
    proofs_in,
    supersedes,
)
from streamlineage.rules.proofs import Proof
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

    def remove(self, key: FactKey) -> None:
        if known := self.facts.get(key):
            self.by_age.remove((known[0], key))
            self.facts.remove(key)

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
        "inferred_reads",
        "state",
        "tables",
        "thinned_bundles",
        "touched",
    )

    def __init__(self, state: SideState, kind: int, keep: int, entries: Entries, work: Work) -> None:
        self.state = state
        self.touched: set[Name] = set()
        """The datasets whose edges may have changed."""
        self.inferred_reads: set[Name] = set()
        """The inputs of which that is so because of an inference on this side."""
        self.thinned_bundles: set[str] = set()
        """Those whose inputs may have changed. Their outputs are not among the touched."""
        self.changed_facts: list[FactKey] | None = None
        """Set it to a list to collect the facts that may have come or gone."""
        self._entries = entries
        self._work = work
        self._kind = kind
        self._keep = keep
        self._siblings: FactTable = Table(state.siblings, b"siblings %d" % kind, entries, fact_decoder)
        self._aged_siblings = self._with_ages(state.siblings_by_age) if state.siblings_by_age else None
        self._window: AgedFacts | None = None
        """The facts of partial runs, and of the runs that `keep_edges_for` keeps."""
        self.tables = [self._siblings]
        """Together they hold the facts of every run that counts."""
        if keep or (state.window and state.window.facts.keys):
            self._open_window()
        else:
            state.window = None

    def newest(self, key: FactKey) -> Fact | None:
        fact = self._siblings.get(key)
        if self._window and (kept := self._window.facts.get(key)) and supersedes(kept, fact):
            return kept
        return fact

    def has(self, kind: int) -> bool:
        """Whether any fact of the kind counts."""
        return any(table.count((kind,), (kind + 1,)) for table in self.tables)

    def fact_keys(self) -> Iterator[FactKey]:
        """Of every fact that counts. One may come twice."""
        return (key for table in self.tables for key, _ in table.scan())

    def count(self, evidence: Evidence, archive: Archive) -> None:
        """Takes in a run that names a dataset on this side, and proves all that it did before."""
        state, facts, offered = self.state, evidence.on(self._kind), (evidence.time, evidence.run_id)
        if not evidence.is_partial and (state.decider is None or offered >= state.decider):
            is_same_run = state.decider and state.decider[1] == evidence.run_id
            if not (is_same_run or (state.parents and set(state.parents) <= set(evidence.parents))):
                self._start_over()
            for parent in evidence.parents:
                if parent not in state.parents:
                    self._include(facts_of(archive.siblings(parent), self._kind, self._work))
            state.decider, state.parents = offered, evidence.parents
            self._include(facts)
        elif not set(evidence.parents).isdisjoint(state.parents):
            self._include(facts)
        if self._window:
            self._touch_dropped(self._window.drop_before(self._oldest()))
        if (self._keep or evidence.is_partial) and evidence.time >= self._oldest():
            self._work.store(facts.keys, facts.values, copies=2)
            (self._window or self._open_window()).add(facts)
            self._touch(facts.keys)

    def may_hold(self, proof: Proof) -> bool:
        """False only for a run that surely does not count."""
        return proof.time >= self._oldest() or not set(proof.parents).isdisjoint(self.state.parents)

    def recount(self, archive: Archive) -> None:
        state, counting = self.state, archive.counting(self._kind)
        decider = counting.decider
        state.decider, state.parents = ((decider.time, decider.run_id), decider.parents) if decider else (None, ())
        self._forget_ages()
        for key, fact in self._differences(self._siblings, counting.siblings):
            if fact:
                self._siblings.put(key, fact)
            else:
                self._siblings.remove(key)
        if counting.window or self._window:
            window = self._window or self._open_window()
            for key, fact in self._differences(window.facts, counting.window):
                window.remove(key)
                if fact:
                    window.add(Facts([key], [fact]))

    def proofs(self) -> list[Proof]:
        """As much as the facts show of the runs that count."""
        kept = proofs_in(self._window.facts.scan(), ()) if self._window else []
        return proofs_in(self._siblings.scan(), self.state.parents) + kept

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

    def _oldest(self) -> int:
        """Where the window begins."""
        return self.state.decider[0] - self._keep if self.state.decider else NEVER

    def _open_window(self) -> AgedFacts:
        state = self.state.window = self.state.window or WindowState()
        kept = Table(state.facts, b"kept %d" % self._kind, self._entries, fact_decoder)
        self._window = AgedFacts(kept, Table(state.by_age, b"age %d" % self._kind, self._entries, _age_decoder))
        self.tables.append(kept)
        return self._window

    def _differences(self, table: FactTable, proofs: list[Proof]) -> list[tuple[FactKey, Fact | None]]:
        """What must change for the table to hold the facts of these runs."""
        facts, known = facts_of(proofs, self._kind, self._work), dict(table.scan())
        changes: list[tuple[FactKey, Fact | None]] = [
            (key, fact) for key, fact in zip(facts.keys, facts.values, strict=True) if known.pop(key, None) != fact
        ]
        self._work.store(changes, changes)
        changes += [(key, None) for key in known]
        self._touch_dropped([key for key, _ in changes])
        return changes

    def _start_over(self) -> None:
        self._touch(key for key, _ in self._siblings.scan())
        self._siblings.clear()
        self._forget_ages()
        self.state.parents = ()

    def _forget_ages(self) -> None:
        if self._aged_siblings:
            self._aged_siblings.by_age.clear()
            self._aged_siblings = self.state.siblings_by_age = None

    def _include(self, facts: Facts) -> None:
        if not facts.keys:
            return
        self._work.store(facts.keys, facts.values, copies=2 if self._aged_siblings else 1)
        if self._aged_siblings:
            self._aged_siblings.add(facts)
        else:
            merge(self._siblings, facts)
        self._touch(facts.keys)

    def _touch(self, keys: Iterable[FactKey]) -> None:
        if self.changed_facts is not None:
            self.changed_facts += (keys := list(keys))
        for key in keys:
            if key[0] != FEEDS_BUNDLE:
                (self.inferred_reads if key[0] == INFERRED_READ else self.touched).add(key[1:3])

    def _touch_dropped(self, keys: list[FactKey]) -> None:
        if keys:
            self._touch(keys)
            self.thinned_bundles.update(key[1] for key in keys if key[0] == FEEDS_BUNDLE)
