"""A subscription to the graph's real changes."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Self

from pydantic import ValidationError

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower, Received, describe_offset
from streamlineage.kafka.offsets import end_offsets
from streamlineage.records.keys import CHANGES
from streamlineage.records.models import GraphChange


class ChangeSubscriber:
    """Each committed change, in the one order of the changes topic. Use it in `with`, on one thread.

        with ChangeSubscriber("localhost:9092", start=saved) as history:
            for change in history.changes():
                print(change.kind, change.cause.run_id)
                saved = history.position

    `start` is an earlier `position`, or None for only what changes from now on. The other arguments and the errors
    are those of EdgeSubscriber.
    """

    def __init__(
        self,
        brokers: str = "localhost:9092",
        *,
        prefix: str = "lineage",
        kafka: Mapping[str, str] | None = None,
        start: int | None = 0,
    ) -> None:
        self._cluster, self._start = Cluster(brokers, prefix, dict(kafka or {})), start
        self._follower = Follower(self._cluster, [CHANGES])
        self._unread: deque[Received] = deque()

    def __enter__(self) -> Self:
        if self._start is None:
            topic = self._cluster.topic(CHANGES)
            self._start = end_offsets(self._cluster, [(topic, self._cluster.partitions(topic)[0])])[topic, 0]
        self._unread.clear()
        self._follower = Follower(self._cluster, [CHANGES], {(CHANGES, 0): self._start} if self._start else None)
        self._follower.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._follower.__exit__()

    @property
    def position(self) -> int:
        """Where to `start` so as to go on after the last change that was handed out."""
        return self._start or 0

    @property
    def caught_up(self) -> bool:
        """Whether all that was committed when the subscription opened has been handed out."""
        return self._follower.caught_up and not self._unread

    def changes(self, timeout: float | None = None) -> Iterator[GraphChange]:
        """It ends after `timeout` seconds without a record, and by default never. A later call goes on from there."""
        patience = math.inf if timeout is None else timeout
        deadline = time.monotonic() + patience
        while True:
            if not self._unread:
                self._unread.extend(self._follower.poll(max(0.0, deadline - time.monotonic())))
            if self._unread:
                change = _read(self._unread[0])
                self._start = self._unread.popleft().offset + 1
                yield change
                deadline = time.monotonic() + patience
            elif time.monotonic() >= deadline:
                return


def _read(record: Received) -> GraphChange:
    try:
        return GraphChange.model_validate(record.decoded())
    except ValidationError as failure:
        first = failure.errors()[0]
        raise StreamlineageError(
            f"{describe_offset(*record[:3])}: the value is not a change ({'.'.join(map(str, first['loc']))}: "
            f"{first['msg']}): check what else writes to this topic"
        ) from None
