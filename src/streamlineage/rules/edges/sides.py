"""Decides which runs count on one side of a job, its inputs or its outputs.

The newest whole run is the *decider*. It counts, with its *siblings*, which share a parent run with it. So do the runs
in the *window*: partial runs since the decider, and those that `keep_edges_for` keeps.

The rows of the runs that count are copied here, and never expire. A run that shows more than before is counted by
itself, at the cost of what it changes. When one shows less, the side is counted again from the archive.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules.edges.archive import Archive
from streamlineage.rules.edges.rows import (
    FEEDS_BUNDLE,
    INFERRED_READ,
    RowKey,
    RowPage,
    Rows,
    RowTable,
    RowValue,
    RunRows,
    lineages_in,
    merge,
    merged_rows,
    row_decoder,
    supersedes,
)
from streamlineage.rules.runs.lineage import RunLineage
from streamlineage.rules.storage.entries import Entries
from streamlineage.rules.storage.tables import Page, PagedTable
from streamlineage.rules.storage.work import WorkMeter

AgeKey = tuple[int, RowKey]
_age_decoder = Decoder(Page[AgeKey, None])


class WindowState(Struct, array_like=True, gc=False):
    rows: RowPage = field(default_factory=Page)
    by_age: Page[AgeKey, None] = field(default_factory=Page)


class SideState(Struct, array_like=True, gc=False):
    """What is stored of one side of a job."""

    decider: tuple[int, str] | None = None
    """The evidence time and id of the deciding run."""
    parents: tuple[str, ...] = ()
    siblings: RowPage = field(default_factory=Page)
    """The rows of the deciding run and its siblings."""
    window: WindowState | None = None
    siblings_by_age: Page[AgeKey, None] | None = None
    """An index of those rows by time. It is kept from a retirement on, if that left siblings that fill pages."""


class AgedRows:
    """Rows with an index by time, so that the oldest can be dropped without looking at the rest."""

    def __init__(self, rows: RowTable, by_age: PagedTable[AgeKey, None]) -> None:
        self.rows = rows
        self.by_age = by_age

    def add(self, rows: Rows) -> None:
        for key, row in zip(rows.keys, rows.values, strict=True):
            known = self.rows.get(key)
            if supersedes(row, known):
                if known:
                    self.by_age.remove((known[0], key))
                self.by_age.put((row[0], key), None)
                self.rows.put(key, row)

    def remove(self, key: RowKey) -> None:
        if known := self.rows.get(key):
            self.by_age.remove((known[0], key))
            self.rows.remove(key)

    def drop_before(self, time: int) -> list[RowKey]:
        old = [age for age, _ in self.by_age.items(high=(time,))]
        for age in old:
            self.by_age.remove(age)
            self.rows.remove(age[1])
        return [key for _, key in old]


class JobSide:
    """One side of a job, opened for one event. It notes in `touched` which edges must be published again."""

    __slots__ = (
        "_aged_siblings",
        "_entries",
        "_keep",
        "_kind",
        "_siblings",
        "_window",
        "_work",
        "changed_rows",
        "inferred_reads",
        "state",
        "tables",
        "thinned_bundles",
        "touched",
    )

    def __init__(self, state: SideState, kind: int, keep: int, entries: Entries, work: WorkMeter) -> None:
        self.state = state
        self.touched: set[Name] = set()
        """The datasets whose edges may have changed."""
        self.inferred_reads: set[Name] = set()
        """The inputs whose read edges may have changed because of an inference on this side."""
        self.thinned_bundles: set[str] = set()
        """The bundles whose inputs may have changed. Their outputs are not in `touched`."""
        self.changed_rows: list[RowKey] | None = None
        """Set it to a list to collect the keys of the rows that may have come or gone."""
        self._entries = entries
        self._work = work
        self._kind = kind
        self._keep = keep
        self._siblings: RowTable = PagedTable(state.siblings, b"siblings %d" % kind, entries, row_decoder)
        self._aged_siblings = self._with_ages(state.siblings_by_age) if state.siblings_by_age else None
        self._window: AgedRows | None = None
        """The rows of partial runs, and of the runs that `keep_edges_for` keeps."""
        self.tables = [self._siblings]
        """The tables that together hold the rows of every run that counts."""
        if keep or (state.window and state.window.rows.keys):
            self._open_window()
        else:
            state.window = None

    def newest(self, key: RowKey) -> RowValue | None:
        """Returns the newest row that counts under a key."""
        row = self._siblings.get(key)
        if self._window and (kept := self._window.rows.get(key)) and supersedes(kept, row):
            return kept
        return row

    def has(self, kind: int) -> bool:
        """Whether any row of this kind counts."""
        return any(table.count((kind,), (kind + 1,)) for table in self.tables)

    def row_keys(self) -> Iterator[RowKey]:
        """Yields the key of every row that counts. One may come twice."""
        return (key for table in self.tables for key, _ in table.scan())

    def count(self, run_rows: RunRows, archive: Archive) -> None:
        """Counts a run that names a dataset on this side. It must be new, or show all that it did before."""
        state, rows, offered = self.state, run_rows.on(self._kind), (run_rows.time, run_rows.run_id)
        if not run_rows.is_partial and (state.decider is None or offered >= state.decider):
            is_same_run = state.decider and state.decider[1] == run_rows.run_id
            if not (is_same_run or (state.parents and set(state.parents) <= set(run_rows.parents))):
                self._start_over()
            for parent in run_rows.parents:
                if parent not in state.parents:
                    self._include(merged_rows(archive.siblings(parent), self._kind, self._work))
            state.decider, state.parents = offered, run_rows.parents
            self._include(rows)
        elif not set(run_rows.parents).isdisjoint(state.parents):
            self._include(rows)
        if self._window:
            self._touch_dropped(self._window.drop_before(self._oldest()))
        if (self._keep or run_rows.is_partial) and run_rows.time >= self._oldest():
            self._work.store(rows.keys, rows.values, copies=2)
            (self._window or self._open_window()).add(rows)
            self._touch(rows.keys)

    def may_hold(self, lineage: RunLineage) -> bool:
        """Whether the run may be among those that count. False is certain, and True is not."""
        return lineage.time >= self._oldest() or not set(lineage.parents).isdisjoint(self.state.parents)

    def recount(self, archive: Archive) -> None:
        """Counts the side again from the archive."""
        state, counting = self.state, archive.counting(self._kind)
        decider = counting.decider
        state.decider, state.parents = ((decider.time, decider.run_id), decider.parents) if decider else (None, ())
        self._forget_ages()
        for key, row in self._differences(self._siblings, counting.siblings):
            if row:
                self._siblings.put(key, row)
            else:
                self._siblings.remove(key)
        if counting.window or self._window:
            window = self._window or self._open_window()
            for key, row in self._differences(window.rows, counting.window):
                window.remove(key)
                if row:
                    window.add(Rows([key], [row]))

    def lineages(self) -> list[RunLineage]:
        """Returns the lineage of the runs that count, as far as their rows show it."""
        kept = lineages_in(self._window.rows.scan(), ()) if self._window else []
        return lineages_in(self._siblings.scan(), self.state.parents) + kept

    def retire(self, time: int) -> None:
        """Drops the rows up to that time."""
        if self.state.decider and self.state.decider[0] <= time:
            self.state.decider = None
            self._start_over()
        elif self._aged_siblings:
            self._touch_dropped(self._aged_siblings.drop_before(time + 1))
        else:
            ages = sorted((row[0], key) for key, row in self._siblings.scan())
            old = [key for age, key in ages if age <= time]
            for key in old:
                self._siblings.remove(key)
            self._touch_dropped(old)
            if self._siblings.root.children:
                self.state.siblings_by_age = root = Page[AgeKey, None]()
                self._aged_siblings = self._with_ages(root)
                self._aged_siblings.by_age.fill(ages[len(old) :], [None] * (len(ages) - len(old)))
        if self._window:
            self._touch_dropped(self._window.drop_before(time + 1))

    def holds_only(self, rows: Rows) -> bool:
        root = self.state.siblings
        return not (self._window or root.children) and root.keys == rows.keys and root.values == rows.values

    def stored_tables(self) -> list[PagedTable[Any, Any]]:
        if not (self._window or self._aged_siblings):
            return self.tables
        return [*self.tables, *(aged.by_age for aged in (self._window, self._aged_siblings) if aged)]

    def _with_ages(self, root: Page[AgeKey, None]) -> AgedRows:
        return AgedRows(self._siblings, PagedTable(root, b"sibling age %d" % self._kind, self._entries, _age_decoder))

    def _oldest(self) -> int:
        """Returns the time at which the window begins."""
        return self.state.decider[0] - self._keep if self.state.decider else NEVER

    def _open_window(self) -> AgedRows:
        state = self.state.window = self.state.window or WindowState()
        kept = PagedTable(state.rows, b"kept %d" % self._kind, self._entries, row_decoder)
        self._window = AgedRows(kept, PagedTable(state.by_age, b"age %d" % self._kind, self._entries, _age_decoder))
        self.tables.append(kept)
        return self._window

    def _differences(self, table: RowTable, lineages: list[RunLineage]) -> list[tuple[RowKey, RowValue | None]]:
        """Returns the changes that make the table hold the rows of exactly these runs. None removes a row."""
        rows, known = merged_rows(lineages, self._kind, self._work), dict(table.scan())
        changes: list[tuple[RowKey, RowValue | None]] = [
            (key, row) for key, row in zip(rows.keys, rows.values, strict=True) if known.pop(key, None) != row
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

    def _include(self, rows: Rows) -> None:
        if not rows.keys:
            return
        self._work.store(rows.keys, rows.values, copies=2 if self._aged_siblings else 1)
        if self._aged_siblings:
            self._aged_siblings.add(rows)
        else:
            merge(self._siblings, rows)
        self._touch(rows.keys)

    def _touch(self, keys: Iterable[RowKey]) -> None:
        if self.changed_rows is not None:
            self.changed_rows += (keys := list(keys))
        for key in keys:
            if key[0] != FEEDS_BUNDLE:
                (self.inferred_reads if key[0] == INFERRED_READ else self.touched).add(key[1:3])

    def _touch_dropped(self, keys: list[RowKey]) -> None:
        if keys:
            self._touch(keys)
            self.thinned_bundles.update(key[1] for key in keys if key[0] == FEEDS_BUNDLE)
