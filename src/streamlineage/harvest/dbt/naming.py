"""The names that dbt-ol (openlineage-dbt 1.54) gives to connections, relations and jobs."""

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.dbt.artifacts import DbtNode
from streamlineage.harvest.dbt.project import YamlSection
from streamlineage.reading.dbt_names import job_of_target
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.records.decoded import Name

_NAMESPACES = {
    "athena": "awsathena://athena.{region_name}.amazonaws.com",
    "bigquery": "bigquery",
    "clickhouse": "clickhouse://{host}:{port}",
    "databricks": "databricks://{host}",
    "dremio": "dremio://{software_host}:{port}",
    "duckdb": "duckdb://{path}",
    "postgres": "postgres://{host}:{port}",
    "presto": "presto://{host}:{port}",
    "redshift": "redshift://{host}:{port}",
    "sqlserver": "mssql://{server}:{port}",
    "trino": "trino://{host}:{port}",
    "watsonx_presto": "presto://{host}:{port}",
}
_DEFAULT_NAMES = Names(NameSettings())
_SPARK_PORTS = {"http": "443", "odbc": "443", "thrift": "10001"}


def namespace_of(connection: YamlSection) -> str:
    adapter = connection["type"].lower()
    if adapter in _NAMESPACES:
        return _NAMESPACES[adapter].format_map(connection)
    if adapter == "snowflake":
        return f"snowflake://{_snowflake_account(connection['account'])}"
    if adapter == "fabric":
        return "fabric-warehouse://" + ":".join(filter(None, [connection["server"], connection.get("port")]))
    if adapter == "glue":
        account = connection.get("account_id") or "".join(connection["role_arn"].split(":")[4:5])
        return f"arn:aws:glue:{connection['region']}:{account}"
    if adapter == "spark" and connection["method"] in _SPARK_PORTS:
        return f"spark://{connection['host']}:{connection.get('port') or _SPARK_PORTS[connection['method']]}"
    raise StreamlineageError(f"dbt-ol has no namespace for {connection.where}, of type {adapter}: give --namespace")


def dotted(*parts: str | None) -> str:
    return ".".join(filter(None, parts))


def relation_name(node: DbtNode) -> str:
    """Returns the name that a node has in the database."""
    return dotted(node.database, node.schema, node.identifier or node.alias or node.name)


def reported_name(node: DbtNode) -> str:
    """Returns the name that dbt-ol gives a node among a job's inputs, where it overlooks a source's `identifier`."""
    return dotted(node.database, node.schema, node.alias or node.name)


def job_name(names: Names, namespace: str, unique_id: str, node: DbtNode, structured_logs: bool) -> Name:
    """Returns the job that the node's runs belong to."""
    sent = _sent_name(unique_id, node, structured_logs)
    place = (node.database, node.schema) if sent == unique_id else (None, None)
    return job_of_target(names, (namespace, sent), *place)


def spellings(namespace: str, unique_id: str, node: DbtNode) -> set[Name]:
    """Returns each name that a harvest may have given the node's job, under other flags or in an older graph."""
    sent = {(namespace, _sent_name(unique_id, node, mode)) for mode in (True, False)}
    return sent | {job_name(_DEFAULT_NAMES, namespace, unique_id, node, structured_logs=True)}


def tests_job_name(unique_id: str, node: DbtNode) -> str:
    """Returns the job under which dbt-ol, without structured logs, reports all the tests of a model or a source."""
    return dotted(node.database, node.schema, unique_id.removeprefix("model."), "test")


def _sent_name(unique_id: str, node: DbtNode, structured_logs: bool) -> str:
    """Returns the job name that dbt-ol sends.

    Without structured logs it has no job for a seed or an exposure, so those keep their ids.
    """
    if structured_logs or node.resource_type not in ("model", "snapshot"):
        return unique_id
    ending = "snapshot" if node.resource_type == "snapshot" else None
    return dotted(node.database, node.schema, unique_id.partition(".")[2], ending)


def _snowflake_account(account: str) -> str:
    """Returns a Snowflake account as dbt-ol spells it.

    `organisation-account` stands alone, and a locator takes a region and a cloud, which have defaults.
    """
    first, *place = account.split(".")
    return first if "-" in first else dotted(first, *place, *["us-west-1", "aws"][len(place) :])
