"""Reads the catalog of any database that has a SQLAlchemy dialect."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Inspector, inspect
from sqlalchemy.exc import CompileError, DBAPIError, SAWarning, SQLAlchemyError

from streamlineage.harvest.database.catalog import (
    MATERIALIZED_VIEW,
    TABLE,
    VIEW,
    CatalogRelation,
    DatabaseCatalog,
    SchemaFilter,
)
from streamlineage.harvest.findings import FoundColumn


def reflect(
    connection: Connection, schemas: SchemaFilter, database: str | None, reason: Callable[[Exception], str]
) -> DatabaseCatalog:
    """Reads a catalog by SQLAlchemy's reflection. `reason` puts an error into words that are safe to show."""
    inspector = inspect(connection)
    catalog = DatabaseCatalog(database and _spelled(inspector, database))
    listings = {
        TABLE: inspector.get_table_names,
        VIEW: inspector.get_view_names,
        MATERIALIZED_VIEW: inspector.get_materialized_view_names,
    }
    for schema in schemas.choose(inspector.get_schema_names()):
        types: dict[str, str] = {}
        for kind, names in listings.items():
            with suppress(NotImplementedError):
                types |= dict.fromkeys(names(schema=schema), kind)
        for name, kind in types.items():
            relation = catalog.relations[_spelled(inspector, schema), _spelled(inspector, name)] = CatalogRelation(kind)
            try:
                _describe(inspector, schema, name, relation)
            except SQLAlchemyError as error:
                if isinstance(error, DBAPIError) and error.connection_invalidated:
                    raise
                # One view over a dropped table must not keep the rest from being read.
                relation.problem = reason(error)
                connection.rollback()
    return catalog


def _describe(inspector: Inspector, schema: str, name: str, relation: CatalogRelation) -> None:
    if relation.type != TABLE:
        with suppress(NotImplementedError):
            relation.definition = inspector.get_view_definition(name, schema=schema)
    # A type that the dialect does not know is left without one, which needs no warning.
    with warnings.catch_warnings(action="ignore", category=SAWarning):
        relation.columns = [
            FoundColumn(_spelled(inspector, column["name"]), _type(inspector, column["type"]), column.get("comment"))
            for column in inspector.get_columns(name, schema=schema)
        ]
        with suppress(NotImplementedError):
            relation.comment = inspector.get_table_comment(name, schema=schema).get("text")


def _type(inspector: Inspector, reflected: Any) -> str | None:
    try:
        return str(reflected.compile(dialect=inspector.dialect))
    except CompileError:
        return None


def _spelled(inspector: Inspector, name: str) -> str:
    """Returns a name as the database spells it.

    SQLAlchemy gives those of Oracle and Snowflake in lower case, and they keep them in upper.
    """
    dialect = inspector.dialect
    return str(dialect.denormalize_name(name) if dialect.requires_name_normalize else name)
