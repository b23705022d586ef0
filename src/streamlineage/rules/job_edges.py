"""A job's edges during one event: they take in evidence, declarations and retirement, then publish the difference."""

from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output
from streamlineage.rules.columns import overlay
from streamlineage.rules.declarations import Redeclared
from streamlineage.rules.edges import UNFED, Published, PublishedEdge, PublishedState
from streamlineage.rules.entries import Entries
from streamlineage.rules.evidence import COLUMNS, READS, WRITES, Evidence, about
from streamlineage.rules.families import Family
from streamlineage.rules.feeds import Feeds, in_step
from streamlineage.rules.sides import Side, SideState
from streamlineage.rules.tables import save_entry

_KEY = b"edges"


class EdgesState(Struct, array_like=True, gc=False):
    reads: SideState = field(default_factory=SideState)
    writes: SideState = field(default_factory=SideState)
    read_edges: PublishedState = field(default_factory=PublishedState)
    write_edges: PublishedState = field(default_factory=PublishedState)


_decoder = Decoder(EdgesState)


class JobEdges:
    def __init__(self, name: Name, entries: Entries, retired: int, keep: int, now: str, outputs: list[Output]) -> None:
        self._name = name
        self._entries = entries
        self._retired = retired
        self._state = state = entries.load(_KEY, _decoder) or EdgesState()
        self._was_in_step = in_step(state.reads, state.writes)
        self._reads = Side(state.reads, READS, keep, entries)
        self._writes = Side(state.writes, WRITES, keep, entries)
        self._read_edges = Published(state.read_edges, READS, name, entries, now, outputs)
        self._write_edges = Published(state.write_edges, WRITES, name, entries, now, outputs)
        self._method = ""
        self._redeclared: tuple[Redeclared, Redeclared] = ({}, {})
        self._layers: dict[Name, bytes] = {}

    def count(self, evidence: Evidence, families: dict[str, Family]) -> None:
        if evidence.reads.keys:
            self._reads.count(evidence, evidence.reads, families, self._retired)
        if evidence.writes.keys:
            self._writes.count(evidence, evidence.writes, families, self._retired)
        for family in families.values():
            family.add(evidence)

    def declare(self, method: str, redeclared: tuple[Redeclared, Redeclared], layers: dict[Name, bytes]) -> None:
        self._method, self._redeclared, self._layers = method, redeclared, layers
        self._reads.touched.update(redeclared[READS])
        self._writes.touched.update(redeclared[WRITES])

    def retire(self, time: int) -> None:
        self._retired = time
        self._reads.retire(time)
        self._writes.retire(time)

    def rest_on(self, evidence: Evidence) -> bool:
        """Whether what is published comes from this run and nothing else."""
        is_all = self._reads.holds_only(evidence.reads) and self._writes.holds_only(evidence.writes)
        return is_all and not (self._read_edges.has_declared() or self._write_edges.has_declared())

    def publish(self) -> None:
        for side, edges in (self._reads, self._read_edges), (self._writes, self._write_edges):
            if side.all_touched:
                side.touched.update(edges.datasets())
        count_before = self._state.read_edges.observed_count
        reads_changed = self._publish_reads()
        count = self._state.read_edges.observed_count
        all_current = in_step(self._state.reads, self._state.writes)
        feeds = Feeds(self._writes, count, all_current, self._read_edges.is_observed)
        fed_sizes = self._publish_writes(sorted(self._writes.touched), feeds)
        if reads_changed and self._other_writes_may_change(all_current, {count_before} ^ {count}, fed_sizes):
            self._publish_writes(
                [name for name in self._write_edges.datasets() if name not in self._writes.touched], feeds
            )
        self._read_edges.check_limit()
        self._write_edges.check_limit()
        tables = [
            *self._reads.stored_tables(),
            *self._writes.stored_tables(),
            self._read_edges.table,
            self._write_edges.table,
        ]
        save_entry(self._entries, _KEY, self._state, tables, expires=False)

    def _publish_reads(self) -> bool:
        """True if a dataset joined or left the observed reads."""
        changed = False
        for dataset in sorted(self._reads.touched):
            before = self._read_edges.get(dataset)
            cited = self._reads.newest((READS, *dataset, "", ""))
            changed |= before.observed != (cited is not None)
            self._read_edges.update(dataset, before, cited, self._declared(READS, dataset, before.declared))
        return changed

    def _publish_writes(self, datasets: Iterable[Name], feeds: Feeds) -> list[int]:
        """Returns how many reads feed each of the observed ones."""
        fed_sizes = []
        for dataset in datasets:
            before = self._write_edges.get(dataset)
            declared = self._declared(WRITES, dataset, before.declared)
            layers = self._declared_columns(dataset, before, declared) if declared else {}
            if cited := self._writes.newest((WRITES, *dataset, "", "")):
                fed = feeds.of(dataset)
                fed_sizes.append(fed.size)
                self._write_edges.update(dataset, before, cited, declared, fed, self._columns(dataset), layers)
            else:
                self._write_edges.update(dataset, before, None, declared, UNFED, b"", layers)
        return fed_sizes

    def _other_writes_may_change(self, all_current: bool, read_counts: set[int], published_sizes: list[int]) -> bool:
        """Whether a change in the reads can reach a write edge that this event did not touch.

        While the sides are in step such an edge keeps its feeds. Only "all of the reads" can start or stop being true
        of them, and only if their number is the old or the new number of reads.
        """
        if not (all_current and self._was_in_step):
            return True
        sizes = self._state.write_edges.fed_sizes
        return any(sizes.get(count, 0) > published_sizes.count(count) for count in read_counts)

    def _declared(self, side: int, dataset: Name, before: dict[str, int]) -> dict[str, int]:
        redeclared = self._redeclared[side]
        if not before and dataset not in redeclared:
            return before
        times = {**before, self._method: redeclared[dataset]} if dataset in redeclared else before
        return {method: time for method, time in sorted(times.items()) if time is not None and time > self._retired}

    def _declared_columns(self, dataset: Name, before: PublishedEdge, declared: dict[str, int]) -> dict[str, bytes]:
        """A method's lineage is replaced along with its edge, and at equal times joined."""
        layers, method = before.declared_columns, self._method
        if (time := self._redeclared[WRITES].get(dataset)) is not None:
            same_time = layers.get(method, b"") if before.declared.get(method) == time else b""
            layers = layers | {method: overlay([(0, same_time), (0, self._layers.get(dataset, b""))])}
        return {method: layers[method] for method in declared if layers.get(method)}

    def _columns(self, dataset: Name) -> bytes:
        span = about(COLUMNS, dataset)
        facts = [fact for table in self._writes.tables for _, fact in table.items(*span)]
        layers = {fact[3] for fact in facts}
        if len(layers) > 1:
            return overlay((fact[:3], fact[3]) for fact in facts)
        return layers.pop() if layers else b""
