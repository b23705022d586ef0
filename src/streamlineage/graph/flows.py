"""The steps that lead on from a column.

A *flow* is one step through a job, from a column of an input to a column of an output. Where the job's lineage
cannot say, the flow is a *gap*: it starts at any column, and ends at a column that the lineage leaves out, or at the
whole output.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from streamlineage.elements.parts import Neighbour, Node
from streamlineage.elements.qualities import GAP, UNTOUCHED, Qualities
from streamlineage.graph.column_names import ColumnSpellings
from streamlineage.graph.identity import Identity
from streamlineage.graph.results import WalkOptions
from streamlineage.graph.tested_columns import TestedColumns, tested_columns
from streamlineage.rules.events.columns import WHOLE_DATASET

Flow = tuple[Neighbour, Neighbour | None, str | None, Qualities]
"""The edge to a job, the edge on from it if the data goes further, the column there, and how the value travels."""


class _Write(Struct, gc=False):
    """One of a job's outputs, with its column lineage turned round."""

    neighbour: Neighbour
    uses: dict[Node, dict[str, list[tuple[str, Qualities]]]]
    """By an input and its column, the output columns that are made from that."""
    uncovered: Sequence[str | None]
    """The output's columns of which the lineage says nothing. None stands for all."""


class _Reads(Struct, gc=False):
    """One job's reads of one dataset."""

    by_edges: list[Neighbour]
    by_lineage: dict[Node, Neighbour]
    """By the name that its column lineage may cite."""


class _Writer(Struct, gc=False):
    """One of a dataset's writes, with what leads to it."""

    neighbour: Neighbour
    sources: dict[str, list[tuple[int, str, Qualities]]]
    """As in ColumnSummary."""
    reads: dict[int, list[Neighbour]]
    """By the number of an input."""
    gaps: list[tuple[Neighbour | None, Sequence[str | None]]]
    """Each read, if there is any, with the columns that it may feed though the lineage does not say so."""


class Flows:
    """Finds the flows out of a column, or into it. It caches, so make one for each query."""

    def __init__(self, query: WalkOptions, identity: Identity, columns: ColumnSpellings) -> None:
        self._query, self._identity, self._columns = query, identity, columns
        self._readers: dict[Node, dict[Node, _Reads]] = {}
        self._writes: dict[Node, list[_Write]] = {}
        self._tests: dict[Node, dict[Node, TestedColumns]] = {}
        self._writers: dict[Node, list[_Writer]] = {}

    def prefetch(self, datasets: list[Node]) -> None:
        """Reads in a few queries what `of` will need for the columns of these datasets."""
        reader, downstream = self._identity.reader, self._query.downstream
        entries = reader.prefetch_edges(datasets, downstream)
        exits = reader.prefetch_edges([each.node for each in entries], downstream)
        reader.prefetch_summaries([each.edge for each in (exits if downstream else entries)])
        reader.prefetch_columns([each.node for each in exits])
        if downstream:
            reader.prefetch_citations(datasets)

    def of(self, dataset: Node, column: str | None) -> list[Flow]:
        """The flows from a column, or into it, as the query goes. Those of one job stand together."""
        wanted = None if column is None or column == WHOLE_DATASET else self._columns.bearing_on(dataset, column)
        if self._query.downstream:
            return self._out_of(dataset, wanted)
        table: dict[str | None, list[Flow]] = {name: [] for name in [*wanted, None]} if wanted else {}
        for name, flow in self.all_into(dataset, wanted):
            table.setdefault(name, []).append(flow)
        flows = [flow for same_column in table.values() for flow in same_column]
        return sorted(flows, key=lambda flow: flow[0].node) if len(self._writers[dataset]) > 1 else flows

    def all_into(self, dataset: Node, wanted: list[str] | None = None) -> Iterator[tuple[str | None, Flow]]:
        """Each flow into the `wanted` columns of a dataset, or all, with the column that it ends at or None for any."""
        match = self._columns.match
        for writer in self._writers_of(dataset):
            write, sources = writer.neighbour, writer.sources
            for output in wanted or sources:
                for input, column, qualities in sources.get(output, ()):
                    for read in writer.reads[input]:
                        for spelled in match(read.node, column):
                            yield output, (write, read, spelled, qualities)
            for feeding, columns in writer.gaps:
                for unexplained in columns:
                    if not wanted or unexplained is None or unexplained in wanted:
                        yield unexplained, (write, feeding, None, GAP)

    def _writers_of(self, dataset: Node) -> list[_Writer]:
        if (writers := self._writers.get(dataset)) is None:
            writers = self._writers[dataset] = [self._writer(dataset, each) for each in self._neighbours(dataset, False)]
        return writers

    def _writer(self, dataset: Node, write: Neighbour) -> _Writer:
        identity, own = self._identity, self._neighbours(write.node, False)
        lineage = identity.reader.column_summary(write.node, write.edge.dataset)
        # Where a name is in no other's history, its edge leads to that dataset alone.
        plain = {read.node: [read] for read in own if not identity.reader.may_be_aliased(read.edge.dataset)}
        reads = {number: plain.get(name) or self._cited(name, write) for number, name in lineage.inputs.items()}
        explained = {read.node for neighbours in reads.values() for read in neighbours}
        uncovered = self._columns.uncovered(dataset, lineage.sources)
        writer = _Writer(write, lineage.sources, reads, [])
        if uncovered or any(read.node not in explained for read in own):
            feeding = [read for read in own if read.edge.feeds(write.edge)]
            writer.gaps += [(read, uncovered if read.node in explained else [None]) for read in feeding]
            # A rename moves no data, so it hides no source.
            if not feeding and write.edge.operation != "RENAME":
                writer.gaps.append((None, uncovered))
        return writer

    def _cited(self, name: Node, write: Neighbour) -> list[Neighbour]:
        """The datasets that an input's name in a write's lineage leads to."""
        edge = self._identity.read_behind(name, write.edge)
        return self._identity.datasets_of(edge) if self._query.follows(edge) else []

    def _out_of(self, dataset: Node, wanted: list[str] | None) -> list[Flow]:
        """Returns the flows out of a dataset: its gaps, and those reported for the `wanted` columns, or for all."""
        flows: list[Flow] = []
        match = self._columns.match
        for job, reads in self._readers_of(dataset).items():
            own, goes_on = reads.by_edges, False
            for write in self._writes_of(job):
                onward = write.neighbour
                gaps: Sequence[str | None] = (None,)
                for name, read in reads.by_lineage.items():
                    if by_column := write.uses.get(name):
                        goes_on, gaps = True, write.uncovered
                        for column in wanted or sorted(by_column):
                            for output, qualities in by_column.get(column, ()):
                                for spelled in match(onward.node, output):
                                    flows.append((read, onward, spelled, qualities))
                if gaps and (feeding := next((read for read in own if read.edge.feeds(onward.edge)), None)):
                    goes_on = True
                    flows += [(feeding, onward, unexplained, GAP) for unexplained in gaps]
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
            cited = own = self._neighbours(dataset, True)
            if any(map(self._identity.reader.may_be_cited_unread, self._identity.history(dataset))):
                cited = [read for read in self._identity.cited_reads(dataset) if self._query.follows(read.edge)]
            for read in own:
                by_job.setdefault(read.node, _Reads([], {})).by_edges.append(read)
            for read in cited:
                (by_job.get(read.node) or by_job.setdefault(read.node, _Reads([], {}))).by_lineage[read.edge.dataset] = read
        return by_job

    def _writes_of(self, job: Node) -> list[_Write]:
        if (writes := self._writes.get(job)) is None:
            writes = self._writes[job] = []
            for neighbour in self._neighbours(job, True):
                lineage = self._identity.reader.column_summary(job, neighbour.edge.dataset)
                uses: dict[int, dict[str, list[tuple[str, Qualities]]]] = {number: {} for number in lineage.inputs}
                for output, sources in lineage.sources.items():
                    for input, column, qualities in sources:
                        uses[input].setdefault(column, []).append((output, qualities))
                by_name = {name: uses[number] for number, name in lineage.inputs.items()}
                writes.append(_Write(neighbour, by_name, self._columns.uncovered(neighbour.node, lineage.sources)))
        return writes

    def _neighbours(self, node: Node, downstream: bool) -> list[Neighbour]:
        query = self._query
        neighbours = query.neighbours(node, downstream)
        return (
            neighbours
            if query.active_since is None
            else [neighbour for neighbour in neighbours if query.follows(neighbour.edge)]
        )
