"""Counts the work that one event causes in a job's edges, before it is done.

A small event can multiply what is stored.
"""

from collections.abc import Sequence

from streamlineage.rules import limits
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.storage.entries import encode

_CONTROLS = bytes(range(32))
_MEASURED_AT_ONCE = 256


class WorkMeter:
    """Raises TooLargeError once an event causes too much.

    Removals are not counted, so that a job can always shed what it was allowed to gather.
    """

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
        """Counts rows that are about to be stored in a table, `copies` times over."""
        for start in range(0, len(keys), _MEASURED_AT_ONCE):
            part = keys[start : start + _MEASURED_AT_ONCE], values[start : start + _MEASURED_AT_ONCE]
            self.count(copies * len(part[0]), copies * len(encode(part)))


def size_as_json(packed: bytes) -> int:
    """Returns an upper bound on a packed value's text as JSON, which spells a control character with six bytes."""
    return 6 * len(packed) - 5 * len(packed.translate(None, _CONTROLS))
