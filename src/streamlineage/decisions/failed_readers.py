"""The jobs that have read a dataset only in runs that failed. A failed run makes no edge, so no walk finds them."""

from collections.abc import Iterable

from streamlineage.decisions.results import BlindSpot, blind_spot_at
from streamlineage.elements.parts import Node
from streamlineage.graph.model import Graph
from streamlineage.records.decoded import Record, name_of
from streamlineage.records.times import micros


def failed_readers(graph: Graph, dataset: Node) -> dict[Node, Record]:
    """Each such job, with the newest of those runs. One that has since succeeded without the dataset is left out."""
    names = graph.identity.history(dataset)
    numbers = sorted(each for name in names for each in graph.reader.last_failed_reads(name))
    readers = {read.node for read in graph.edges_from(dataset)} if numbers else set()
    found: dict[Node, Record] = {}
    for began, number in numbers:
        if (run := graph.reader.run(number)) and (job := Node("job", *name_of(run["job"]))) not in readers:
            inputs = (graph.resolve("dataset", *name_of(use), began) for use in run["inputs"])
            if dataset in inputs and _still_counts(graph, job, run):
                found[job] = run
    return found


def failed_readers_spot(jobs: Iterable[Node]) -> list[BlindSpot]:
    message = "These jobs have read it only in runs that failed, so their columns and outputs are not known"
    return blind_spot_at("failed_readers", message, map(str, jobs))


def _still_counts(graph: Graph, job: Node, run: Record) -> bool:
    ended = run["timeline"][-1]["event_time"]
    for record in graph.records(job):
        is_voided = any(each["run_id"] == run["run_id"] for each in record.get("retractions", ()))
        if is_voided or (record["retired_at"] or "") >= ended:
            return False
    for time, number in graph.reader.runs_by_end(job):
        if time <= micros(ended):
            break
        if graph.reader.run(number, outcomes=["succeeded"]):
            return False
    return True
