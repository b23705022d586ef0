"""Work on a timer. Each task has a thread, so that a slow one delays neither another nor a scrape."""

import logging
from collections.abc import Callable
from datetime import timedelta
from threading import TIMEOUT_MAX, Event, Thread

from streamlineage.errors import StreamlineageError

_READY_POLL_SECONDS = 0.1

log = logging.getLogger(__name__)


class Periodic(Thread):
    """Runs `task` as soon as `when` allows, and again `every` after each end. A failure is logged once in a row."""

    def __init__(
        self,
        name: str,
        task: Callable[[], None],
        every: timedelta,
        stop: Event,
        when: Callable[[], bool] = lambda: True,
    ) -> None:
        super().__init__(name=name, daemon=True)
        self._task = task
        self._seconds = min(every.total_seconds(), TIMEOUT_MAX)
        self._stopping = stop
        self._when = when

    def run(self) -> None:
        reported = None
        while not self._stopping.is_set():
            if not self._when():
                self._stopping.wait(_READY_POLL_SECONDS)
                continue
            try:
                self._task()
                reported = None
            except Exception as failure:
                if repr(failure) != reported and not self._stopping.is_set():
                    ours = isinstance(failure, StreamlineageError)
                    log.warning("%s failed, and will be tried again: %s", self.name, failure, exc_info=not ours)
                reported = repr(failure)
            self._stopping.wait(self._seconds)
