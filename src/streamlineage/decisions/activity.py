"""What the runs add to the graph, from one pass that keeps none of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from streamlineage.graph.model import Graph
from streamlineage.graph.parts import Node
from streamlineage.graph.store import micros
from streamlineage.health.coverage import Coverage, measure_coverage
from streamlineage.records.decoded import Record
from streamlineage.records.outcomes import outcome_of


@dataclass
class Activity:
    last_reads: dict[Node, tuple[str, str]] = field(default_factory=dict)
    """The time and job of each dataset's last real read, also where no current edge shows it."""
    first_seen: dict[str, str] = field(default_factory=dict)
    """For each namespace of datasets, the earliest retained run that named one."""
    silent_producers: list[str] = field(default_factory=list)
    silent_jobs: list[str] = field(default_factory=list)
    jobs_without_datasets: list[str] = field(default_factory=list)
    job_gaps: list[str] = field(default_factory=list)
    """Each job whose events leave part of its lineage unknown, with what they leave."""


def survey_activity(graph: Graph, edges: Iterable[Record], runs: Iterable[Record], now: int) -> Activity:
    activity = Activity()
    jobs = (record for job in graph.jobs() for record in graph.records(job))
    note_gaps(measure_coverage(edges, (), noted(graph, runs, activity), None, now, jobs=jobs), activity)
    return activity


def note_gaps(coverage: Coverage, activity: Activity) -> None:
    gaps = {
        "active_producers": activity.silent_producers,
        "active_jobs": activity.silent_jobs,
        "runs_with_datasets": activity.jobs_without_datasets,
    }
    for row in coverage.rows:
        if row.check in gaps:
            gaps[row.check] += [f"{row.namespace}/{name}" for name in row.names]
        elif row.check == "settled_jobs":
            activity.job_gaps += [f"{row.namespace}/{name} ({gap})" for name, gap in row.gaps.items()]


def noted(graph: Graph, runs: Iterable[Record], activity: Activity) -> Iterator[Record]:
    """Passes the runs on, so that one pass serves coverage too."""
    for run in runs:
        began, ended = run["timeline"][0]["event_time"], run["timeline"][-1]["event_time"]
        for use in *run["inputs"], *run["outputs"]:
            activity.first_seen[use["namespace"]] = min(began, activity.first_seen.get(use["namespace"], began))
        if run["inputs"] and (run["job_type"] or "").upper() != "TEST" and outcome_of(run) != "skipped":
            read = ended, f"{run['job']['namespace']}/{run['job']['name']}"
            written = _datasets(graph, run["outputs"], began)
            for dataset in _datasets(graph, run["inputs"], began):
                if written != {dataset}:
                    activity.last_reads[dataset] = max(read, activity.last_reads.get(dataset, read))
        yield run


def _datasets(graph: Graph, uses: Iterable[Record], time: str) -> set[Node]:
    """A table that is dropped and made again each night is in use, so its incarnations count as one."""
    moment = micros(time)
    nodes = (graph.resolve("dataset", use["namespace"], use["name"], moment) for use in uses)
    return {Node("dataset", node.namespace, node.name) if node.until else node for node in nodes}
