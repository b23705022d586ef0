"""A live copy of the current edges."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Self

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower, Received, describe_offset
from streamlineage.records.keys import EdgeKey
from streamlineage.records.models import Edge
from streamlineage.subscriber.changes import EdgeChange, change_between, read_edge


class EdgeSubscriber:
    """A snapshot of the edges, then each committed change. Use it in `with`, on one thread.

        with EdgeSubscriber("localhost:9092") as graph:
            edges = graph.snapshot()
            for change in graph.changes():
                print(change.kind, change.key)

    `kafka` takes librdkafka settings, such as those for SASL and TLS. Until it has caught up, a Kafka that does not
    answer raises KafkaUnavailableError; after that it waits out any outage. A record that it cannot read raises
    StreamlineageError, and is never skipped.
    """

    def __init__(
        self, brokers: str = "localhost:9092", *, prefix: str = "lineage", kafka: Mapping[str, str] | None = None
    ) -> None:
        cluster = Cluster(brokers, prefix, dict(kafka or {}))
        self._topic = cluster.topic("edges")
        self._follower = Follower(cluster, ["edges"])
        self._edges: dict[EdgeKey, Edge] = {}
        self._unapplied: deque[Received] = deque()
        self._caught_up = False

    def __enter__(self) -> Self:
        self._edges.clear()
        self._unapplied.clear()
        self._caught_up = False
        self._follower.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._follower.__exit__()

    @property
    def edges(self) -> Mapping[EdgeKey, Edge]:
        """A read-only view, in step with the last snapshot or change handed out."""
        return MappingProxyType(self._edges)

    @property
    def caught_up(self) -> bool:
        """Whether `edges` reflects everything that was committed when the subscription opened."""
        self._caught_up |= self._follower.caught_up and not self._unapplied
        return self._caught_up

    def snapshot(self) -> dict[EdgeKey, Edge]:
        """Blocks until caught up, and returns a copy of the edges. `changes` continues from exactly there."""
        if not self.caught_up:
            # Only each key's last value is decoded.
            latest = {record.key: record for record in self._unapplied}
            try:
                latest.update((record.key, record) for record in self._follower.until_caught_up())
            finally:
                self._unapplied = deque(latest.values())
            while self._unapplied:
                self._apply_next()
        return dict(self._edges)

    def changes(self, timeout: float | None = None) -> Iterator[EdgeChange]:
        """Yields each change to `edges`. Without a snapshot first, it begins with what the topic already holds.

        It ends after `timeout` seconds without a record, and by default never. A later call goes on from there.
        """
        patience = math.inf if timeout is None else timeout
        deadline = time.monotonic() + patience
        while True:
            if not self._unapplied:
                self._caught_up |= self._follower.caught_up
                self._unapplied.extend(self._follower.poll(max(0.0, deadline - time.monotonic())))
            if self._unapplied:
                if change := self._apply_next():
                    yield change
                deadline = time.monotonic() + patience
            elif time.monotonic() >= deadline:
                return

    def _apply_next(self) -> EdgeChange | None:
        record = self._unapplied[0]
        key, edge = read_edge(record.key, record.value, describe_offset(self._topic, record.partition, record.offset))
        self._unapplied.popleft()
        change = change_between(key, self._edges.get(key), edge)
        if edge is None:
            self._edges.pop(key, None)
        else:
            self._edges[key] = edge
        return change
