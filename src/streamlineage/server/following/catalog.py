"""What one set of read grants knows: a live graph of records that were redacted on their way in.

A graph is for one thread at a time, and a query may hold it for seconds. So the feed does not wait for it: it queues
its updates, and applies them in short turns while no query wants the graph. A query that finds updates queued first
applies them, for as long as the query before it took. Under any load, then, each side gets about half the time.
"""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from streamlineage.access.redaction import may_know, redact
from streamlineage.access.sight import Level, Sight
from streamlineage.graph.live import LiveGraph
from streamlineage.health.run_listings import Kind, Listing
from streamlineage.records.keys import META
from streamlineage.server.following.changes import ChangeLog, Record, event_for

if TYPE_CHECKING:
    from streamlineage.server.following.view import View

MOST_QUEUED = 20_000
"""With more updates than this, the feed waits for the graph."""
_TURN_SECONDS = 0.003

log = logging.getLogger(__name__)


class Update(NamedTuple):
    topic: str
    key: bytes
    after: Record | None
    before: Record | None
    """Given only if it is news."""
    is_news: bool
    """False while the topics are first read."""


class Catalog:
    def __init__(self, sight: Sight, view: "View") -> None:
        self.sight = sight
        self.changes = ChangeLog()
        """Replaced when the topics are read again."""
        self.version = 0
        """Rises with each change that this sight may know of."""
        self._view = view
        self._graph = LiveGraph(view.settings)
        self._lock = Lock()
        self._queued: deque[Update] = deque()
        self._door = Lock()
        """Held by the next in line. Python's locks are unfair: a loop of short holds would keep others out."""
        self._last_query_seconds = 0.0

    @contextmanager
    def graph(self) -> Iterator[LiveGraph]:
        """Holds the graph still. It blocks, so not on the event loop, and is not re-entrant. Raises NotReadyError."""
        with self._view.whole(), self._in_turn():
            self._apply(max(_TURN_SECONDS, self._last_query_seconds))
            began = time.monotonic()
            try:
                yield self._graph
            finally:
                self._last_query_seconds = time.monotonic() - began

    def check_ready(self) -> None:
        with self._view.whole():
            pass

    def records(self, topic: str) -> Iterator[Record]:
        """The current records of edges, columns, datasets, jobs or runs. It needs no lock. Raises NotReadyError."""
        view = self._view
        return self._redacted(topic, view.runs.runs() if topic == "runs" else view.tables[topic].records())

    def runs_of(self, job: tuple[str, str]) -> Iterator[Record]:
        """Of a job's namespace and name, in the order of their ids."""
        return self._redacted("runs", self._view.runs.of_job(*job))

    def run(self, job: tuple[str, str], run_id: str) -> Record | None:
        with self._view.whole():
            return self._seen("runs", self._view.runs.get(*job, run_id))

    def latest_run(self, job: tuple[str, str]) -> Record:
        """The state and outcome of the run with the newest event, as fields of a reply. It needs no lock."""
        run = None
        if self.sight.level("job", *job) is Level.DETAILS:
            with self._view.whole():
                runs = self._view.runs
                run = next(filter(None, (runs.at(each.key) for each in runs.listed(Listing(Kind.JOB, job)))), None)
        return {"latest_run_state": run and run["state"], "latest_run_outcome": run and run["outcome"]}

    def take(self, updates: Iterable[Update]) -> None:
        """For the feed, which calls it several times a second."""
        self._queued.extend(updates)
        while self._queued:
            if len(self._queued) > MOST_QUEUED or not self._queued_news():
                self._wait_for_turn()
            elif not self._take_if_free():
                return
            try:
                self._apply(_TURN_SECONDS)
            finally:
                self._lock.release()

    def tidy(self) -> None:
        """For the feed: a turn of work that makes searching quicker, if the graph is free."""
        if self._take_if_free():
            try:
                self._graph.directory.tidy(time.monotonic() + _TURN_SECONDS)
            finally:
                self._lock.release()

    def forget(self) -> None:
        """For the feed, before it reads the topics again."""
        with self._in_turn():
            self._queued.clear()
            self._graph, self.changes = LiveGraph(self._view.settings), ChangeLog()

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        self._wait_for_turn()
        try:
            yield
        finally:
            self._lock.release()

    def _wait_for_turn(self) -> None:
        with self._door:
            self._lock.acquire()

    def _take_if_free(self) -> bool:
        return not self._door.locked() and self._lock.acquire(blocking=False)

    def _queued_news(self) -> bool:
        try:
            return self._queued[0].is_news
        except IndexError:  # A query has just taken the last.
            return True

    def _apply(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._queued and time.monotonic() < deadline:
            update = self._queued.popleft()
            try:
                self._apply_one(*update)
            except (LookupError, TypeError, ValueError, AttributeError) as failure:
                log.error("skipped a record of %s that the processor did not write: %r", update.topic, failure)
        self._graph.directory.settle()

    def _apply_one(self, topic: str, key: bytes, after: Record | None, before: Record | None, is_news: bool) -> None:
        if topic == META:
            self._graph.apply(topic, key, after)
            return
        seen = self._seen(topic, after)
        if seen is not None or may_know(self.sight, topic, key):
            self.version += 1
            self._graph.apply(topic, key, seen)
            if is_news and (event := event_for(self._graph, topic, key, self._seen(topic, before), seen)):
                self.changes.add(event)

    def _seen(self, topic: str, record: Record | None) -> Record | None:
        return None if record is None else redact(self.sight, topic, record)

    def _redacted(self, topic: str, records: Iterable[Record]) -> Iterator[Record]:
        with self._view.whole():
            yield from (seen for record in records if (seen := redact(self.sight, topic, record)) is not None)
