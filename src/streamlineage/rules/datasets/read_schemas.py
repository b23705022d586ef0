"""Chooses the schema that readers give a dataset: of those read on the newest day, the last to appear.

So each schema need be reported only once a day. A late report can move any schema's first appearance back, so all of
the day's are kept, in pages.
"""

from msgspec.msgpack import Decoder
from xxhash import xxh3_128_digest

from streamlineage.rules.stamps import day_of
from streamlineage.rules.storage.entries import Entries
from streamlineage.rules.storage.tables import Page, PagedTable

Appearance = tuple[int, bytes]
"""A stamp and a schema."""
SchemaPage = Page[tuple[bytes], Appearance]
"""The first appearance of each schema, by its hash."""
_decoder = Decoder(SchemaPage)


class ReadSchemas(PagedTable[tuple[bytes], Appearance]):
    """The schemas that were read on the newest day, each with its first appearance."""

    def __init__(self, root: SchemaPage, entries: Entries) -> None:
        super().__init__(root, b"schemas", entries, _decoder)

    def add(self, offered: Appearance, winner: Appearance | None) -> Appearance:
        """Adds an appearance of a schema. Returns the new winner, given the winner so far."""
        stamp, schema = offered
        if winner and day_of(stamp) < day_of(winner[0]):
            return winner
        if winner is None or day_of(stamp) > day_of(winner[0]):
            self.clear()
            winner = offered
        key = (xxh3_128_digest(schema),)
        if (known := self.get(key)) and known <= offered:
            return winner
        self.put(key, offered)
        return max(first for _, first in self.items()) if known == winner else max(winner, offered)
