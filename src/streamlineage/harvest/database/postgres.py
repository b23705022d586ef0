"""Reads PostgreSQL's catalog, which every role may. Reflection would hide partitions' parents and extensions' types."""

from sqlalchemy import Connection, text

from streamlineage.harvest.database.catalog import (
    FOREIGN_TABLE,
    MATERIALIZED_VIEW,
    TABLE,
    VIEW,
    CatalogRelation,
    DatabaseCatalog,
    SchemaFilter,
)
from streamlineage.harvest.findings import FoundColumn

_TYPES = {"r": TABLE, "p": TABLE, "v": VIEW, "m": MATERIALIZED_VIEW, "f": FOREIGN_TABLE}
_SET_UP = (
    "set transaction isolation level repeatable read, read only",
    # With no search path, a view's definition names the schema of every table.
    "set local search_path = ''",
    # Printing a view waits behind a migration's lock on its tables.
    "set local lock_timeout = '30s'",
)
_RELATIONS = """
select n.nspname, c.relname, c.relkind, obj_description(c.oid, 'pg_class'),
    (select json_agg(json_build_array(attname, format_type(atttypid, atttypmod), col_description(c.oid, attnum))
                     order by attnum)
     from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped),
    view.query,
    (select json_agg(json_build_array(read_in.nspname, read.relname))
     from pg_rewrite rule
     join pg_depend d on d.classid = 'pg_rewrite'::regclass and d.objid = rule.oid
     join pg_class read on d.refclassid = 'pg_class'::regclass and read.oid = d.refobjid
     join pg_namespace read_in on read_in.oid = read.relnamespace
     where rule.ev_class = c.oid and rule.ev_type = '1' and read.oid <> c.oid and read.relkind <> 'S'
        -- A view also depends on a table whose row type a function returns, which it may never read.
        and strpos(view.query, read.oid::regclass::text) > 0)
from pg_class c join pg_namespace n on n.oid = c.relnamespace
left join lateral (select pg_get_viewdef(c.oid) as query where c.relkind in ('v', 'm') offset 0) view on true
where n.nspname = any(:schemas) and c.relkind in ('r', 'p', 'v', 'm', 'f') and not c.relispartition
    and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
"""
_PARTITIONS = """
select n.nspname, c.relname, root_in.nspname, root.relname
from pg_class c join pg_namespace n on n.oid = c.relnamespace
join pg_class root on root.oid = pg_partition_root(c.oid) join pg_namespace root_in on root_in.oid = root.relnamespace
where c.relispartition and c.relkind in ('r', 'p', 'f')
"""


def read_postgres(connection: Connection, schemas: SchemaFilter) -> DatabaseCatalog:
    for statement in _SET_UP:
        connection.execute(text(statement))
    catalog = DatabaseCatalog(connection.scalar(text("select current_database()")), implied_schemas=["pg_catalog"])
    chosen = schemas.choose(connection.scalars(text("select nspname from pg_namespace")).all())
    for schema, name, kind, comment, columns, query, reads in connection.execute(text(_RELATIONS), {"schemas": chosen}):
        described = [FoundColumn(*column) for column in columns or ()]
        read = [(within, table) for within, table in reads or ()]
        catalog.relations[schema, name] = CatalogRelation(_TYPES[kind], comment, described, query, read)
    for schema, name, root_schema, root in connection.execute(text(_PARTITIONS)):
        catalog.partitions[schema, name] = (root_schema, root)
    return catalog
