"""What the batch loop needs of topics and of stored state. Topics go by their names after the prefix."""

from collections.abc import Collection, Iterator
from typing import Protocol

from msgspec import Struct, field

from streamlineage.kafka.offsets import Partition, RecordSource
from streamlineage.processor.tally import Tally
from streamlineage.records.keys import Change

StateChanges = dict[bytes, bytes | None]
"""The new value of each entry of a partition's state. None deletes it."""
Outgoing = tuple[str, int, bytes, bytes | None, int, Change | None]
"""A record's topic, partition, key, value, timestamp in milliseconds and `change` header."""


class Arrival(Struct, gc=False):
    """A record of the input topic, or of an internal one."""

    partition: Partition
    offset: int
    key: bytes
    value: bytes | None
    time: int
    """Its timestamp in microseconds. Negative if it has none."""
    source: RecordSource
    """Where it came from, as a dead letter gives that."""


class UncommittedWork(Struct):
    """All that was done since the last commit."""

    records: list[Outgoing] = field(default_factory=list)
    changes: dict[Partition, StateChanges] = field(default_factory=dict)
    offsets: dict[Partition, int] = field(default_factory=dict)
    """The offset of the last record that was taken from each partition."""
    tally: Tally = field(default_factory=Tally)

    def __bool__(self) -> bool:
        return bool(self.offsets or any(self.changes.values()))


class Stored(Protocol):
    """One partition's committed state."""

    def get(self, key: bytes, /) -> bytes | None: ...

    def after(self, key: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        """Yields the entries with greater keys, in order."""


class Backend(Protocol):
    """One worker's access to topics and state. Once any call has raised, the worker starts over with a new one.

    Partitions change hands only inside `poll`, and the loop is told to commit first if it still can.
    """

    @property
    def owned(self) -> Collection[Partition]:
        """The worker's partitions, once their state is up to date."""

    def poll(self, most_records: int) -> tuple[list[Arrival], bool]:
        """Returns the next records, and whether more are probably waiting. It may block for a moment."""

    def stored(self, partition: Partition) -> Stored: ...

    def commit(self, work: UncommittedWork) -> None:
        """Makes all of the work lasting and visible, or none. It raises if another worker has the partitions by now."""
