"""The database that a connector's settings point to, and the names that engines give its tables."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from streamlineage.reading.naming.stores import BY_SCHEME
from streamlineage.records.decoded import Name

_HOST = r"(?:[\w.-]+(?:\\\w+)?|\[[0-9a-fA-F:]+\])(?::\d{1,5})?"
HOSTS = re.compile(rf"{_HOST}(?:,{_HOST})*")
LEVEL = re.compile(r"[\w$#. -]+")
"""What may pass for a database's, schema's or table's name. A config provider's `${...}` does not."""
_URL = re.compile(
    rf"""(?:jdbc:)?(?P<scheme>[a-z0-9]+)(?:\+srv|:[a-z]+)?:
    (?: //(?:[^/?;]*@)? | (?:[^@]*|[^"]*"[^"]*")@(?://)? )
    (?P<hosts>{HOSTS.pattern})(?:[/:](?P<database>[\w$.-]*))?(?P<properties>[?;:].*)?""",
    re.VERBOSE | re.DOTALL,
)
_STRAY_AT = re.compile(r"(?:^|[?;:&])[^=?;:&]*@")
_PROPERTY = re.compile(r"[?;:&](\w+)=(\{(?:[^}]|\}\})*\}|[^;&]*)")
_DEFAULT_SCHEMAS = {"postgres": "public", "redshift": "public", "mssql": "dbo", "snowflake": "PUBLIC"}
_USER_IS_SCHEMA = ("oracle", "db2")
_LEVEL_OF_NAME = re.compile(r'"([^"]*)"|`([^`]*)`|\[([^\]]*)\]|([^.]+)')


class DatabaseServer(NamedTuple):
    scheme: str
    hosts: str
    name: str | None = None
    schema: str | None = None
    """The schema of a table that is named without one."""

    @property
    def has_schemas(self) -> bool:
        return not BY_SCHEME[self.scheme].two_levels and self.scheme != "mongodb"

    def table(self, levels: Sequence[str]) -> Name | None:
        """Returns the dataset that the last levels of a name mean here, or None if a level is missing or not a name."""
        above = [self.name, self.schema] if self.has_schemas else [self.name]
        missing = len(above) + 1 - len(levels)
        whole = [level or "" for level in (*above[: max(0, missing)], *levels)]
        if missing < 0 or not levels or not all(map(LEVEL.fullmatch, whole)):
            return None
        return f"{self.scheme}://{self.hosts}", ".".join(whole)


def database_at(url: str, user: str = "") -> DatabaseServer | None:
    """Returns the database of a JDBC or MongoDB URL, or None if any doubt remains of which part is the address."""
    found = _URL.fullmatch(url)
    kind = found and BY_SCHEME.get(found["scheme"])
    # An @ outside a property's value means that the "address" was part of a password.
    if not found or not kind or _STRAY_AT.search(_PROPERTY.sub("", found["properties"] or "")):
        return None
    given = {name.lower(): value for name, value in _PROPERTY.findall(found["properties"] or "")}
    name = found["database"] or given.get("databasename") or given.get("database") or given.get("db")
    schema = (given.get("currentschema") or given.get("schema") or "").partition(",")[0]
    usual = user.upper() if kind.scheme in _USER_IS_SCHEMA else _DEFAULT_SCHEMAS.get(kind.scheme)
    return DatabaseServer(kind.scheme, found["hosts"], name, schema or usual)


def levels_of(name: str) -> list[str]:
    """Splits a table's name at its dots, and removes the quotes."""
    return ["".join(groups) for groups in _LEVEL_OF_NAME.findall(name)]
