"""Works out, from the current records, what `void`, `forget` and `retire` take back."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from streamlineage.corrections.events import subject_of
from streamlineage.health.jobs.producers import producer_label
from streamlineage.records.decoded import Name, Record, RecordsOf, Row, job_and_dataset, name_fields, name_of
from streamlineage.records.openlineage import given

Subjects = dict[Name, list[Row]]
"""The subjects of each job's retraction event."""


class KnownRun(NamedTuple):
    job: Name
    run_id: str
    time: str
    """Its evidence time, or else the time of its newest event."""
    producer: str | None
    edges: int
    """How many current edges cite it."""


class Period(NamedTuple):
    """Chooses runs by who sent them and when. `producer` is a whole address, or its short name as in `coverage`."""

    producer: str
    since: str | None
    until: str | None

    def has_producer(self, producer: str | None) -> bool:
        return producer is not None and self.producer in (producer, producer_label(producer))

    def holds(self, run: KnownRun) -> bool:
        return self.has_producer(run.producer) and (self.since or "") <= run.time <= (self.until or run.time)

    def overlaps(self, since: str | None, until: str | None) -> bool:
        return not ((self.since and until and until < self.since) or (self.until and since and self.until < since))

    def subjects(self, runs: Iterable[KnownRun]) -> Subjects:
        subjects = defaultdict(list)
        for job, producer in sorted({(run.job, run.producer) for run in runs}):
            subjects[job].append(given(producer=producer, since=self.since, until=self.until))
        return subjects


def known_runs(records: RecordsOf, wanted: Callable[[KnownRun], bool]) -> list[KnownRun]:
    """Returns the wanted runs, among those that are retained and the older ones that edges still cite."""
    found: dict[tuple[Name, str], KnownRun] = {}
    citing: Counter[tuple[Name, str]] = Counter()
    for edge in records("edges"):
        if seen := edge["observed"]:
            run = KnownRun(job_and_dataset(edge)[0], seen["run_id"], seen["event_time"], seen["producer"], 0)
            if wanted(run):
                found[run[:2]] = run
                citing[run[:2]] += 1
    for record in records("runs"):
        time = record["evidence_time"] or record["timeline"][-1]["event_time"]
        if wanted(run := KnownRun(name_of(record["job"]), record["run_id"], time, record["producer"], 0)):
            found[run[:2]] = run
    return sorted(run._replace(edges=citing[key]) for key, run in found.items())


def future_evidence(records: RecordsOf, jobs: Collection[Name], now: str) -> Subjects:
    """Returns a subject for each moment after `now` at which these jobs' runs and declarations are dated.

    A retirement dated after them would also cover the real runs in between. So each is taken back by itself.
    """
    times = defaultdict(set)
    for run in known_runs(records, lambda run: run.job in jobs and run.time > now):
        times[run.job].add(run.time)
    for edge in records("edges"):
        if (job := job_and_dataset(edge)[0]) in jobs:
            times[job].update(each["event_time"] for each in edge["declared"] if each["event_time"] > now)
    return {job: [{"since": time, "until": time} for time in sorted(found)] for job, found in times.items()}


def uses_of(records: RecordsOf, dataset: Name, now: str) -> Subjects:
    """Returns a subject for each job that names the dataset, also in a run that its edges might fall back on."""
    until: dict[Name, str] = {}
    for job, time in _mentions(records, dataset):
        until[job] = max(until.get(job, now), time)
    return {job: [{"dataset": name_fields(dataset), "until": time}] for job, time in sorted(until.items())}


def standing(jobs: Iterable[Record], wanted: Callable[[Record, Record], bool]) -> Subjects:
    """Returns the retractions in force, for an undo. `wanted` is given a job's record and one of its `retractions`."""
    found = ((job, [subject_of(each) for each in job["retractions"] if wanted(job, each)]) for job in jobs)
    return {name_of(job): subjects for job, subjects in found if subjects}


def _mentions(records: RecordsOf, dataset: Name) -> Iterator[tuple[Name, str]]:
    for edge in records("edges"):
        job, used = job_and_dataset(edge)
        if used == dataset:
            yield from ((job, each["event_time"]) for each in (edge["observed"], *edge["declared"]) if each)
    for lineage in records("columns"):
        if dataset in map(name_of, lineage["inputs"]):
            yield name_of(lineage["job"]), ""
    for run in records("runs"):
        if dataset in map(name_of, (*run["inputs"], *run["outputs"])):
            yield name_of(run["job"]), run["evidence_time"] or ""
