"""What the current records say of each job and dataset, gathered in one pass. No run is kept, only its times."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from streamlineage.health.producers import producer_label
from streamlineage.health.rhythm import FEWEST_SAMPLES
from streamlineage.records.aliases import joined_names
from streamlineage.records.decoded import Name, Record, job_and_dataset, name_of
from streamlineage.records.outcomes import outcome_of
from streamlineage.records.tags import TagFilter
from streamlineage.rules.edges.published import INFERRED

DECLARED = "declared"
"""Stands for the producer of a job that is known from declarations alone."""
_UNBROKEN_TIMELINE = 40
"""A full timeline has a hole before its newest entries."""


class Proof(NamedTuple):
    """When a run used a dataset."""

    time: str
    run_id: str | None


@dataclass(slots=True)
class JobFacts:
    producer: str = DECLARED
    job_type: str = ""
    reported: bool = False
    """Whether a run of it was heard of. A declaration is no report."""
    last_run: tuple[str, str] = ("", "")
    """The newest event time of any run, and that run's id."""
    last_declared: str = ""
    reported_name: str | None = None
    retired: bool | None = None
    """As its record in the jobs topic says. None without one."""
    gaps: Sequence[str] = ()
    """From the same record."""

    reads: set[Name] = field(default_factory=set)
    writes: set[Name] = field(default_factory=set)
    observed_writes: set[Name] = field(default_factory=set)
    writes_with_columns: set[Name] = field(default_factory=set)
    inferred_reads: int = 0
    """How many of `reads` are only inferred. They feed just the writes that list them."""
    unpaired_writes: int = 0
    """How many of `writes` have no pairs, from a run or from a declaration."""

    declared: dict[tuple[str, Name], dict[str, str]] = field(default_factory=dict)
    """By an edge's kind and dataset, the time of each method's declaration."""
    observed: dict[tuple[str, Name], Proof] = field(default_factory=dict)
    last_used: dict[tuple[str, Name], Proof] = field(default_factory=dict)
    """From all retained evidence runs. Kept only for a job with declarations."""

    completed_runs: int = 0
    bare_runs: int = 0
    """Completed runs that name no dataset."""
    names_datasets: bool = False
    had_edges: bool = False
    parents: set[Name] = field(default_factory=set)

    seconds: "array[int]" = field(default_factory=lambda: array("q"))
    """The times of its runs' events."""
    occasions: set[str] = field(default_factory=set)
    """The first few distinct starts: all the mapped tasks of one parent run are one."""
    heartbeats: list[int] | None = None
    """The newest times of the newest run, if that is a stream and is still open."""
    has_evidence: bool = False

    @property
    def has_edges(self) -> bool:
        return bool(self.reads or self.writes)

    @property
    def last_heard(self) -> str:
        return max(self.last_run[0], self.last_declared)


class DatasetFacts(NamedTuple):
    joined: Mapping[Name, Name]
    """One name for all the names of a dataset."""
    tagged: set[tuple[Name, str]]
    """Columns. `*` stands for those of a tagged dataset whose schema is unknown."""
    ephemeral: frozenset[Name] = frozenset()
    """Those that are never stored: their readers run their queries."""

    def identity(self, name: Name) -> Name:
        return self.joined.get(name, name)


def survey_jobs(
    edges: Iterable[Record], columns: Iterable[Record], runs: Iterable[Record], job_records: Iterable[Record] = ()
) -> dict[Name, JobFacts]:
    jobs: defaultdict[Name, JobFacts] = defaultdict(JobFacts)
    for edge in edges:
        name, dataset = job_and_dataset(edge)
        _add_edge(jobs[name], dataset, edge)
    for lineage in columns:
        if job := jobs.get(name_of(lineage["job"])):
            job.writes_with_columns.add(name_of(lineage["dataset"]))
    for run in runs:
        _add_run(jobs[name_of(run["job"])], run)
    for record in job_records:
        if job := jobs.get(name_of(record)):
            job.retired, job.gaps = record["retired"], record["gaps"]
    return dict(jobs)


def survey_datasets(datasets: Iterable[Record], tag: TagFilter) -> DatasetFacts:
    links: list[tuple[Name, Name]] = []
    tagged: set[tuple[Name, str]] = set()
    ephemeral: set[Name] = set()
    for dataset in datasets:
        name = name_of(dataset)
        if dataset["type"] == "EPHEMERAL":
            ephemeral.add(name)
        links += [(name, name_of(alias)) for alias in dataset["aliases"] if not alias["renamed_at"]]
        # A former name that has been written again is another dataset.
        if dataset["lifecycle"] == "renamed":
            links.append((name, name_of(dataset["renamed_to"])))
        if dataset["lifecycle"] != "dropped":
            every = [column["name"] for column in dataset["columns"]] or ["*"]
            for found in filter(tag.matches, dataset["tags"]):
                tagged.update((name, column) for column in ([found["column"]] if found["column"] else every))
    return DatasetFacts(joined_names(links), tagged, frozenset(ephemeral))


def _add_edge(job: JobFacts, dataset: Name, edge: Record) -> None:
    (job.reads if edge["kind"] == "read" else job.writes).add(dataset)
    job.last_declared = max([job.last_declared, *(entry["event_time"] for entry in edge["declared"])])
    # An inference is no plan that a run could drift from.
    if plans := {entry["method"]: entry["event_time"] for entry in edge["declared"] if entry["method"] != INFERRED}:
        job.declared[edge["kind"], dataset] = plans
    if edge["kind"] == "read":
        job.inferred_reads += not (plans or edge["observed"])
    else:
        job.unpaired_writes += all(each["fed_by"] is None for each in (edge["observed"], *edge["declared"]) if each)
    if observed := edge["observed"]:
        job.observed[edge["kind"], dataset] = Proof(observed["event_time"], observed["run_id"])
        _note_if_newest(job, observed["event_time"], observed)
        if edge["kind"] == "write":
            job.observed_writes.add(dataset)


def _add_run(job: JobFacts, run: Record) -> None:
    times = [entry["event_time"] for entry in run["timeline"][-_UNBROKEN_TIMELINE:]]
    seconds = [int(datetime.fromisoformat(time).timestamp()) for time in times]
    job.seconds.extend(seconds)
    if _note_if_newest(job, times[-1], run):
        job.reported_name = run["reported_job"]
        job.heartbeats = seconds if run["streaming"] and run["state"] == "RUNNING" else None
    named, evidence = bool(run["inputs"] or run["outputs"]), run["evidence_time"] is not None
    job.names_datasets |= named
    job.has_evidence |= evidence
    job.had_edges |= named and evidence
    if evidence and job.declared:
        proof = Proof(run["evidence_time"], run["run_id"])
        for kind, side in ("read", "inputs"), ("write", "outputs"):
            for edge in ((kind, name_of(dataset)) for dataset in run[side]):
                job.last_used[edge] = max(proof, job.last_used.get(edge, proof))
    if outcome_of(run) == "succeeded":
        job.completed_runs += 1
        job.bare_runs += not named
    parent = run["parent"]
    if parent and parent["job"]:
        job.parents.add(name_of(parent["job"]))
    if len(job.occasions) < FEWEST_SAMPLES:
        job.occasions.add((parent if parent and not run["streaming"] else run)["run_id"])


def _note_if_newest(job: JobFacts, time: str, run: Record) -> bool:
    job.reported = True
    if (time, run["run_id"]) < job.last_run:
        return False
    job.last_run = time, run["run_id"]
    job.producer = producer_label(run["producer"])
    job.job_type = (run["job_type"] or "").upper()
    return True
