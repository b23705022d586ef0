"""What differs between kinds of database, and the namespace that OpenLineage gives each."""

import re
from typing import NamedTuple


class Engine(NamedTuple):
    scheme: str
    dialect: str
    """sqlglot's name for it."""
    package: str | None = None
    """What to install for a URL that names no driver."""
    port: int | None = None
    parts: int = 3
    """Of a dataset's name: the last so many of database, schema and table."""
    system_schemas: tuple[str, ...] = ()


_MYSQL = Engine("mysql", "mysql", "pymysql", 3306, 2, ("mysql", "performance_schema", "sys"))
_ORACLE_SCHEMAS = ("sys", "system", "xdb", "outln", "dbsnmp", "audsys", "ctxsys", "mdsys", "wmsys", "dvsys", "lbacsys")
_ENGINES = {
    "postgresql": Engine("postgres", "postgres", "psycopg[binary]", 5432, 3, ("pg_*", "_timescaledb_*")),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "sqlite": Engine("sqlite", "sqlite", parts=1),
    "duckdb": Engine("duckdb", "duckdb", "duckdb-engine", system_schemas=("pg_catalog",)),
    "snowflake": Engine("snowflake", "snowflake", "snowflake-sqlalchemy"),
    "trino": Engine("trino", "trino", "trino[sqlalchemy]", 8080),
    "redshift": Engine("redshift", "redshift", "sqlalchemy-redshift", 5439, 3, ("pg_*",)),
    "mssql": Engine("mssql", "tsql", "pyodbc", 1433, 3, ("sys", "guest", "db_*")),
    "oracle": Engine("oracle", "oracle", "oracledb", 1521, 3, _ORACLE_SCHEMAS),
    "hive": Engine("hive", "hive", "pyhive[hive]", 10000, 2),
}
_REDSHIFT_HOST = re.compile(r"([^.]+)\.[^.]+\.([^.]+)\.redshift(?:-serverless)?\.amazonaws\.com")


def engine_of(backend: str) -> Engine:
    """`backend` is SQLAlchemy's name, the part of a URL's scheme before any `+`."""
    engine = _ENGINES.get(backend) or Engine(backend, backend)
    return engine._replace(system_schemas=(*engine.system_schemas, "information_schema"))


def server_namespace(engine: Engine, host: str | None, port: int | None) -> str:
    host = "localhost" if not host or host.startswith(("/", "@")) else host.lower()
    if engine.scheme == "snowflake":
        return "snowflake://" + host.removesuffix(".snowflakecomputing.com")
    if engine.scheme == "redshift" and (cluster := _REDSHIFT_HOST.fullmatch(host)):
        host = ".".join(cluster.groups())
    port = port or engine.port
    return f"{engine.scheme}://{f'[{host}]' if ':' in host else host}{f':{port}' if port else ''}"
