"""The one thread that follows the output topics, and hands their records to a sink."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from threading import Event, Thread
from typing import Protocol

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import POLL_SECONDS, Follower, Received
from streamlineage.kafka.history import first_change, readable_history
from streamlineage.kafka.offsets import Partition, stable_offsets
from streamlineage.kafka.topics import FoundTopic, describe_topics
from streamlineage.kafka.trust import staleness_of
from streamlineage.records.keys import CHANGES

CHECK_SECONDS = 5.0
_LONGEST_BACKOFF_SECONDS = 5.0
_SHORTEST_TOMBSTONE_SECONDS = 3600
"""Under a tiny delete.retention.ms, a long first reading would otherwise start again for ever."""

log = logging.getLogger(__name__)


class FeedSink(Protocol):
    """What the feed keeps up to date. Its methods are called on the feed's thread."""

    topics: Sequence[str]
    """By their names after the prefix. The changes topic is left out while it is missing or may not be read."""

    def begin(self, topics: Mapping[str, FoundTopic], ends: Mapping[Partition, int]) -> Mapping[Partition, int]:
        """Called before each reading, also after a failure. Returns where to resume."""

    def apply(self, records: Sequence[Received], positions: Mapping[Partition, int], caught_up: bool) -> bool:
        """Called several times a second, even with no records. Says whether the sink is ready to be asked."""

    def mark_current(self, seconds: float) -> None:
        """Called to say that the sink has been given all that the topics held at that time."""

    def expire_history(self, first_offset: int) -> None:
        """Called before `mark_current` if the changes topic is read, with the first offset that it still has."""


class Feed(Thread):
    """Reads the topics into its sink until it is stopped, and starts again after any failure that may pass."""

    def __init__(self, cluster: Cluster, sink: FeedSink, stuck_after_seconds: float, stop: Event):
        super().__init__(name="feed", daemon=True)
        self._cluster = cluster
        self._sink = sink
        self._topics = {topic: cluster.topic(topic) for topic in sink.topics}
        self._first_change = 0
        self._stuck_after_seconds = stuck_after_seconds
        self._stopping = stop
        self._alive_at = time.monotonic()
        self._waiting_for: str | None = "starting"

    def unhealthy(self) -> str | None:
        """What is wrong that a restart could mend. An absent Kafka is not."""
        if not self.is_alive():
            return "the follower of the topics has stopped: see the log"
        silent = time.monotonic() - self._alive_at
        return f"the follower has been stuck for {silent:.0f} s" if silent > self._stuck_after_seconds else None

    def not_ready(self) -> str | None:
        """Why nothing can be answered yet, or None. Once caught up it stays ready through an outage."""
        return self.unhealthy() or self._waiting_for

    def run(self) -> None:
        backoff, reported = 0.25, None
        while not self._stopping.is_set():
            try:
                self._follow()
            except StreamlineageError as failure:
                if self._waiting_for is None:
                    backoff, reported = 0.25, None
                self._waiting_for = str(failure)
                if self._waiting_for != reported:
                    log.warning("%s (trying again)", reported := self._waiting_for)
            except Exception:
                log.exception("the follower of the topics failed, and /healthz fails from now on")
                return
            self._alive_at = time.monotonic()
            self._stopping.wait(backoff)
            backoff = min(backoff * 2, _LONGEST_BACKOFF_SECONDS)

    def _follow(self) -> None:
        current_at = asked_at = time.time()
        topics, ends = self._look()
        self._waiting_for = "opening the read model"
        start = self._sink.begin(topics, ends)
        with Follower(self._cluster, list(topics), start) as follower:
            log.info(
                "%s: %d offsets to read", "resuming" if start else "starting from the beginning", follower.remaining
            )
            check_at = time.monotonic() + CHECK_SECONDS
            while not self._stopping.is_set():
                positions = self._pass_on(follower)
                if asked_at and all(positions.get(where, 0) >= end for where, end in ends.items()):
                    if CHANGES in topics:
                        self._sink.expire_history(self._first_change)
                    self._sink.mark_current(asked_at)
                    current_at, asked_at = asked_at, 0
                if time.monotonic() >= check_at:
                    now = time.time()
                    if (newer := self._check(topics, now - current_at)) and not asked_at:
                        ends, asked_at = newer, now
                    check_at = time.monotonic() + CHECK_SECONDS

    def _pass_on(self, follower: Follower) -> dict[Partition, int]:
        records = follower.poll(0 if follower.caught_up and self._waiting_for else POLL_SECONDS)
        if self._sink.apply(records, positions := follower.positions, follower.caught_up):
            if self._waiting_for:
                log.info("caught up")
            self._waiting_for = None
        else:
            self._waiting_for = f"catching up: {follower.remaining} offsets to go" if follower.remaining else "indexing"
        self._alive_at = time.monotonic()
        return positions

    def _check(self, known: Mapping[str, FoundTopic], behind_seconds: float) -> dict[Partition, int] | None:
        """Raises if reading must begin again, which the Kafka client does not notice. Returns the present ends."""
        try:
            topics, ends = self._look()
        except KafkaUnavailableError:
            return None
        if topics.keys() != known.keys():
            raise StreamlineageError(f"the topic {self._topics[CHANGES]} has come or gone")
        age_seconds = behind_seconds if behind_seconds > _SHORTEST_TOMBSTONE_SECONDS else -math.inf
        for name, topic in topics.items():
            if doubt := staleness_of(topic, known[name].id, age_seconds):
                raise StreamlineageError(f"what was read of {self._topics[name]} {doubt}")
            if topic.partitions != known[name].partitions:
                raise StreamlineageError(f"the topic {self._topics[name]} was given more partitions")
        return ends

    def _look(self) -> tuple[dict[str, FoundTopic], dict[Partition, int]]:
        counts, names = self._cluster.partition_counts(), dict(self._topics)
        if CHANGES in names and readable_history(self._cluster):
            self._first_change = first_change(self._cluster)
        else:
            names.pop(CHANGES, None)
        if missing := [name for name in names.values() if not counts.get(name)]:
            raise StreamlineageError(
                f"there is no topic {missing[0]} at {self._cluster.brokers}: start a worker, or check --prefix"
            )
        found = describe_topics(self._cluster, list(names.values()))
        topics = {short: found[name] for short, name in names.items()}
        places = {(short, n): (name, n) for short, name in names.items() for n in range(found[name].partitions)}
        ends = stable_offsets(self._cluster, places.values())
        return topics, {partition: ends[place] for partition, place in places.items()}
