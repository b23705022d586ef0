"""What a database says of itself, in its own spelling."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.findings import FoundColumn

TableKey = tuple[str, str]
"""A schema, and a name in it."""

TABLE, VIEW, MATERIALIZED_VIEW, FOREIGN_TABLE = "TABLE", "VIEW", "MATERIALIZED_VIEW", "FOREIGN_TABLE"


@dataclass
class CatalogRelation:
    """A table or a view."""

    type: str
    comment: str | None = None
    columns: list[FoundColumn] = field(default_factory=list)
    definition: str | None = None
    """A view's query, or the statement that creates it."""
    reads: Sequence[TableKey] = ()
    """What a view depends on, where the database keeps track of that."""
    problem: str | None = None
    """Why it could not be read in full."""


@dataclass
class DatabaseCatalog:
    """The tables and views of one database."""

    database: str | None
    relations: dict[TableKey, CatalogRelation] = field(default_factory=dict)
    partitions: dict[TableKey, TableKey] = field(default_factory=dict)
    """The table that each partition belongs to."""
    implied_schemas: Sequence[str] = ()
    """Where a view's bare name is looked for if the view's own schema lacks it. The last is taken on trust."""


class SchemaFilter(NamedTuple):
    """Chooses schemas by shell-style patterns, in any letter case."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    system: Sequence[str] = ()
    """The database's own schemas, which are left out unless `include` spells one out."""

    def choose(self, schemas: Sequence[str]) -> list[str]:
        spelled_out = {pattern.lower() for pattern in self.include}
        open_to_us = [name for name in schemas if name.lower() in spelled_out or not _fits(name, self.system)]
        for pattern in self.include:
            if not any(_fits(name, [pattern]) for name in open_to_us):
                there = ", ".join(sorted(open_to_us)[:20]) or "none"
                raise StreamlineageError(f"no schema fits {pattern!r}; the database shows {there}")
        return [name for name in open_to_us if _fits(name, self.include or ["*"]) and not _fits(name, self.exclude)]


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)
