"""The runs topic on disk. It is only a cache, so whatever is in doubt is deleted and read again.

    m                  the mark: format, topic id, positions, and when the index was last known to be current
    r KEY              a run's time and flags, then its value as the topic holds it
    t TIME KEY         its flags: the order of expiry, and all that a restart reads to count runs again
    A to Z             the listings of each job's and each dataset's runs: see run_listings.py

The mark is written in the same batch as the runs that it covers. One thread writes, and any may read.
"""

import errno
import logging
import os
import shutil
import struct
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

import msgspec
import orjson
from rocksdict import BlockBasedOptions, Cache, DBCompressionType, Options, Rdict, WriteBatch

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.health.completeness import Class, Heard, RunTally
from streamlineage.health.run_listings import Listed, Listing, listings_of
from streamlineage.kafka.follow import Received, describe_offset
from streamlineage.kafka.offsets import Partition
from streamlineage.kafka.topics import FoundTopic
from streamlineage.kafka.trust import staleness_of
from streamlineage.records.codecs import decode
from streamlineage.records.keys import encode_key
from streamlineage.records.times import MICROSECOND, now_micros

INDEX_FORMAT = 2
_MARK, _RUN, _TIME = b"m", b"r", b"t"
_HEARD = struct.Struct(">Q???")
_TIME_BYTES = 8
_FIRST_PAGE, _PAGE = 4, 500
_MEBIBYTE = 1024 * 1024
_NOT_DAMAGE = tuple(map(os.strerror, (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EROFS, errno.EMFILE)))

log = logging.getLogger(__name__)


class IndexUnavailableError(StreamlineageError):
    """The index is closed, or has just failed. `begin` mends it."""


class _Mark(msgspec.Struct):
    format: int
    topic_id: str
    retention_seconds: float
    current_at: float
    positions: dict[int, int]


class _Entry(NamedTuple):
    value: bytes
    listings: dict[bytes, bytes]


class RunIndex:
    topic = "runs"

    def __init__(self, path: Path, retention: timedelta) -> None:
        self._path = path
        self._retention = retention
        self._lock = RLock()
        self._db: Rdict | None = None
        self._damage: str | None = None
        self._generation = 0
        self._tally = RunTally()
        self._expire_from = _TIME

    def __len__(self) -> int:
        with self._lock:
            return len(self._tally)

    def begin(self, topic: FoundTopic, ends: Mapping[Partition, int]) -> dict[Partition, int]:
        """Opens the index, or an empty one if it cannot be trusted. Returns where to resume."""
        with self._lock:
            self.close()
            doubt = self._damage
            if not doubt and self._path.exists():
                try:
                    doubt = self._load(topic, ends)
                except IndexUnavailableError:
                    if not (doubt := self._damage):
                        raise
            if doubt:
                log.warning("the run index in %s %s: reading the runs again", self._path, doubt)
                self.close()
                shutil.rmtree(self._path, ignore_errors=True)
                self._damage = None
            if self._db is None:
                self._open()
                self._mark = _Mark(INDEX_FORMAT, topic.id, 0, time.time(), {})
            self._mark.retention_seconds = self._retention.total_seconds()
            self._write(WriteBatch(raw_mode=True))
            return {(self.topic, number): offset for number, offset in self._mark.positions.items()}

    def apply(self, records: Sequence[Received], positions: Mapping[Partition, int]) -> None:
        """Applies a batch, and drops some of the runs that are past their retention."""
        horizon = max(0, now_micros() - self._retention // MICROSECOND)
        changes = {record.key: _entry(record, horizon) for record in records}
        own = {number: offset for (topic, number), offset in positions.items() if topic == self.topic}
        with self._using() as db:
            # Deleted keys slow a scan until compaction, so each scan starts where the last one ended.
            until = _TIME + horizon.to_bytes(_TIME_BYTES)
            expired = [key for key, _ in self._page(self._expire_from, until)]
            self._expire_from = expired[-1] if expired else until
            changes = {key[1 + _TIME_BYTES :]: None for key in expired} | changes
            if not changes and own == self._mark.positions:
                return
            batch = WriteBatch(raw_mode=True)
            for key, entry in changes.items():
                if old := db.get(_RUN + key):
                    batch.delete(_RUN + key)
                    batch.delete(_TIME + old[:_TIME_BYTES] + key)
                    self._tally.remove(_namespace(key), _heard(old))
                    for place in listings_of(key, _run(old)):
                        batch.delete(place)
                if entry:
                    value = entry.value
                    batch.put(_RUN + key, value)
                    batch.put(_TIME + value[:_TIME_BYTES] + key, value[_TIME_BYTES : _HEARD.size])
                    self._tally.add(_namespace(key), _heard(value))
                    for place, marks in entry.listings.items():
                        batch.put(place, marks)
            self._mark.positions = own
            self._write(batch)

    def mark_current(self, seconds: float) -> None:
        """The index holds all that the topic held at that time."""
        with self._lock:
            self._mark.current_at = seconds
            self._write(WriteBatch(raw_mode=True))

    def close(self) -> None:
        with self._lock:
            db, self._db = self._db, None
            self._generation += 1
            self._tally, self._expire_from = RunTally(), _TIME
            if db is not None:
                with suppress(Exception):
                    db.close()

    def counts(self, now: int, since: int, run_timeout: timedelta) -> dict[str, Counter[Class]]:
        with self._using():
            return self._tally.counts(now, since, run_timeout)

    def get(self, namespace: str, job: str, run_id: str) -> dict[str, Any] | None:
        return self.at(encode_key(namespace, job, run_id))

    def at(self, key: bytes) -> dict[str, Any] | None:
        """By its key in the topic."""
        with self._using() as db:
            entry = db.get(_RUN + key)
        return _run(entry) if entry else None

    def listed(
        self, listing: Listing, low: bytes = b"", high: bytes = b"\xff", *, oldest_first: bool = False
    ) -> Iterator[Listed]:
        """Those whose place is at least `low` and less than `high`, newest first. No run is read."""
        prefix = listing.prefix
        entries = self._scan(prefix, low, high, backward=not oldest_first)
        return (Listed(key[len(prefix) :], state.decode()) for key, state in entries)

    def of_job(self, namespace: str, job: str) -> Iterator[dict[str, Any]]:
        """In the order of their ids."""
        return (_run(entry) for _, entry in self._scan(_RUN + encode_key(namespace, job)[:-1] + b","))

    def runs(self) -> Iterator[dict[str, Any]]:
        """Every run once, job by job. Writing goes on meanwhile."""
        return (_run(entry) for _, entry in self._scan(_RUN))

    def _load(self, topic: FoundTopic, ends: Mapping[Partition, int]) -> str | None:
        """Says why the index on disk will not do, if it will not."""
        self._open()
        with self._using() as db:
            stored = db.get(_MARK) or b"{}"
            if orjson.loads(stored).get("format") != INDEX_FORMAT:
                return "is not in this release's format"
            self._mark = mark = msgspec.json.decode(stored, type=_Mark)
            if doubt := staleness_of(topic, mark.topic_id, time.time() - mark.current_at):
                return doubt
            if any(offset > ends.get((self.topic, number), 0) for number, offset in mark.positions.items()):
                return "is ahead of its topic"
            if mark.retention_seconds < self._retention.total_seconds():
                return "was kept under a shorter run_retention"
            for key, flags in self._scan(_TIME):
                self._tally.add(_namespace(key[1 + _TIME_BYTES :]), _heard(key[1 : 1 + _TIME_BYTES] + flags))
        return None

    def _open(self) -> None:
        table = BlockBasedOptions()
        table.set_block_cache(Cache(16 * _MEBIBYTE))
        table.set_bloom_filter(10, False)
        options = Options(raw_mode=True)
        options.set_block_based_table_factory(table)
        options.set_write_buffer_size(32 * _MEBIBYTE)
        options.set_compression_type(DBCompressionType.lz4())
        options.set_keep_log_file_num(2)
        with self._watching():
            self._db = Rdict(str(self._path), options)

    def _write(self, batch: WriteBatch) -> None:
        with self._using() as db:
            batch.put(_MARK, msgspec.json.encode(self._mark))
            db.write(batch)

    def _scan(
        self, prefix: bytes, low: bytes = b"", high: bytes = b"\xff", backward: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        """Page by page, so that a slow reader neither holds up the writer nor keeps a dropped index open."""
        start, until, generation, size = prefix + low, prefix + high, self._generation, _FIRST_PAGE
        while True:
            with self._lock:
                if generation != self._generation:
                    raise IndexUnavailableError("the run index was reopened while it was being read: try again")
                page = self._page(start, until, size, backward)
            yield from page
            if len(page) < size:
                return
            start, until = (start, page[-1][0]) if backward else (page[-1][0] + b"\0", until)
            size = min(_PAGE, size * 4)

    def _page(self, start: bytes, until: bytes, size: int = _PAGE, backward: bool = False) -> list[tuple[bytes, bytes]]:
        page: list[tuple[bytes, bytes]] = []
        with self._using() as db:
            cursor: Any = db.iter()
            try:
                if backward:
                    cursor.seek_for_prev(until)
                    if cursor.valid() and cursor.key() == until:
                        cursor.prev()
                else:
                    cursor.seek(start)
                while len(page) < size and cursor.valid() and start <= (key := cursor.key()) < until:
                    page.append((key, cursor.value()))
                    if backward:
                        cursor.prev()
                    else:
                        cursor.next()
                # A damaged block ends the iteration as quietly as the last key does.
                cursor.status()
            finally:
                del cursor  # In a traceback, it would keep the files locked.
        return page

    @contextmanager
    def _using(self) -> Iterator[Rdict]:
        with self._lock:
            if self._db is None:
                raise IndexUnavailableError("the run index is not open")
            with self._watching():
                yield self._db

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except (IndexUnavailableError, KeyboardInterrupt):
            raise
        except BaseException as failure:  # rocksdict raises plain exceptions, and panics on some damaged files.
            self.close()
            cause = " ".join(str(failure).split())
            if not any(words in cause for words in _NOT_DAMAGE):
                self._damage = f"is damaged ({cause})"
            raise IndexUnavailableError(f"cannot use the run index in {self._path}: {cause}") from None


def _entry(record: Received, horizon: int) -> _Entry | None:
    """None where the key has no run to keep. Someone else's record must not stop the others from being counted."""
    if record.value is None:
        return None
    try:
        run = decode(record.value, record.topic)
        if record.key != encode_key(run["job"]["namespace"], run["job"]["name"], run["run_id"]):
            raise ValueError("its key is not that of its run")
        heard, listings = Heard.of(run), listings_of(record.key, run)
    except UnknownFormatError:
        raise
    except (StreamlineageError, LookupError, TypeError, ValueError) as failure:
        log.error("skipped %s, which is no run: %r", describe_offset(*record[:3]), failure)
        return None
    return _Entry(_HEARD.pack(*heard) + record.value, listings) if heard.time >= horizon else None


def _run(entry: bytes) -> dict[str, Any]:
    return decode(entry[_HEARD.size :], RunIndex.topic)


def _heard(entry: bytes) -> Heard:
    return Heard._make(_HEARD.unpack_from(entry))


def _namespace(key: bytes) -> str:
    return str(orjson.loads(key)[0])
