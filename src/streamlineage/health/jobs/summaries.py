"""What the current records say of each job and dataset, gathered in one pass. No run is kept, only its times."""

from array import array
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from sys import intern
from typing import Any, NamedTuple

from streamlineage.health.jobs.producers import producer_label
from streamlineage.health.jobs.rhythm import FEWEST_SAMPLES
from streamlineage.records.aliases import joined_names
from streamlineage.records.decoded import Name, Record, job_and_dataset, name_of
from streamlineage.records.outcomes import outcome_of
from streamlineage.records.tags import TagFilter
from streamlineage.rules.edges.published import INFERRED

DECLARED = "declared"
"""Stands for the producer of a job that is known from declarations alone."""
_HASH_BYTES = 8
_UNBROKEN_TIMELINE = 40
"""A full timeline has a hole before its newest entries."""


class LastUse(NamedTuple):
    """When a run used a dataset."""

    time: str
    run_id: str | None


class EdgeUses(NamedTuple):
    """What drift compares of one job. Each table is by an edge's kind and dataset."""

    declared: dict[tuple[str, Name], dict[str, str]]
    """The time of each method's declaration."""
    observed: dict[tuple[str, Name], LastUse]
    last_used: dict[tuple[str, Name], LastUse]
    """From all retained runs that are evidence."""


_NO_USES = EdgeUses({}, {}, {})
"""Shared by the jobs without declarations, and never written."""


@dataclass(slots=True)
class JobOverview:
    """What the records say of one job.

    Coverage holds one for every job at once, which is most of the memory of `serve`. So the fields are kept small.
    """

    producer: str = DECLARED
    job_type: str = ""
    reported: bool = False
    """Whether a run of it was reported. A declaration is no report."""
    last_run: str = ""
    """The newest event time of any run, a space, and that run's id."""
    last_declared: str = ""
    reported_name: str | None = None
    retired: bool | None = None
    """As its record in the jobs topic says. None without one."""
    gaps: Sequence[str] = ()
    """From the same record."""

    reads: list[Name] = field(default_factory=list)
    writes: list[Name] = field(default_factory=list)
    writes_with_columns: int = 0
    """How many of `writes` have column lineage."""
    observed_writes: int = 0
    observed_without_columns: list[Name] = field(default_factory=list)
    inferred_reads: int = 0
    """How many of `reads` are only inferred. They feed just the writes that list them."""
    unpaired_writes: int = 0
    """How many of `writes` have no pairs, from a run or from a declaration."""

    uses: EdgeUses = _NO_USES
    """Kept only for a job with declarations."""
    newest_observed: str = ""
    """As `last_run`, of the runs that its edges cite."""

    completed_runs: int = 0
    bare_runs: int = 0
    """Completed runs that name no dataset."""
    names_datasets: bool = False
    had_edges: bool = False
    parents: frozenset[Name] = frozenset()

    seconds: "array[int]" = field(default_factory=lambda: array("q"))
    """The times of its runs' events."""
    occasion_hashes: bytes = b""
    """Hashes of the first few distinct starts: all the mapped tasks of one parent run are one."""
    heartbeats: list[int] | None = None
    """The newest times of the newest run, if that is a stream and is still open."""
    has_evidence: bool = False

    @property
    def has_edges(self) -> bool:
        return bool(self.reads or self.writes)

    @property
    def last_heard(self) -> str:
        return max(self.last_run.partition(" ")[0], self.last_declared)

    @property
    def occasions(self) -> int:
        """How many distinct starts it has had, up to FEWEST_SAMPLES."""
        return len(self.occasion_hashes) // _HASH_BYTES


class DatasetOverview(NamedTuple):
    """What coverage and drift need of the datasets' records."""

    joined: Mapping[Name, Name]
    """One name for all the names of a dataset."""
    tagged: set[tuple[Name, str]]
    """Columns. `*` stands for those of a tagged dataset whose schema is unknown."""
    ephemeral: frozenset[Name] = frozenset()
    """Those that are never stored: their readers run their queries."""

    def identity(self, name: Name) -> Name:
        return self.joined.get(name, name)


def summarise_jobs(
    edges: Iterable[Record],
    columns: Iterable[Record],
    runs: Iterable[Record],
    job_records: Iterable[Record] = (),
    declaring: Container[Name] | None = None,
) -> dict[Name, JobOverview]:
    """Each job's overview, in one pass. Giving the jobs with declarations as `declaring` saves memory."""
    shared: dict[Any, Any] = {}

    def share(name: Name) -> Name:
        return shared.get(name) or shared.setdefault(name, (intern(name[0]), intern(name[1])))  # type: ignore[no-any-return]

    with_columns = {(share(name_of(lineage["job"])), share(name_of(lineage["dataset"]))) for lineage in columns}
    jobs: defaultdict[Name, JobOverview] = defaultdict(JobOverview)
    for edge in edges:
        name, dataset = map(share, job_and_dataset(edge))
        job = jobs[name]
        if job.uses is _NO_USES and (declaring is None or name in declaring or edge["declared"]):
            job.uses = EdgeUses({}, {}, {})
        _add_edge(job, dataset, edge, (name, dataset) in with_columns)
    # The runs need this memory next.
    with_columns.clear()
    shared.clear()
    for run in runs:
        _add_run(jobs[name_of(run["job"])], run)
    for record in job_records:
        if found := jobs.get(name_of(record)):
            found.retired, found.gaps = record["retired"], record["gaps"] or ()
    jobs.default_factory = None
    return jobs


def summarise_datasets(datasets: Iterable[Record], tag: TagFilter) -> DatasetOverview:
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
    return DatasetOverview(joined_names(links), tagged, frozenset(ephemeral))


def _add_edge(job: JobOverview, dataset: Name, edge: Record, has_columns: bool) -> None:
    (job.reads if edge["kind"] == "read" else job.writes).append(dataset)
    job.last_declared = max([job.last_declared, *(entry["event_time"] for entry in edge["declared"])])
    # An inference is no plan that a run could drift from.
    if plans := {entry["method"]: entry["event_time"] for entry in edge["declared"] if entry["method"] != INFERRED}:
        job.uses.declared[edge["kind"], dataset] = plans
    if edge["kind"] == "read":
        job.inferred_reads += not (plans or edge["observed"])
    else:
        job.writes_with_columns += has_columns
        job.unpaired_writes += all(each["fed_by"] is None for each in (edge["observed"], *edge["declared"]) if each)
    if observed := edge["observed"]:
        if job.uses is not _NO_USES:
            job.uses.observed[edge["kind"], dataset] = LastUse(observed["event_time"], observed["run_id"])
        _note_if_newest(job, observed["event_time"], observed)
        # Every edge comes before any run.
        job.newest_observed = job.last_run
        job.observed_writes += edge["kind"] == "write"
        if edge["kind"] == "write" and not has_columns:
            job.observed_without_columns.append(dataset)


def _add_run(job: JobOverview, run: Record) -> None:
    times = [entry["event_time"] for entry in run["timeline"][-_UNBROKEN_TIMELINE:]]
    seconds = [int(datetime.fromisoformat(time).timestamp()) for time in times]
    job.seconds.extend(seconds)
    if _note_if_newest(job, times[-1], run):
        job.reported_name = intern(run["reported_job"])
        job.heartbeats = seconds if run["streaming"] and run["state"] == "RUNNING" else None
    named, evidence = bool(run["inputs"] or run["outputs"]), run["evidence_time"] is not None
    job.names_datasets |= named
    job.has_evidence |= evidence
    job.had_edges |= named and evidence
    if evidence and job.uses.declared:
        use = LastUse(run["evidence_time"], run["run_id"])
        for kind, side in ("read", "inputs"), ("write", "outputs"):
            for edge in ((kind, name_of(dataset)) for dataset in run[side]):
                job.uses.last_used[edge] = max(use, job.uses.last_used.get(edge, use))
    if outcome_of(run) == "succeeded":
        job.completed_runs += 1
        job.bare_runs += not named
    parent = run["parent"]
    if parent and parent["job"] and name_of(parent["job"]) not in job.parents:
        job.parents |= {name_of(parent["job"])}
    occasion = hash((parent if parent and not run["streaming"] else run)["run_id"]).to_bytes(_HASH_BYTES, signed=True)
    if job.occasions < FEWEST_SAMPLES and occasion not in job.occasion_hashes:
        job.occasion_hashes += occasion


def _note_if_newest(job: JobOverview, time: str, run: Record) -> bool:
    """Takes a run's producer and type as the job's if the run is its newest so far, and says whether it is."""
    job.reported = True
    if (own := f"{time} {run['run_id']}") < job.last_run:
        return False
    job.last_run = own
    job.producer = producer_label(run["producer"])
    job.job_type = intern((run["job_type"] or "").upper())
    return True
