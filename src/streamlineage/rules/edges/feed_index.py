"""An index from a job's reads to the write edges whose `fed_by` a change in them can affect.

A job gets an index when it would otherwise have to look at all of its many write edges. The index is one table:

    FEEDS, IN_BUNDLE, FEEDS_BUNDLE  each lineage row of these kinds that counts, with subject and detail swapped
    FED_DIGEST                      an input: a hash of all that it feeds
    LISTING, FED_BY_ALL             a number of reads, an output: its edge lists them, or is fed by every read
    DEFERRED                        an input that joined or left the reads without changing a record

The edges that a deferred input feeds may hold an old number of reads. They are visited when that next matters.
"""

from collections.abc import Collection, Iterable

from msgspec.msgpack import Decoder
from xxhash import xxh3_64_intdigest

from streamlineage.records.decoded import Name
from streamlineage.rules.edges.feeds import FedBy
from streamlineage.rules.edges.rows import FEEDS, FEEDS_BUNDLE, IN_BUNDLE, RowKey, about
from streamlineage.rules.storage.entries import Entries, encode
from streamlineage.rules.storage.tables import Bound, Page, PagedTable

LINKS = (FEEDS, IN_BUNDLE, FEEDS_BUNDLE)
_FED_DIGEST, _LISTING, _FED_BY_ALL, _DEFERRED = range(100, 104)

IndexPage = Page[RowKey, int]
_decoder = Decoder(IndexPage)


class FeedIndex:
    __slots__ = ("table",)

    def __init__(self, root: IndexPage, entries: Entries) -> None:
        self.table = PagedTable(root, b"feeds", entries, _decoder)

    def fill(self, row_keys: Iterable[RowKey]) -> None:
        """Fills an empty index from the keys of lineage rows. Call `note_edge` for each write edge afterwards."""
        rows: dict[RowKey, int] = {}
        for row_key in row_keys:
            if row_key[0] in LINKS and (row := _swapped(row_key)) not in rows:
                rows[row] = 0
                if row_key[0] != IN_BUNDLE:
                    digest = _row(_FED_DIGEST, row_key[3:])
                    rows[digest] = rows.get(digest, 0) ^ _hash(row_key)
        keys = sorted(rows)
        self.table.fill(keys, [rows[key] for key in keys])

    def link(self, row_key: RowKey, counts: bool) -> None:
        """Adds a lineage row to the index, or removes it if it no longer counts."""
        if self._set(_swapped(row_key), counts) and row_key[0] != IN_BUNDLE:
            source = row_key[3:]
            if digest := self._digest(source) ^ _hash(row_key):
                self.table.put(_row(_FED_DIGEST, source), digest)
            else:
                self.table.remove(_row(_FED_DIGEST, source))
                self._set(_row(_DEFERRED, source), False)

    def note_edge(self, output: Name, size_before: int, fed: FedBy) -> None:
        """Records how many reads feed a write edge, and whether the edge lists them."""
        row = (_FED_BY_ALL if fed.listed is None else _LISTING, str(fed.size), "", *output)
        for kind in _LISTING, _FED_BY_ALL:
            if (old := (kind, str(size_before), "", *output)) != row:
                self._set(old, False)
        if fed.size or fed.listed is not None:
            self._set(row, True)

    def in_bundle(self, bundle: str) -> list[Name]:
        return self._details(*about(IN_BUNDLE, (bundle, "")))

    def reached(self, joined: list[Name], left: list[Name], count: int, reads: Collection[Name] | None) -> set[Name]:
        """Returns the outputs to publish again after some inputs joined or left the job's reads.

        There are now `count` reads, which `reads` holds if they are at hand.
        """
        if count <= 1 or (reads is not None and len(set(map(self._digest, reads))) == 1):
            # Every output is fed by all of the reads or by none, so only pairs make an edge list any.
            self._defer([*joined, *left])
            return set(self._details((_LISTING,), (_LISTING + 1,)))
        if count == len(joined):
            # No read stayed. An edge that listed none and is fed by no new one still lists none.
            self._defer(left)
            return {*self._details((_LISTING,), (_LISTING + 1,)), *self._fed_by(joined)}
        deferred = [key for key, _ in self.table.items((_DEFERRED,), (_DEFERRED + 1,))]
        for key in deferred:
            self.table.remove(key)
        outputs = self._fed_by({*joined, *left, *(key[1:3] for key in deferred)})
        # Any other edge keeps its feeds. Only "all of the reads" can start or stop being true of them.
        if (count_before := count - len(joined) + len(left)) != count:
            outputs.update(self._details(*about(_FED_BY_ALL, (str(count_before), ""))))
            outputs.update(self._details(*about(_LISTING, (str(count), ""))))
        return outputs

    def _fed_by(self, inputs: Iterable[Name]) -> set[Name]:
        outputs, bundles = set[Name](), set[Name]()
        for source in inputs:
            outputs.update(self._details(*about(FEEDS, source)))
            bundles.update(self._details(*about(FEEDS_BUNDLE, source)))
        for bundle, _ in bundles:
            outputs.update(self.in_bundle(bundle))
        return outputs

    def _defer(self, inputs: list[Name]) -> None:
        for source in inputs:
            if self._digest(source):
                self._set(_row(_DEFERRED, source), True)

    def _digest(self, source: Name) -> int:
        return self.table.get(_row(_FED_DIGEST, source)) or 0

    def _details(self, low: Bound, high: Bound) -> list[Name]:
        return [key[3:] for key, _ in self.table.items(low, high)]

    def _set(self, row: RowKey, present: bool) -> bool:
        """Adds or removes a key of the index. Returns True if that changed anything."""
        if (self.table.get(row) is not None) == present:
            return False
        if present:
            self.table.put(row, 0)
        else:
            self.table.remove(row)
        return True


def _swapped(row_key: RowKey) -> RowKey:
    return row_key[0], row_key[3], row_key[4], row_key[1], row_key[2]


def _row(kind: int, source: Name) -> RowKey:
    return kind, *source, "", ""


def _hash(row_key: RowKey) -> int:
    return xxh3_64_intdigest(encode(row_key[:3]))
