"""Topics, a consumer group and state in memory, for `replay` and for simulating faults."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import Protocol

from streamlineage.errors import KafkaUnavailableError
from streamlineage.kafka.offsets import Partition, RecordSource
from streamlineage.kafka.topics import INPUT, STATEFUL
from streamlineage.processor.backends.interface import Arrival, Outgoing, Stored, UncommittedWork


class State(Stored, Protocol):
    def __setitem__(self, key: bytes, value: bytes, /) -> None: ...

    def pop(self, key: bytes, default: None, /) -> object: ...


class MemoryState(dict[bytes, bytes]):
    def after(self, key: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        return iter(sorted(item for item in self.items() if item[0] > key))


class MemoryCluster:
    """Stands in for Kafka: the topics, the group's offsets and the state, which outlive a worker."""

    def __init__(
        self, partitions: int, subscriber: Callable[[Outgoing], None], states: Mapping[Partition, State] | None = None
    ) -> None:
        """`subscriber` gets each committed record of the output topics. `states` is for state too large for memory."""
        self.subscriber = subscriber
        self.waiting: dict[Partition, deque[Arrival]] = {
            (topic, number): deque() for topic in (INPUT, *STATEFUL) for number in range(partitions)
        }
        """The records past the group's offsets."""
        self.states: Mapping[Partition, State] = states or defaultdict(MemoryState)
        self.owners: dict[Partition, MemoryBackend] = {}
        self._ends: dict[Partition, int] = defaultdict(int)

    def append(
        self, partition: Partition, key: bytes, value: bytes | None, time: int, source: RecordSource | None = None
    ) -> None:
        offset = self._ends[partition]
        self._ends[partition] = offset + 1
        self.waiting[partition].append(Arrival(partition, offset, key, value, time, source or (*partition, offset)))


class MemoryBackend:
    """One worker's back end on a `MemoryCluster`."""

    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster = cluster
        self._taken: dict[Partition, int] = {}
        """How many of each owned partition's waiting records have been handed out."""

    @property
    def owned(self) -> Collection[Partition]:
        return self._taken

    def assign(self, partitions: Collection[Partition]) -> None:
        """Gives this worker some partitions.

        A former owner is not told, as if it were paused: it finds out when it commits.
        """
        self._taken = dict.fromkeys(partitions, 0)
        self._cluster.owners.update(dict.fromkeys(partitions, self))

    def poll(self, most_records: int) -> tuple[list[Arrival], bool]:
        batch: list[Arrival] = []
        for partition, taken in self._taken.items():
            if len(waiting := self._cluster.waiting[partition]) > taken:
                more = list(islice(waiting, taken, taken + most_records - len(batch)))
                self._taken[partition] += len(more)
                batch += more
        return batch, len(batch) == most_records

    def stored(self, partition: Partition) -> State:
        return self._cluster.states[partition]

    def commit(self, work: UncommittedWork) -> None:
        cluster = self._cluster
        if any(cluster.owners[partition] is not self for partition in self._taken):
            raise KafkaUnavailableError("the group gave this worker's partitions to another")
        for partition, offset in work.offsets.items():
            waiting = cluster.waiting[partition]
            while waiting and waiting[0].offset <= offset:
                waiting.popleft()
                self._taken[partition] -= 1
        for partition, changes in work.changes.items():
            state = cluster.states[partition]
            for key, value in changes.items():
                if value is None:
                    state.pop(key, None)
                else:
                    state[key] = value
        for record in work.records:
            topic, number, key, value, timestamp_ms, _ = record
            if topic in STATEFUL:
                cluster.append((topic, number), key, value, timestamp_ms * 1000)
            else:
                cluster.subscriber(record)
