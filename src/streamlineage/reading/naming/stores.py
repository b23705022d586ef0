"""How each kind of store is named: a row for each scheme, after OpenLineage's naming page and what producers send."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple


class StoreKind(NamedTuple):
    """The naming conventions of one kind of store."""

    scheme: str
    synonyms: tuple[str, ...] = ()
    holds: Literal["tables", "objects", "files", "other"] = "tables"
    """What it holds. An object's path has no first slash, and a file's has one."""
    port: int | None = None
    """The default port, which a bare host gains."""
    omits_port: bool = False
    """Whether the default port is dropped instead, as the usual spelling has none."""
    host: Callable[[str], str] = str
    case: Literal["kept", "lower", "upper"] = "kept"
    """`lower` where case never tells two tables apart. `upper` where only quotes make it do so."""
    quotes: str = '"`'
    """The characters that may open a quoted level."""
    two_levels: bool = False
    """Whether a third level is only the connection's database, put in front."""
    form: Callable[[str], str] = str
    """Converts the other forms of a name to the usual one."""


def _replacing(*pairs: tuple[str, str]) -> Callable[[str], str]:
    compiled = [(re.compile(pattern), replacement) for pattern, replacement in pairs]

    def replace(text: str) -> str:
        for pattern, replacement in compiled:
            text = pattern.sub(replacement, text)
        return text

    return replace


DECORATOR = re.compile(r"(?<=\w)(?:\$(?:\d+|__NULL__|__UNPARTITIONED__)|@-?\d+(?:--?\d*)?)$", re.IGNORECASE)
"""Matches BigQuery's suffix for one partition of a table, or for the table at one time."""

_bigquery = _replacing(
    (r"`|^\[|\]$", ""),
    (r"^projects/([^/]+)/datasets/([^/]+)/tables/", r"\1.\2."),
    # A project in a domain has a colon of its own: example.com:project.dataset.table.
    (r":(?=[^.:]+\.[^.:]+$)", "."),
)
_glue = _replacing((r"^(?:awsdatacatalog\.)?([^./]+)\.([^./]+)$", r"table/\1/\2"))
_pubsub = _replacing((r"^/?projects/([^/]+)/(topic|subscription)s/", r"\2:\1:"))
_relative = _replacing((r"^/+(?=[^/])", ""))
_azure_host = _replacing((r"\.blob\.(?=core\.|fabric\.)", ".dfs."))
_fabric_host = _replacing((r"\.z[0-9a-z]{2}(?=\.datawarehouse\.fabric\.)", ""))
_redshift_host = _replacing((r"^([^.]+)\.[^.]+\.([^.]+)\.redshift\.amazonaws\.com(?:\.cn)?$", r"\1.\2"))
_snowflake_host = _replacing(
    (r"(?:\.privatelink)?\.snowflakecomputing\.com$", ""), (r"^(\w+\.[a-z]{2}-[a-z]+-\d)$", r"\1.aws")
)
_BRACKETS = '"['

GLUE = StoreKind("arn:aws:glue", case="lower", form=_glue)
_ROWS = (
    StoreKind("postgres", ("postgresql",), port=5432),
    StoreKind("redshift", port=5439, host=_redshift_host, case="lower"),
    StoreKind("crate", ("cratedb",), port=5432),
    StoreKind("mysql", ("mariadb",), port=3306, two_levels=True),
    StoreKind("oceanbase", port=2881, two_levels=True),
    StoreKind("clickhouse", port=8123, two_levels=True),
    StoreKind("teradata", ("teradatasql",), port=1025, case="lower", two_levels=True),
    StoreKind("mssql", ("sqlserver",), port=1433, case="lower", quotes=_BRACKETS),
    StoreKind("fabric-warehouse", port=1433, omits_port=True, host=_fabric_host, quotes=_BRACKETS),
    StoreKind("oracle", port=1521, case="upper"),
    StoreKind("db2", ("ibm_db_sa",), port=50000, case="upper"),
    StoreKind("snowflake", port=443, omits_port=True, host=_snowflake_host, case="upper"),
    StoreKind("bigquery", quotes="", form=_bigquery),
    StoreKind("spanner"),
    StoreKind("cassandra", port=9042),
    StoreKind("milvus", port=19530),
    StoreKind("duckdb"),
    StoreKind("sqlite", quotes='"`['),
    StoreKind("trino", port=8080, case="lower"),
    StoreKind("presto", port=8080, case="lower"),
    StoreKind("hive", port=9083, case="lower"),
    StoreKind("spark", case="lower"),
    StoreKind("unitycatalog", ("databricks",), port=443, omits_port=True, case="lower"),
    StoreKind("awsathena", ("athena",), port=443, omits_port=True, case="lower"),
    GLUE,
    StoreKind("s3", ("s3a", "s3n"), "objects"),
    StoreKind("gs", ("gcs",), "objects"),
    StoreKind("abfss", ("abfs", "wasbs", "wasb"), "objects", host=_azure_host),
    StoreKind("hdfs", (), "files", port=8020),
    StoreKind("dbfs", (), "files"),
    StoreKind("file", (), "files"),
    StoreKind("kafka", (), "other", port=9092),
    StoreKind("pubsub", (), "other", form=_pubsub),
    StoreKind("mongodb", (), "other", port=27017),
    StoreKind("azurecosmos", (), "other", port=443, omits_port=True, form=_relative),
    StoreKind("azurekusto", (), "other", port=443, omits_port=True, form=_relative),
    StoreKind("box", (), "other", port=443, form=_relative),
    StoreKind("filenet", (), "other", port=443, form=_relative),
    StoreKind("mssharepoint", (), "other", port=443, form=_relative),
    StoreKind("inmemory", (), "other"),
)
UNKNOWN = StoreKind("", holds="other")
BY_SCHEME = {scheme: row for row in _ROWS for scheme in (row.scheme, *row.synonyms)}

_SCHEME = re.compile(r"(?:jdbc:)?(?:arn:aws[\w-]*:(glue):|(?!mongodb\+)([\w-]+)(?:\+\w+)?(?::|$))", re.IGNORECASE)


def kind_of(namespace: str) -> StoreKind:
    """Returns the kind of store that a namespace's scheme names, or UNKNOWN."""
    found = _SCHEME.match(namespace)
    return UNKNOWN if not found else GLUE if found[1] else BY_SCHEME.get(found[2].lower(), UNKNOWN)
