"""Keeps a survey for each Catalog, as fresh as its cost allows."""

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from threading import Lock
from typing import NamedTuple

from streamlineage.access.sight import TOTAL, Level, Sight
from streamlineage.health.coverage import ExpectedJob
from streamlineage.records.decoded import Record
from streamlineage.records.tags import TagFilter
from streamlineage.records.times import MICROSECOND, now_micros
from streamlineage.server.following.view import NotReadyError, View
from streamlineage.server.watching.survey import Survey, take_survey
from streamlineage.settings import Settings

FEW_RECORDS = 5000
"""With no more than these, a request that finds the survey outdated takes it again itself."""
LOOK_EVERY = timedelta(seconds=1)
_FRESH = timedelta(seconds=10)
"""Jobs fall silent and runs time out with no change to any record."""
_REST = 50
"""After a change, the timer surveys again once this many times the last survey's cost has passed."""


class _Taken(NamedTuple):
    survey: Survey
    reading: int
    version: int
    cost_seconds: float
    ended: float


class Surveyor:
    def __init__(
        self,
        view: View,
        settings: Settings,
        expected_jobs: Callable[[], Iterable[ExpectedJob]],
        tag: TagFilter,
        every: timedelta,
    ) -> None:
        self._view = view
        self._settings = settings
        self._expected_jobs = expected_jobs
        self._tag = tag
        self._every_seconds = every.total_seconds()
        # The gauges are of the whole graph, also where no role may see it.
        self._locks = {sight: Lock() for sight in (TOTAL, *view.catalogs)}
        self._taken: dict[Sight, _Taken] = {}
        self._not_before = 0.0

    def take_those_due(self) -> None:
        """For the timer. After a failure it rests too."""
        began = time.monotonic()
        try:
            for sight, lock in self._locks.items() if began >= self._not_before else ():
                with lock:
                    if self._is_due(sight):
                        self._take(sight)
        except NotReadyError:
            raise
        except Exception:
            self._not_before = began + min(self._every_seconds, _REST * (time.monotonic() - began))
            raise

    def last(self, sight: Sight) -> Survey | None:
        """None until one is taken of the present reading of the topics. It never waits."""
        taken = self._taken.get(sight)
        return taken.survey if taken and taken.reading == self._view.feed.readings else None

    def freshest(self, sight: Sight) -> Survey | None:
        """For a request. Raises NotReadyError while the topics are being read."""
        with self._view.whole():
            if self._view.size() + len(self._view.runs) <= FEW_RECORDS:
                with self._locks[sight]:
                    last = self.last(sight)
                    if not last or self._has_changed(sight) or now_micros() - last.time > _FRESH // MICROSECOND:
                        self._take(sight)
            return self.last(sight)

    def required(self, sight: Sight) -> Survey:
        if survey := self.freshest(sight):
            return survey
        raise NotReadyError("the runs are being surveyed for the first time: try again")

    def _is_due(self, sight: Sight) -> bool:
        if not self.last(sight):
            return True
        taken = self._taken[sight]
        rested = time.monotonic() - taken.ended
        return rested >= self._every_seconds or (self._has_changed(sight) and rested >= _REST * taken.cost_seconds)

    def _has_changed(self, sight: Sight) -> bool:
        return self._taken[sight].version != self._version(sight)

    def _version(self, sight: Sight) -> int:
        catalog = self._view.catalogs.get(sight)
        return catalog.version if catalog else self._view.size() + len(self._view.runs)

    def _take(self, sight: Sight) -> None:
        view, catalog = self._view, self._view.catalogs.get(sight)
        reading, version, began = view.feed.readings, self._version(sight), time.thread_time()
        records, graph = (catalog.records, catalog.graph) if catalog else (self._all_records, None)
        expected = [job for job in self._expected_jobs() if _may_miss(sight, job)]
        with view.whole():
            survey = take_survey(records, graph, expected, self._tag, self._settings, now_micros())
        self._taken[sight] = _Taken(survey, reading, version, time.thread_time() - began, time.monotonic())

    def _all_records(self, topic: str) -> Iterator[Record]:
        return self._view.runs.runs() if topic == "runs" else self._view.tables[topic].records()


def _may_miss(sight: Sight, job: ExpectedJob) -> bool:
    """A job that is expected in any namespace may be in a hidden one."""
    namespace, name = job
    return sight.is_total or (bool(namespace) and sight.level("job", namespace or "", name) is Level.DETAILS)
