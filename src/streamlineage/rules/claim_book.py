"""The claims that revocable runs have on one dataset, kept until their runs expire so that any can be taken back.

claim RUN      a run's revision, and where its claim is in the table      expires
claimed HASH   what the claims that differ only in time say
claims         a table of those that stand, and all that no run can take back
"""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from streamlineage.records.times import NEVER
from streamlineage.rules import limits
from streamlineage.rules.entries import REMINDER, Entries, pack
from streamlineage.rules.observation import COMPLETE
from streamlineage.rules.reports import Report
from streamlineage.rules.stamps import stamp_of
from streamlineage.rules.tables import Node, Table, save_entry
from streamlineage.rules.writings import Writings

KEY = b"claims"
_LEAST_GROWTH = 16
_Row = tuple[str, int, str]
"""The hash of what is claimed, the time, and the run."""


class _Book(Struct, array_like=True, gc=False):
    settled: Writings
    rows: Node[_Row, None] = field(default_factory=Node)
    count: int = 0
    retained: int = 0
    """How many were left when expired ones were last settled."""


_decoder = Decoder(_Book)
_rows_decoder = Decoder(Node[_Row, None])
_last_decoder: Decoder[tuple[int, _Row | None]] = Decoder(tuple[int, _Row | None])
_report_decoder = Decoder(Report)


class ClaimBook:
    def __init__(self, entries: Entries, so_far: Writings) -> None:
        """`so_far` counts as settled if the dataset has no claims yet."""
        self._entries = entries
        self._book = entries.load(KEY, _decoder) or _Book(so_far)
        self._rows = Table(self._book.rows, KEY, entries, _rows_decoder)
        self.settled = self._book.settled

    def is_outdated(self, claim: tuple[str, int, int]) -> bool:
        last = self._entries.load(_run_key(claim[0]), _last_decoder)
        return last is not None and last[0] > claim[1]

    def replace(self, report: Report, claim: tuple[str, int, int]) -> bool:
        """True if something that the run had claimed may no longer hold."""
        (run, revision, time), entries, row = claim, self._entries, None
        _, before = entries.load(_run_key(run), _last_decoder) or (0, None)
        if not report.is_aside:
            packed = pack(_at(replace(report, claim=None), 0))
            row = xxh3_128_hexdigest(packed), time, run
            if not self._rows.count(*_all_of(row[0])):
                entries.save(_claimed_key(row[0]), packed, expires=False)
            self._rows.put(row, None)
            self._book.count += row != before
        entries.save(_run_key(run), pack((revision, row)), expires=True)
        if before and before != row:
            self._remove(before)
        return bool(before and not (row and row[0] == before[0] and row[1] >= before[1]))

    def standing(self) -> Iterator[Report]:
        """The newest of those that differ only in time."""
        high: tuple[str] = ("~",)
        while newest := next(self._rows.backwards((), high), None):
            yield self._report(newest[0])
            high = newest[0][:1]

    def carried(self) -> Iterator[Report]:
        """What stands, for a backup or a rebuild. Of the claims that differ only in time, the newest stays revocable.

        It has the revision 0, so that whatever its run claims next replaces it. The one before stands for the rest.
        """
        high: tuple[str] = ("~",)
        while newest := next(self._rows.backwards((), high), None):
            high = newest[0][:1]
            for row, _ in islice(self._rows.backwards(*_all_of(high[0])), 2):
                is_revocable = row == newest[0] and self._entries.has(_run_key(row[2]))
                yield replace(self._report(row), claim=(row[2], 0, row[1]) if is_revocable else None)

    def save(self, is_silent: bool = False) -> bool:
        """False if no claim is left, and so no book. `is_silent` says that the dataset's reminder has come due."""
        book = self._book
        if is_silent or book.count >= min(2 * book.retained, book.retained + limits.DATASETS_PER_RUN) + _LEAST_GROWTH:
            for row in [row for row, _ in self._rows.scan() if not self._entries.has(_run_key(row[2]))]:
                self.settled.add(self._report(row))
                self._remove(row)
            book.retained = book.count
        if not book.count:
            self._rows.clear()
            self._entries.delete(KEY)
            return False
        save_entry(self._entries, KEY, book, [self._rows], expires=False)
        self._entries.save(REMINDER, pack(None), expires=True)
        return True

    def _report(self, row: _Row) -> Report:
        report = self._entries.load(_claimed_key(row[0]), _report_decoder)
        assert report is not None
        return _at(report, row[1])

    def _remove(self, row: _Row) -> None:
        self._rows.remove(row)
        self._book.count -= 1
        if not self._rows.count(*_all_of(row[0])):
            self._entries.delete(_claimed_key(row[0]))


def _at(report: Report, time: int) -> Report:
    """The claim as a run with that evidence time would make it."""
    return replace(
        report,
        said=[(voice, stamp_of(time, COMPLETE), statements) for voice, _, statements in report.said],
        written=NEVER if report.written == NEVER else time,
        renamed_to=report.renamed_to and (time, report.renamed_to[1]),
    )


def _all_of(digest: str) -> tuple[tuple[str], tuple[str]]:
    return (digest,), (digest + "\0",)


def _run_key(run: str) -> bytes:
    return b"claim " + run.encode()


def _claimed_key(digest: str) -> bytes:
    return b"claimed " + digest.encode()
