"""Reads one database, from its URL to findings."""

from collections.abc import Sequence
from glob import escape

from streamlineage.harvest.database.address import DatabaseAddress
from streamlineage.harvest.database.catalog import SchemaFilter
from streamlineage.harvest.database.duckdb import read_duckdb
from streamlineage.harvest.database.lineage import findings_of
from streamlineage.harvest.database.postgres import read_postgres
from streamlineage.harvest.database.reflection import reflect
from streamlineage.harvest.findings import Findings


def crawl(url: str, namespace: str | None = None, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> Findings:
    """Connects to a database, and returns the findings of the chosen schemas."""
    address = DatabaseAddress(url)
    include = include or ([escape(address.schema)] if address.schema else [])
    schemas = SchemaFilter(include, exclude, address.engine.system_schemas)
    with address.connect() as connection:
        namespace = namespace or address.namespace(connection)
        if address.backend == "postgresql":
            catalog = read_postgres(connection, schemas)
        elif address.backend == "duckdb":
            catalog = read_duckdb(connection, schemas)
        else:
            catalog = reflect(connection, schemas, address.database, address.reason)
    # Crawls of different schemas are different sources, or each would withdraw the other's tables.
    database = catalog.database if address.engine.parts == 3 else None
    source = "/".join(filter(None, [namespace, database, ",".join(sorted(set(include)))]))
    return findings_of(catalog, address.engine, namespace, source)
