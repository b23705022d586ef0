"""Jobs send the same facets run after run, so what was made of a facet is remembered by the hash of its bytes."""

from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Raw
from xxhash import xxh3_128_intdigest

T = TypeVar("T")

_ENTRY_BYTES = 400


class Memo(Generic[T]):
    """`read` takes a facet and the list of skipped facets. It is called again for a facet that it skipped."""

    def __init__(self, read: Callable[[Raw, list[str]], T], most_bytes: int = 8_000_000) -> None:
        self._read = read
        self._most_bytes = most_bytes
        self._known: dict[int, T] = {}
        self._bytes = 0

    def __call__(self, raw: Raw, skipped: list[str]) -> T:
        """The result is shared, and must not be changed."""
        digest = xxh3_128_intdigest(raw)
        result = self._known.get(digest)
        if result is None:
            before = len(skipped)
            result = self._read(raw, skipped)
            if len(skipped) == before:
                # What is kept of a facet is rarely more than half of it.
                self._bytes += len(raw) // 2 + _ENTRY_BYTES
                if self._bytes > self._most_bytes:
                    self._known.clear()
                    self._bytes = len(raw) // 2
                self._known[digest] = result
        return result
