"""A private copy of the processor: the batch loop over tables on disk, since a graph may not fit in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from tempfile import TemporaryDirectory
from typing import Self

import orjson
from rocksdict import Options, Rdict, WriteOptions

from streamlineage.kafka.offsets import Partition, RecordSource
from streamlineage.kafka.topics import INPUT, STATEFUL
from streamlineage.processor.backends.interface import Outgoing, Stored
from streamlineage.processor.backends.memory import MemoryBackend, MemoryCluster
from streamlineage.processor.forwarding import addressed
from streamlineage.processor.loop import BatchLoop, partition_of
from streamlineage.processor.stages import Stages
from streamlineage.processor.store import owners_in
from streamlineage.records.keys import BY_DATASET, BY_JOB
from streamlineage.records.times import now_micros
from streamlineage.rules.dumping import FoldItem, ItemGroup, dump_dataset_state, dump_fold_state
from streamlineage.rules.fold import KeepEdgesFor
from streamlineage.rules.storage.entries import Entries

_MOST_WAITING = 2000
_MOST_WAITING_BYTES = 8 * 1024 * 1024


class DiskTable:
    """A sorted map of bytes."""

    def __init__(self, database: Rdict, name: str) -> None:
        self._database = database
        self._prefix = name.encode() + b"\0"
        self.changed: set[bytes] | None = None
        """Set it to a set to collect the keys that are written or removed."""

    def get(self, key: bytes, /) -> bytes | None:
        return self._database.get(self._prefix + key)

    def __setitem__(self, key: bytes, value: bytes, /) -> None:
        self._database[self._prefix + key] = value
        if self.changed is not None:
            self.changed.add(key)

    def pop(self, key: bytes, default: None = None, /) -> None:
        del self._database[self._prefix + key]
        if self.changed is not None:
            self.changed.add(key)

    def after(self, key: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        return self._from(key + b"\0", b"")

    def under(self, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """Yields the items whose keys begin with `start`."""
        return self._from(start, start)

    def _from(self, first: bytes, start: bytes) -> Iterator[tuple[bytes, bytes]]:
        items: Iterator[tuple[bytes, bytes]] = self._database.items(from_key=self._prefix + first)  # type: ignore[assignment]
        within, length = self._prefix + start, len(self._prefix)
        return ((key[length:], value) for key, value in takewhile(lambda item: item[0].startswith(within), items))


class Scratch:
    """A temporary database in TMPDIR, which holds `DiskTable`s. Use it in `with`."""

    def __enter__(self) -> Self:
        self._folder = TemporaryDirectory(prefix="streamlineage-", ignore_cleanup_errors=True)
        options, unlogged = Options(raw_mode=True), WriteOptions()
        options.optimize_for_point_lookup(32)
        unlogged.disable_wal = True  # type: ignore[method-assign, assignment]
        self._database = Rdict(self._folder.name, options)
        self._database.set_write_options(unlogged)
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()
        self._folder.cleanup()

    def table(self, name: str) -> DiskTable:
        return DiskTable(self._database, name)


class LocalProcessor:
    """A processor in this process, with its state in scratch tables. Call `finish` to apply all that it has taken."""

    def __init__(
        self,
        scratch: Scratch,
        name: str,
        stages: Stages,
        partitions: Mapping[str, int] | None = None,
        retention_ms: int | None = None,
        subscriber: Callable[[Outgoing], None] = lambda record: None,
    ) -> None:
        """Given a graph's partition counts and retention, its state is what that graph's workers would store."""
        self._partitions = partitions = partitions or defaultdict(lambda: 1)
        self.states: dict[Partition, DiskTable] = {
            (topic, number): scratch.table(f"{name} {topic} {number}")
            for topic in STATEFUL
            for number in range(partitions[topic])
        }
        self._cluster = MemoryCluster(partitions[BY_JOB], subscriber, self.states)
        backend = MemoryBackend(self._cluster)
        backend.assign(self._cluster.waiting)
        self._loop = BatchLoop(backend, stages, partitions, retention_ms)
        self._waiting = self._waiting_bytes = 0

    def take_event(self, payload: bytes | None, time: int, source: RecordSource) -> None:
        self._take((INPUT, 0), b"", payload, time, source)

    def take_item(self, item: FoldItem, source: RecordSource) -> None:
        record = addressed(item, source)
        self.take_record(record.topic, record.key, record.packed())

    def take_record(self, topic: str, key: bytes, value: bytes | None) -> None:
        """Takes a record of an internal topic."""
        self._take((topic, partition_of(key, self._partitions[topic])), key, value, now_micros(), None)

    def finish(self) -> None:
        """Applies all that it has taken."""
        while any(self._cluster.waiting.values()):
            self._loop.turn()
        self._waiting = self._waiting_bytes = 0

    def _take(
        self, partition: Partition, key: bytes, value: bytes | None, time: int, source: RecordSource | None
    ) -> None:
        self._cluster.append(partition, key, value, time, source)
        self._waiting, self._waiting_bytes = self._waiting + 1, self._waiting_bytes + len(value or b"")
        if self._waiting >= _MOST_WAITING or self._waiting_bytes >= _MOST_WAITING_BYTES:
            self.finish()


def dump_state(states: Mapping[Partition, Stored], keep_edges_for: KeepEdgesFor, all_runs: bool) -> Iterator[ItemGroup]:
    """Dumps the state of every key in these partitions."""
    for (topic, _), state in states.items():
        for owner, names, read in owners_in(state):
            key, entries = orjson.loads(owner), Entries(read)
            if topic == BY_DATASET:
                yield from dump_dataset_state((key[0], key[1]), entries)
            else:
                yield from dump_fold_state(key, names, entries, keep_edges_for((key[-2], key[-1])), all_runs)
