"""Compares the runs that a scheduler made with the runs that were reported. It is free of I/O.

A source lists every run that it knows, but only some are *judged*: those that must report, ended within the window,
and have had time to arrive. The others still claim their records, so that these are not taken for strangers.

Run records pass once, in any order. Only a few fields are kept, and only of those that may match or be unknown.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, get_args
from uuid import UUID

from streamlineage.reading.naming.names import Names, NameSettings, matches
from streamlineage.reading.parsing.times import read_run_id
from streamlineage.records.decoded import Name
from streamlineage.records.outcomes import outcome_of
from streamlineage.records.times import EARLIEST, LATEST, MICROSECOND, format_time, to_micros

FindingKind = Literal["never_reported", "no_start", "no_end", "wrong_outcome", "unknown_run"]
KINDS: tuple[FindingKind, ...] = get_args(FindingKind)

SUCCEEDED = frozenset({"COMPLETE"})
FAILED = frozenset({"FAIL", "ABORT"})
"""Producers differ on which of the two a timeout or a cancellation is."""
ENDED = SUCCEEDED | FAILED

_CLOCK_SKEW = timedelta(seconds=1) // MICROSECOND
_LONGEST_RUN = timedelta(days=1) // MICROSECOND
"""How far a start and an end may be apart, where nothing but their order joins them."""


class Expected(NamedTuple):
    """A run as its scheduler knows it. It is found by an id if it has one, else by its job and times."""

    label: str
    """Where a person finds it: a line of a file, a try of a task."""
    namespace: str | None = None
    job: str | None = None
    run_id: str | None = None
    scheduler_run_id: str | None = None
    """Shared by the attempts of one run, of which this is the latest."""
    query_id: str | None = None
    started_at: int | None = None
    ended_at: int | None = None
    state: str | None = None
    """The scheduler's own word."""
    outcomes: frozenset[str] = ENDED
    """The states that agree with it. Empty while it is in flight."""
    reports: bool = True
    """False for one that rightly sends nothing."""


class Schedule(NamedTuple):
    """The runs that a scheduler or an export knows of."""

    runs: Sequence[Expected]
    span: tuple[int, int] | None = None
    """It lists every run of its jobs that began between these times. Without them no run is called unknown."""
    namespaces: frozenset[str] = frozenset()
    """Where it also starts every run that has no parent."""
    child_types: frozenset[str] = frozenset()
    """The job types that it starts there under a parent. Other children belong to the engine that their parent ran."""


class Terms(NamedTuple):
    """Which runs are compared, and how closely they must agree."""

    since: timedelta | None = None
    grace: timedelta = timedelta(minutes=5)
    time_tolerance: timedelta = timedelta(minutes=5)
    names: NameSettings = NameSettings()
    excluded_jobs: Sequence[str] = ()

    def start(self, now: int) -> int:
        return EARLIEST if self.since is None else now - self.since // MICROSECOND

    def behind(self, backlog_age_seconds: float) -> "Terms":
        """These terms with more grace for the workers' backlog, whose events are late and not missing."""
        return self._replace(grace=self.grace + timedelta(seconds=backlog_age_seconds))


class Finding(NamedTuple):
    """A run on which the scheduler and the graph disagree."""

    kind: FindingKind
    namespace: str | None
    job: str | None
    run_id: str | None
    query_id: str | None
    time: str | None
    scheduler_state: str | None
    reported_state: str | None
    source: str | None


class Report(NamedTuple):
    """The findings of one reconciliation, and its counts."""

    findings: list[Finding]
    judged: int
    agreed: int
    """Judged runs without a finding."""
    pending: int
    """In flight, or ended too lately to judge."""
    exempt: int
    """Rightly silent, or of an excluded job."""
    outside_window: int

    @property
    def ratio(self) -> float | None:
        """The share of the judged runs that agree, or None.

        Unknown runs do not lower it: they are no hole in the graph.
        """
        return self.agreed / self.judged if self.judged else None

    @property
    def counts(self) -> dict[FindingKind, int]:
        found = Counter(finding.kind for finding in self.findings)
        return {kind: found[kind] for kind in KINDS}


class _Reported(NamedTuple):
    namespace: str
    job: str
    run_id: str
    reported_job: str
    state: str
    """FAIL too where it ended in COMPLETE, and is known to have failed."""
    started_at: int | None
    ended_at: int | None
    nominal_at: int | None
    first_at: int
    last_at: int
    claimed_by: tuple[int, ...]
    """The expected runs that share an id with it."""
    covered: bool
    """Whether the scheduler should know it."""
    is_skipped: bool


def reconcile(schedule: Schedule, runs: Iterable[Mapping[str, Any]], now: int, terms: Terms) -> Report:
    """Compares a schedule with the decoded records of the reported runs."""
    return _IndexedSchedule(schedule, now, terms).report(runs)


def expected_jobs(schedule: Schedule, terms: Terms, default_namespace: str) -> set[Name]:
    """The jobs that have finished a run which must report, by their names in the graph."""
    names = Names(terms.names)
    sent = {
        (run.namespace or default_namespace, run.job)
        for run in schedule.runs
        if run.job and run.reports and run.outcomes
    }
    return {name for job in sent if (name := _in_graph(job, names, terms))}


def _in_graph(job: Name, names: Names, terms: Terms) -> Name | None:
    name = names.job(job)
    if name and any(matches(pattern, job) or matches(pattern, name) for pattern in terms.excluded_jobs):
        return None
    return name


class _IndexedSchedule:
    """A schedule, indexed by everything that a reported run may be matched on."""

    def __init__(self, schedule: Schedule, now: int, terms: Terms) -> None:
        self._schedule, self._terms, self._names = schedule, terms, Names(terms.names)
        self._start, self._end = terms.start(now), now - terms.grace // MICROSECOND
        self._tolerance = terms.time_tolerance // MICROSECOND
        self._by_id: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        self._by_time: defaultdict[tuple[str | None, str], list[int]] = defaultdict(list)
        self._jobs: set[tuple[str | None, str]] = set()
        for number, expected in enumerate(schedule.runs):
            self._index(number, expected)
        times = [time for numbers in self._by_time.values() for n in numbers for time in _times(schedule.runs[n])]
        self._earliest_timed = min(times, default=LATEST) - max(self._tolerance, _LONGEST_RUN)

    def report(self, runs: Iterable[Mapping[str, Any]]) -> Report:
        # Sorted, so that ties fall the same way whatever the order of the records.
        reported = sorted(filter(None, map(self._kept, runs)), key=lambda run: run[:3])
        found = self._match_ids(reported) | self._match_times([run for run in reported if not run.claimed_by])
        findings: list[Finding] = []
        tally: Counter[str] = Counter()
        for number, expected in enumerate(self._schedule.runs):
            standing = self._standing(expected)
            tally[standing] += 1
            if standing == "judged":
                faults = list(_faults(expected, found.get(number)))
                findings += (_finding(kind, expected, found.get(number)) for kind in faults)
                tally["agreed"] += not faults
        matched = set(found.values())
        findings += (_unknown(run) for run in reported if run.covered and not run.claimed_by and run not in matched)
        findings.sort(key=lambda finding: (KINDS.index(finding.kind), finding.time or "", finding.job or ""))
        return Report(findings, *(tally[name] for name in Report._fields[1:]))

    def _index(self, number: int, expected: Expected) -> None:
        spellings = [""]
        if expected.job:
            normalised = self._names.job((expected.namespace or "", expected.job))
            spellings = list({expected.job, normalised[1] if normalised else expected.job})
            self._jobs.update((expected.namespace, job) for job in spellings)
        if expected.query_id:
            self._by_id["query", _query_id(expected.query_id)].append(number)
        if expected.run_id:
            run_id = read_run_id(expected.run_id)
            # A UUID names one run, whatever the scheduler calls its job. An id such as a date is one per job.
            for job in [""] if _is_uuid(run_id) else spellings:
                self._by_id["run", run_id, job].append(number)
        if expected.scheduler_run_id:
            for job in spellings:
                self._by_id["scheduler", expected.scheduler_run_id, job].append(number)
        if expected.job and not (expected.query_id or expected.run_id or expected.scheduler_run_id):
            for job in spellings:
                self._by_time[expected.namespace, job].append(number)

    def _kept(self, run: Mapping[str, Any]) -> _Reported | None:
        namespace, job, sent = run["job"]["namespace"], run["job"]["name"], run["reported_job"]
        claimed_by, jobs = self._claims(run), _job_keys(namespace, job, sent)
        in_scope = not self._jobs.isdisjoint(jobs) or (
            namespace in self._schedule.namespaces
            and (run["parent"] is None or run["job_type"] in self._schedule.child_types)
        )
        if not (claimed_by or in_scope):
            return None
        first, last = (_micros(run["timeline"][at]["event_time"]) for at in (0, -1))
        span = self._schedule.span
        covered = bool(
            in_scope
            and span
            and max(span[0], self._start) <= first <= min(span[1], self._end)
            and _in_graph((namespace, sent), self._names, self._terms)
        )
        if not (claimed_by or covered or (last >= self._earliest_timed and self._by_time.keys() & jobs)):
            return None
        start, end, nominal = (
            _micros(run[field]) if run[field] else None for field in ("started_at", "ended_at", "nominal_start_time")
        )
        outcome = outcome_of(run)
        state = "FAIL" if outcome == "failed" and run["state"] in SUCCEEDED else run["state"]
        times = start, end, nominal, first, last
        return _Reported(namespace, job, run["run_id"], sent, state, *times, claimed_by, covered, outcome == "skipped")

    def _claims(self, run: Mapping[str, Any]) -> tuple[int, ...]:
        jobs = {"", run["job"]["name"], run["reported_job"]}
        keys: list[tuple[str, ...]] = [("run", run["run_id"], job) for job in jobs]
        if run["scheduler_run_id"]:
            keys += [("scheduler", run["scheduler_run_id"], job) for job in jobs]
        if run["external_query_id"]:
            keys.append(("query", _query_id(run["external_query_id"])))
        numbers = {number for key in keys for number in self._by_id.get(key, ())}
        return tuple(n for n in numbers if self._schedule.runs[n].namespace in (None, run["job"]["namespace"]))

    def _match_ids(self, reported: Iterable[_Reported]) -> dict[int, _Reported]:
        """Matches runs by id.

        Of several with one id it takes that of the job which the scheduler names, then the latest.
        """
        found: dict[int, _Reported] = {}
        for run in sorted(reported, key=lambda run: run.last_at):
            # Where the steps of a pipeline share its id, a missing one must not borrow the run of another.
            named = [number for number in run.claimed_by if _is_named(run, self._schedule.runs[number])]
            for number in named or run.claimed_by:
                expected = self._schedule.runs[number]
                if expected.scheduler_run_id and run.last_at < (expected.started_at or EARLIEST) - _CLOCK_SKEW:
                    continue  # An attempt from before the run was cleared says nothing about this one.
                if number not in found or _is_named(run, expected) or not _is_named(found[number], expected):
                    found[number] = run
        return found

    def _match_times(self, reported: Iterable[_Reported]) -> dict[int, _Reported]:
        """Matches runs by time, one to one and the closest first, so that a missing run cannot borrow its neighbour."""
        moments = {
            job: sorted((time, number) for number in numbers for time in _times(self._schedule.runs[number]))
            for job, numbers in self._by_time.items()
        }
        pairs = [
            (gap, number, run[:3], run)
            for run in reported
            for job in _job_keys(run.namespace, run.job, run.reported_job)
            for gap, number in self._near(run, moments.get(job, []))
        ]
        found: dict[int, _Reported] = {}
        taken = set()
        for _, number, key, run in sorted(pairs, key=lambda pair: pair[:3]):
            if number not in found and key not in taken:
                found[number] = run
                taken.add(key)
        return found

    def _near(self, run: _Reported, moments: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """The expected runs that this one may be, each with how far off it is."""
        starts = [time for time in (run.started_at, run.nominal_at) if time is not None]
        for time, is_start in [*((time, True) for time in starts), (run.ended_at, False)]:
            if time is not None:
                low = bisect_left(moments, (time - self._tolerance,))
                for moment, number in moments[low : bisect_left(moments, (time + self._tolerance + 1,))]:
                    expected = self._schedule.runs[number]
                    if moment == (expected.started_at if is_start else expected.ended_at):
                        yield abs(time - moment), number
        # Where one side knows only the start and the other only the end, the last resort is their order.
        if run.started_at is None and (at := bisect_right(moments, (run.first_at + 1,))):
            moment, number = moments[at - 1]
            if self._schedule.runs[number].ended_at is None and run.first_at - moment <= _LONGEST_RUN:
                yield self._tolerance + 1 + run.first_at - moment, number
        if run.ended_at is None and (at := bisect_left(moments, (run.last_at,))) < len(moments):
            moment, number = moments[at]
            if self._schedule.runs[number].started_at is None and moment - run.last_at <= _LONGEST_RUN:
                yield self._tolerance + 1 + moment - run.last_at, number

    def _standing(self, expected: Expected) -> str:
        time = max(_times(expected), default=None)
        if expected.outcomes and time is not None and time < self._start:
            return "outside_window"
        job = (expected.namespace or "", expected.job or "")
        if not expected.reports or (expected.job and not _in_graph(job, self._names, self._terms)):
            return "exempt"
        return "judged" if expected.outcomes and (time is None or time <= self._end) else "pending"


def _faults(expected: Expected, run: _Reported | None) -> Iterator[FindingKind]:
    if run is None:
        yield "never_reported"
        return
    if run.started_at is None and not run.is_skipped:
        yield "no_start"
    if run.state not in ENDED:
        yield "no_end"
    elif run.state not in expected.outcomes:
        yield "wrong_outcome"


def _finding(kind: FindingKind, expected: Expected, run: _Reported | None) -> Finding:
    time = min(_times(expected), default=run.first_at if run else None)
    namespace, job, run_id = run[:3] if run else (expected.namespace, expected.job, expected.run_id)
    when, state = None if time is None else format_time(time), run.state if run else None
    return Finding(kind, namespace, job, run_id, expected.query_id, when, expected.state, state, expected.label)


def _unknown(run: _Reported) -> Finding:
    return Finding("unknown_run", *run[:3], None, format_time(run.first_at), None, run.state, None)


def _job_keys(namespace: str, job: str, reported_job: str) -> set[tuple[str | None, str]]:
    return {(namespace, job), (namespace, reported_job), (None, job), (None, reported_job)}


def _is_named(run: _Reported, expected: Expected) -> bool:
    return expected.job in (run.job, run.reported_job)


def _times(expected: Expected) -> list[int]:
    return [time for time in (expected.started_at, expected.ended_at) if time is not None]


def _micros(time: str) -> int:
    return to_micros(datetime.fromisoformat(time))


def _is_uuid(run_id: str) -> bool:
    try:
        return str(UUID(run_id)) == run_id
    except ValueError:
        return False


def _query_id(text: str) -> str:
    """A query's id in one spelling. BigQuery writes it alone, or as `project:location.id`."""
    return read_run_id(text.rpartition(".")[2] if ":" in text else text)
