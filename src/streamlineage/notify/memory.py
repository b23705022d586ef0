"""What the decider remembers, with a note of what has changed since it was last saved."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from msgspec import msgpack

Entry = tuple[str, bytes, bytes]
"""A section, a key and a value."""
Writes = dict[tuple[str, bytes], bytes | None]
"""New values by section and key. None deletes."""

Value = TypeVar("Value")


class Section(Generic[Value]):
    """A mapping in the order of writing, which the store keeps too."""

    def __init__(self, name: str, kind: Any, writes: Writes) -> None:
        self.name = name
        self._decoder = msgpack.Decoder(kind)
        self._writes = writes
        self._values: OrderedDict[bytes, Value] = OrderedDict()

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._values)

    def get(self, key: bytes) -> Value | None:
        return self._values.get(key)

    def oldest(self) -> tuple[bytes, Value] | None:
        return next(iter(self._values.items()), None)

    def put(self, key: bytes, value: Value) -> None:
        self._values[key] = value
        self._values.move_to_end(key)
        self._writes.pop((self.name, key), None)
        self._writes[self.name, key] = msgpack.encode(value)

    def discard(self, key: bytes) -> None:
        if self._values.pop(key, None) is not None:
            self._writes[self.name, key] = None

    def restore(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Takes its own entries, and passes on the rest."""
        for entry in entries:
            if entry[0] == self.name:
                self._values[entry[1]] = self._decoder.decode(entry[2])
            else:
                yield entry
