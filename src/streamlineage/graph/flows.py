"""The steps that lead on from a column.

A *flow* is one step through a job, from a column of an input to a column of an output. Where the job's lineage
cannot say, the flow is a *gap*: it starts at any column, and ends at a column that the lineage leaves out, or at the
whole output.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from msgspec import Struct

from streamlineage.elements.parts import Neighbour, Node
from streamlineage.elements.qualities import GAP, UNTOUCHED, Qualities
from streamlineage.elements.summaries import ColumnLink, ColumnSummary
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
    lineage: ColumnSummary
    numbers: dict[Node, int]
    """Those of the lineage's inputs."""
    uncovered: Sequence[str | None]
    """The output's columns of which the lineage says nothing. None stands for all."""
    wanted: Sequence[str] | None = ()
    links: Sequence[ColumnLink] = ()
    """Those from the input columns `wanted`. The next input is mostly asked about the same ones."""


class _IncomingWrite(Struct, gc=False):
    """One of a dataset's writes, with what leads to it."""

    neighbour: Neighbour
    lineage: ColumnSummary
    reads: list[Sequence[Neighbour]]
    """For each of the lineage's inputs."""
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
        reader.prefetch_widths([each.node for each in exits])
        if downstream:
            reader.prefetch_citations(datasets)

    def of(self, dataset: Node, column: str | None) -> list[Flow]:
        """The flows from a column, or into it, as the query goes. Those of one job stand together."""
        wanted = None if column is None or column == WHOLE_DATASET else self._columns.bearing_on(dataset, column)
        if self._query.downstream:
            return self._out_of(dataset, wanted)
        found = list(self.all_into(dataset, wanted))
        if len(writers := self._writers[dataset]) > 1 or (writers and writers[0].gaps):
            places = {name: place for place, name in enumerate([*wanted, None] if wanted else dict(found))}
            found.sort(key=lambda each: (each[1][0].node, places[each[0]]))
        return [flow for _, flow in found]

    def all_into(self, dataset: Node, wanted: list[str] | None = None) -> Iterator[tuple[str | None, Flow]]:
        """Each flow into the `wanted` columns of a dataset, or all, with the column that it ends at or None for any."""
        match = self._columns.match_named
        for writer in self._writers_of(dataset):
            write, lineage = writer.neighbour, writer.lineage
            for output in wanted or lineage.sources:
                if given := lineage.sources.get(output):
                    for number, column, qualities in lineage.links(given):
                        for read in writer.reads[number]:
                            for spelled in match(read.node, column):
                                yield output, (write, read, spelled, qualities)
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
        by_name: dict[Node, Sequence[Neighbour]] = {read.edge.dataset: (read,) for read in own}
        # Mostly each name stands for one dataset, and the lineage cites just what the job reads.
        if len(by_name) != len(own):
            by_name = {}
        elif not uncovered and len(own) == len(lineage.inputs) and all(map(by_name.__contains__, lineage.inputs)):
            return _IncomingWrite(write, lineage, [by_name[name] for name in lineage.inputs])
        reads = [by_name.get(name) or self._cited(name, write) for name in lineage.inputs]
        explained = {read.node for neighbours in reads for read in neighbours}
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
        match = self._columns.match_named
        by_edges, by_lineage = self._readers_of(dataset)
        for job, own in by_edges.items():
            goes_on = False
            for write in self._writes.get(job) or self._writes_of(job):
                onward = write.neighbour
                gaps: Sequence[str | None] = (None,)
                for read in by_lineage.get(job, ()):
                    if (number := write.numbers.get(read.edge.dataset)) is not None:
                        goes_on, gaps = True, write.uncovered
                        if write.wanted != wanted:
                            write.wanted, write.links = wanted, write.lineage.links_from(wanted)
                        for input, output, qualities in write.links:
                            if input == number:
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
            is_cited_unread = identity.reader.may_be_cited_unread
            if is_cited_unread(dataset) or (
                not identity.has_one_name(dataset) and any(map(is_cited_unread, identity.history(dataset)))
            ):
                by_lineage = _by_job(read for read in identity.cited_reads(dataset) if self._query.follows(read.edge))
                by_edges |= {job: [] for job in by_lineage if job not in by_edges}
            readers = self._readers[dataset] = by_edges, by_lineage
        return readers

    def _writes_of(self, job: Node) -> list[_OutgoingWrite]:
        if (writes := self._writes.get(job)) is None:
            writes = self._writes[job] = []
            for neighbour in self._neighbours(job, True):
                lineage = self._identity.reader.column_summary(job, neighbour.edge.dataset)
                numbers = dict(zip(lineage.inputs, count()))
                uncovered = self._columns.uncovered(neighbour.node, lineage.sources)
                writes.append(_OutgoingWrite(neighbour, lineage, numbers, uncovered))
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
