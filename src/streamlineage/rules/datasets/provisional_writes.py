"""Stores the provisional writes to one dataset until their runs expire, so that any of them can be taken back.

`provisional_reports.py` says what a provisional write is. These are the entries:

    claim RUN      a run's revision, and its row in the table                    expires
    claimed HASH   the report that is shared by writes that differ only in time
    claims         a table of the provisional writes, and the state from all that can no longer be taken back
"""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from streamlineage.records.times import NEVER
from streamlineage.rules import limits
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.datasets.write_state import WriteState
from streamlineage.rules.events.observation import COMPLETE
from streamlineage.rules.stamps import stamp_of
from streamlineage.rules.storage.entries import REMINDER, Entries, pack
from streamlineage.rules.storage.tables import Page, PagedTable, save_entry

KEY = b"claims"
_LEAST_GROWTH = 16
_WriteKey = tuple[str, int, str]
"""The hash of the report, the evidence time, and the run."""


class _WritesState(Struct, array_like=True, gc=False):
    settled: WriteState
    rows: Page[_WriteKey, None] = field(default_factory=Page)
    count: int = 0
    retained: int = 0
    """How many writes were left when those of expired runs were last made final."""


_decoder = Decoder(_WritesState)
_rows_decoder = Decoder(Page[_WriteKey, None])
_last_decoder: Decoder[tuple[int, _WriteKey | None]] = Decoder(tuple[int, _WriteKey | None])
_report_decoder = Decoder(DatasetReport)


class ProvisionalWrites:
    """One dataset's provisional writes, opened for one batch of reports."""

    def __init__(self, entries: Entries, so_far: WriteState) -> None:
        """`so_far` is the dataset's present state. It is taken as final if there are no provisional writes yet."""
        self._entries = entries
        self._state = entries.load(KEY, _decoder) or _WritesState(so_far)
        self._rows = PagedTable(self._state.rows, KEY, entries, _rows_decoder)
        self.settled = self._state.settled

    def is_outdated(self, provisional: tuple[str, int, int]) -> bool:
        """Whether a newer revision from the same run has been applied."""
        last = self._entries.load(_run_key(provisional[0]), _last_decoder)
        return last is not None and last[0] > provisional[1]

    def replace(self, report: DatasetReport, provisional: tuple[str, int, int]) -> bool:
        """Replaces a run's provisional write.

        Returns True if something that the run had reported may no longer hold.
        """
        (run, revision, time), entries, row = provisional, self._entries, None
        _, before = entries.load(_run_key(run), _last_decoder) or (0, None)
        if not report.is_bookkeeping:
            packed = pack(_at(replace(report, provisional=None), 0))
            row = xxh3_128_hexdigest(packed), time, run
            if not self._rows.count(*_all_of(row[0])):
                entries.save(_report_key(row[0]), packed, expires=False)
            self._rows.put(row, None)
            self._state.count += row != before
        entries.save(_run_key(run), pack((revision, row)), expires=True)
        if before and before != row:
            self._remove(before)
        return bool(before and not (row and row[0] == before[0] and row[1] >= before[1]))

    def pending(self) -> Iterator[DatasetReport]:
        """Yields the reports of the provisional writes. Of those that differ only in time, it yields the newest."""
        high: tuple[str] = ("~",)
        while newest := next(self._rows.backwards((), high), None):
            yield self._report(newest[0])
            high = newest[0][:1]

    def dumped(self) -> Iterator[DatasetReport]:
        """Yields the provisional writes for a backup or a rebuild.

        Of those that differ only in time, the newest stays provisional, with the revision 0, so that whatever its run
        reports next replaces it. The one before it is made final, and stands for the rest.
        """
        high: tuple[str] = ("~",)
        while newest := next(self._rows.backwards((), high), None):
            high = newest[0][:1]
            for row, _ in islice(self._rows.backwards(*_all_of(high[0])), 2):
                is_revocable = row == newest[0] and self._entries.has(_run_key(row[2]))
                yield replace(self._report(row), provisional=(row[2], 0, row[1]) if is_revocable else None)

    def save(self, is_silent: bool = False) -> bool:
        """Stores the writes, and now and then makes those of expired runs final.

        Returns False if none is left. `is_silent` says that the dataset's reminder has come due, and forces the search
        for expired runs.
        """
        writes = self._state
        if (
            is_silent
            or writes.count >= min(2 * writes.retained, writes.retained + limits.DATASETS_PER_RUN) + _LEAST_GROWTH
        ):
            for row in [row for row, _ in self._rows.scan() if not self._entries.has(_run_key(row[2]))]:
                self.settled.add(self._report(row))
                self._remove(row)
            writes.retained = writes.count
        if not writes.count:
            self._rows.clear()
            self._entries.delete(KEY)
            return False
        save_entry(self._entries, KEY, writes, [self._rows], expires=False)
        self._entries.save(REMINDER, pack(None), expires=True)
        return True

    def _report(self, row: _WriteKey) -> DatasetReport:
        report = self._entries.load(_report_key(row[0]), _report_decoder)
        assert report is not None
        return _at(report, row[1])

    def _remove(self, row: _WriteKey) -> None:
        self._rows.remove(row)
        self._state.count -= 1
        if not self._rows.count(*_all_of(row[0])):
            self._entries.delete(_report_key(row[0]))


def _at(report: DatasetReport, time: int) -> DatasetReport:
    """Returns the report as a run with that evidence time would send it."""
    return replace(
        report,
        metadata=[(author, stamp_of(time, COMPLETE), values) for author, _, values in report.metadata],
        written=NEVER if report.written == NEVER else time,
        renamed_to=report.renamed_to and (time, report.renamed_to[1]),
    )


def _all_of(digest: str) -> tuple[tuple[str], tuple[str]]:
    return (digest,), (digest + "\0",)


def _run_key(run: str) -> bytes:
    return b"claim " + run.encode()


def _report_key(digest: str) -> bytes:
    return b"claimed " + digest.encode()
