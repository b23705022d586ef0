"""Keeps coverage measured for each set of grants, as fresh as its cost allows. The whole graph's is a metric."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from threading import Lock
from typing import ClassVar, NamedTuple

from streamlineage.access.grants import UNRESTRICTED, Grants, Level
from streamlineage.health.coverage.checks import Coverage, ExpectedJob
from streamlineage.health.status.report import window_start
from streamlineage.records.tags import TagFilter
from streamlineage.records.times import MICROSECOND, now_micros
from streamlineage.server.following.live_model import LiveModel, NotReadyError
from streamlineage.server.metrics import MAX_NAMESPACES, MAX_PRODUCERS, LabelCap, Metrics, Sample
from streamlineage.server.watching.measuring import CoverageTask, MeasuredCoverage, measure_apart, measure_here
from streamlineage.settings import Settings

FEW_RECORDS = 5000
"""With no more than these, a request that finds the measurement outdated makes it again itself."""
MANY_RECORDS = 50_000
"""With more than these, it is made in a process of its own."""
LOOK_EVERY = timedelta(seconds=1)
_FRESH = timedelta(seconds=10)
"""Jobs fall silent and runs time out with no change to any record."""
_REST = 50
"""After a change, the timer measures again once this many times the last measurement's cost has passed."""


class _Last(NamedTuple):
    measured: MeasuredCoverage
    restarts: int
    version: int
    ended: float


class CoverageWatch(Metrics):
    declared: ClassVar = {
        "coverage_checked": ("Things that a coverage check looked at.", "check", "namespace", "producer"),
        "coverage_missing": ("Things that failed a coverage check.", "check", "namespace", "producer"),
        "coverage_ratio": ("The share that passed a coverage check.", "check", "namespace", "producer"),
        "producer_silent": ("1 if a producer has been quiet for longer than is usual for it.", "namespace", "producer"),
        "coverage_measured_timestamp_seconds": ("When coverage was last measured.",),
    }

    def __init__(
        self,
        model: LiveModel,
        settings: Settings,
        expected_jobs: Callable[[], Iterable[ExpectedJob]],
        tag: TagFilter,
        every: timedelta,
    ) -> None:
        self._model = model
        self._settings = settings
        self._expected_jobs = expected_jobs
        self._tag = tag
        self._every_seconds = every.total_seconds()
        self._locks: dict[Grants, Lock] = {}
        self._last: dict[Grants, _Last] = {}
        self._not_before = 0.0
        self._namespaces, self._producers = LabelCap(MAX_NAMESPACES), LabelCap(MAX_PRODUCERS)

    def samples(self) -> Iterator[Sample]:
        if self._model.ready() and (measured := self.last(UNRESTRICTED)):
            yield from coverage_samples(measured.coverage, self._namespaces, self._producers)
            yield "coverage_measured_timestamp_seconds", (), measured.time / 1e6

    def measure_those_due(self) -> None:
        """Measures coverage for each set of grants that is due. The timer calls it, and it rests after a failure."""
        began = time.monotonic()
        try:
            for grants in self._model.all_grants if began >= self._not_before else ():
                with self._locks.setdefault(grants, Lock()):
                    if self._is_due(grants):
                        self._measure(grants)
        except NotReadyError:
            raise
        except Exception:
            self._not_before = began + min(self._every_seconds, _REST * (time.monotonic() - began))
            raise

    def last(self, grants: Grants) -> MeasuredCoverage | None:
        """Returns the last measurement of the present graph, or None if there is none yet. It never waits."""
        last = self._last.get(grants)
        return last.measured if last and last.restarts == self._model.restarts else None

    def freshest(self, grants: Grants) -> MeasuredCoverage | None:
        """Returns a measurement for a request, making a new one only if the graph is small. Raises NotReadyError."""
        if not self._has_more_than(FEW_RECORDS):
            with self._locks.setdefault(grants, Lock()):
                last = self.last(grants)
                if not last or self._has_changed(grants) or now_micros() - last.time > _FRESH // MICROSECOND:
                    self._measure(grants)
        return self.last(grants)

    def required(self, grants: Grants) -> MeasuredCoverage:
        if measured := self.freshest(grants):
            return measured
        raise NotReadyError("coverage is being measured for the first time: try again")

    def _is_due(self, grants: Grants) -> bool:
        if not (measured := self.last(grants)):
            return True
        rested = time.monotonic() - self._last[grants].ended
        return rested >= self._every_seconds or (self._has_changed(grants) and rested >= _REST * measured.cpu_seconds)

    def _has_changed(self, grants: Grants) -> bool:
        return self._last[grants].version != self._model.versions[grants]

    def _has_more_than(self, records: int) -> bool:
        with self._model.graph() as graph:
            return graph.reader.holds_more_than(records)

    def _measure(self, grants: Grants) -> None:
        model, now = self._model, now_micros()
        restarts, version = model.restarts, model.versions[grants]
        expected = [job for job in self._expected_jobs() if _may_miss(grants, job)]
        task = CoverageTask(
            grants, now, expected, self._tag, window_start(self._settings, now), self._settings.run_timeout
        )
        measured = (measure_apart if self._has_more_than(MANY_RECORDS) else measure_here)(model.database, task)
        self._last[grants] = _Last(measured, restarts, version, time.monotonic())


def _may_miss(grants: Grants, job: ExpectedJob) -> bool:
    """Whether the role may be told that the job is missing. One with no namespace may be in a hidden one."""
    namespace, name = job
    return grants.is_unrestricted or (bool(namespace) and grants.level("job", namespace or "", name) is Level.DETAILS)


def coverage_samples(coverage: Coverage, namespace_cap: LabelCap, producer_cap: LabelCap) -> Iterator[Sample]:
    pairs = [*((row.namespace, row.producer) for row in coverage.rows), *coverage.silent]
    namespaces = namespace_cap.labels(Counter(namespace for namespace, _ in pairs))
    producers = producer_cap.labels(Counter(producer for _, producer in pairs))
    checked: Counter[tuple[str, ...]] = Counter()
    missing: Counter[tuple[str, ...]] = Counter()
    silent: Counter[tuple[str, ...]] = Counter()
    for row in coverage.rows:
        checked[row.check, namespaces[row.namespace], producers[row.producer]] += row.checked
        missing[row.check, namespaces[row.namespace], producers[row.producer]] += row.missing
    for (namespace, producer), is_silent in coverage.silent.items():
        silent[namespaces[namespace], producers[producer]] |= is_silent
    for labels, count in checked.items():
        yield "coverage_checked", labels, count
        yield "coverage_missing", labels, missing[labels]
        yield "coverage_ratio", labels, (count - missing[labels]) / count
    for labels, count in silent.items():
        yield "producer_silent", labels, count
