"""All that the notifier keeps, in one SQLite file: positions, the decider's memory and the outbox.

They change in one transaction, so after a crash a record has either had its whole effect or is read again.
"""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import orjson

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.kafka.offsets import Partition
from streamlineage.notify.decider import Notification
from streamlineage.notify.memory import MemoryEntry, Writes

STORE_VERSION = 1
KEPT_PER_WEBHOOK = 10_000
KEPT_DAYS = 7

_TABLES = f"""
BEGIN;
CREATE TABLE partitions (
    topic TEXT, number INTEGER, topic_id TEXT, history INTEGER, position INTEGER, saved INTEGER,
    PRIMARY KEY (topic, number)
);
CREATE TABLE memory (turn INTEGER PRIMARY KEY, section TEXT, key BLOB, value BLOB, UNIQUE (section, key));
CREATE TABLE outbox (
    turn INTEGER PRIMARY KEY AUTOINCREMENT, webhook TEXT, id TEXT, body BLOB, queued INTEGER, due INTEGER
);
CREATE INDEX queues ON outbox (webhook, turn);
CREATE INDEX ages ON outbox (queued);
PRAGMA user_version = {STORE_VERSION};
COMMIT;
"""

log = logging.getLogger(__name__)


class Bookmark(NamedTuple):
    """How far one partition has been read, and when that was saved."""

    topic_id: str
    history: int
    """Where the partition ended at first start."""
    position: int
    saved: int


class Queued(NamedTuple):
    turn: int
    id: str
    body: bytes


class NotifierStore:
    """The notifier's SQLite file. Use it in `with`, on one thread. Only one process can have it open."""

    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir.absolute() / "notify"

    def __enter__(self) -> Self:
        with self._explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.folder / "state.sqlite", timeout=0)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def _prepare(self) -> None:
        self._db.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if not version:
            self._db.executescript(_TABLES)
        elif version != STORE_VERSION:
            raise UnknownFormatError(
                f"{self.folder} has format {version}, and this release reads {STORE_VERSION}: upgrade streamlineage"
            )

    def bookmarks(self) -> dict[Partition, Bookmark]:
        with self._explained():
            return {(row[0], row[1]): Bookmark(*row[2:]) for row in self._db.execute("SELECT * FROM partitions")}

    def set_bookmarks(self, bookmarks: Mapping[Partition, Bookmark]) -> None:
        rows = [(*partition, *bookmark) for partition, bookmark in bookmarks.items()]
        with self._explained(), self._db:
            self._db.executemany("REPLACE INTO partitions VALUES (?, ?, ?, ?, ?, ?)", rows)

    def entries(self) -> Iterator[MemoryEntry]:
        with self._explained():
            yield from self._db.execute("SELECT section, key, value FROM memory ORDER BY turn")

    def save(
        self, positions: Mapping[Partition, int], writes: Writes, notifications: Iterable[Notification], now: int
    ) -> None:
        """Stores the positions, the decider's writes and new notifications in one transaction."""
        queued = [(name, each.id, orjson.dumps(each.body), now) for each in notifications for name in each.webhooks]
        with self._explained(), self._db as db:
            db.executemany(
                "UPDATE partitions SET position = ?, saved = ? WHERE topic = ? AND number = ?",
                [(position, now, *partition) for partition, position in positions.items()],
            )
            db.executemany("DELETE FROM memory WHERE section = ? AND key = ?", writes)
            db.executemany(
                "INSERT INTO memory (section, key, value) VALUES (?, ?, ?)",
                [(*key, value) for key, value in writes.items() if value is not None],
            )
            db.executemany("INSERT INTO outbox (webhook, id, body, queued, due) VALUES (?, ?, ?, ?, 0)", queued)
            self._trim({row[0] for row in queued}, now)

    def next_for(self, webhook: str, now: int) -> Queued | None:
        query = "SELECT turn, id, body FROM outbox WHERE webhook = ? AND due <= ? ORDER BY turn LIMIT 1"
        with self._explained():
            row = self._db.execute(query, (webhook, now)).fetchone()
        return Queued(*row) if row else None

    def delivered(self, queued: Queued) -> None:
        with self._explained(), self._db:
            self._db.execute("DELETE FROM outbox WHERE turn = ?", (queued.turn,))

    def postpone(self, queued: Queued, until: int) -> None:
        with self._explained(), self._db:
            self._db.execute("UPDATE outbox SET due = ? WHERE turn = ?", (until, queued.turn))

    def waiting(self) -> dict[str, int]:
        with self._explained():
            return dict(self._db.execute("SELECT webhook, count(*) FROM outbox GROUP BY webhook"))

    def _trim(self, grown: Iterable[str], now: int) -> None:
        expired = (now - KEPT_DAYS * 86_400_000_000,)
        for webhook, count in self._db.execute(
            "SELECT webhook, count(*) FROM outbox INDEXED BY ages WHERE queued < ? GROUP BY webhook", expired
        ):
            log.error("gave up on %d notification(s) that the webhook %s left for %d days", count, webhook, KEPT_DAYS)
        self._db.execute("DELETE FROM outbox WHERE queued < ?", expired)
        surplus = "SELECT turn FROM outbox WHERE webhook = ? ORDER BY turn DESC LIMIT -1 OFFSET ?"
        for webhook in grown:
            dropped = self._db.execute(f"DELETE FROM outbox WHERE turn IN ({surplus})", (webhook, KEPT_PER_WEBHOOK))
            if dropped.rowcount:
                log.error("the queue of the webhook %s is full: gave up on its oldest %d", webhook, dropped.rowcount)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StreamlineageError(
                f"cannot use {self.folder} for state: {error.strerror}; check --state-dir"
            ) from None
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise StreamlineageError(f"another notify uses {self.folder}: stop that one first") from None
            raise StreamlineageError(f"cannot use {self.folder} for state: {error}; check the disk") from None
        except sqlite3.DatabaseError as error:
            raise StreamlineageError(
                f"the state in {self.folder} is damaged ({error}): restore the folder, or delete it to start afresh"
            ) from None
