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
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from streamlineage.kafka.offsets import Partition
from streamlineage.kafka.topics import STATEFUL
from streamlineage.processor.backends.interface import Arrival, Backend, UncommittedWork
from streamlineage.processor.forwarding import RecordGroup
from streamlineage.processor.stages import StageResult, Stages
from streamlineage.processor.store import PartitionStore
from streamlineage.records.outputs import Output
from streamlineage.records.times import now_micros

_FIRST_BATCH_RECORDS = 100
_MOST_BATCH_RECORDS = 5000
_SWEEP_SECONDS = 1.0

KeysAndValues = list[tuple[bytes, bytes]]
"""The keys and values of some records."""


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
        self._waiting: dict[str, dict[int, KeysAndValues]] = {topic: defaultdict(list) for topic in STATEFUL}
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
        self._work, self._work_began = UncommittedWork(), self._stopwatch()
        self._stages.tally = self._work.tally

    def _take(self, batch: list[Arrival], deadline: float) -> None:
        now, read, offsets = self._clock(), self._stages.read, self._work.offsets
        oldest = now
        for arrival in batch:
            topic, number = arrival.partition
            sent = arrival.time if arrival.time >= 0 else now
            oldest = min(oldest, sent)
            if topic not in STATEFUL:
                # An observation keeps its event's arrival time, so that the backlog's age does not start again.
                self._route(read(arrival.value, sent, arrival.source, now), None, now, min(sent, now))
            elif arrival.value:
                self._waiting[topic][number].append((arrival.key, arrival.value))
            offsets[arrival.partition] = arrival.offset
        # A stage feeds itself and those after it.
        is_late = False
        for topic, waiting in self._waiting.items():
            while waiting:
                if not is_late:
                    self._apply(topic, deadline)
                    is_late = self._stopwatch() > deadline
                while is_late and waiting:
                    number, records = waiting.popitem()
                    self._work.records += [(topic, number, key, value, oldest // 1000, None) for key, value in records]

    def _apply(self, topic: str, deadline: float) -> None:
        """Applies what waits for a stage, and leaves waiting what it has no time for.

        What a group sends to this stage is applied before the next group, as it would be if the batch ended there. It
        always applies one group, so that every batch gets somewhere.
        """
        now, stage, waiting = self._clock(), self._stages.stateful[topic], self._waiting[topic]
        numbers: dict[bytes, int] = {}
        stores: dict[int, PartitionStore] = {}
        queues: list[Iterator[RecordGroup[Any]]] = []
        while waiting or queues:
            if waiting:
                numbers |= {key: number for number, records in waiting.items() for key, _ in records}
                queues.append(iter(stage.group([record for records in waiting.values() for record in records])))
                waiting.clear()
            if (group := next(queues[-1], None)) is None:
                queues.pop()
                continue
            if (store := stores.get(number := numbers[group.key])) is None:
                store = stores[number] = self._open((topic, number), now)
            result = stage.apply(group, store.reader(group.key), now)
            store.write(group.key, result.writes)
            self._route(result, group.key, now, now)
            if self._stopwatch() > deadline:
                break
        for group in chain.from_iterable(queues):
            waiting[numbers[group.key]] += [(group.key, value) for value in group.values]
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
        sent, now_ms = self._work.records, now // 1000
        for output, value in result.records:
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
