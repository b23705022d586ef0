"""The steps that lead on from a column.

A *flow* is one step through a job, from a column of an input to a column of an output. Where the job's lineage
cannot say, the flow is a *gap*: it starts at any column, and ends at a column that the lineage leaves out, or at the
whole output.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from streamlineage.elements.parts import ColumnSummary, Neighbour, Node, NumberedSource
from streamlineage.elements.qualities import GAP, UNTOUCHED, Qualities
from streamlineage.graph.column_names import ColumnSpellings
from streamlineage.graph.identity import Identity
from streamlineage.graph.results import WalkOptions
from streamlineage.graph.tested_columns import TestedColumns, tested_columns
from streamlineage.rules.events.columns import WHOLE_DATASET

Flow = tuple[Neighbour, Neighbour | None, str | None, Qualities]
"""The edge to a job, the edge on from it if the data goes further, the column there, and how the value travels."""


class _OutgoingWrite(Struct, gc=False):
    """One of a job's outputs."""

    neighbour: Neighbour
    numbers: dict[Node, int]
    """Those of its lineage's inputs."""
    uses: dict[str, list[tuple[str, NumberedSource]]]
    """Its lineage turned round: by the name of an input column, the output columns that are made from one."""
    uncovered: Sequence[str | None]
    """The output's columns of which the lineage says nothing. None stands for all."""


class _IncomingWrite(Struct, gc=False):
    """One of a dataset's writes, with what leads to it."""

    neighbour: Neighbour
    lineage: ColumnSummary
    reads: dict[Node, Sequence[Neighbour]]
    """By the name that the lineage cites."""
    gaps: Sequence[tuple[Neighbour | None, Sequence[str | None]]] = ()
    """Each read, if there is any, with the columns that it may feed though the lineage does not say so."""


_ByJob = dict[Node, list[Neighbour]]


class Flows:
    """Finds the flows out of a column, or into it. It caches, so make one for each query."""

    def __init__(self, query: WalkOptions, identity: Identity, columns: ColumnSpellings) -> None:
        self._query, self._identity, self._columns = query, identity, columns
        self._readers: dict[Node, tuple[_ByJob, _ByJob]] = {}
        self._writes: dict[Node, list[_OutgoingWrite]] = {}
        self._tests: dict[Node, dict[Node, TestedColumns]] = {}
        self._writers: dict[Node, list[_IncomingWrite]] = {}

    def prefetch(self, datasets: list[Node]) -> None:
        """Reads in a few queries what `of` will need for the columns of these datasets."""
        reader, downstream = self._identity.reader, self._query.downstream
        entries = reader.prefetch_edges(datasets, downstream)
        exits = reader.prefetch_edges([each.node for each in entries], downstream)
        reader.prefetch_summaries([each.edge for each in (exits if downstream else entries)])
        reader.prefetch_descriptions(beyond := [each.node for each in exits])
        reader.prefetch_columns(beyond)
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
            write, sources = writer.neighbour, writer.lineage.sources
            for output in wanted or sources:
                for source in sources.get(output, ()):
                    for read in writer.reads[writer.lineage.inputs[source.input]]:
                        for spelled in match(read.node, source.column):
                            yield output, (write, read, spelled, source.qualities)
            for feeding, columns in writer.gaps:
                for unexplained in columns:
                    if not wanted or unexplained is None or unexplained in wanted:
                        yield unexplained, (write, feeding, None, GAP)

    def _writers_of(self, dataset: Node) -> list[_IncomingWrite]:
        if (writers := self._writers.get(dataset)) is None:
            writers = self._writers[dataset] = [
                self._writer(dataset, each) for each in self._neighbours(dataset, False)
            ]
        return writers

    def _writer(self, dataset: Node, write: Neighbour) -> _IncomingWrite:
        own = self._neighbours(write.node, False)
        lineage = self._identity.reader.column_summary(write.node, write.edge.dataset)
        uncovered = self._columns.uncovered(dataset, lineage.sources)
        reads: dict[Node, Sequence[Neighbour]] = {read.edge.dataset: (read,) for read in own}
        # Mostly the lineage cites just what the job reads, and each name stands for one dataset.
        if len(reads) != len(own) or reads.keys() != {*lineage.inputs.values()}:
            reads = {name: self._cited(name, write) for name in lineage.inputs.values()}
        elif not uncovered:
            return _IncomingWrite(write, lineage, reads)
        explained = {read.node for neighbours in reads.values() for read in neighbours}
        feeding = [read for read in own if read.edge.feeds(write.edge)]
        # A rename moves no data, so it hides no source.
        if not feeding and write.edge.operation != "RENAME":
            return _IncomingWrite(write, lineage, reads, [(None, uncovered)])
        gaps = [(read, uncovered if read.node in explained else [None]) for read in feeding]
        return _IncomingWrite(write, lineage, reads, gaps)

    def _cited(self, name: Node, write: Neighbour) -> list[Neighbour]:
        """The datasets that an input's name in a write's lineage leads to."""
        edge = self._identity.read_behind(name, write.edge)
        return self._identity.datasets_of(edge) if self._query.follows(edge) else []

    def _out_of(self, dataset: Node, wanted: list[str] | None) -> list[Flow]:
        """Returns the flows out of a dataset: its gaps, and those reported for the `wanted` columns, or for all."""
        flows: list[Flow] = []
        match = self._columns.match
        by_edges, by_lineage = self._readers_of(dataset)
        for job, own in by_edges.items():
            goes_on = False
            for write in self._writes.get(job) or self._writes_of(job):
                onward = write.neighbour
                gaps: Sequence[str | None] = (None,)
                for read in by_lineage.get(job, ()):
                    if (number := write.numbers.get(read.edge.dataset)) is not None:
                        goes_on, gaps = True, write.uncovered
                        for column in wanted or sorted(write.uses):
                            for output, source in write.uses.get(column, ()):
                                if source.input == number:
                                    for spelled in match(onward.node, output):
                                        flows.append((read, onward, spelled, source.qualities))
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
            ends = (reader for reader in self._readers_of(dataset)[0] if not self._writes_of(reader))
            tests = self._tests[dataset] = tested_columns(self._identity, dataset, ends, self._columns.of(dataset))
        if (tested := tests.get(job)) is None:
            return GAP
        names = {name.casefold() for name in wanted}
        if names & tested.certain:
            return UNTOUCHED
        return 0 if tested.is_whole and not names & tested.possible else GAP

    def _readers_of(self, dataset: Node) -> tuple[_ByJob, _ByJob]:
        """The edges of each job that reads or cites a dataset, and the reads that its column lineage may cite."""
        if (readers := self._readers.get(dataset)) is None:
            identity = self._identity
            by_lineage = by_edges = _by_job(self._neighbours(dataset, True))
            if any(map(identity.reader.may_be_cited_unread, identity.history(dataset))):
                by_lineage = _by_job(read for read in identity.cited_reads(dataset) if self._query.follows(read.edge))
                by_edges |= {job: [] for job in by_lineage if job not in by_edges}
            readers = self._readers[dataset] = by_edges, by_lineage
        return readers

    def _writes_of(self, job: Node) -> list[_OutgoingWrite]:
        if (writes := self._writes.get(job)) is None:
            writes = self._writes[job] = []
            for neighbour in self._neighbours(job, True):
                lineage = self._identity.reader.column_summary(job, neighbour.edge.dataset)
                numbers = {name: number for number, name in lineage.inputs.items()}
                uncovered = self._columns.uncovered(neighbour.node, lineage.sources)
                writes.append(write := _OutgoingWrite(neighbour, numbers, {}, uncovered))
                for output, sources in lineage.sources.items():
                    for source in sources:
                        write.uses.setdefault(source.column, []).append((output, source))
        return writes

    def _neighbours(self, node: Node, downstream: bool) -> list[Neighbour]:
        query = self._query
        neighbours = query.neighbours(node, downstream)
        return (
            neighbours
            if query.active_since is None
            else [neighbour for neighbour in neighbours if query.follows(neighbour.edge)]
        )


def _by_job(reads: Iterable[Neighbour]) -> _ByJob:
    by_job: _ByJob = {}
    for read in reads:
        by_job.setdefault(read.node, []).append(read)
    return by_job
