"""The steps that lead on from a column.

A *flow* is one step through a job, from a column of an input to a column of an output. Where the job's lineage
cannot say, the flow is a *gap*: it starts at any column, and ends at a column that the lineage leaves out, or at the
whole output.

Most datasets have one name and tidy columns, and are met once. Their flows are read straight from the store. The rest
get a table of all their flows, which gives the same answers.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap

from msgspec.structs import astuple

from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Hop, Link, Node, as_hops
from streamlineage.graph.qualities import GAP, Qualities
from streamlineage.graph.results import Query
from streamlineage.graph.spellings import Spellings
from streamlineage.graph.store import KEPT_SORTED, NO_LINEAGE, Lineage, Store
from streamlineage.rules.columns import WHOLE_DATASET

Flow = tuple[Node, Link, bool, Hop | None, str | None, Qualities]
"""The parts of the hop to a job, the hop on from it if the data goes further, the column there, and the qualities."""


def _flow(to_job: Hop, from_job: Hop | None, column: str | None, qualities: Qualities) -> Flow:
    return to_job.node, to_job.edge, to_job.superseded, from_job, column, qualities


class _Write(Hop, gc=False):
    lineage: Lineage = NO_LINEAGE
    uncovered: Sequence[str | None] = ()
    is_plain: bool = False
    """The output has tidy columns, and is the incarnation that the edge dates from."""


class Flows:
    """Make one for a query."""

    def __init__(self, query: Query, store: Store, identity: Identity, spellings: Spellings) -> None:
        self._query, self._store, self._identity, self._spellings = query, store, identity, spellings
        self._tables: dict[Node, dict[str | None, list[Flow]]] = {}
        self._writes: dict[Node, tuple[_Write, ...]] = {}

    def of(self, dataset: Node, column: str | None) -> list[Flow]:
        downstream = self._query.downstream
        if dataset in self._spellings.plain and column is not None and column != WHOLE_DATASET:
            # At a second meeting, the table is the cheaper way.
            self._spellings.plain.remove(dataset)
            if (flows := self._out_of(dataset, column) if downstream else self._into(dataset, column)) is not None:
                return flows
        if (table := self._tables.get(dataset)) is None:
            table = self._tables[dataset] = {}
            for name, flow in self._all_out_of(dataset) if downstream else self.all_into(dataset):
                table.setdefault(name, []).append(flow)
        if column is None or column == WHOLE_DATASET:
            return [flow for flows in table.values() for flow in flows]
        if column in self._spellings.tidy(dataset):
            return [flow for name in (column, WHOLE_DATASET, None) for flow in table.get(name, ())]
        return [flow for name in table if self._spellings.bears_on(dataset, name, column) for flow in table[name]]

    def _out_of(self, dataset: Node, column: str) -> list[Flow] | None:
        """None if spellings differ after all, or if lineage cites the dataset where no edge does."""
        store, writes_of, citations = self._store, self._writes.get, 0
        by_column = store.uses.get(dataset, {})
        if WHOLE_DATASET in by_column:
            return None
        uses = by_column.get(column, {})
        flows: list[Flow] = []
        for job, edge in self._edges(store.out_of, dataset):
            goes_on = False
            for write in writes_of(job) or self._writes_of(job):
                gaps = write.uncovered
                if outputs := uses.get(write.lineage):
                    if not write.is_plain:
                        return None
                    goes_on = True
                    citations += 1
                    for output, qualities in outputs:
                        flows.append((job, edge, False, write, output, qualities))
                elif write.lineage in store.cited_by.get(dataset, ()):
                    goes_on = True
                else:
                    gaps = [None]
                if gaps and edge.feeds(write.edge):
                    goes_on = True
                    flows += [(job, edge, False, write, unexplained, GAP) for unexplained in gaps]
            if not goes_on:
                flows.append((job, edge, False, None, None, GAP))
        return flows if citations == len(uses) else None

    def _into(self, dataset: Node, column: str) -> list[Flow] | None:
        """None if spellings differ after all, or if a writer's lineage and its reads do not plainly agree."""
        store, query, tidy = self._store, self._query, self._spellings.tidy
        flows: list[Flow] = []
        for job, edge in self._edges(store.into, dataset):
            reads, lineage = query.exits(job, False), store.lineage.get((job, dataset), NO_LINEAGE)
            if not isinstance(reads, dict) or column not in lineage:
                return None
            unused = dict(reads)
            for source in lineage[column] + lineage.get(WHOLE_DATASET, ()):
                if (read := reads.get(name := source.dataset)) is None or not tidy(name):
                    return None
                unused.pop(name, None)
                if query.active_since is None or query.follows(read):
                    flows.append((job, edge, False, Hop(name, read), source.column, source.qualities))
            for name, read in unused.items():
                if lineage not in store.cited_by.get(name, ()) and query.follows(read) and read.feeds(edge):
                    if not self._identity.has_one_name(name):
                        return None
                    flows.append((job, edge, False, Hop(name, read), None, GAP))
        return flows

    def _all_out_of(self, dataset: Node) -> Iterator[tuple[str | None, Flow]]:
        """Each with the column that it starts at, or None for any."""
        cited = {name: self._store.columns_used(name) for name in self._identity.history(dataset)}
        for job, (own, names) in self._readers(dataset).items():
            goes_on = False
            for write in self._writes.get(job) or self._writes_of(job):
                used = False
                for name, read in names.items():
                    for column in cited[name].get(write.lineage, ()):
                        used = goes_on = True
                        for output, qualities in self._store.uses[name][column][write.lineage]:
                            for spelled in self._spellings.match(write.node, output):
                                yield column, _flow(read, write, spelled, qualities)
                gaps = write.uncovered if used else [None]
                if gaps and (feeding := next((read for read in own if read.edge.feeds(write.edge)), None)):
                    goes_on = True
                    for unexplained in gaps:
                        yield None, _flow(feeding, write, unexplained, GAP)
            if own and not goes_on:
                yield None, _flow(own[0], None, None, GAP)

    def all_into(self, dataset: Node) -> Iterator[tuple[str | None, Flow]]:
        """Each with the column that it ends at, or None for any."""
        for write in self._hops(dataset, False):
            lineage = self._store.lineage.get((write.node, write.edge.dataset), NO_LINEAGE)
            reads: dict[Node, list[Hop]] = {}
            for name in {source.dataset for sources in lineage.values() for source in sources}:
                link = self._store.read_behind(name, write.edge)
                reads[name] = self._identity.datasets_of(link) if self._query.follows(link) else []
            for output in sorted(lineage):
                for source in lineage[output]:
                    for read in reads[source.dataset]:
                        for spelled in self._spellings.match(read.node, source.column):
                            yield output, _flow(write, read, spelled, source.qualities)
            explained = {read.node for hops in reads.values() for read in hops}
            uncovered = self._spellings.uncovered(dataset, lineage)
            feeding = [read for read in self._hops(write.node, False) if read.edge.feeds(write.edge)]
            for read in feeding:
                for unexplained in uncovered if read.node in explained else [None]:
                    yield unexplained, _flow(write, read, None, GAP)
            # A rename moves no data, so it hides no source.
            if not feeding and write.edge.operation != "RENAME":
                for unexplained in uncovered:
                    yield unexplained, _flow(write, None, None, GAP)

    def _readers(self, dataset: Node) -> dict[Node, tuple[list[Hop], dict[Node, Hop]]]:
        """Each job's reads of a dataset: those that edges give, and by name those that its column lineage cites."""
        by_job: dict[Node, tuple[list[Hop], dict[Node, Hop]]] = {}
        for read in self._hops(dataset, True):
            by_job.setdefault(read.node, ([], {}))[0].append(read)
        for read in self._identity.cited_reads(dataset):
            if self._query.follows(read.edge):
                by_job.setdefault(read.node, ([], {}))[1][read.edge.dataset] = read
        return by_job

    def _writes_of(self, job: Node) -> tuple[_Write, ...]:
        query, spellings, writes = self._query, self._spellings, []
        exits = query.exits(job, True)
        for write in starmap(_Write, exits.items() if isinstance(exits, dict) else map(astuple, exits)):
            if query.active_since is None or query.follows(write.edge):
                write.lineage = lineage = self._store.lineage.get((job, write.edge.dataset), NO_LINEAGE)
                tidy = spellings.tidy(write.node)
                write.is_plain = bool(tidy) and not write.superseded
                if not tidy or len(tidy) != len(lineage) - (WHOLE_DATASET in lineage):
                    write.uncovered = spellings.uncovered(write.node, lineage)
                writes.append(write)
        found = self._writes[job] = tuple(writes)
        return found

    def _edges(self, index: dict[Node, dict[Node, Link]], dataset: Node) -> Iterable[tuple[Node, Link]]:
        """Of a dataset with one name, in order."""
        edges, query = index.get(dataset, {}).items(), self._query
        ordered = edges if len(edges) <= KEPT_SORTED else sorted(edges)
        return ordered if query.active_since is None else [each for each in ordered if query.follows(each[1])]

    def _hops(self, node: Node, downstream: bool) -> list[Hop]:
        query = self._query
        hops = as_hops(query.exits(node, downstream))
        return hops if query.active_since is None else [hop for hop in hops if query.follows(hop.edge)]
