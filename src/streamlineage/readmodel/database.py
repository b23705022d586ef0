"""The SQLite file, its connections, and its failures as our own errors."""

import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakSet
from zlib import crc32

from msgspec import DecodeError

from streamlineage.access.grants import Patterns
from streamlineage.access.table_names import TableNames
from streamlineage.errors import StreamlineageError
from streamlineage.records.defaults import DEFAULTS_FILE

_SCHEMA_FILE = Path(__file__).with_name("schema.sql")
_OLDEST_SQLITE = 3, 34
_CACHE_KIB = 8 * 1024
"""For each connection. The operating system caches the file too."""
_MOST_IDLE_READERS = 8
_KEPT_LOG_BYTES = 64 * 2**20
_LOCK_SECONDS = 30
_NOT_DAMAGE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}

T = TypeVar("T")

log = logging.getLogger(__name__)


class DatabaseUnavailableError(StreamlineageError):
    """The read model cannot be read or written just now, as on a full disk."""


class DamagedDatabaseError(DatabaseUnavailableError):
    """The read model's file is damaged, and has to be made again."""

    def __init__(self, database: "Database") -> None:
        super().__init__(f"the read model {database.path or 'in memory'} {database.damage}")
        self.database = database


class Connection:
    """One connection, for one thread at a time. Every method raises DatabaseUnavailableError if SQLite fails."""

    def __init__(self, database: "Database", address: str) -> None:
        self._database = database
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()
        with self._explained():
            self._sqlite = sqlite3.connect(
                address, _LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
        self.script("PRAGMA temp_store = MEMORY")
        self.set_cache()

    def set_cache(self, kib: int = _CACHE_KIB) -> None:
        self.rows(f"PRAGMA cache_size = -{kib}")

    def rows(self, sql: str, *arguments: object) -> list[Any]:
        """Runs a statement, and returns all its rows."""
        try:
            return self._sqlite.execute(sql, arguments).fetchall()
        except UnicodeEncodeError:
            return []  # Text that is not Unicode, as a command line may give, equals nothing that is stored.
        except sqlite3.DatabaseError as failure:
            raise self._database.error_for(failure) from None

    def value(self, sql: str, *arguments: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *arguments)
        return rows[0][0] if rows else None

    def iterate(self, sql: str, *arguments: object) -> Iterator[Any]:
        """The rows one by one, for a caller that may stop early."""
        try:
            cursor = self._sqlite.execute(sql, arguments)
            if (first := cursor.fetchone()) is not None:
                self._cursors.add(cursor)
                yield first
                # Not the cursor itself, which would be closed whenever this generator is collected, on whatever thread.
                yield from iter(cursor.fetchone, None)
        except UnicodeEncodeError:
            return
        except sqlite3.DatabaseError as failure:
            raise self._database.error_for(failure) from None

    def insert(self, sql: str, *arguments: object) -> int:
        """Returns the new row's id."""
        try:
            return self._sqlite.execute(sql, arguments).lastrowid or 0
        except sqlite3.DatabaseError as failure:
            raise self._database.error_for(failure) from None

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._explained():
            self._sqlite.executemany(sql, rows)

    def script(self, sql: str) -> None:
        with self._explained():
            self._sqlite.executescript(sql)

    def begin(self, mode: str = "DEFERRED") -> None:
        """Starts a transaction, unless one is open."""
        if not self._sqlite.in_transaction:
            self.rows(f"BEGIN {mode}")

    def hold_snapshot(self) -> None:
        """Starts a snapshot: until the transaction ends, later commits of other connections do not show here."""
        self.begin()
        self.rows("SELECT 1 FROM topics LIMIT 1")

    def commit(self) -> None:
        with self._explained():
            self._sqlite.commit()

    def reset(self) -> None:
        """Rolls back. An unfinished cursor would keep its snapshot, so those are closed too."""
        with self._explained():
            for cursor in list(self._cursors):
                cursor.close()
            self._cursors.clear()
            self._sqlite.rollback()

    def close(self) -> None:
        self._sqlite.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as failure:
            raise self._database.error_for(failure) from None


class Database:
    """A read model in a file or, without a path, in memory.

    A file has one writer and any number of readers, and no reader waits for the writer. In memory they share one
    connection, and so one thread.
    """

    def __init__(self, path: Path | None = None) -> None:
        """Opens nothing yet."""
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StreamlineageError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and streamlineage needs 3.34 or newer, with FTS5"
            )
        self.path = path
        self.damage: str | None = None
        """What a reader or the writer has found wrong with the file."""
        self.has_history = False
        """Whether the changes topic has been read into it, as far as the others have."""
        self.levels: dict[Patterns, bytearray] = {}
        """For the readers: by node id, what each set of grants may know of it, plus 1. It is 0 until it is needed."""
        self.table_names: dict[Patterns, tuple[TableNames, int]] = {}
        """For the readers: which tables each set of grants hides, and the last node id that this covers."""
        self._writing: Connection | None = None
        self._file_id: tuple[int, int] | None = None
        self._idle: list[Connection] = []
        self._is_closed = False

    def __del__(self) -> None:
        if hasattr(self, "_is_closed"):
            self.close()

    @property
    def writing(self) -> Connection:
        """The writer's connection. Its first use opens the file or makes it, and raises DamagedDatabaseError."""
        if self._writing is None:
            self._writing = self._open()
        return self._writing

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Lends a connection, and ends any transaction on it afterwards."""
        if self.path is None:
            yield self.writing
            return
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Connection(self, f"{self.path.as_uri()}?mode=rw")
            # Another file at this path has other ids than those in `levels`.
            if self._file_id and self.is_replaced():
                connection.close()
                raise DatabaseUnavailableError(f"the read model {self.path} is being made again") from None
        try:
            yield connection
        finally:
            connection.reset()
            if self._is_closed or len(self._idle) >= _MOST_IDLE_READERS:
                connection.close()
            else:
                self._idle.append(connection)

    def is_replaced(self) -> bool:
        """Whether the file that the writer opened has since been deleted."""
        return self._file_id != self._identify()

    def remade(self, reason: str) -> Self:
        """Deletes the file, and returns an empty database in its place. `reason` ends a sentence about this one."""
        log.warning("the read model %s %s: reading the topics again", self.path or "in memory", reason)
        self.delete()
        return type(self)(self.path)

    def delete(self) -> None:
        """Deletes the file. Whoever is still reading it finishes undisturbed."""
        with self._using_files():
            for ending in ("", "-wal", "-shm") if self.path else ():
                Path(f"{self.path}{ending}").unlink(missing_ok=True)
        self.close()

    def close(self) -> None:
        """Discards what is not committed."""
        self._is_closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
        if self._writing is not None:
            self._writing.close()
            self._writing = None

    def decoded(self, decode: Callable[[Any], T], stored: object) -> T:
        """Decodes a stored value. One that cannot be decoded is damage."""
        try:
            return decode(stored)
        except (DecodeError, LookupError, TypeError, ValueError) as failure:
            raise self.error_for(failure) from None

    def error_for(self, failure: Exception) -> DatabaseUnavailableError:
        """Our error for one of SQLite's, or for a stored value that cannot be decoded."""
        where = self.path or "in memory"
        if (
            isinstance(failure, sqlite3.ProgrammingError)
            or getattr(failure, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE
        ):
            return DatabaseUnavailableError(f"cannot use the read model {where}: {failure}")
        self.damage = f"is damaged ({str(failure)[:200]})"
        return DamagedDatabaseError(self)

    def _open(self) -> Connection:
        if self.path:
            with self._using_files():
                # SQLite gives its other files the permissions of this one.
                if not self.path.exists():
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    self.path.touch(0o600)
        connection = Connection(self, self.path.as_uri() if self.path else ":memory:")
        try:
            connection.script(
                "PRAGMA page_size = 4096; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                f"PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = {_KEPT_LOG_BYTES}"
            )
            schema, wanted = _schema()
            if not (found := connection.value("PRAGMA user_version")):
                connection.script(f"BEGIN; {schema} PRAGMA user_version = {wanted}; COMMIT")
            elif found != wanted:
                self.damage = "is not in this release's format"
                raise DamagedDatabaseError(self)
        except BaseException:
            connection.close()
            raise
        self._file_id = self._identify()
        return connection

    def _identify(self) -> tuple[int, int] | None:
        with suppress(OSError):
            if self.path:
                status = os.stat(self.path)
                return status.st_dev, status.st_ino
        return None

    @contextmanager
    def _using_files(self) -> Iterator[None]:
        try:
            yield
        except OSError as failure:
            raise DatabaseUnavailableError(f"cannot use the read model {self.path}: {failure.strerror}") from None


@cache
def _schema() -> tuple[str, int]:
    """The statements, and the format's number. That changes with them, and with any new field of a record."""
    statements = _SCHEMA_FILE.read_text()
    return statements, crc32(statements.encode() + DEFAULTS_FILE.read_bytes()) % (2**31 - 1) + 1
