"""What is missing from the graph, by namespace and producer. It is free of I/O: the time arrives as an argument.

A check is a function from the `Scene` to one `Finding` for each thing that it looked at. To add one, list it in CHECKS.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from streamlineage.durations import format_duration
from streamlineage.health.drift import Comparison, Kind, compare
from streamlineage.health.rhythm import FEWEST_SAMPLES, Rhythm, find_rhythm
from streamlineage.health.survey import DatasetFacts, JobFacts, survey_datasets, survey_jobs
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


class Row(NamedTuple):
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

    def as_json(self) -> dict[str, object]:
        gaps = [{"name": name, "problem": problem} for name, problem in self.gaps.items()]
        return self._asdict() | {"gaps": gaps, "ratio": self.ratio}


class Coverage(NamedTuple):
    rows: list[Row]
    silent: dict[tuple[str, str], bool]
    """For each (namespace, producer) with runs. False too while its rhythm is unknown."""


class Finding(NamedTuple):
    namespace: str
    producer: str
    name: str
    gap: str | None
    """What is wrong, if anything."""
    checked: int = 1
    missing: int = 1
    """Counts only with a gap."""


@dataclass
class Scene:
    jobs: Mapping[Name, JobFacts]
    datasets: DatasetFacts
    expected_jobs: set[ExpectedJob]
    now_seconds: int

    @cached_property
    def live_jobs(self) -> dict[Name, JobFacts]:
        """Without retired jobs, and without single statements, which their parents answer for."""
        jobs = {name: job for name, job in self.jobs.items() if not _is_statement(job)}
        retired = {name for name, job in jobs.items() if _is_retired(job)}
        emptied = self.ancestors(retired) - self.ancestors(name for name, job in jobs.items() if job.has_edges)
        return {name: job for name, job in jobs.items() if job.has_edges or not (name in retired or name in emptied)}

    @cached_property
    def rhythms(self) -> dict[Name, Rhythm]:
        return {name: rhythm for name, job in self.live_jobs.items() if (rhythm := _rhythm_of(job))}

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return list(compare(self.jobs, self.datasets))

    def ancestors(self, names: Iterable[Name]) -> set[Name]:
        found: set[Name] = set()
        pending = list(names)
        while pending:
            if job := self.jobs.get(pending.pop()):
                pending += job.parents - found
                found |= job.parents
        return found


def _is_retired(job: JobFacts) -> bool:
    """Without the job's record it shows all the same: nothing else takes away every edge that a run proved."""
    return job.had_edges and not job.has_edges if job.retired is None else job.retired


def _is_statement(job: JobFacts) -> bool:
    return job.job_type in _STATEMENTS and bool(job.parents) and not (job.names_datasets or job.has_edges)


def _rhythm_of(job: JobFacts) -> Rhythm | None:
    if job.heartbeats is not None:
        if not job.has_evidence:
            return None  # A stream that sends only its START is quiet while it is well.
        if rhythm := find_rhythm(job.heartbeats):
            return rhythm
    if len(job.occasions) < FEWEST_SAMPLES or max(job.seconds) - min(job.seconds) < _SHORTEST_HISTORY_SECONDS:
        return None
    return find_rhythm(job.seconds)


def _silence(rhythm: Rhythm, now_seconds: int) -> str | None:
    if not rhythm.is_overdue(now_seconds):
        return None
    usual = format_duration(rhythm.usual_pause) + (" of the days that it runs on" if rhythm.days_off else "")
    return f"silent since {format_time(rhythm.last * _MICROS)[:19]}Z; it usually pauses for up to {usual}"


def _expected_jobs(scene: Scene) -> Iterator[Finding]:
    reporting = {name for name, job in scene.jobs.items() if job.reported}
    spellings = {text: job for job in sorted(reporting, reverse=True) for text in (job[1], "/".join(job))}
    expected = {(given, name) if given else spellings.get(name, (ANY, name)) for given, name in scene.expected_jobs}
    for namespace, name in expected:
        yield Finding(namespace, ANY, name, None if (namespace, name) in reporting else "no run was reported")


def _runs_with_datasets(scene: Scene) -> Iterator[Finding]:
    wrappers = scene.ancestors(name for name, job in scene.jobs.items() if job.names_datasets)
    for name, job in scene.live_jobs.items():
        bare = 0 if name in wrappers or job.job_type in _WRAPPERS else job.bare_runs
        if checked := job.completed_runs - job.bare_runs + bare:
            gap = f"{bare:,} of {checked:,} completed runs named no dataset" if bare else None
            yield Finding(name[0], job.producer, name[1], gap, checked, bare)


def _active_jobs(scene: Scene) -> Iterator[Finding]:
    for name, rhythm in scene.rhythms.items():
        yield Finding(name[0], scene.jobs[name].producer, name[1], _silence(rhythm, scene.now_seconds))


def _active_producers(scene: Scene) -> Iterator[Finding]:
    groups = defaultdict(list)
    for name, job in scene.live_jobs.items():
        groups[name[0], job.producer].append(name)
    for (namespace, producer), names in groups.items():
        if rhythms := [scene.rhythms[name] for name in names if name in scene.rhythms]:
            # Jobs without a rhythm show that the producer lives, but promise nothing.
            last = max(max(scene.jobs[name].seconds, default=0) for name in names)
            steady = chain.from_iterable(scene.jobs[name].seconds for name in names if name in scene.rhythms)
            quickest = min(filter(None, [find_rhythm(steady), *rhythms]), key=lambda rhythm: rhythm.usual_pause)
            yield Finding(namespace, producer, producer, _silence(quickest._replace(last=last), scene.now_seconds))


def _written_datasets(scene: Scene) -> Iterator[Finding]:
    identity = scene.datasets.identity
    written = {identity(dataset) for job in scene.jobs.values() for dataset in job.writes}
    for dataset, producer in {(dataset, job.producer) for job in scene.jobs.values() for dataset in job.reads}:
        gap = None if identity(dataset) in written else "read, but never written"
        yield Finding(dataset[0], producer, dataset[1], gap)


def _two_sided_jobs(scene: Scene) -> Iterator[Finding]:
    # An application reads what its actions look at, and leaves the writing to its child jobs.
    above_writers = scene.ancestors(name for name, job in scene.jobs.items() if job.writes)
    for (namespace, name), job in scene.jobs.items():
        is_wrapper = job.job_type in _WRAPPERS and (namespace, name) in above_writers
        if job.has_edges and job.job_type != "TEST" and not is_wrapper:
            gap = None if job.reads and job.writes else "only reads" if job.reads else "only writes"
            yield Finding(namespace, job.producer, name, gap)


def _settled_jobs(scene: Scene) -> Iterator[Finding]:
    for (namespace, name), job in scene.live_jobs.items():
        if job.gaps or job.has_edges:
            yield Finding(namespace, job.producer, name, "; ".join(job.gaps) or None)


def _plausible_times(scene: Scene) -> Iterator[Finding]:
    horizon = format_time((scene.now_seconds + _CLOCK_SLACK_SECONDS) * _MICROS)
    for (namespace, name), job in scene.jobs.items():
        if job.observed:
            time, run_id = max(job.observed.values())
            gap = f"run {run_id} is dated {time[:19]}Z, so no real run replaces its edges: void it"
            yield Finding(namespace, job.producer, name, gap if time > horizon else None)


def _paired_jobs(scene: Scene) -> Iterator[Finding]:
    for (namespace, name), job in scene.jobs.items():
        if (reads := len(job.reads) - job.inferred_reads) > 1 and len(job.writes) > 1:
            writes = f"{job.unpaired_writes:,} of its {len(job.writes):,} writes"
            gap = f"nothing says which of its {reads:,} reads feed {writes}"
            yield Finding(namespace, job.producer, name, gap if job.unpaired_writes else None)


def _column_lineage(scene: Scene) -> Iterator[Finding]:
    for (namespace, name), job in scene.jobs.items():
        for dataset in job.observed_writes:
            gap = None if dataset in job.writes_with_columns else "no column lineage"
            yield Finding(namespace, job.producer, f"{name} -> {'/'.join(dataset)}", gap)


def _tagged_columns(scene: Scene) -> Iterator[Finding]:
    identity, opaque = scene.datasets.identity, defaultdict(set)
    for name, job in scene.jobs.items():
        if job.job_type != "TEST" and not (job.writes and job.writes <= job.writes_with_columns):
            for dataset in job.reads:
                opaque[identity(dataset)].add("/".join(name))
    # A column that is tagged under two names counts once.
    columns = {(identity(name), column): name for name, column in sorted(scene.datasets.tagged, reverse=True)}
    for (dataset, column), name in columns.items():
        readers = sorted(opaque.get(dataset, ()))
        more = f" and {len(readers) - _MOST_READERS:,} more" if len(readers) > _MOST_READERS else ""
        gap = f"read without column lineage by {', '.join(readers[:_MOST_READERS])}{more}" if readers else None
        yield Finding(name[0], ANY, f"{name[1]}.{column}", gap)


def _without_drift(kind: Kind, scene: Scene) -> Iterator[Finding]:
    for row in scene.comparisons:
        if row.kind in (kind, "agreed"):
            name = f"{row.job[1]} {'<-' if row.side == 'read' else '->'} {'/'.join(row.dataset)}"
            when = f" (last ran {row.last_ran.time[:19]}Z)" if row.last_ran else ""
            gap = f"{kind}: {row.detail}{when}" if row.kind == kind else None
            yield Finding(row.job[0], scene.jobs[row.job].producer, name, gap)


CHECKS: dict[str, Callable[[Scene], Iterable[Finding]]] = {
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
) -> Coverage:
    """Takes the current, decoded records of each topic, and iterates each once. `now` is in microseconds."""
    surveyed = survey_jobs(edges, columns, runs, jobs)
    return check_coverage(surveyed, survey_datasets(datasets, tag), expected_jobs, now)


def check_coverage(
    jobs: Mapping[Name, JobFacts], datasets: DatasetFacts, expected_jobs: Iterable[ExpectedJob] | None, now: int
) -> Coverage:
    scene = Scene(jobs, datasets, set(expected_jobs or ()), now // _MICROS)
    rows = [row for name, check in CHECKS.items() for row in _rows(name, check(scene))]
    silent = {(namespace, job.producer): False for (namespace, _), job in scene.live_jobs.items() if job.reported}
    silent |= {(row.namespace, row.producer): bool(row.missing) for row in rows if row.check == "active_producers"}
    return Coverage(rows, dict(sorted(silent.items())))


def _rows(check: str, findings: Iterable[Finding]) -> Iterator[Row]:
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.namespace, finding.producer].append(finding)
    for (namespace, producer), group in sorted(groups.items()):
        checked = sum(finding.checked for finding in group)
        missing = sum(finding.missing for finding in group if finding.gap)
        gaps = {finding.name: finding.gap for finding in group if finding.gap}
        yield Row(check, namespace, producer, checked, missing, dict(sorted(gaps.items())))
