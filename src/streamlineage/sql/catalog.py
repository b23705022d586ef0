"""What is known of tables' columns, and which table a partial name means."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from streamlineage.records.decoded import Name
from streamlineage.sql.dialects import Language
from streamlineage.sql.effort import UnknownSqlError, spend
from streamlineage.sql.names import PLACEHOLDER, Parts, is_template, location

KnownColumns = tuple[str, ...] | None
ColumnsByTable = dict[Name, KnownColumns]
"""The columns of each table. One that is known to exist, but whose columns are not known, has None."""


class Alteration(NamedTuple):
    """Adds, drops or renames a column. With neither name, the columns are no longer known."""

    old: str | None
    new: str | None

    def applied(self, columns: KnownColumns) -> KnownColumns:
        if columns is None or not (self.old or self.new):
            return None
        if self.new in columns:
            return columns
        if self.old is None and self.new:
            return (*columns, self.new)
        return tuple(name for each in columns if (name := self.new if each == self.old else each))


@dataclass
class SearchPath:
    """The database and schemas in which a name is looked up that leaves them out."""

    database: str | None = None
    schemas: Sequence[str] = ()


def initial_search_path(language: Language, namespace: str, database: str | None, schema: str | None) -> SearchPath:
    """Returns the search path that a script starts with, from the flags and the namespace."""
    if not database and namespace.startswith("duckdb://"):
        database = PurePosixPath(namespace.removeprefix("duckdb://")).stem or None

    def folded(name: str) -> str:
        return language.fold(name.strip().strip('"'), quoted='"' in name)

    schemas = [folded(each) for each in (schema or "").split(",") if each.strip()]
    return SearchPath(folded(database) if database else None, schemas)


@dataclass
class ScriptCatalog:
    """The tables as one script sees them: what it has defined itself, over what the others have."""

    language: Language
    namespace: str
    shared: ColumnsByTable
    search_path: SearchPath
    own: ColumnsByTable = field(default_factory=dict)
    altered: list[tuple[Name, Alteration]] = field(default_factory=list)
    """The changes to tables that this script did not define."""
    defined: set[Name] = field(default_factory=set)
    asked: set[Name] = field(default_factory=set)
    lacks: str | None = None
    """The flag that was missing, if some name came out shorter than engines send it."""

    def name(self, catalog: str | None, schema: str | None, table: str, *, is_new: bool = False) -> Name:
        """Returns the dataset that a table's name means. `is_new` says that the statement creates it."""
        language, search_path = self.language, self.search_path
        if language.is_a("duckdb") and not catalog and schema and schema == search_path.database:
            catalog, schema = schema, None
        if language.is_a("bigquery"):
            # What follows picks a partition of the table.
            table = table.partition("$")[0]
        if language.is_a("postgres") and not schema and table.startswith("pg_") and not is_new:
            schema = "pg_catalog"
        if schema:
            return self.full_name(Parts(catalog, schema, table))
        if catalog or not search_path.schemas:
            implied = None if language.has_catalogs else search_path.database
            return self.full_name(Parts(catalog, implied or self.default_schema(), table))
        candidates = [self.full_name(Parts(None, each, table)) for each in search_path.schemas]
        if is_new or len(candidates) == 1:
            return candidates[0]
        self.asked.update(candidates)
        for each in candidates:
            if each in self.own or each in self.shared:
                return each
        raise UnknownSqlError("a table may be in several schemas of the search path, and no schema file tells")

    def default_schema(self) -> str | None:
        return self.language.default_schema

    def full_name(self, parts: Parts) -> Name:
        catalog = parts.catalog or (self.search_path.database if self.language.has_catalogs else None)
        if catalog == "spark_catalog":
            catalog = None
        elif not catalog and self.language.has_catalogs:
            self.lacks = "--database"
        if not parts.schema and not self.language.is_a("sqlite"):
            self.lacks = "--default-schema" if catalog else "--database"
        name = ".".join(filter(None, (catalog, parts.schema, parts.table)))
        spend(20 + len(name) // 4)
        if is_template(name):
            raise UnknownSqlError("the current database or schema is only known at run time")
        return self.namespace, name

    def stage(self, reference: str) -> Name:
        """Returns the location of `stage/path`, or if no CREATE STAGE gave one, the stage itself:
        `@DB.SCHEMA.STAGE/path`.
        """
        called, _, path = reference.partition("/")
        name = self._stage_name(called)
        # A stage's location is shared between scripts in place of a table's columns.
        namespace, root = self.columns(name) or name
        folder = location("/" + path)[1].rstrip("/")
        return namespace, root.rstrip("/") + folder or "/"

    def define_stage(self, called: str, url: str) -> None:
        self.define(self._stage_name(called), location(url))

    def _stage_name(self, called: str) -> Name:
        parts = [self.language.fold(part.strip('"'), quoted='"' in part) for part in called.split(".")]
        if called == "~" or len(parts) > 3 or is_template(called):
            raise UnknownSqlError("which stage is meant is only known at run time")
        catalog, schema, stage = ["", "", *parts][-3:]
        return self.namespace, "@" + self.name(catalog, schema, stage, is_new=True)[1]

    def columns(self, name: Name) -> KnownColumns:
        if name in self.own:
            return self.own[name]
        self.asked.add(name)
        return self.shared.get(name)

    def define(self, name: Name, columns: KnownColumns) -> None:
        self.own[name] = columns
        self.defined.add(name)

    def alter(self, name: Name, alteration: Alteration) -> None:
        self.own[name] = alteration.applied(self.columns(name))
        if name not in self.defined:
            self.altered.append((name, alteration))

    def use(self, kind: str, names: list[str]) -> None:
        """Applies a USE statement, whose one word is a database in some dialects and a schema in others."""
        language, database = self.language, self.search_path.database
        names = [PLACEHOLDER if is_template(name) else name for name in names]
        if len(names) > 1:
            self.search_path = SearchPath(names[0], names[1:2])
        elif kind == "CATALOG" or (
            language.has_catalogs
            and not language.is_a("databricks", "presto")
            and kind != "SCHEMA"
            and (not language.is_a("duckdb") or names[0] == database)
        ):
            self.search_path = SearchPath(names[0])
        else:
            self.search_path = SearchPath(database, names)


def combined(given: ColumnsByTable, catalogs: Sequence[ScriptCatalog]) -> ColumnsByTable:
    """Returns the tables that the scripts define together.

    Where two define a table differently, neither is believed.
    """
    versions: dict[Name, set[KnownColumns]] = {}
    for catalog in catalogs:
        for name in catalog.defined:
            versions.setdefault(name, set()).add(catalog.own[name])
    schema = {name: _agreed(each) for name, each in versions.items()}
    for catalog in catalogs:
        for name, alteration in catalog.altered:
            if name in schema:
                schema[name] = alteration.applied(schema[name])
    return schema | {name: columns for name, columns in given.items() if columns or name not in schema}


def _agreed(versions: Iterable[KnownColumns]) -> KnownColumns:
    first, *others = versions
    return None if others else first
