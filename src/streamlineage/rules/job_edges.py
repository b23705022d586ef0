"""A job's edges during one event: they take in evidence, declarations and retirement, then publish the difference."""

from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output
from streamlineage.rules.archive import Archive
from streamlineage.rules.columns import overlay
from streamlineage.rules.declarations import Redeclaration
from streamlineage.rules.edges import UNCLAIMED, UNFED, Claims, Published, PublishedEdge, PublishedState
from streamlineage.rules.entries import Entries
from streamlineage.rules.evidence import COLUMNS, INFERRED_FEED, INFERRED_READ, READS, WRITES, Evidence, about
from streamlineage.rules.feed_index import LINKS, FeedIndex, IndexNode
from streamlineage.rules.feeds import Fed, Feeds, in_step
from streamlineage.rules.proofs import Proof
from streamlineage.rules.sides import Side, SideState
from streamlineage.rules.tables import save_entry
from streamlineage.rules.work import Work

_KEY = b"edges"
MOST_UNINDEXED = 64
"""With no more write edges than this, looking at them all is cheaper than keeping an index."""


class EdgesState(Struct, array_like=True, gc=False):
    reads: SideState = field(default_factory=SideState)
    writes: SideState = field(default_factory=SideState)
    read_edges: PublishedState = field(default_factory=PublishedState)
    write_edges: PublishedState = field(default_factory=PublishedState)
    feed_index: IndexNode | None = None
    is_archived: bool = False
    """False in state format 1, whose runs are known only by the facts here."""


_decoder = Decoder(EdgesState)


class JobEdges:
    def __init__(
        self, name: Name, entries: Entries, archive: Archive, retired: int, keep: int, now: str, outputs: list[Output]
    ) -> None:
        self._archive = archive
        self._name = name
        self._entries = entries
        self.retired = retired
        self._state = state = entries.load(_KEY, _decoder) or EdgesState()
        self._was_in_step = in_step(state.reads, state.writes)
        self.work = work = Work()
        self._reads = Side(state.reads, READS, keep, entries, work)
        self._writes = Side(state.writes, WRITES, keep, entries, work)
        self._read_edges = Published(state.read_edges, READS, name, entries, now, outputs, work)
        self._write_edges = Published(state.write_edges, WRITES, name, entries, now, outputs, work)
        self._index = FeedIndex(state.feed_index, entries) if state.feed_index else None
        if self._index:
            self._writes.changed_facts = []
        self._redeclared: dict[str, Redeclaration] = {}
        self._has_inferred = False
        if not state.is_archived:
            for proof in self._reads.proofs() + self._writes.proofs():
                archive.adopt(proof)
            state.is_archived = True

    @property
    def is_empty(self) -> bool:
        return not (self._state.read_edges.count or self._state.write_edges.count)

    def deciders_under(self, parent: str) -> list[tuple[int, str]]:
        sides = self._state.reads, self._state.writes
        return [side.decider for side in sides if side.decider and parent in side.parents]

    def count(self, evidence: Evidence) -> None:
        if evidence.sides[READS]:
            self._reads.count(evidence, self._archive)
        if evidence.sides[WRITES]:
            self._writes.count(evidence, self._archive)

    def may_hold(self, proof: Proof) -> bool:
        """False only for a run that surely does not count."""
        return any(proof.names(kind) and side.may_hold(proof) for kind, side in enumerate((self._reads, self._writes)))

    def recount(self) -> None:
        self._reads.recount(self._archive)
        self._writes.recount(self._archive)

    def declared_layers(self, method: str, outputs: list[Name]) -> dict[Name, bytes]:
        return {name: layer for name in outputs if (layer := self._write_edges.get(name).declared_columns.get(method))}

    def declared_methods(self) -> set[str]:
        sides = self._read_edges, self._write_edges
        return {method for side in sides for _, edge in side.table.scan() for method in edge.declared}

    def declare(self, method: str, change: Redeclaration) -> None:
        self._redeclared[method] = change
        self._reads.touched.update(change.times[READS])
        self._writes.touched.update(change.times[WRITES])

    def retire(self, time: int) -> None:
        self.retired = time
        for side, edges in (self._reads, self._read_edges), (self._writes, self._write_edges):
            side.retire(time)
            side.touched.update(edges.declared_until(time))

    def rest_on(self, evidence: Evidence) -> bool:
        """Whether what is published comes from this run and nothing else."""
        is_all = self._reads.holds_only(evidence.reads) and self._writes.holds_only(evidence.writes)
        return is_all and not (self._read_edges.has_declared() or self._write_edges.has_declared())

    def publish(self) -> None:
        self._has_inferred = self._writes.has(INFERRED_READ)
        self._reads.touched |= self._writes.inferred_reads
        joined, left, reads = self._publish_reads()
        count = self._state.read_edges.observed_count
        feeds = Feeds(self._reads, self._writes, count, self._read_edges.is_observed, self.work)
        touched, index = self._writes.touched, self._index
        if index:
            for key in self._writes.changed_facts or ():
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

    def _publish_reads(self) -> tuple[list[Name], list[Name], list[Name]]:
        """Of the touched datasets: those that joined the observed reads, those that left, and all that are there."""
        joined: list[Name] = []
        left: list[Name] = []
        reads: list[Name] = []
        for dataset in sorted(self._reads.touched):
            before = self._read_edges.get(dataset)
            if cited := self._reads.newest((READS, *dataset, "", "")):
                reads.append(dataset)
            if before.observed != (cited is not None):
                (joined if cited else left).append(dataset)
            self._read_edges.update(dataset, before, cited, self._claims(READS, dataset, before))
        return joined, left, reads

    def _publish_writes(self, datasets: Iterable[Name], feeds: Feeds) -> dict[Name, Fed]:
        """Returns the feeds of the observed ones."""
        published = {}
        for dataset in datasets:
            before = self._write_edges.get(dataset)
            fed, columns = UNFED, b""
            if cited := self._writes.newest((WRITES, *dataset, "", "")):
                fed, columns = feeds.of(dataset), self._columns(dataset)
                published[dataset] = fed
            self._write_edges.update(dataset, before, cited, self._claims(WRITES, dataset, before), fed, columns)
            if self._index:
                self._index.note_edge(dataset, before.fed_size, fed)
        return published

    def _refeed(self, datasets: Iterable[Name], feeds: Feeds) -> None:
        """For write edges of which nothing but the feeds can have changed."""
        for dataset in datasets:
            if cited := self._writes.newest((WRITES, *dataset, "", "")):
                old, fed = self._write_edges.get(dataset), feeds.of(dataset)
                self._write_edges.update(dataset, old, cited, self._claims(WRITES, dataset, old), fed, old.columns)
                if self._index:
                    self._index.note_edge(dataset, old.fed_size, fed)

    def _start_index(self, published: dict[Name, Fed]) -> None:
        """The edges that are not among `published` must still be noted."""
        self._state.feed_index = root = IndexNode()
        self._index = FeedIndex(root, self._entries)
        self._index.fill(self._writes.fact_keys())
        for dataset, fed in published.items():
            self._index.note_edge(dataset, 0, fed)

    def _other_writes_may_change(self, joined: list[Name], left: list[Name], published: dict[Name, Fed]) -> bool:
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

    def _claims(self, side: int, dataset: Name, before: PublishedEdge) -> Claims:
        changes = {method: change for method, change in self._redeclared.items() if dataset in change.times[side]}
        inferred = self._inferred(side, dataset) if self._has_inferred else None
        if not (before.declared or inferred or changes):
            return UNCLAIMED
        times = before.declared | {method: change.times[side][dataset] for method, change in changes.items()}
        standing = {name: time for name, time in sorted(times.items()) if time is not None and time > self.retired}
        if side == READS:
            return Claims(standing, inferred=inferred)
        layers = before.declared_columns | {name: change.layers.get(dataset, b"") for name, change in changes.items()}
        feeds = before.declared_feeds | {name: change.feeds.get(dataset) for name, change in changes.items()}
        return Claims(
            standing,
            {name: names for name in standing if (names := feeds.get(name)) is not None},
            {name: layers[name] for name in standing if layers.get(name)},
            inferred,
        )

    def _inferred(self, side: int, dataset: Name) -> tuple[int, str, list[Name] | None] | None:
        span = about(INFERRED_READ if side == READS else INFERRED_FEED, dataset)
        found = [item for table in self._writes.tables for item in table.items(*span)]
        if not found:
            return None
        time, _, _, reason = max(fact for _, fact in found)
        return time, reason.decode(), None if side == READS else sorted({key[3:] for key, _ in found})

    def _columns(self, dataset: Name) -> bytes:
        span = about(COLUMNS, dataset)
        facts = [fact for table in self._writes.tables for _, fact in table.items(*span)]
        layers = {fact[3] for fact in facts}
        if len(layers) > 1:
            return overlay(((fact[:3], fact[3]) for fact in facts), self.work)
        return layers.pop() if layers else b""
