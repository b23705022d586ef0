"""The batch loop: read, fold, forward, commit. A worker and a replay run it alike, each on its own back end.

    events ─► READ ─► by-job ─► FOLD ─► edges, columns, runs, jobs
                │       ▲        ├─► by-dataset ─► MERGE ─► datasets
                │       └────────┤       ▲
                └────────────────────────┘

Each stage may also write to dead-letters, and the last two to changes. A record for a partition that this worker owns
does not go through the internal topic: it is applied in the same batch, unless the batch is out of time. Either way it
may overtake others, which the rules allow. So the host's speed decides only when an event takes effect.
"""

import math
import time
from collections.abc import Callable, Collection, Mapping
from itertools import chain
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from streamlineage.kafka.offsets import Partition
from streamlineage.kafka.topics import STATEFUL
from streamlineage.processor.backends.interface import Arrival, Backend, UncommittedWork
from streamlineage.processor.forwarding import Group, InternalRecord, grouped, unpacked
from streamlineage.processor.stages import StageResult, Stages
from streamlineage.processor.store import PartitionStore
from streamlineage.processor.thinning import Thinner
from streamlineage.records.outputs import Output
from streamlineage.records.times import now_micros

_FIRST_BATCH_RECORDS = 100
_MOST_BATCH_RECORDS = 5000
_MOST_HELD = 5000
"""Records that wait for a commit. A new job's first run gives ten times as many as its next, and they take memory."""
_SWEEP_SECONDS = 1.0


class Pace(NamedTuple):
    """How long batches and commits may take.

    By default, each batch is finished and committed whatever time it takes.
    """

    batch_seconds: float = math.inf
    commit_seconds: float = 0
    commit_seconds_when_behind: float = 0
    """The time between commits during a backlog. A commit writes each key's state once, so longer ones go faster."""


def partition_of(key: bytes, partitions: int) -> int:
    """Returns the partition that a key's records and state belong to."""
    return xxh3_64_intdigest(key) % partitions


class BatchLoop:
    """Takes batches from a back end through the stages, and commits what they give. Call `turn` repeatedly."""

    def __init__(
        self,
        backend: Backend,
        stages: Stages,
        partitions: Mapping[str, int],
        retention_ms: int | None = None,
        pace: Pace = Pace(),  # noqa: B008
        clock: Callable[[], int] = now_micros,
        stopwatch: Callable[[], float] = time.monotonic,
        thinner: Thinner | None = None,
    ) -> None:
        """`partitions` says how many are written to, by topic. Without a retention, nothing is forgotten."""
        self.on_output: Callable[[Output], None] | None = None
        """If set, it is called with each record for an output topic, before that is committed."""
        self._backend = backend
        self._stages = stages
        self._partitions = partitions
        self._retention_ms = retention_ms
        self._pace = pace
        self._clock = clock
        self._stopwatch = stopwatch
        self._batch_records = _FIRST_BATCH_RECORDS
        self._thinner = thinner
        self._waiting: dict[str, list[InternalRecord]] = {topic: [] for topic in STATEFUL}
        """What each stateful stage has yet to apply in this batch."""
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
        if ended - self._work_began >= max(pace.commit_seconds, longer) or len(self._work.records) > _MOST_HELD:
            self.commit()

    def start_over(self) -> None:
        """Drops what is not committed. Call it on being given partitions."""
        self._stages.start_over()
        if self._thinner:
            self._thinner.forget()
        self._begin_work()

    def commit(self) -> None:
        work = self._work
        if work:
            self._backend.commit(work)
        self._begin_work()

    def _begin_work(self) -> None:
        self._work, self._work_began = UncommittedWork(), self._stopwatch()
        self._stages.tally = self._work.tally

    def _take(self, batch: list[Arrival], deadline: float) -> None:
        now, read, offsets = self._clock(), self._stages.read, self._work.offsets
        oldest = now
        for arrival in batch:
            topic = arrival.partition[0]
            sent = arrival.time if arrival.time >= 0 else now
            oldest = min(oldest, sent)
            if topic not in STATEFUL:
                # An observation keeps its event's arrival time, so that the backlog's age does not start again.
                self._route(read(arrival.value, sent, arrival.source, now), None, now, min(sent, now))
            elif arrival.value:
                self._waiting[topic].append(unpacked(topic, arrival.key, arrival.value))
            offsets[arrival.partition] = arrival.offset
        # A stage feeds itself and those after it.
        is_late = False
        for topic, waiting in self._waiting.items():
            while waiting and not is_late:
                self._apply(topic, deadline)
                is_late = self._stopwatch() > deadline
            for record in waiting:
                self._send_on(record, oldest)
            waiting.clear()

    def _apply(self, topic: str, deadline: float) -> None:
        """Applies what waits for a stage, and leaves waiting what it has no time for.

        What a group sends to this stage is applied before the next group, as it would be if the batch ended there. It
        always applies one group, so that every batch gets somewhere.
        """
        now, stage, waiting = self._clock(), self._stages.stateful[topic], self._waiting[topic]
        partitions, stores = self._partitions[topic], dict[int, PartitionStore]()
        groups: list[Group] = []
        while waiting or groups:
            if waiting:
                groups += reversed(grouped(waiting))
                waiting.clear()
            group = groups.pop()
            key = group[0].key
            if (store := stores.get(number := partition_of(key, partitions))) is None:
                store = stores[number] = self._open((topic, number), now)
            result = stage.apply(group, store.reader(key), now)
            store.write(key, result.writes)
            self._route(result, key, now, now)
            if self._stopwatch() > deadline:
                break
        waiting += chain.from_iterable(reversed(groups))
        for number, store in stores.items():
            self._close((topic, number), store, now)

    def _sweep(self) -> None:
        """Expires state in every owned partition, since one may get no more events."""
        now = self._clock()
        for partition in self._owned:
            if partition[0] in STATEFUL:
                store = self._open(partition, now)
                store.add_missing_reminders()
                self._close(partition, store, now)

    def _open(self, partition: Partition, now: int) -> PartitionStore:
        changes = self._work.changes.setdefault(partition, {})
        return PartitionStore(self._backend.stored(partition), changes, now // 1000, self._retention_ms)

    def _close(self, partition: Partition, store: PartitionStore, now: int) -> None:
        for owner in store.expire():
            result = self._stages.stateful[partition[0]].remind(owner, store.reader(owner), now)
            store.write(owner, result.writes)
            self._route(result, owner, now, now)
        store.finish()

    def _route(self, result: StageResult, owner: bytes | None, now: int, arrived: int) -> None:
        """Sends a result's records to their topics, or queues them for a stage of this batch.

        All that a job or a dataset publishes goes to one partition, and so stays in order.
        """
        for record in result.forwarded:
            if (record.topic, partition_of(record.key, self._partitions[record.topic])) in self._owned:
                self._waiting[record.topic].append(record)
            else:
                self._send_on(record, arrived)
        work, now_ms = self._work, now // 1000
        for output, value in result.records:
            topic, key = output.topic, output.key
            if topic == "edges":
                if self._thinner and self._thinner.leaves_out(output):
                    continue
                work.tally.edge_changes.append(output.change)
            number = partition_of(owner or key, self._partitions[topic])
            work.records.append((topic, number, key, value, now_ms, output.change))
            if self.on_output:
                self.on_output(output)

    def _send_on(self, record: InternalRecord, arrived: int) -> None:
        """Sends a record through its internal topic."""
        number = partition_of(record.key, self._partitions[record.topic])
        self._work.records.append((record.topic, number, record.key, record.packed(), arrived // 1000, None))
