"""Empties the spool from a thread of its own, so that the job's thread never calls Kafka.

A job waits for it only at the end of a run and at exit, since a container or `os._exit` may give no later chance. The
wait is short, and there is none once Kafka is known to be down or has been silent for as long.
"""

import atexit
import logging
import os
from contextlib import suppress
from pathlib import Path
from threading import Condition, Thread
from time import monotonic
from typing import NamedTuple

from streamlineage.emitter.delivery import SpoolProducer
from streamlineage.emitter.spool import PendingEvent, Spool
from streamlineage.kafka.cluster import Cluster
from streamlineage.reading.secrets import masked

_RETRY_SECONDS = 5.0
_IDLE_SECONDS = 5.0
_CLOSE_SECONDS = 0.5
_ALLOWANCE_SECONDS = 60.0
"""All the runs that end within this time share one `wait_seconds`."""

log = logging.getLogger(__name__)


class Route(NamedTuple):
    """Where an emitter's events go, and how long it waits for them. Emitters with equal routes share a sender."""

    brokers: str
    prefix: str
    kafka: tuple[tuple[str, str], ...]
    spool_dir: Path
    spool_bytes: int
    wait_seconds: float


class BackgroundSender:
    """Spools events, and sends them from a thread that runs while there are any."""

    def __init__(self, route: Route) -> None:
        self._cluster = Cluster(route.brokers, route.prefix, dict(route.kafka))
        self._spool = Spool(route.spool_dir, self._cluster, route.spool_bytes)
        self._wait_seconds = route.wait_seconds
        self._changed = Condition()
        self._thread: Thread | None = None
        self._in_memory: dict[PendingEvent, int] = {}
        self._memory_bytes = 0
        self._submitted = self._settled = 0
        self._failure: str | None = None
        self._stopping = False
        self._progress_at = self._allowance_until = self._allowance = 0.0
        self._warned: set[str] = set()

    def submit(self, key: str, event: bytes) -> None:
        """Spools an event, or keeps it in memory if that fails, and wakes the thread."""
        try:
            self._spool.add(key, event)
        except OSError as error:
            self._warn_once("spool", f"cannot spool lineage events, so they wait in memory only: {error}")
            self._keep(PendingEvent(key, event), len(event))
        with self._changed:
            if self._settled == self._submitted:
                self._progress_at = monotonic()
            self._submitted += 1
            self._changed.notify_all()
            if not (self._thread or self._stopping):
                thread = Thread(target=self._work, name="streamlineage-emitter", daemon=True)
                thread.start()
                self._thread = thread

    def wait(self) -> None:
        """Gives what was submitted a moment to arrive."""
        began = monotonic()
        if began >= self._allowance_until:
            self._allowance, self._allowance_until = self._wait_seconds, began + _ALLOWANCE_SECONDS
        self._wait_until(began + self._allowance)
        self._allowance -= monotonic() - began

    def close(self) -> None:
        self._wait_until(monotonic() + self._wait_seconds)
        with self._changed:
            self._stopping, thread = True, self._thread
            self._changed.notify_all()
        if thread:
            # The client's own threads should be gone before the C libraries under them are shut down.
            thread.join(_CLOSE_SECONDS)
        if self._in_memory:
            log.warning("lost %d lineage events: neither Kafka nor the spool took them", len(self._in_memory))
        elif self._settled < self._submitted and not self._failure:
            self._complain("no answer in time")

    def _wait_until(self, deadline: float) -> None:
        with self._changed:
            wanted = self._submitted
            while self._thread and self._settled < wanted and not self._failure:
                if (left := min(deadline, self._progress_at + self._wait_seconds) - monotonic()) <= 0:
                    return
                self._changed.wait(min(left, _ALLOWANCE_SECONDS))

    def _work(self) -> None:
        while True:
            try:
                failure = self._deliver_until_idle()
            except Exception as error:
                failure = str(error)
            if failure and not self._stopping:
                self._complain(failure)
            with self._changed:
                if failure:
                    self._failure = failure
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._stopping, _RETRY_SECONDS)
                if self._stopping or self._settled == self._submitted:
                    self._thread = None
                    return

    def _deliver_until_idle(self) -> str | None:
        """Sends events until none has come for a while. Returns what went wrong, if anything did."""
        producer = SpoolProducer(self._cluster, self._done)
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._stopping or self._settled < self._submitted, _IDLE_SECONDS)
                    if self._stopping or self._settled == self._submitted:
                        return None
                    submitted, events = self._submitted, list(self._in_memory)
                with suppress(OSError):  # `submit` has said so.
                    events += self._spool.waiting()
                producer.deliver(events, lambda: self._stopping)
                if producer.failure or self._stopping:
                    return producer.failure
                with self._changed:
                    self._settled, self._failure = submitted, None
                    self._changed.notify_all()
        finally:
            producer.close()

    def _keep(self, pending: PendingEvent, size: int) -> None:
        with self._changed:
            self._memory_bytes += size - self._in_memory.get(pending, 0)
            self._in_memory[pending] = size
            while self._memory_bytes > self._spool.most_bytes and len(self._in_memory) > 1:
                self._memory_bytes -= self._in_memory.pop(next(iter(self._in_memory)))
                self._warn_once("memory", "too many lineage events wait in memory: dropping the oldest")

    def _done(self, pending: PendingEvent) -> None:
        with self._changed:
            self._memory_bytes -= self._in_memory.pop(pending, 0)
            self._progress_at, self._failure = monotonic(), None
            self._warned.discard("kafka")

    def _complain(self, failure: str) -> None:
        message = f"cannot send lineage to Kafka at {self._cluster.brokers} ({masked(failure, 500)})"
        if not self._in_memory:
            message += f"; the next run or `streamlineage flush` sends what waits in {self._spool.folder}"
        self._warn_once("kafka", message)

    def _warn_once(self, about: str, message: str) -> None:
        if about not in self._warned:
            self._warned.add(about)
            log.warning("%s", message)


_senders: dict[Route, BackgroundSender] = {}


def sender_for(route: Route) -> BackgroundSender:
    """Returns this process's one sender for a route, however many emitters a job makes."""
    return _senders.get(route) or _senders.setdefault(route, BackgroundSender(route))


@atexit.register
def close_all() -> None:
    for sender in list(_senders.values()):
        with suppress(KeyboardInterrupt):
            sender.close()


# A child has neither its parent's threads nor usable locks, so it starts afresh. Only the parent's thread refers to
# the Kafka client, so the child never closes it, which would hang.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_senders.clear)
