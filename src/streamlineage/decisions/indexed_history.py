"""A history that fetches only the runs that a question turns on, so that a trace costs as much as it shows.

Each method fetches what could change its answer, and then lets `History` give it. So there is one set of rules.
"""

from bisect import insort
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from streamlineage.decisions.history import History, PastRun, Use
from streamlineage.decisions.naming import Naming
from streamlineage.errors import StreamlineageError
from streamlineage.health.run_listings import Kind, Listed, Listing, after, before
from streamlineage.records.decoded import Name, Record
from streamlineage.records.keys import encode_key

MOST_FETCHED = 100_000
"""Runs, and the datasets that they name."""
_NEWEST_NAMED = 10
"""More than a trace shows of the failures, or suggests for an unknown run."""
_START, _END = b"", b"\xff"


class Shelf(Protocol):
    def listed(
        self, listing: Listing, low: bytes = _START, high: bytes = _END, *, oldest_first: bool = False
    ) -> Iterator[Listed]: ...

    def at(self, key: bytes) -> Record | None:
        """It may give less of a run than is listed, or nothing."""


class IndexedHistory(History):
    def __init__(self, naming: Naming, shelf: Shelf, earliest: str | None) -> None:
        self._prepare(naming)
        self.earliest = earliest
        self._shelf = shelf
        self._fetched: dict[bytes, PastRun] = {}
        self._size = 0
        self._asked: set[object] = set()

    def wrote_or_tried(self, name: Name, run_id: str) -> list[PastRun]:
        ending = b"," + encode_key(run_id)[1:]
        for kind in Kind.WRITE, Kind.ATTEMPT:
            self._fetch(kind, name, most=_NEWEST_NAMED, counts=self._writes_to(name))
            for spelling in self._naming.spellings(name):
                for each in self._shelf.listed(Listing(kind, spelling)):
                    if each.key.endswith(ending):
                        self._run(each.key)
        return super().wrote_or_tried(name, run_id)

    def writer_at(self, name: Name, time: str, reader: PastRun | None = None) -> PastRun | None:
        self._fetch_last_writes(name, time)
        return super().writer_at(name, time, reader)

    def written_during(self, reader: PastRun, name: Name) -> bool:
        self._fetch_last_writes(name, reader.ended)
        return super().written_during(reader, name)

    def source_of(self, reader: PastRun, use: Use, time: str | None = None) -> tuple[PastRun | None, str]:
        if use.version:
            name, then, counts = use.dataset, after(time or reader.began), self._writes_to(use.dataset, use.version)
            self._fetch(Kind.WRITE_VERSION, name, use.version, high=then, most=2, counts=counts)
            self._fetch(Kind.WRITE_VERSION, name, use.version, low=then, most=2, counts=counts, oldest_first=True)
        return super().source_of(reader, use, time)

    def consumers(self, writer: PastRun | None, name: Name) -> Iterator[tuple[PastRun, Use, str]]:
        self._fetch_readers(Kind.READ, writer, name)
        return super().consumers(writer, name)

    def failed_checks(self, name: Name, writer: PastRun | None, until: str) -> list[str]:
        self._fetch(Kind.FAILED_CHECK, name, most=1, counts=lambda _: self.identity(name) in self._checked)
        if self.identity(name) in self._checked:
            self._fetch_readers(Kind.FAILED_CHECK, writer, name)
        return super().failed_checks(name, writer, until)

    def failures(self, name: Name, writer: PastRun | None, until: str) -> list[PastRun]:
        low, high = after(writer.began) if writer else _START, before(until)
        self._fetch(Kind.ATTEMPT, name, low=low, high=high, most=_NEWEST_NAMED, counts=self._writes_to(name))
        if writer and writer.job:
            failed = self._shelf.listed(Listing(Kind.JOB_FAILURE, writer.job), low, high)
            self._take(failed, _NEWEST_NAMED, lambda run: not run.outputs)
        return super().failures(name, writer, until)

    def _next_write(self, name: Name, writer: PastRun) -> str | None:
        low = after(writer.available)
        self._fetch(Kind.WRITE, name, low=low, most=1, counts=self._writes_to(name), oldest_first=True)
        return super()._next_write(name, writer)

    def _fetch_last_writes(self, name: Name, time: str) -> None:
        """Two, since one may be the reader itself."""
        self._fetch_renames(name)
        self._fetch(Kind.WRITE, name, high=after(time), most=2, counts=self._writes_to(name))

    def _fetch_readers(self, kind: Kind, writer: PastRun | None, name: Name) -> None:
        self._fetch_renames(name)
        if not writer:
            self._fetch(kind, name)
            return
        following = self._next_write(name, writer)
        self._fetch(kind, name, low=before(writer.available), high=after(following) if following else _END)
        self._fetch(Kind.STREAMED, name)
        if (written := self.use_of(writer.outputs, name)) and written.version:
            self._fetch(Kind.READ_VERSION, name, written.version)

    def _fetch_renames(self, name: Name) -> None:
        """A rename writes one name and reads another, and may have no run."""
        identity = self.identity(name)
        for renamed in identity, *self._naming.successors.get(identity, ()):
            if renamed in self._naming.renames and self._is_new(renamed):
                self._fetch(Kind.RENAME, renamed)
                self._add_renames_without_run(renamed)

    def _fetch(
        self,
        kind: Kind,
        name: Name,
        *version: str,
        low: bytes = _START,
        high: bytes = _END,
        most: int | None = None,
        counts: Callable[[PastRun], bool] = bool,
        oldest_first: bool = False,
    ) -> None:
        if self._is_new((kind, self.identity(name), version, low, high, most)):
            for spelling in self._naming.spellings(name):
                listing = Listing(kind, (*spelling, *version))
                self._take(self._shelf.listed(listing, low, high, oldest_first=oldest_first), most, counts)

    def _take(self, listed: Iterable[Listed], most: int | None, counts: Callable[[PastRun], bool]) -> None:
        """Also the runs that tie with the last: which of them wins is for `History` to say."""
        taken, moment = 0, None
        for each in listed:
            if most is not None and taken >= most and each.moment != moment:
                return
            if (run := self._run(each.key)) and counts(run):
                taken, moment = taken + 1, each.moment

    def _run(self, key: bytes) -> PastRun | None:
        if key not in self._fetched:
            if (record := self._shelf.at(key)) is None:
                return None
            self._size += 1 + len(record["inputs"]) + len(record["outputs"])
            if self._size > MOST_FETCHED:
                raise StreamlineageError(
                    "this trace covers too many runs for one request: lower `depth`, or use `streamlineage trace`"
                )
            self._fetched[key] = self._add_record(record)
        return self._fetched[key]

    def _writes_to(self, name: Name, version: str | None = None) -> Callable[[PastRun], bool]:
        def counts(run: PastRun) -> bool:
            use = self.use_of(run.outputs, name)
            return use is not None and not run.is_idle and version in (None, use.version)

        return counts

    def _is_new(self, question: object) -> bool:
        is_new = question not in self._asked
        self._asked.add(question)
        return is_new

    @staticmethod
    def _file(runs: list[PastRun], run: PastRun, order: Callable[[PastRun], Any]) -> None:
        insort(runs, run, key=order)
