"""The steps that lead on from a column.

A *flow* is one step through a job, from a column of an input to a column of an output. Where the job's lineage
cannot say, the flow is a *gap*: it starts at any column, and ends at a column that the lineage leaves out, or at the
whole output.

Most datasets have one name and tidy columns, and are met once. Their flows are read straight from the store. The rest
get a table of all their flows, which gives the same answers.
"""

from collections.abc import Iterable, Iterator

from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Hop, Link, Node
from streamlineage.graph.qualities import GAP, Qualities
from streamlineage.graph.results import Query
from streamlineage.graph.spellings import Spellings
from streamlineage.graph.store import Store
from streamlineage.graph.vertices import KEPT_SORTED, NO_LINEAGE, NOTHING, Leg, Vertex, Write, as_hops, in_order
from streamlineage.rules.events.columns import WHOLE_DATASET

Flow = tuple[Vertex, Link, bool, Leg | None, str | None, Qualities]
"""The parts of the leg to a job, the leg on from it if the data goes further, the column there, and the qualities."""
_Table = dict[str | None, list[Flow]]
_Wanted = tuple[str, ...] | None
"""The columns whose reported flows are needed. None for all."""


class Flows:
    """Make one for a query."""

    def __init__(self, query: Query, store: Store, identity: Identity, spellings: Spellings) -> None:
        self._query, self._store, self._identity, self._spellings = query, store, identity, spellings
        self._as_stored = query.active_since is None and not spellings.is_assuming
        """Whether a vertex's own summaries hold for this query."""
        self._met: set[Vertex] = set()
        self._tables: dict[Vertex, _Table] = {}
        self._writes: dict[Vertex, tuple[Write, ...]] = {}

    def of(self, dataset: Vertex, column: str | None) -> list[Flow]:
        spellings = self._spellings
        if column is None or column == WHOLE_DATASET:
            return [flow for flows in self._whole_table(dataset).values() for flow in flows]
        # At a second meeting, the whole table is the cheaper way.
        if is_first := dataset not in self._met:
            self._met.add(dataset)
            if (dataset.plain_columns and self._as_stored) or spellings.is_plain(dataset):
                flows = self._out_of(dataset, column) if self._query.downstream else self._into(dataset, column)
                if flows is not None:
                    return flows
        if column in spellings.tidy(dataset):
            table = self._table(dataset, (column, WHOLE_DATASET)) if is_first else self._whole_table(dataset)
            return [flow for name in (column, WHOLE_DATASET, None) for flow in table.get(name, ())]
        table = self._whole_table(dataset)
        return [flow for name in table if spellings.bears_on(dataset.name, name, column) for flow in table[name]]

    def _whole_table(self, dataset: Vertex) -> _Table:
        if dataset not in self._tables:
            self._tables[dataset] = self._table(dataset, None)
        return self._tables[dataset]

    def _table(self, dataset: Vertex, wanted: _Wanted) -> _Table:
        table: _Table = {}
        for name, flow in (self._all_out_of if self._query.downstream else self.all_into)(dataset.name, wanted):
            table.setdefault(name, []).append(flow)
        return table

    def _out_of(self, dataset: Vertex, column: str) -> list[Flow] | None:
        """None if spellings differ after all, or if lineage cites the dataset where no edge does."""
        if WHOLE_DATASET in dataset.uses:
            return None
        uses, citations = dataset.uses.get(column, NOTHING), 0
        flows: list[Flow] = []
        for job, edge in self._edges(dataset.out_of):
            goes_on, only = False, job.only_write
            if only is not None and only.covered == only.vertex.plain_columns and self._as_stored:
                writes: tuple[Write, ...] = (only,)
            else:
                writes = self._writes.get(job) or self._writes_of(job)
            for write in writes:
                gaps = write.uncovered
                if outputs := uses.get(write.lineage):
                    if not write.covered:
                        return None
                    goes_on = True
                    citations += 1
                    for output, qualities in outputs:
                        flows.append((job, edge, False, write, output, qualities))
                elif write.lineage in dataset.cited_by:
                    goes_on = True
                else:
                    gaps = [None]
                if gaps and edge.feeds(write.edge):
                    goes_on = True
                    for unexplained in gaps:
                        flows.append((job, edge, False, write, unexplained, GAP))
            if not goes_on:
                flows.append((job, edge, False, None, None, GAP))
        return flows if citations == len(uses) else None

    def _into(self, dataset: Vertex, column: str) -> list[Flow] | None:
        """None if spellings differ after all, or if a writer's lineage and its reads do not plainly agree."""
        query, tidy, as_stored = self._query, self._spellings.tidy, self._as_stored
        flows: list[Flow] = []
        for job, edge in self._edges(dataset.into):
            reads, only = query.exits(job, False), job.only_write
            lineage = job.lineage.get(dataset, NO_LINEAGE) if only is None else only.lineage
            if not isinstance(reads, dict) or (sources := lineage.get(column)) is None:
                return None
            unused = reads.copy()
            for source in sources + lineage[WHOLE_DATASET] if WHOLE_DATASET in lineage else sources:
                read = unused.pop(cited := source.dataset, None) or reads.get(cited)
                if read is None or not ((cited.plain_columns and as_stored) or tidy(cited)):
                    return None
                if as_stored or query.follows(read):
                    flows.append((job, edge, False, Leg(cited, read), source.column, source.qualities))
            for other, read in unused.items():
                if lineage not in other.cited_by and query.follows(read) and read.feeds(edge):
                    if not self._identity.has_one_name(other.name):
                        return None
                    flows.append((job, edge, False, Leg(other, read), None, GAP))
        return flows

    def _all_out_of(self, dataset: Node, wanted: _Wanted) -> Iterator[tuple[str | None, Flow]]:
        """Each with the column that it starts at, or None for any."""
        cited = {name: self._store.columns_used(name) for name in self._identity.history(dataset)}
        for reader, (own, names) in self._readers(dataset).items():
            job, goes_on = self._store.at(reader), False
            for write in self._writes.get(job) or self._writes_of(job):
                used = False
                for name, read in names.items():
                    for column in cited[name].get(write.lineage, ()):
                        used = goes_on = True
                        if wanted and column not in wanted:
                            continue
                        for output, qualities in self._store.at(name).uses[column][write.lineage]:
                            for spelled in self._spellings.match(write.node, output):
                                yield column, self._flow(read, write, spelled, qualities)
                gaps = write.uncovered if used else [None]
                if gaps and (feeding := next((read for read in own if read.edge.feeds(write.edge)), None)):
                    goes_on = True
                    for unexplained in gaps:
                        yield None, self._flow(feeding, write, unexplained, GAP)
            if own and not goes_on:
                yield None, self._flow(own[0], None, None, GAP)

    def all_into(self, dataset: Node, wanted: _Wanted = None) -> Iterator[tuple[str | None, Flow]]:
        """Each with the column that it ends at, or None for any."""
        for write in self._hops(dataset, False):
            lineage = self._store.lineage(write.node, write.edge.dataset)
            reads: dict[Node, list[Hop]] = {}
            for name in {source.dataset.name for sources in lineage.values() for source in sources}:
                link = self._store.read_behind(name, write.edge)
                reads[name] = self._identity.datasets_of(link) if self._query.follows(link) else []
            for output in sorted(lineage.keys() & wanted if wanted else lineage):
                for source in lineage[output]:
                    for read in reads[source.dataset.name]:
                        for spelled in self._spellings.match(read.node, source.column):
                            yield output, self._flow(write, self._leg(read), spelled, source.qualities)
            explained = {read.node for hops in reads.values() for read in hops}
            uncovered = self._spellings.uncovered(dataset, lineage)
            feeding = [read for read in self._hops(write.node, False) if read.edge.feeds(write.edge)]
            for read in feeding:
                for unexplained in uncovered if read.node in explained else [None]:
                    yield unexplained, self._flow(write, self._leg(read), None, GAP)
            # A rename moves no data, so it hides no source.
            if not feeding and write.edge.operation != "RENAME":
                for unexplained in uncovered:
                    yield unexplained, self._flow(write, None, None, GAP)

    def _readers(self, dataset: Node) -> dict[Node, tuple[list[Hop], dict[Node, Hop]]]:
        """Each job's reads of a dataset: those that edges give, and by name those that its column lineage cites."""
        by_job: dict[Node, tuple[list[Hop], dict[Node, Hop]]] = {}
        for read in self._hops(dataset, True):
            by_job.setdefault(read.node, ([], {}))[0].append(read)
        for read in self._identity.cited_reads(dataset):
            if self._query.follows(read.edge):
                by_job.setdefault(read.node, ([], {}))[1][read.edge.dataset] = read
        return by_job

    def _writes_of(self, job: Vertex) -> tuple[Write, ...]:
        query, spellings, writes = self._query, self._spellings, []
        if isinstance(exits := query.exits(job, True), dict):
            for output, edge in exits.items():
                writes.append(Write(output, edge, False, job.lineage.get(output, NO_LINEAGE)))
        else:
            for hop in exits:
                lineage = self._store.lineage(job.name, hop.edge.dataset)
                writes.append(Write(query.vertex(hop.node), hop.edge, hop.superseded, lineage))
        if query.active_since is not None:
            writes = [write for write in writes if query.follows(write.edge)]
        for write in writes:
            tidy, lineage = spellings.tidy(write.vertex), write.lineage
            write.covered = lineage.covered if tidy and not write.superseded else 0
            if not tidy or len(tidy) != lineage.covered:
                write.uncovered = spellings.uncovered(write.node, lineage)
        found = self._writes[job] = tuple(writes)
        return found

    def _edges(self, edges: dict[Vertex, Link]) -> Iterable[tuple[Vertex, Link]]:
        """One side of a dataset with one name, in order."""
        ordered, query = (edges if len(edges) <= KEPT_SORTED else in_order(edges)).items(), self._query
        return ordered if query.active_since is None else [each for each in ordered if query.follows(each[1])]

    def _hops(self, node: Node, downstream: bool) -> list[Hop]:
        query = self._query
        hops = as_hops(query.exits(query.vertex(node), downstream))
        return hops if query.active_since is None else [hop for hop in hops if query.follows(hop.edge)]

    def _flow(self, to_job: Hop, from_job: Leg | None, column: str | None, qualities: Qualities) -> Flow:
        return self._query.vertex(to_job.node), to_job.edge, to_job.superseded, from_job, column, qualities

    def _leg(self, hop: Hop) -> Leg:
        return Leg(self._query.vertex(hop.node), hop.edge, hop.superseded)
