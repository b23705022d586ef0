"""What one event makes a job's edges do, counted before it is done. A small event can multiply what is stored."""

from collections.abc import Sequence

from streamlineage.rules import limits
from streamlineage.rules.entries import encode
from streamlineage.rules.limits import TooLargeError

_CONTROLS = bytes(range(32))
_MEASURED_AT_ONCE = 256


class Work:
    """Removals are not counted, so that a job can always shed what it was allowed to gather."""

    __slots__ = ("_bytes", "_items")

    def __init__(self) -> None:
        self._items = self._bytes = 0

    def count(self, items: int, size: int) -> None:
        self._items += items
        self._bytes += size
        if self._items > limits.ITEMS_PER_STEP:
            raise TooLargeError("items of lineage that the event changes", self._items, limits.ITEMS_PER_STEP)
        if self._bytes > limits.BYTES_PER_STEP:
            raise TooLargeError("bytes of lineage that the event changes", self._bytes, limits.BYTES_PER_STEP)

    def store(self, keys: Sequence[object], values: Sequence[object], copies: int = 1) -> None:
        """For the rows of a table."""
        for start in range(0, len(keys), _MEASURED_AT_ONCE):
            part = keys[start : start + _MEASURED_AT_ONCE], values[start : start + _MEASURED_AT_ONCE]
            self.count(copies * len(part[0]), copies * len(encode(part)))


def size_as_json(packed: bytes) -> int:
    """No less than a packed value's text takes in JSON, which spells a control character with six bytes."""
    return 6 * len(packed) - 5 * len(packed.translate(None, _CONTROLS))
