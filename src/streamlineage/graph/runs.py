"""The runs of a job, or of a dataset under any of its names."""

from collections.abc import Collection, Iterable, Iterator
from heapq import merge
from itertools import groupby
from operator import itemgetter

from streamlineage.elements.parts import Node
from streamlineage.graph.model import Graph
from streamlineage.records.decoded import Record, Row, name_of
from streamlineage.records.keys import encode_key
from streamlineage.records.times import LATEST, micros

RunOrder = tuple[int, bytes]
"""The time of a run's last event, and its key."""


def newest_runs(
    graph: Graph,
    node: Node | None,
    states: Collection[str] = (),
    outcomes: Collection[str] = (),
    before: RunOrder | None = None,
    members: Collection[Node] = (),
) -> Iterator[tuple[RunOrder, Row]]:
    """A job's runs, those that named a dataset, or with None all. The one with the newest event comes first.

    `members` are the jobs of a pipeline, whose runs are listed with its own.
    """
    until, names = (
        before[0] if before else LATEST,
        [None] if node is None else [*graph.identity.history(node), *members],
    )
    if node is None and set(outcomes) == {"failed"}:
        listed = [graph.reader.failed_by_end(until)]
    else:
        listed = [graph.reader.runs_by_end(name, until) for name in names]
    for time, tied in groupby(merge(*listed, key=itemgetter(0), reverse=True), itemgetter(0)):
        runs = filter(None, (graph.reader.run(number, states, outcomes) for number in {each[1] for each in tied}))
        found = [((time, encode_key(*name_of(run["job"]), run["run_id"])), run) for run in runs]
        for order, run in sorted(found, key=itemgetter(0), reverse=True):
            if (before is None or order < before) and (node is None or _concerns(graph, run, node, time)):
                yield order, run


def last_read(graph: Graph, dataset: Node) -> tuple[str, str] | None:
    """The time and job of the last retained run that read it: not a test, nor one that only wrote it again."""
    listed = [graph.reader.reads_by_end(name) for name in graph.identity.history(dataset)]
    for _, tied in groupby(merge(*listed, key=itemgetter(0), reverse=True), itemgetter(0)):
        runs = filter(None, (graph.reader.run(number) for _, number in tied))
        if real := [run for run in runs if _really_reads(graph, run, dataset)]:
            return max((run["timeline"][-1]["event_time"], "/".join(name_of(run["job"]))) for run in real)
    return None


def _concerns(graph: Graph, run: Record, node: Node, time: int) -> bool:
    return node.type == "job" or _as_one(node) in _datasets(graph, run["inputs"] + run["outputs"], time)


def _really_reads(graph: Graph, run: Record, dataset: Node) -> bool:
    if (run["job_type"] or "").upper() == "TEST":
        return False
    began = micros(run["timeline"][0]["event_time"])
    return dataset in _datasets(graph, run["inputs"], began) and _datasets(graph, run["outputs"], began) != {dataset}


def _datasets(graph: Graph, uses: Iterable[Record], time: int) -> set[Node]:
    return {_as_one(graph.resolve("dataset", *name_of(use), time)) for use in uses}


def _as_one(node: Node) -> Node:
    """Returns a node without its incarnation, since a table that is dropped and made again each night is in use."""
    return Node(node.type, node.namespace, node.name)
