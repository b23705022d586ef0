"""The steps that lead on from a column.

A *flow* is one step through a job, from a column of an input to a column of an output. Where the job's lineage
cannot say, the flow is a *gap*: it starts at any column, and ends at a column that the lineage leaves out, or at the
whole output.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamlineage.elements.parts import Neighbour, Node
from streamlineage.elements.qualities import GAP, UNTOUCHED, Qualities
from streamlineage.graph.column_names import ColumnSpellings
from streamlineage.graph.identity import Identity
from streamlineage.graph.results import WalkOptions
from streamlineage.graph.tested_columns import TestedColumns, tested_columns
from streamlineage.rules.events.columns import WHOLE_DATASET

Flow = tuple[Neighbour, Neighbour | None, str | None, Qualities]
"""The edge to a job, the edge on from it if the data goes further, the column there, and how the value travels."""


class _Write(NamedTuple):
    """One of a job's outputs, with its column lineage turned round."""

    neighbour: Neighbour
    uses: dict[Node, dict[str, list[tuple[str, Qualities]]]]
    """By an input and its column, the output columns that are made from that."""
    uncovered: Sequence[str | None]
    """The output's columns of which the lineage says nothing. None stands for all."""


class _Reads(NamedTuple):
    """One job's reads of one dataset."""

    by_edges: list[Neighbour]
    by_lineage: dict[Node, Neighbour]
    """By the name that its column lineage cites."""


class Flows:
    """Finds the flows out of a column, or into it. It caches, so make one for each query."""

    def __init__(self, query: WalkOptions, identity: Identity, columns: ColumnSpellings) -> None:
        self._query, self._identity, self._columns = query, identity, columns
        self._readers: dict[Node, dict[Node, _Reads]] = {}
        self._writes: dict[Node, list[_Write]] = {}
        self._tests: dict[Node, dict[Node, TestedColumns]] = {}
        self._into: dict[Node, dict[str | None, list[Flow]]] = {}

    def of(self, dataset: Node, column: str | None) -> list[Flow]:
        """The flows from a column, or into it, as the query goes. Those of one job stand together."""
        wanted = None if column is None or column == WHOLE_DATASET else self._columns.bearing_on(dataset, column)
        if self._query.downstream:
            return self._out_of(dataset, wanted)
        if (table := self._into.get(dataset)) is None:
            table = self._into[dataset] = {}
            for name, flow in self.all_into(dataset):
                table.setdefault(name, []).append(flow)
        flows = [flow for name in ([*wanted, None] if wanted else table) for flow in table.get(name, ())]
        return sorted(flows, key=lambda flow: flow[0].node)

    def all_into(self, dataset: Node) -> Iterator[tuple[str | None, Flow]]:
        """Each flow into a dataset, with the column that it ends at, or None for any."""
        identity, match = self._identity, self._columns.match
        for write in self._neighbours(dataset, False):
            lineage = identity.reader.column_lineage(write.node, write.edge.dataset)
            feeding = [read for read in self._neighbours(write.node, False) if read.edge.feeds(write.edge)]
            reads: dict[Node, list[Neighbour]] = {}
            for name in {source.dataset for sources in lineage.values() for source in sources}:
                edge = identity.read_behind(name, write.edge)
                reads[name] = identity.datasets_of(edge) if self._query.follows(edge) else []
            for output, sources in lineage.items():
                for source in sources:
                    for read in reads[source.dataset]:
                        for spelled in match(read.node, source.column):
                            yield output, (write, read, spelled, source.qualities)
            explained = {read.node for neighbours in reads.values() for read in neighbours}
            uncovered = self._columns.uncovered(dataset, lineage)
            for read in feeding:
                for unexplained in uncovered if read.node in explained else [None]:
                    yield unexplained, (write, read, None, GAP)
            # A rename moves no data, so it hides no source.
            if not feeding and write.edge.operation != "RENAME":
                for unexplained in uncovered:
                    yield unexplained, (write, None, None, GAP)

    def _out_of(self, dataset: Node, wanted: list[str] | None) -> list[Flow]:
        """Returns the flows out of a dataset: its gaps, and those reported for the `wanted` columns, or for all."""
        flows: list[Flow] = []
        for job, (own, cited) in self._readers_of(dataset).items():
            goes_on = False
            for write, uses, uncovered in self._writes_of(job):
                gaps: Sequence[str | None] = [None]
                for name, read in cited.items():
                    if by_column := uses.get(name):
                        goes_on, gaps = True, uncovered
                        for column in wanted or sorted(by_column):
                            for output, qualities in by_column.get(column, ()):
                                flows += [
                                    (read, write, each, qualities) for each in self._columns.match(write.node, output)
                                ]
                if gaps and (feeding := next((read for read in own if read.edge.feeds(write.edge)), None)):
                    goes_on = True
                    flows += [(feeding, write, unexplained, GAP) for unexplained in gaps]
            if own and not goes_on and (qualities := self._use_by(job, dataset, wanted)):
                flows.append((own[0], None, None, qualities))
        return flows

    def _use_by(self, job: Node, dataset: Node, wanted: list[str] | None) -> Qualities:
        """How a reader that passes nothing on depends on a column. It is 0 for a test of other columns."""
        if wanted is None:
            return GAP
        if (tests := self._tests.get(dataset)) is None:
            ends = (reader for reader in self._readers_of(dataset) if not self._writes_of(reader))
            tests = self._tests[dataset] = tested_columns(self._identity, dataset, ends, self._columns.of(dataset))
        if (tested := tests.get(job)) is None:
            return GAP
        names = {name.casefold() for name in wanted}
        if names & tested.certain:
            return UNTOUCHED
        return 0 if tested.is_whole and not names & tested.possible else GAP

    def _readers_of(self, dataset: Node) -> dict[Node, _Reads]:
        if (by_job := self._readers.get(dataset)) is None:
            by_job = self._readers[dataset] = {}
            for read in self._neighbours(dataset, True):
                by_job.setdefault(read.node, _Reads([], {})).by_edges.append(read)
            for read in self._identity.cited_reads(dataset):
                if self._query.follows(read.edge):
                    by_job.setdefault(read.node, _Reads([], {})).by_lineage[read.edge.dataset] = read
        return by_job

    def _writes_of(self, job: Node) -> list[_Write]:
        if (writes := self._writes.get(job)) is None:
            writes = self._writes[job] = []
            for neighbour in self._neighbours(job, True):
                lineage = self._identity.reader.column_lineage(job, neighbour.edge.dataset)
                writes.append(write := _Write(neighbour, {}, self._columns.uncovered(neighbour.node, lineage)))
                for output, sources in lineage.items():
                    for source in sources:
                        by_column = write.uses.setdefault(source.dataset, {})
                        by_column.setdefault(source.column, []).append((output, source.qualities))
        return writes

    def _neighbours(self, node: Node, downstream: bool) -> list[Neighbour]:
        query = self._query
        neighbours = query.neighbours(node, downstream)
        return (
            neighbours
            if query.active_since is None
            else [neighbour for neighbour in neighbours if query.follows(neighbour.edge)]
        )
