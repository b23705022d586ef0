"""A database's URL: how to connect, what the database is called, and what must never be shown."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, quote_plus

from sqlalchemy import Connection, NullPool, create_engine, make_url
from sqlalchemy import Engine as Connector
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.database.engines import database_kind, server_namespace
from streamlineage.reading.secrets import MASK, SECRET_NAME, masked

_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql"}
_DRIVERS["mariadb"] = "mariadb+pymysql"
_FILES = ("sqlite", "duckdb")
_SECOND_AT = re.compile(r"[^:]*://[^:/]*:[^@]*@.*@", re.DOTALL)
_CONNECT_SECONDS = "15"


class DatabaseAddress:
    """A parsed database URL. No error repeats it: in one that is mistyped, any part may be the password."""

    def __init__(self, text: str) -> None:
        try:
            url = make_url(text.strip())
        except (ArgumentError, ValueError):
            raise StreamlineageError(
                "the database's URL cannot be read: write it as postgres://USER@HOST:5432/DATABASE or sqlite:///FILE"
            ) from None
        if _SECOND_AT.match(text):
            raise StreamlineageError("the database's URL has two @ after the user: write the password's as %40")
        driver = url.drivername.lower().replace("postgres+", "postgresql+")
        self._url = url.set(drivername=_DRIVERS.get(driver, driver))
        self.backend = self._url.get_backend_name()
        self.engine = database_kind(self.backend)
        # Snowflake and Trino take DATABASE/SCHEMA, and MySQL's database is its schema.
        database, _, schema = ("" if self.backend in _FILES else url.database or "").partition("/")
        self.database = database or next(iter(url.normalized_query.get("service_name", ())), None)
        self.schema = (database if self.engine.parts == 2 else schema) or None

    def namespace(self, connection: Connection | None = None) -> str:
        url = self._url
        if self.backend in _FILES:
            # dbt names a DuckDB by the path as its profile has it.
            return f"{self.backend}://{url.database if self.backend == 'duckdb' else self._file().as_posix()}"
        # What the URL leaves out, PostgreSQL's drivers take from PGHOST, PGPORT or a service file.
        reached = getattr(connection and connection.connection.dbapi_connection, "info", None)
        host, port = url.host or getattr(reached, "host", None), url.port or getattr(reached, "port", None)
        return server_namespace(self.engine, host, port)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Connects for the `with` block. Any failure within becomes a StreamlineageError without the password."""
        try:
            with self._connector().connect() as connection:
                yield connection
        except StreamlineageError:
            raise
        except Exception as error:  # Drivers raise their own kinds, not all of which SQLAlchemy wraps.
            raise StreamlineageError(f"cannot read the database {self.namespace()}: {self.reason(error)}") from None

    def reason(self, error: BaseException) -> str:
        """Returns the first line of a driver's error, with secrets masked."""
        cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
        text = str(cause).strip() or type(cause).__name__
        options = self._url.normalized_query.items()
        secrets = [value for name, values in options if SECRET_NAME.search(name) for value in values]
        for secret in filter(None, [self._url.password, *secrets]):
            for spelling in secret, quote(secret, safe=""), quote_plus(secret):
                text = text.replace(spelling, MASK)
        return masked(text.splitlines()[0], 500)

    def _connector(self) -> Connector:
        url, arguments = self._url, {}
        if self.backend in _FILES and not self._file().is_file():
            raise StreamlineageError(
                f"there is no database file {self._file()}: a relative path follows {self.backend}:///, "
                f"and an absolute one {self.backend}:////"
            )
        if self.backend == "sqlite":
            url = url.set(database=self._file().as_uri()).update_query_dict({"uri": "true", "mode": "ro"})
        elif self.backend == "duckdb":
            arguments = {"read_only": True}
        elif url.drivername in _DRIVERS.values() and "connect_timeout" not in url.query:
            url = url.update_query_dict({"connect_timeout": _CONNECT_SECONDS})
        try:
            if url.get_dialect().is_async:
                raise StreamlineageError(f"{url.drivername} is for asyncio: begin the URL with {self.backend}://")
            return create_engine(url, poolclass=NullPool, connect_args=arguments)
        except NoSuchModuleError:
            package = None if "+" in url.drivername and self.backend in _DRIVERS else self.engine.package
            way_out = f"run pip install '{package}'" if package else "check the spelling, or install its package"
            raise StreamlineageError(f"SQLAlchemy has no dialect {url.drivername}: {way_out}") from None
        except ImportError as error:
            is_usual = "+" not in url.drivername or url.drivername in _DRIVERS.values()
            package = (is_usual and self.engine.package) or error.name or url.get_driver_name()
            raise StreamlineageError(f"{url.drivername} needs a driver: run pip install '{package}'") from None

    def _file(self) -> Path:
        return Path(self._url.database or "").resolve()
