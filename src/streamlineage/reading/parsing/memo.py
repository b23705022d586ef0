"""Caches what was made of a facet by the hash of its bytes, since jobs send the same facets run after run."""

from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Raw
from xxhash import xxh3_128_intdigest

from streamlineage.reading.parsing.budget import Budget, Cost
from streamlineage.rules import limits

T = TypeVar("T")

_ENTRY_BYTES = 500


class Memo(Generic[T]):
    """A cache around a function that reads one kind of facet. A facet that was skipped as malformed is not cached.

    A facet costs the budget the same whether it is remembered or not, so every worker refuses the same events.
    """

    def __init__(self, read: Callable[[Raw, Budget], T], most_bytes: int = 8_000_000) -> None:
        self._read = read
        self._most_bytes = most_bytes
        self._known: dict[int, tuple[T, int, Cost | None]] = {}
        """The result, the characters of its names, and its whole cost if that was counted."""
        self._bytes = 0

    def __call__(self, raw: Raw, budget: Budget) -> T:
        """Returns what `read` makes of the facet. The result is shared, and must not be changed."""
        digest = xxh3_128_intdigest(raw)
        if known := self._known.get(digest):
            result, names, cost = known
            if not budget.is_small:
                if cost and budget.spend(cost):
                    return result
            elif (names := names + budget.name_characters) <= limits.NAME_CHARACTERS_PER_EVENT:
                budget.name_characters = names
                return result
        skipped, names, before = len(budget.skipped), budget.name_characters, None
        if not budget.is_small:
            before = budget.spent()
            budget.count_facet(bytes(raw))
        result = self._read(raw, budget)
        if len(budget.skipped) == skipped:
            names = budget.name_characters - names
            # What is kept of a facet is rarely more than half of it, unless its names have grown.
            size = max(len(raw) // 2, names) + _ENTRY_BYTES
            if size <= self._most_bytes:
                self._bytes += size
                if self._bytes > self._most_bytes:
                    self._known.clear()
                    self._bytes = size
                self._known[digest] = result, names, before and budget.spent_since(before)
        return result
