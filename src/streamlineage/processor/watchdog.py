"""Notices a worker that gets nowhere, fails its /healthz, and hands its partitions to the others.

A thread that hangs cannot leave its group, and the Kafka client goes on sending heartbeats for it. So another client
joins under the worker's id, which ends the worker's membership, and then leaves.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from threading import Event, Thread

from confluent_kafka import KafkaException

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.topics import META

_CHECK_SECONDS = 0.5
_JOIN_SECONDS = 30

log = logging.getLogger(__name__)


class Watchdog:
    """Tracks whether the loop is alive and gets work done, and calls `leave` when it does not."""

    def __init__(self, stuck_after_seconds: float, stopwatch: Callable[[], float] = time.monotonic) -> None:
        self.expects_progress = False
        """False while the worker waits for Kafka or for its group, and so keeps no work from the others."""
        self.least_patience_seconds = 0.0
        """The least time without progress that is a problem.

        A rebalance takes a while, whatever `stuck_after_seconds` is.
        """
        self.leave: Callable[[], None] = lambda: None
        self._stuck_after_seconds = stuck_after_seconds
        self._stopwatch = stopwatch
        self._alive_at = self._away_until = stopwatch()
        self._silent_seconds = self._stalled_seconds = 0.0
        """These add up the checks' intervals, so that a process that was frozen whole is not blamed for that time."""
        self._gave_up: str | None = None
        self._least_to_restore: float = math.inf
        self._was_restoring = 0

    @property
    def seconds_to_stay_away(self) -> float:
        return max(0, self._away_until - self._stopwatch())

    def problem(self) -> str | None:
        """Returns why /healthz should fail, or None."""
        silent = self._stopwatch() - self._alive_at
        if silent > self._stuck_after_seconds:
            return f"the processing loop has been stuck for {silent:.0f} s"
        return self._gave_up

    def came_round(self) -> None:
        """Notes that the loop is alive."""
        self._alive_at, self._silent_seconds = self._stopwatch(), 0

    def progressed(self) -> None:
        """Notes that work was committed, or that there is none to do."""
        self._stalled_seconds, self._gave_up, self._least_to_restore = 0, None, math.inf
        self._was_restoring = 0

    def restoring(self, remaining: int) -> None:
        """Notes how much is left to restore.

        That counts as progress while it gets further than the restores that failed.
        """
        if remaining < self._was_restoring and remaining < self._least_to_restore:
            self._stalled_seconds, self._least_to_restore = 0, remaining
        self._was_restoring = remaining

    def excuse(self) -> None:
        """Stops expecting progress, for a worker that cannot reach Kafka and so holds no partitions."""
        self.expects_progress = False
        self.progressed()

    def failed(self) -> None:
        """Notes that a session failed.

        The group keeps a worker's partitions for it between tries, so one that gave up before leaves again at once.
        """
        self.expects_progress = True
        if self._gave_up:
            self._give_up(self._gave_up)

    def check(self, seconds: float) -> None:
        """Gives up the partitions if the loop has been silent or stalled too long.

        `seconds` is the time since the last check.
        """
        limit = self._stuck_after_seconds
        if self._silent_seconds > limit:
            return
        self._silent_seconds += seconds
        self._stalled_seconds += seconds * self.expects_progress
        if self._silent_seconds > limit:
            self._give_up(f"the processing loop was stuck for {limit:.0f} s, and has done no work since")
        elif self._stalled_seconds > (patience := max(limit, self.least_patience_seconds)):
            self._give_up(f"no work has got done for over {patience:.0f} s")

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = Event()

        def watch() -> None:
            while not done.wait(_CHECK_SECONDS):
                self.check(_CHECK_SECONDS)

        Thread(target=watch, name="watchdog", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _give_up(self, why: str) -> None:
        log.error("%s: giving this worker's partitions to the others", why)
        self._gave_up, self._stalled_seconds, self.expects_progress = why, 0, False
        self._least_to_restore = math.inf
        self._away_until = self._stopwatch() + _JOIN_SECONDS
        self.leave()
        self._away_until = self._stopwatch() + self._stuck_after_seconds


def leave_group(cluster: Cluster, worker_id: str) -> None:
    """Ends a worker's membership of its group, by joining under its id and then leaving."""
    joined, deadline = Event(), time.monotonic() + _JOIN_SECONDS
    member = {"group_id": cluster.group, "group_instance_id": worker_id, "group_protocol": "classic"}
    try:
        with closing(cluster.reader(**member, partition_assignment_strategy="range")) as client:
            # Any topic that the workers do not read will do.
            client.subscribe([cluster.topic(META)], on_assign=lambda *_: joined.set())
            while not joined.is_set() and time.monotonic() < deadline:
                client.poll(0.1)
            # Closing alone would keep a member with a fixed id in the group until its session ends.
            client.unsubscribe()
            client.poll(0.5)
    except (KafkaException, StreamlineageError) as failure:
        log.warning("could not leave the group %s: %s", cluster.group, failure)
