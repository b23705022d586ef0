"""What is missing from the graph, by namespace and producer. It is free of I/O: the time arrives as an argument.

A check is a function from the `CheckInput` to one `CheckedItem` for each thing that it looked at.
To add one, list it in CHECKS.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from typing_extensions import TypedDict

from streamlineage.durations import format_duration
from streamlineage.health.drift.comparison import DriftKind, EdgeComparison, compare
from streamlineage.health.jobs.rhythm import FEWEST_SAMPLES, Rhythm, find_rhythm
from streamlineage.health.jobs.summaries import DatasetOverview, JobOverview, summarise_datasets, summarise_jobs
from streamlineage.records.decoded import Name, Record
from streamlineage.records.tags import PII, TagFilter
from streamlineage.records.times import format_time

ANY = "any"
"""The producer of expected jobs and tagged columns, and the namespace of a missing job that was given without."""
_WRAPPERS = {"DAG", "APPLICATION"}
_STATEMENTS = {"SQL", "QUERY"}
_MOST_READERS = 5
_MICROS = 1_000_000
_CLOCK_SLACK_SECONDS = 5 * 60
_SHORTEST_HISTORY_SECONDS = 15 * 60
"""A few runs in quick succession are someone trying a job out, not a schedule."""

ExpectedJob = tuple[str | None, str]
"""A namespace, or None for any, and a normalised name."""


class Gap(TypedDict):
    name: str
    problem: str


class CoverageFields(TypedDict):
    """A row as the command and the route give it."""

    check: str
    namespace: str
    producer: str
    checked: int
    missing: int
    gaps: list[Gap]
    """The names behind `missing`."""
    ratio: float


class CoverageRow(NamedTuple):
    """One check's result, for one namespace and producer."""

    check: str
    namespace: str
    producer: str
    checked: int
    missing: int
    gaps: Mapping[str, str]
    """The names behind `missing`, sorted, each with what is wrong."""

    @property
    def names(self) -> list[str]:
        return list(self.gaps)

    @property
    def ratio(self) -> float:
        """The share that passes. A row exists only where something was checked."""
        return (self.checked - self.missing) / self.checked

    def as_json(self) -> CoverageFields:
        return {
            "check": self.check,
            "namespace": self.namespace,
            "producer": self.producer,
            "checked": self.checked,
            "missing": self.missing,
            "gaps": [{"name": name, "problem": problem} for name, problem in self.gaps.items()],
            "ratio": self.ratio,
        }


class Coverage(NamedTuple):
    """The results of all checks."""

    rows: list[CoverageRow]
    silent: dict[tuple[str, str], bool]
    """For each (namespace, producer) with runs. False too while its rhythm is unknown."""


class CheckedItem(NamedTuple):
    """One thing that a check looked at, such as a job or a column."""

    namespace: str
    producer: str
    name: str
    gap: str | None
    """What is wrong, if anything."""
    checked: int = 1
    missing: int = 1
    """Counts only with a gap."""


@dataclass
class CheckInput:
    """All that the checks look at."""

    jobs: Mapping[Name, JobOverview]
    datasets: DatasetOverview
    expected_jobs: set[ExpectedJob]
    now_seconds: int

    @cached_property
    def live_jobs(self) -> dict[Name, JobOverview]:
        """The jobs, less retired ones and single statements, which their parents answer for."""
        jobs = {name: job for name, job in self.jobs.items() if not _is_statement(job)}
        retired = {name for name, job in jobs.items() if _is_retired(job)}
        emptied = self.ancestors(retired) - self.ancestors(name for name, job in jobs.items() if job.has_edges)
        return {name: job for name, job in jobs.items() if job.has_edges or not (name in retired or name in emptied)}

    @cached_property
    def rhythms(self) -> dict[Name, Rhythm]:
        return {name: rhythm for name, job in self.live_jobs.items() if (rhythm := _rhythm_of(job))}

    @cached_property
    def comparisons(self) -> list[EdgeComparison]:
        return list(compare(self.jobs, self.datasets))

    def ancestors(self, names: Iterable[Name]) -> set[Name]:
        found: set[Name] = set()
        pending = list(names)
        while pending:
            if job := self.jobs.get(pending.pop()):
                pending += job.parents - found
                found |= job.parents
        return found


def _is_retired(job: JobOverview) -> bool:
    """Whether a job is retired: by its record or, without one, because it has lost every edge that a run gave it."""
    return job.had_edges and not job.has_edges if job.retired is None else job.retired


def _is_statement(job: JobOverview) -> bool:
    return job.job_type in _STATEMENTS and bool(job.parents) and not (job.names_datasets or job.has_edges)


def _rhythm_of(job: JobOverview) -> Rhythm | None:
    if job.heartbeats is not None:
        if not job.has_evidence:
            return None  # A stream that sends only its START is quiet while it is well.
        if rhythm := find_rhythm(job.heartbeats):
            return rhythm
    if job.occasions < FEWEST_SAMPLES or max(job.seconds) - min(job.seconds) < _SHORTEST_HISTORY_SECONDS:
        return None
    return find_rhythm(job.seconds)


def _silence(rhythm: Rhythm, now_seconds: int) -> str | None:
    if not rhythm.is_overdue(now_seconds):
        return None
    usual = format_duration(rhythm.usual_pause) + (" of the days that it runs on" if rhythm.days_off else "")
    return f"silent since {format_time(rhythm.last * _MICROS)[:19]}Z; it usually pauses for up to {usual}"


def _expected_jobs(given: CheckInput) -> Iterator[CheckedItem]:
    reporting = {name for name, job in given.jobs.items() if job.reported}
    spellings = {text: job for job in sorted(reporting, reverse=True) for text in (job[1], "/".join(job))}
    expected = {(space, name) if space else spellings.get(name, (ANY, name)) for space, name in given.expected_jobs}
    for namespace, name in expected:
        yield CheckedItem(namespace, ANY, name, None if (namespace, name) in reporting else "no run was reported")


def _runs_with_datasets(given: CheckInput) -> Iterator[CheckedItem]:
    wrappers = given.ancestors(name for name, job in given.jobs.items() if job.names_datasets)
    for name, job in given.live_jobs.items():
        bare = 0 if name in wrappers or job.job_type in _WRAPPERS else job.bare_runs
        if checked := job.completed_runs - job.bare_runs + bare:
            gap = f"{bare:,} of {checked:,} completed runs named no dataset" if bare else None
            yield CheckedItem(name[0], job.producer, name[1], gap, checked, bare)


def _active_jobs(given: CheckInput) -> Iterator[CheckedItem]:
    for name, rhythm in given.rhythms.items():
        yield CheckedItem(name[0], given.jobs[name].producer, name[1], _silence(rhythm, given.now_seconds))


def _active_producers(given: CheckInput) -> Iterator[CheckedItem]:
    groups = defaultdict(list)
    for name, job in given.live_jobs.items():
        groups[name[0], job.producer].append(name)
    for (namespace, producer), names in groups.items():
        if rhythms := [given.rhythms[name] for name in names if name in given.rhythms]:
            # Jobs without a rhythm show that the producer lives, but promise nothing.
            last = max(max(given.jobs[name].seconds, default=0) for name in names)
            steady = chain.from_iterable(given.jobs[name].seconds for name in names if name in given.rhythms)
            quickest = min(filter(None, [find_rhythm(steady), *rhythms]), key=lambda rhythm: rhythm.usual_pause)
            yield CheckedItem(namespace, producer, producer, _silence(quickest._replace(last=last), given.now_seconds))


def _written_datasets(given: CheckInput) -> Iterator[CheckedItem]:
    identity = given.datasets.identity
    written = {identity(dataset) for job in given.jobs.values() for dataset in job.writes}
    read: defaultdict[str, set[Name]] = defaultdict(set)
    for job in given.jobs.values():
        read[job.producer].update(job.reads)
    for producer, datasets in read.items():
        for dataset in datasets:
            gap = None if identity(dataset) in written else "read, but never written"
            yield CheckedItem(dataset[0], producer, dataset[1], gap)


def _two_sided_jobs(given: CheckInput) -> Iterator[CheckedItem]:
    # An application reads what its actions look at, and leaves the writing to its child jobs.
    above_writers = given.ancestors(name for name, job in given.jobs.items() if job.writes)
    for (namespace, name), job in given.jobs.items():
        is_wrapper = job.job_type in _WRAPPERS and (namespace, name) in above_writers
        if job.has_edges and job.job_type != "TEST" and not is_wrapper:
            gap = None if job.reads and job.writes else "only reads" if job.reads else "only writes"
            yield CheckedItem(namespace, job.producer, name, gap)


def _settled_jobs(given: CheckInput) -> Iterator[CheckedItem]:
    for (namespace, name), job in given.live_jobs.items():
        if job.gaps or job.has_edges:
            yield CheckedItem(namespace, job.producer, name, "; ".join(job.gaps) or None)


def _plausible_times(given: CheckInput) -> Iterator[CheckedItem]:
    horizon = format_time((given.now_seconds + _CLOCK_SLACK_SECONDS) * _MICROS)
    for (namespace, name), job in given.jobs.items():
        if job.newest_observed:
            time, _, run_id = job.newest_observed.partition(" ")
            gap = f"run {run_id} is dated {time[:19]}Z, so no real run replaces its edges: void it"
            yield CheckedItem(namespace, job.producer, name, gap if time > horizon else None)


def _paired_jobs(given: CheckInput) -> Iterator[CheckedItem]:
    for (namespace, name), job in given.jobs.items():
        if (reads := len(job.reads) - job.inferred_reads) > 1 and len(job.writes) > 1:
            writes = f"{job.unpaired_writes:,} of its {len(job.writes):,} writes"
            gap = f"nothing says which of its {reads:,} reads feed {writes}"
            yield CheckedItem(namespace, job.producer, name, gap if job.unpaired_writes else None)


def _column_lineage(given: CheckInput) -> Iterator[CheckedItem]:
    for (namespace, name), job in given.jobs.items():
        for dataset in job.observed_without_columns:
            yield CheckedItem(namespace, job.producer, f"{name} -> {'/'.join(dataset)}", "no column lineage")
        if passed := job.observed_writes - len(job.observed_without_columns):
            yield CheckedItem(namespace, job.producer, name, None, passed)


def _tagged_columns(given: CheckInput) -> Iterator[CheckedItem]:
    identity, opaque = given.datasets.identity, defaultdict(set)
    tagged = {identity(name) for name, _ in given.datasets.tagged}
    for name, job in given.jobs.items():
        if job.job_type != "TEST" and not (job.writes and job.writes_with_columns == len(job.writes)):
            for dataset in tagged.intersection(map(identity, job.reads)):
                opaque[dataset].add("/".join(name))
    # A column that is tagged under two names counts once.
    columns = {(identity(name), column): name for name, column in sorted(given.datasets.tagged, reverse=True)}
    for (dataset, column), name in columns.items():
        readers = sorted(opaque.get(dataset, ()))
        more = f" and {len(readers) - _MOST_READERS:,} more" if len(readers) > _MOST_READERS else ""
        gap = f"read without column lineage by {', '.join(readers[:_MOST_READERS])}{more}" if readers else None
        yield CheckedItem(name[0], ANY, f"{name[1]}.{column}", gap)


def _without_drift(kind: DriftKind, given: CheckInput) -> Iterator[CheckedItem]:
    for row in given.comparisons:
        if row.kind in (kind, "agreed"):
            name = f"{row.job[1]} {'<-' if row.side == 'read' else '->'} {'/'.join(row.dataset)}"
            when = f" (last ran {row.last_ran.time[:19]}Z)" if row.last_ran else ""
            gap = f"{kind}: {row.detail}{when}" if row.kind == kind else None
            yield CheckedItem(row.job[0], given.jobs[row.job].producer, name, gap)


CHECKS: dict[str, Callable[[CheckInput], Iterable[CheckedItem]]] = {
    "expected_jobs": _expected_jobs,
    "runs_with_datasets": _runs_with_datasets,
    "active_jobs": _active_jobs,
    "active_producers": _active_producers,
    "written_datasets": _written_datasets,
    "two_sided_jobs": _two_sided_jobs,
    "column_lineage": _column_lineage,
    "tagged_columns": _tagged_columns,
    "exercised_edges": partial(_without_drift, "dormant"),
    "declared_edges": partial(_without_drift, "undeclared"),
    "settled_jobs": _settled_jobs,
    "paired_jobs": _paired_jobs,
    "plausible_times": _plausible_times,
}
"""Each is named for what passes, so that a higher ratio is always better."""


def measure_coverage(
    edges: Iterable[Record],
    columns: Iterable[Record],
    runs: Iterable[Record],
    expected_jobs: Iterable[ExpectedJob] | None,
    now: int,
    *,
    datasets: Iterable[Record] = (),
    jobs: Iterable[Record] = (),
    tag: TagFilter = PII,
    declaring: Container[Name] | None = None,
) -> Coverage:
    """Runs every check, in one pass over each topic's decoded records. `now` is in microseconds."""
    summaries = summarise_jobs(edges, columns, runs, jobs, declaring)
    given = CheckInput(summaries, summarise_datasets(datasets, tag), set(expected_jobs or ()), now // _MICROS)
    rows = [row for name, check in CHECKS.items() for row in _rows(name, check(given))]
    silent = {(namespace, job.producer): False for (namespace, _), job in given.live_jobs.items() if job.reported}
    silent |= {(row.namespace, row.producer): bool(row.missing) for row in rows if row.check == "active_producers"}
    return Coverage(rows, dict(sorted(silent.items())))


def _rows(check: str, findings: Iterable[CheckedItem]) -> Iterator[CoverageRow]:
    checked, missing = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    gaps: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for finding in findings:
        checked[group := (finding.namespace, finding.producer)] += finding.checked
        if finding.gap:
            missing[group] += finding.missing
            gaps[group][finding.name] = finding.gap
    for group in sorted(checked):
        yield CoverageRow(check, *group, checked[group], missing[group], dict(sorted(gaps.pop(group, {}).items())))
