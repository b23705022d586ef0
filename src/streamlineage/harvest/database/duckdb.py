"""Reads DuckDB's catalog. Its dialect's reflection sends PostgreSQL's queries, which DuckDB cannot answer."""

from sqlalchemy import Connection, text

from streamlineage.harvest.database.catalog import TABLE, VIEW, CatalogRelation, DatabaseCatalog, SchemaFilter
from streamlineage.harvest.findings import FoundColumn

_OWN = "where database_name = current_database()"
_RELATIONS = f"""
select schema_name, table_name, comment, null from duckdb_tables() {_OWN} and not internal
union all select schema_name, view_name, comment, sql from duckdb_views() {_OWN} and not internal
"""
_COLUMNS = f"""
select schema_name, table_name, column_name, data_type, comment from duckdb_columns() {_OWN} order by column_index
"""


def read_duckdb(connection: Connection, schemas: SchemaFilter) -> DatabaseCatalog:
    catalog = DatabaseCatalog(connection.scalar(text("select current_database()")), implied_schemas=["main"])
    chosen = schemas.choose(connection.scalars(text(f"select schema_name from duckdb_schemas() {_OWN}")).all())
    for schema, name, comment, definition in connection.execute(text(_RELATIONS)):
        if schema in chosen:
            catalog.relations[schema, name] = CatalogRelation(
                VIEW if definition else TABLE, comment, definition=definition
            )
    for schema, name, *column in connection.execute(text(_COLUMNS)):
        if relation := catalog.relations.get((schema, name)):
            relation.columns.append(FoundColumn(*column))
    return catalog
