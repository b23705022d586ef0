"""What every export needs of a graph, in an order that depends on nothing but the records."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from streamlineage.elements.pairs import Reporters, feeds_unlisted
from streamlineage.elements.parts import EdgeRecord, Neighbour, Node, SourceColumn
from streamlineage.graph.confidence import reason_for
from streamlineage.graph.descriptions import first, ownership
from streamlineage.graph.model import TOPICS, Graph
from streamlineage.readmodel.records import key_of
from streamlineage.records.decoded import Record
from streamlineage.records.keys import encode_key
from streamlineage.records.times import micros

_RECORDS_CACHED = 256


@dataclass(slots=True)
class ExportedAsset:
    """A dataset under all its names, or a job."""

    node: Node
    names: list[Node]
    into: list[Neighbour]
    _records_of: Callable[[Node], list[dict[str, Any]]]
    out: list[Neighbour] = field(default_factory=list)
    """Only of a job."""
    is_dropped: bool = False
    successor: Node | None = None
    """For an earlier incarnation, the dataset that took its name."""

    @property
    def records(self) -> list[dict[str, Any]]:
        """Its records, that of its own name first. They are not kept: decoded, they are as large as the whole graph."""
        return self._records_of(self.node)

    def first(self, name: str) -> Any:
        return first(self.records, name)

    def owners(self) -> list[tuple[str, str]]:
        """Returns its owners, each with its type, which may be empty. Stewards are not among them."""
        return sorted({(owner["name"], owner["type"] or "") for record in self.records for owner in record["owners"]})

    def dropped_at(self) -> str | None:
        times = (record["dropped_at"] for record in self.records if self.is_dropped)
        return self.node.until or max(filter(None, times), default=None)


class ObservedEdge(NamedTuple):
    """An observed edge, with the dataset that had its name when the run read or wrote it."""

    edge: EdgeRecord
    dataset: Node


class Inventory:
    """A graph's jobs and datasets, in order of name, without retired jobs.

    The graph must not change while it is in use.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._records_of = lru_cache(_RECORDS_CACHED)(graph.records)
        self.jobs: dict[Node, ExportedAsset] = {}
        self.observed_edges: dict[Node, list[ObservedEdge]] = {}
        """By job."""
        self.columns: dict[tuple[Node, Node], dict[str, tuple[SourceColumn, ...]]] = {}
        """Column lineage, by job and the name that it writes."""
        self.today: dict[Node, Node] = {}
        """The dataset that each name of an edge stands for now."""
        self.time = 0
        """The time of the newest evidence, declaration, DROP or retirement, in microseconds."""
        datasets = set(graph.datasets(include_dropped=True))
        for node in sorted(graph.jobs()):
            job = self._asset(node)
            job.out = graph.edges_from(node)
            self._note_times(job.records, "retired_at")
            if job.into or job.out or not job.first("retired"):
                self.jobs[node] = job
                self._note_edges(job)
                datasets.update(neighbour.node for neighbour in (*job.into, *job.out))
                datasets.update(observed.dataset for observed in self.observed_edges[node])
        self.datasets = {node: self._asset(node) for node in sorted(datasets)}
        for node, dataset in self.datasets.items():
            self._note_times(dataset.records, "dropped_at")
            dataset.is_dropped = graph.is_dropped(node)
            if node.until:
                later = graph.resolve("dataset", node.namespace, node.name, micros(node.until) + 1)
                dataset.successor = later if later in datasets else None
        self._reads: dict[Node, tuple[dict[Node, list[Neighbour]], dict[Reporters, list[Neighbour]]]] = {}

    def contacts(self, dataset: ExportedAsset) -> list[str]:
        """Returns a dataset's owners, else those of its writers or their pipelines."""
        return list(ownership(self._graph, dataset.node)["owners"])

    def sources(self, dataset: ExportedAsset) -> list[Node]:
        """Returns the other datasets that a dataset is made from: one step of `upstream`, through a job."""
        found = {read.node for write in dataset.into for reads in self._feeding(write.edge) for read in reads}
        return sorted(found - {dataset.node})

    def derivations(self) -> int:
        """Returns an upper bound on the pairs of an input and an output.

        It is quick even where a job ties thousands of inputs to as many outputs.
        """
        writes = (write.edge for job in self.jobs.values() for write in job.out)
        return sum(len(reads) for write in writes for reads in self._feeding(write))

    def inferred_sources(self, dataset: ExportedAsset) -> dict[Node, str]:
        """Returns those of a dataset's `sources` that only an inference gives, each with the reason."""
        guessed: dict[Node, str] = {}
        known = {dataset.node}
        for write in dataset.into if any(neighbour.edge.declared for neighbour in dataset.into) else ():
            for read in chain.from_iterable(self._feeding(write.edge)):
                if write.edge.is_inferred or read.edge.feeds_by_inference(write.edge):
                    guessed.setdefault(read.node, reason_for(write.edge, "inferred", False))
                else:
                    known.add(read.node)
        return {node: guessed[node] for node in sorted(guessed.keys() - known)}

    def feeding(self, write: EdgeRecord) -> list[EdgeRecord]:
        return edges_behind(chain.from_iterable(self._feeding(write)))

    def _feeding(self, write: EdgeRecord) -> Iterator[list[Neighbour]]:
        """Yields the reads that feed a write, without trying each read of a mapped task. Some come twice."""
        if write.job not in self._reads:
            by_name, by_reporters = self._reads.setdefault(write.job, ({}, {}))
            for read in self.jobs[write.job].into:
                by_name.setdefault(read.edge.dataset, []).append(read)
                by_reporters.setdefault(read.edge.reporters, []).append(read)
        (by_name, by_reporters), own = self._reads[write.job], write.reporters
        yield from (by_name.get(name, []) for name in write.paired_reads)
        yield from (reads for reporters, reads in by_reporters.items() if feeds_unlisted(reporters, own))

    def _asset(self, node: Node) -> ExportedAsset:
        return ExportedAsset(node, self._graph.names(node), self._graph.edges_into(node), self._records_of)

    def _note_edges(self, job: ExportedAsset) -> None:
        graph = self._graph
        observed_edges = self.observed_edges[job.node] = []
        for edge in (*edges_behind(job.into), *edges_behind(job.out)):
            name = edge.dataset
            self.time = max(self.time, edge.newest_time)
            if name not in self.today:
                self.today[name] = graph.resolve("dataset", name.namespace, name.name)
            if edge.event_time is not None:
                # A neighbour goes by the edge's newest time, which may be that of a declaration made after a DROP.
                then = edge.event_time + (edge.operation == "RENAME")
                observed_edges.append(ObservedEdge(edge, graph.resolve("dataset", name.namespace, name.name, then)))
            if edge.kind == "write" and (lineage := graph.column_lineage(edge)):
                self.columns[job.node, name] = lineage

    def _note_times(self, records: Iterable[Record], name: str) -> None:
        self.time = max([self.time, *(micros(record[name]) for record in records if record[name])])


def graph_of(records: Callable[[str], Iterable[dict[str, Any]]]) -> Graph:
    """A graph in memory, from each topic's current records."""
    graph = Graph()
    for topic in TOPICS:
        for record in records(topic):
            graph.apply(topic, encode_key(*key_of(topic, record)), record)
    return graph


def edges_behind(neighbours: Iterable[Neighbour]) -> list[EdgeRecord]:
    """The edges behind one side of a job, in order. One edge may lead to two incarnations."""
    by_name = {neighbour.edge.dataset: neighbour.edge for neighbour in neighbours}
    return [by_name[name] for name in sorted(by_name)]
