"""The run index's listings, as one Sight knows them."""

from collections.abc import Iterator

from streamlineage.access.redaction import Record, may_know, redact
from streamlineage.access.sight import Sight
from streamlineage.health.run_index import RunIndex
from streamlineage.health.run_listings import Listed, Listing


class Shelf:
    def __init__(self, index: RunIndex, sight: Sight) -> None:
        self._index = index
        self._sight = sight

    def listed(
        self, listing: Listing, low: bytes = b"", high: bytes = b"\xff", *, oldest_first: bool = False
    ) -> Iterator[Listed]:
        """The listings are made from whole runs. So check that what `at` gives still belongs there."""
        found = self._index.listed(listing, low, high, oldest_first=oldest_first)
        return (each for each in found if may_know(self._sight, "runs", each.key))

    def at(self, key: bytes) -> Record | None:
        run = self._index.at(key)
        return run and redact(self._sight, "runs", run)
