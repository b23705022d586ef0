"""What the decider remembers, with a note of what has changed since it was last saved."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from msgspec import msgpack

MemoryEntry = tuple[str, bytes, bytes]
"""A section, a key and a value."""
Writes = dict[tuple[str, bytes], bytes | None]
"""New values by section and key. None deletes."""

_Value = TypeVar("_Value")


class MemorySection(Generic[_Value]):
    """A mapping in the order of writing, which the store keeps too."""

    def __init__(self, name: str, kind: Any, writes: Writes) -> None:
        self.name = name
        self._decoder = msgpack.Decoder(kind)
        self._writes = writes
        self._values: OrderedDict[bytes, _Value] = OrderedDict()

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._values)

    def get(self, key: bytes) -> _Value | None:
        return self._values.get(key)

    def oldest(self) -> tuple[bytes, _Value] | None:
        return next(iter(self._values.items()), None)

    def put(self, key: bytes, value: _Value) -> None:
        self._values[key] = value
        self._values.move_to_end(key)
        self._writes.pop((self.name, key), None)
        self._writes[self.name, key] = msgpack.encode(value)

    def discard(self, key: bytes) -> None:
        if self._values.pop(key, None) is not None:
            self._writes[self.name, key] = None

    def restore(self, entries: Iterable[MemoryEntry]) -> Iterator[MemoryEntry]:
        """Loads this section's entries, and yields the rest."""
        for entry in entries:
            if entry[0] == self.name:
                self._values[entry[1]] = self._decoder.decode(entry[2])
            else:
                yield entry
