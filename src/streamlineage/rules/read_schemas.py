"""The schema that readers give a dataset: of the newest day's, the last to appear. So one report a day is enough.

A late report can move any schema's first appearance back, so all of the day's are kept, in pages.
"""

from msgspec.msgpack import Decoder
from xxhash import xxh3_128_digest

from streamlineage.rules.entries import Entries
from streamlineage.rules.stamps import day_of
from streamlineage.rules.tables import Node, Table

Appearance = tuple[int, bytes]
"""A stamp and a schema."""
SchemaNode = Node[tuple[bytes], Appearance]
"""The first appearance of each schema, by its hash."""
_decoder = Decoder(SchemaNode)


class ReadSchemas(Table[tuple[bytes], Appearance]):
    def __init__(self, root: SchemaNode, entries: Entries) -> None:
        super().__init__(root, b"schemas", entries, _decoder)

    def add(self, offered: Appearance, winner: Appearance | None) -> Appearance:
        """Takes the winner so far, and returns the new one."""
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
