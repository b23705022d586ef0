"""One pass over every record, which keeps what requests need of the runs as a whole. No request then reads them all."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import islice

from streamlineage.decisions.activity import Activity, note_gaps, noted
from streamlineage.decisions.naming import Naming
from streamlineage.graph.model import Graph
from streamlineage.health.completeness import Class, Heard, classify
from streamlineage.health.coverage import Coverage, ExpectedJob, check_coverage
from streamlineage.health.status import window_start
from streamlineage.health.survey import DatasetFacts, JobFacts, survey_datasets, survey_jobs
from streamlineage.records.decoded import Name, Record
from streamlineage.records.tags import TagFilter
from streamlineage.settings import Settings

_UNDECLARED = JobFacts()
_RUNS_A_TURN = 100

Hold = Callable[[], AbstractContextManager[Graph]]


@dataclass
class RunTotals:
    counts: defaultdict[str, Counter[Class]] = field(default_factory=lambda: defaultdict(Counter))
    """Within the completeness window, by the job's namespace."""
    earliest: str | None = None


@dataclass(frozen=True)
class Survey:
    time: int
    coverage: Coverage
    activity: Activity
    runs: RunTotals
    naming: Naming
    jobs: dict[Name, JobFacts]
    """For drift, so of a job without declarations only the name is kept."""
    datasets: DatasetFacts


def take_survey(
    records: Callable[[str], Iterable[Record]],
    graph: Hold | None,
    expected_jobs: Iterable[ExpectedJob],
    tag: TagFilter,
    settings: Settings,
    now: int,
) -> Survey:
    """Without a graph, only its coverage is whole."""
    activity, totals = Activity(), RunTotals()
    runs = _counted(records("runs"), totals, settings, now)
    runs = _noted_in_turns(graph, runs, activity) if graph else runs
    jobs = survey_jobs(records("edges"), records("columns"), runs, records("jobs"))
    datasets = survey_datasets(records("datasets"), tag)
    coverage = check_coverage(jobs, datasets, expected_jobs, now)
    note_gaps(coverage, activity)
    for name, job in jobs.items():
        del job.seconds[:]
        jobs[name] = job if job.declared else _UNDECLARED
    return Survey(now, coverage, activity, totals, Naming(records("datasets") if graph else ()), jobs, datasets)


def _noted_in_turns(hold: Hold, runs: Iterator[Record], activity: Activity) -> Iterator[Record]:
    while batch := list(islice(runs, _RUNS_A_TURN)):
        with hold() as graph:
            batch = list(noted(graph, batch, activity))
        yield from batch


def _counted(runs: Iterable[Record], totals: RunTotals, settings: Settings, now: int) -> Iterator[Record]:
    since = window_start(settings, now)
    for run in runs:
        if (heard := Heard.of(run)).time >= since:
            totals.counts[run["job"]["namespace"]][classify(heard, now, settings.run_timeout)] += 1
        began = run["started_at"] or run["timeline"][0]["event_time"]
        totals.earliest = min(totals.earliest or began, began)
        yield run
