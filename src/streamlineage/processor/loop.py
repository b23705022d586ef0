"""The batch loop: read, fold, forward, commit. A worker and a replay run it alike, each on its own back end.

    events ─► READ ─► by-job ─► FOLD ─► edges, columns, runs, jobs
                │       ▲        ├─► by-dataset ─► MERGE ─► datasets
                │       └────────┤       ▲
                └────────────────────────┘

Each stage may also write to dead-letters. A record for a partition that this worker owns does not go through the
internal topic: it is applied in the same batch, unless the batch is out of time. Either way it may overtake others,
which the rules allow. So the host's speed decides only when an event takes effect.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from streamlineage.kafka.topics import INPUT, STATEFUL
from streamlineage.processor.backends.interface import Arrival, Backend, Partition, Work
from streamlineage.processor.stages import Stages, Step
from streamlineage.processor.store import Store
from streamlineage.records.keys import Output
from streamlineage.records.times import now_micros

_FIRST_BATCH_RECORDS = 100
_MOST_BATCH_RECORDS = 5000
_SWEEP_SECONDS = 1.0

Records = list[tuple[bytes, bytes]]
"""Keys and values."""


class Pace(NamedTuple):
    """By default, each batch is finished and committed whatever time it takes."""

    batch_seconds: float = math.inf
    commit_seconds: float = 0
    commit_seconds_when_behind: float = 0
    """A commit writes each job's and dataset's state once, so a backlog goes faster in longer ones."""


def partition_of(key: bytes, partitions: int) -> int:
    return xxh3_64_intdigest(key) % partitions


class BatchLoop:
    def __init__(
        self,
        backend: Backend,
        stages: Stages,
        partitions: Mapping[str, int],
        retention_ms: int | None = None,
        pace: Pace = Pace(),  # noqa: B008
        clock: Callable[[], int] = now_micros,
        stopwatch: Callable[[], float] = time.monotonic,
    ) -> None:
        """`partitions` says how many are written to, by topic. Without a retention, nothing is forgotten."""
        self.on_output: Callable[[Output], None] | None = None
        """Sees each record for an output topic before it is committed."""
        self._backend = backend
        self._stages = stages
        self._partitions = partitions
        self._retention_ms = retention_ms
        self._pace = pace
        self._clock = clock
        self._stopwatch = stopwatch
        self._batch_records = _FIRST_BATCH_RECORDS
        self._waiting: dict[str, dict[int, Records]] = {topic: defaultdict(list) for topic in STATEFUL}
        """What each stateful stage has yet to apply in this batch, by partition."""
        self._owned: Collection[Partition] = ()
        self._swept_at = stopwatch()
        self._begin_work()

    @property
    def has_uncommitted_work(self) -> bool:
        return bool(self._work)

    def turn(self) -> None:
        """Takes one batch, and commits if that is due."""
        batch, is_behind = self._backend.poll(self._batch_records)
        began, pace, self._owned = self._stopwatch(), self._pace, self._backend.owned
        if batch:
            self._take(batch, began + pace.batch_seconds)
        ended = self._stopwatch()
        # What a batch cannot finish costs a trip through Kafka, so its size follows what records cost.
        if (seconds := ended - began) > pace.batch_seconds:
            self._batch_records = max(1, int(len(batch) * pace.batch_seconds / seconds / 2))
        elif len(batch) == self._batch_records:
            self._batch_records = min(2 * len(batch), _MOST_BATCH_RECORDS)
        if self._retention_ms is not None and ended - self._swept_at >= _SWEEP_SECONDS:
            self._swept_at = ended
            self._sweep()
        longer = pace.commit_seconds_when_behind if is_behind else 0
        if ended - self._work_began >= max(pace.commit_seconds, longer):
            self.commit()

    def start_over(self) -> None:
        """Drops what is not committed. Call it on being given partitions."""
        self._stages.start_over()
        self._begin_work()

    def commit(self) -> None:
        work = self._work
        if work:
            self._backend.commit(work)
        self._begin_work()

    def _begin_work(self) -> None:
        self._work, self._work_began = Work(), self._stopwatch()
        self._stages.tally = self._work.tally

    def _take(self, batch: list[Arrival], deadline: float) -> None:
        now, read, offsets = self._clock(), self._stages.read, self._work.offsets
        oldest = now
        for arrival in batch:
            topic, number = arrival.partition
            sent = arrival.time if arrival.time >= 0 else now
            oldest = min(oldest, sent)
            if topic == INPUT:
                # An observation keeps its event's arrival time, so that the backlog's age does not start again.
                self._route(read(arrival.value, sent, arrival.source, now), None, now, min(sent, now))
            elif arrival.value:
                self._waiting[topic][number].append((arrival.key, arrival.value))
            offsets[arrival.partition] = arrival.offset
        # A stage feeds itself and those after it.
        is_late = False
        for topic, waiting in self._waiting.items():
            while waiting:
                number, records = waiting.popitem()
                if not is_late:
                    records = self._apply((topic, number), records, deadline)
                    is_late = self._stopwatch() > deadline
                self._work.records += [(topic, number, key, value, oldest // 1000, None) for key, value in records]

    def _apply(self, partition: Partition, records: Records, deadline: float) -> Records:
        """Always takes one step, so that every batch gets somewhere. Returns the records that it had no time for."""
        now = self._clock()
        stage, store = self._stages.stateful[partition[0]], self._open(partition, now)
        groups = iter(stage.group(records))
        for group in groups:
            step = stage.apply(group, store.reader(group.key), now)
            store.write(group.key, step.writes)
            self._route(step, group.key, now, now)
            if self._stopwatch() > deadline:
                break
        self._close(partition, store, now)
        return [(group.key, value) for group in groups for value in group.values]

    def _sweep(self) -> None:
        """What expires must go even from a partition that gets no more events."""
        now = self._clock()
        for partition in self._owned:
            if partition[0] in STATEFUL:
                store = self._open(partition, now)
                store.add_missing_reminders()
                self._close(partition, store, now)

    def _open(self, partition: Partition, now: int) -> Store:
        changes = self._work.changes.setdefault(partition, {})
        return Store(self._backend.stored(partition), changes, now // 1000, self._retention_ms)

    def _close(self, partition: Partition, store: Store, now: int) -> None:
        for owner in store.expire():
            step = self._stages.stateful[partition[0]].remind(owner, store.reader(owner), now)
            store.write(owner, step.writes)
            self._route(step, owner, now, now)
        store.finish()

    def _route(self, step: Step, owner: bytes | None, now: int, arrived: int) -> None:
        """What a job or a dataset publishes shares one partition, and so stays in order."""
        sent, now_ms = self._work.records, now // 1000
        for output, value in step.records:
            topic, key = output.topic, output.key
            waiting = self._waiting.get(topic)
            number = partition_of(owner if waiting is None and owner else key, self._partitions[topic])
            if waiting is None:
                sent.append((topic, number, key, value, now_ms, output.change))
                if self.on_output:
                    self.on_output(output)
            elif value and (topic, number) in self._owned:
                waiting[number].append((key, value))
            else:
                sent.append((topic, number, key, value, arrived // 1000, None))
