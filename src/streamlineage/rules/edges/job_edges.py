"""Updates a job's edges from runs, declarations and retirement, and publishes the difference."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from streamlineage.records.decoded import Name
from streamlineage.records.outputs import Output
from streamlineage.rules.edges.archive import Archive
from streamlineage.rules.edges.declarations import Redeclaration
from streamlineage.rules.edges.feed_index import LINKS, FeedIndex, IndexPage
from streamlineage.rules.edges.feeds import FedBy, Feeds, in_step
from streamlineage.rules.edges.published import (
    UNDECLARED,
    UNFED,
    EdgeDeclarations,
    PublishedEdge,
    PublishedEdges,
    PublishedState,
)
from streamlineage.rules.edges.rows import COLUMNS, INFERRED_FEED, INFERRED_READ, READS, WRITES, RunRows, about
from streamlineage.rules.edges.sides import JobSide, SideState
from streamlineage.rules.events.columns import overlay
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.runs.lineage import RunLineage
from streamlineage.rules.storage.entries import Entries
from streamlineage.rules.storage.tables import save_entry
from streamlineage.rules.storage.work import WorkMeter

_KEY = b"edges"
MOST_UNINDEXED = 64
"""With no more write edges than this, looking at them all is cheaper than keeping an index."""


class EdgesState(Struct, array_like=True, gc=False):
    """The entry `edges`: the runs that count on each side of a job, and the edges that are published."""

    reads: SideState = field(default_factory=SideState)
    writes: SideState = field(default_factory=SideState)
    read_edges: PublishedState = field(default_factory=PublishedState)
    write_edges: PublishedState = field(default_factory=PublishedState)
    feed_index: IndexPage | None = None
    is_archived: bool = False
    """False in state format 1, which had no archive: its runs are known only by the rows here."""


_decoder = Decoder(EdgesState)


class JobEdges:
    """A job's edges, opened for one event. Make the changes, then call `publish` once."""

    def __init__(
        self, name: Name, entries: Entries, archive: Archive, retired: int, keep: int, now: str, outputs: list[Output]
    ) -> None:
        self._archive = archive
        self._name = name
        self._entries = entries
        self.retired = retired
        self._state = state = entries.load(_KEY, _decoder) or EdgesState()
        self._was_in_step = in_step(state.reads, state.writes)
        self.work = work = WorkMeter()
        self._reads = JobSide(state.reads, READS, keep, entries, work)
        self._writes = JobSide(state.writes, WRITES, keep, entries, work)
        self._read_edges = PublishedEdges(state.read_edges, READS, name, entries, now, outputs, work)
        self._write_edges = PublishedEdges(state.write_edges, WRITES, name, entries, now, outputs, work)
        self._index = FeedIndex(state.feed_index, entries) if state.feed_index else None
        if self._index:
            self._writes.changed_rows = []
        self._redeclared: dict[str, Redeclaration] = {}
        self._has_inferred = False
        if not state.is_archived:
            for lineage in self._reads.lineages() + self._writes.lineages():
                archive.adopt(lineage)
            self._recover_feeds()
            state.is_archived = True

    @property
    def is_empty(self) -> bool:
        return not (self._state.read_edges.count or self._state.write_edges.count)

    def deciders_under(self, parent: str) -> list[tuple[int, str]]:
        """Returns the time and id of each side's deciding run, where that has this parent."""
        sides = self._state.reads, self._state.writes
        return [side.decider for side in sides if side.decider and parent in side.parents]

    def count(self, run_rows: RunRows) -> None:
        """Counts a run that is new, or that shows all that it did before."""
        if run_rows.sides[READS]:
            self._reads.count(run_rows, self._archive)
        if run_rows.sides[WRITES]:
            self._writes.count(run_rows, self._archive)

    def may_hold(self, lineage: RunLineage) -> bool:
        """Whether the run may be among those that count. False is certain, and True is not."""
        return any(
            lineage.names(kind) and side.may_hold(lineage) for kind, side in enumerate((self._reads, self._writes))
        )

    def recount(self) -> None:
        """Counts both sides again from the archive."""
        self._reads.recount(self._archive)
        self._writes.recount(self._archive)

    def declared_layers(self, method: str, outputs: list[Name]) -> dict[Name, bytes]:
        return {name: layer for name in outputs if (layer := self._write_edges.get(name).declared_columns.get(method))}

    def declared_methods(self) -> set[str]:
        sides = self._read_edges, self._write_edges
        return {method for side in sides for _, edge in side.table.scan() for method in edge.declared}

    def declare(self, method: str, change: Redeclaration) -> None:
        """Notes a change in what one method declares."""
        self._redeclared[method] = change
        self._reads.touched.update(change.times[READS])
        self._writes.touched.update(change.times[WRITES])

    def retire(self, time: int) -> None:
        """Drops the runs and declarations up to that time."""
        self.retired = time
        for side, edges in (self._reads, self._read_edges), (self._writes, self._write_edges):
            side.retire(time)
            side.touched.update(edges.declared_until(time))

    def rest_on(self, run_rows: RunRows) -> bool:
        """Whether all that is published comes from this one run."""
        is_all = self._reads.holds_only(run_rows.reads) and self._writes.holds_only(run_rows.writes)
        return is_all and not (self._read_edges.has_declared() or self._write_edges.has_declared())

    def publish(self) -> None:
        """Adds the records of the edges that changed to the outputs, and saves the entry."""
        self._has_inferred = self._writes.has(INFERRED_READ)
        self._reads.touched |= self._writes.inferred_reads
        joined, left, reads = self._publish_reads()
        count = self._state.read_edges.observed_count
        feeds = Feeds(self._reads, self._writes, count, self._read_edges.is_observed, self.work)
        touched, index = self._writes.touched, self._index
        if index:
            for key in self._writes.changed_rows or ():
                if key[0] in LINKS:
                    index.link(key, self._writes.newest(key) is not None)
        published = self._publish_writes(sorted(touched), feeds)
        is_small = self._state.write_edges.count <= MOST_UNINDEXED
        others: Iterable[Name] = ()
        if index and not is_small:
            reached = {output for bundle in self._writes.thinned_bundles for output in index.in_bundle(bundle)}
            if joined or left:
                reached |= index.reached(joined, left, count, reads if len(reads) == count else None)
            others = sorted(reached - touched)
        elif index or self._writes.thinned_bundles or self._other_writes_may_change(joined, left, published):
            others = [name for name in self._write_edges.datasets() if name not in touched]
            if index:
                index.table.clear()
                self._index = self._state.feed_index = None
            elif len(others) > MOST_UNINDEXED:
                self._start_index(published)
        self._refeed(others, feeds)
        self._read_edges.check_limit()
        self._write_edges.check_limit()
        tables = [
            *self._reads.stored_tables(),
            *self._writes.stored_tables(),
            *self._read_edges.stored_tables(),
            *self._write_edges.stored_tables(),
        ]
        if self._index:
            tables.append(self._index.table)
        save_entry(self._entries, _KEY, self._state, tables, expires=False)

    def _recover_feeds(self) -> None:
        """Works out the `fed_by` that is published, for a change's `before`. State format 1 did not keep it."""
        count, table = self._state.read_edges.observed_count, self._write_edges.table
        feeds = Feeds(self._reads, self._writes, count, self._read_edges.is_observed, WorkMeter())
        with suppress(TooLargeError):
            for dataset, edge in [item for item in table.scan() if 0 < item[1].fed_size < count]:
                table.put(dataset, replace(edge, fed_by=feeds.of(dataset).listed))

    def _publish_reads(self) -> tuple[list[Name], list[Name], list[Name]]:
        """Publishes the read edges that may have changed.

        Returns the datasets among them that became observed reads, those that stopped being so, and all that are
        observed.
        """
        joined: list[Name] = []
        left: list[Name] = []
        reads: list[Name] = []
        for dataset in sorted(self._reads.touched):
            before = self._read_edges.get(dataset)
            if cited := self._reads.newest((READS, *dataset, "", "")):
                reads.append(dataset)
            if before.observed != (cited is not None):
                (joined if cited else left).append(dataset)
            self._read_edges.update(dataset, before, cited, self._declarations(READS, dataset, before))
        return joined, left, reads

    def _publish_writes(self, datasets: Iterable[Name], feeds: Feeds) -> dict[Name, FedBy]:
        """Publishes the write edges to these datasets. Returns the `fed_by` of the observed ones."""
        published = {}
        for dataset in datasets:
            before = self._write_edges.get(dataset)
            fed, columns = UNFED, b""
            if cited := self._writes.newest((WRITES, *dataset, "", "")):
                fed, columns = feeds.of(dataset), self._columns(dataset)
                published[dataset] = fed
            self._write_edges.update(dataset, before, cited, self._declarations(WRITES, dataset, before), fed, columns)
            if self._index:
                self._index.note_edge(dataset, before.fed_size, fed)
        return published

    def _refeed(self, datasets: Iterable[Name], feeds: Feeds) -> None:
        """Publishes again the write edges of which only `fed_by` can have changed."""
        for dataset in datasets:
            if cited := self._writes.newest((WRITES, *dataset, "", "")):
                old, fed = self._write_edges.get(dataset), feeds.of(dataset)
                self._write_edges.update(
                    dataset, old, cited, self._declarations(WRITES, dataset, old), fed, old.columns
                )
                if self._index:
                    self._index.note_edge(dataset, old.fed_size, fed)

    def _start_index(self, published: dict[Name, FedBy]) -> None:
        """Creates the feed index. The write edges that are not among `published` must still be noted in it."""
        self._state.feed_index = root = IndexPage()
        self._index = FeedIndex(root, self._entries)
        self._index.fill(self._writes.row_keys())
        for dataset, fed in published.items():
            self._index.note_edge(dataset, 0, fed)

    def _other_writes_may_change(self, joined: list[Name], left: list[Name], published: dict[Name, FedBy]) -> bool:
        """Whether a change in the reads can reach a write edge that this event did not touch.

        While the sides are in step such an edge keeps its feeds. Only "all of the reads" can start or stop being true
        of them, and only if their number is the old or the new number of reads.
        """
        if not (joined or left):
            return False
        if not (self._was_in_step and in_step(self._state.reads, self._state.writes)):
            return True
        count, sizes = self._state.read_edges.observed_count, self._state.write_edges.fed_sizes
        read_counts = {count - len(joined) + len(left)} ^ {count}
        published_sizes = [fed.size for fed in published.values()]
        return any(sizes.get(count, 0) > published_sizes.count(count) for count in read_counts)

    def _declarations(self, side: int, dataset: Name, before: PublishedEdge) -> EdgeDeclarations:
        """Returns the declarations and the inference of one edge, after this event."""
        changes = {method: change for method, change in self._redeclared.items() if dataset in change.times[side]}
        inferred = self._inferred(side, dataset) if self._has_inferred else None
        if not (before.declared or inferred or changes):
            return UNDECLARED
        times = before.declared | {method: change.times[side][dataset] for method, change in changes.items()}
        in_force = {name: time for name, time in sorted(times.items()) if time is not None and time > self.retired}
        if side == READS:
            return EdgeDeclarations(in_force, inferred=inferred)
        layers = before.declared_columns | {name: change.layers.get(dataset, b"") for name, change in changes.items()}
        feeds = before.declared_feeds | {name: change.feeds.get(dataset) for name, change in changes.items()}
        return EdgeDeclarations(
            in_force,
            {name: names for name in in_force if (names := feeds.get(name)) is not None},
            {name: layers[name] for name in in_force if layers.get(name)},
            inferred,
        )

    def _inferred(self, side: int, dataset: Name) -> tuple[int, str, list[Name] | None] | None:
        span = about(INFERRED_READ if side == READS else INFERRED_FEED, dataset)
        found = [item for table in self._writes.tables for item in table.items(*span)]
        if not found:
            return None
        time, _, _, reason = max(row for _, row in found)
        return time, reason.decode(), None if side == READS else sorted({key[3:] for key, _ in found})

    def _columns(self, dataset: Name) -> bytes:
        span = about(COLUMNS, dataset)
        rows = [row for table in self._writes.tables for _, row in table.items(*span)]
        layers = {row[3] for row in rows}
        if len(layers) > 1:
            return overlay(((row[:3], row[3]) for row in rows), self.work)
        return layers.pop() if layers else b""
