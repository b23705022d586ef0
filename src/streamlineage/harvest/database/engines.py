"""What differs between kinds of database, and the namespace that OpenLineage gives each."""

import re
from typing import NamedTuple


class DatabaseKind(NamedTuple):
    scheme: str
    dialect: str
    """sqlglot's name for it."""
    package: str | None = None
    """What to install for a URL that names no driver."""
    port: int | None = None
    parts: int = 3
    """How many of database, schema and table, counted from the last, make a dataset's name."""
    system_schemas: tuple[str, ...] = ()


_MYSQL = DatabaseKind("mysql", "mysql", "pymysql", 3306, 2, ("mysql", "performance_schema", "sys"))
_ORACLE_SCHEMAS = ("sys", "system", "xdb", "outln", "dbsnmp", "audsys", "ctxsys", "mdsys", "wmsys", "dvsys", "lbacsys")
_ENGINES = {
    "postgresql": DatabaseKind("postgres", "postgres", "psycopg[binary]", 5432, 3, ("pg_*", "_timescaledb_*")),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "sqlite": DatabaseKind("sqlite", "sqlite", parts=1),
    "duckdb": DatabaseKind("duckdb", "duckdb", "duckdb-engine", system_schemas=("pg_catalog",)),
    "snowflake": DatabaseKind("snowflake", "snowflake", "snowflake-sqlalchemy"),
    "trino": DatabaseKind("trino", "trino", "trino[sqlalchemy]", 8080),
    "redshift": DatabaseKind("redshift", "redshift", "sqlalchemy-redshift", 5439, 3, ("pg_*",)),
    "mssql": DatabaseKind("mssql", "tsql", "pyodbc", 1433, 3, ("sys", "guest", "db_*")),
    "oracle": DatabaseKind("oracle", "oracle", "oracledb", 1521, 3, _ORACLE_SCHEMAS),
    "hive": DatabaseKind("hive", "hive", "pyhive[hive]", 10000, 2),
}
_REDSHIFT_HOST = re.compile(r"([^.]+)\.[^.]+\.([^.]+)\.redshift(?:-serverless)?\.amazonaws\.com")


def database_kind(backend: str) -> DatabaseKind:
    """Returns the kind of database for SQLAlchemy's name of it, the part of a URL's scheme before any `+`."""
    engine = _ENGINES.get(backend) or DatabaseKind(backend, backend)
    return engine._replace(system_schemas=(*engine.system_schemas, "information_schema"))


def server_namespace(engine: DatabaseKind, host: str | None, port: int | None) -> str:
    host = "localhost" if not host or host.startswith(("/", "@")) else host.lower()
    if engine.scheme == "snowflake":
        return "snowflake://" + host.removesuffix(".snowflakecomputing.com")
    if engine.scheme == "redshift" and (cluster := _REDSHIFT_HOST.fullmatch(host)):
        host = ".".join(cluster.groups())
    port = port or engine.port
    return f"{engine.scheme}://{f'[{host}]' if ':' in host else host}{f':{port}' if port else ''}"
