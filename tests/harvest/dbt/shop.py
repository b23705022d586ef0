"""What examples/dbt really does, read from its SQL. The quick tests and `make e2e` hold graphs against it."""

NAMESPACE = "duckdb://shop.duckdb"
READS = {
    "main.stg_orders": {"raw.orders"},
    "main.stg_customers": {"raw.customers"},
    "main.paid_orders": {"main.stg_orders"},
    "main.countries": set(),
    "main.fct_orders": {"main.paid_orders", "main.stg_customers"},
    "main.dim_customers": {"main.stg_customers", "main.countries"},
    "main.revenue_v1": {"main.fct_orders"},
    "main.revenue_v2": {"main.fct_orders"},
    "main_history.customers_history": {"main.stg_customers"},
}
STEPS = {(source, target) for target, sources in READS.items() for source in sources}
# Without structured logs an ephemeral model has no run, and its reader's run shows the table behind it.
UNREPORTED = {("main.stg_orders", "main.paid_orders")}
THROUGH_EPHEMERAL = {("main.stg_orders", "main.fct_orders")}
EMAIL_IS_MASKED = {
    ("main.stg_customers", "email"): False,
    ("main.fct_orders", "email"): False,
    ("main.dim_customers", "email_hash"): True,
}
# Each adapter's profile, and the namespace that dbt-ol gives it. `make e2e` asks the real dbt-ol.
PROFILES = [
    ({"type": "postgres", "host": "db", "port": 5432}, "postgres://db:5432"),
    ({"type": "redshift", "host": "dw.example.com", "port": 5439}, "redshift://dw.example.com:5439"),
    ({"type": "bigquery", "project": "shop"}, "bigquery"),
    ({"type": "snowflake", "account": "shop-main.privatelink"}, "snowflake://shop-main"),
    ({"type": "snowflake", "account": "ab123"}, "snowflake://ab123.us-west-1.aws"),
    ({"type": "snowflake", "account": "ab123.eu-west-1"}, "snowflake://ab123.eu-west-1.aws"),
    ({"type": "snowflake", "account": "ab123.west-europe.azure"}, "snowflake://ab123.west-europe.azure"),
    ({"type": "databricks", "host": "dbc.example.com"}, "databricks://dbc.example.com"),
    ({"type": "spark", "method": "thrift", "host": "spark"}, "spark://spark:10001"),
    ({"type": "spark", "method": "odbc", "host": "spark"}, "spark://spark:443"),
    ({"type": "spark", "method": "http", "host": "spark", "port": 8443}, "spark://spark:8443"),
    ({"type": "trino", "host": "trino", "port": 8080}, "trino://trino:8080"),
    ({"type": "presto", "host": "presto", "port": 8080}, "presto://presto:8080"),
    ({"type": "watsonx_presto", "host": "presto", "port": 443}, "presto://presto:443"),
    ({"type": "clickhouse", "host": "ch", "port": 8123}, "clickhouse://ch:8123"),
    ({"type": "sqlserver", "server": "sql", "port": 1433}, "mssql://sql:1433"),
    ({"type": "fabric", "server": "wh"}, "fabric-warehouse://wh"),
    ({"type": "fabric", "server": "wh", "port": 1433}, "fabric-warehouse://wh:1433"),
    ({"type": "dremio", "software_host": "dremio", "port": 9047}, "dremio://dremio:9047"),
    ({"type": "athena", "region_name": "eu-west-1"}, "awsathena://athena.eu-west-1.amazonaws.com"),
    ({"type": "glue", "region": "eu-west-1", "account_id": "12"}, "arn:aws:glue:eu-west-1:12"),
    ({"type": "glue", "region": "eu-west-1", "role_arn": "arn:aws:iam::34:role/dbt"}, "arn:aws:glue:eu-west-1:34"),
    ({"type": "duckdb", "path": "/data/shop.duckdb"}, "duckdb:///data/shop.duckdb"),
]


def short(node):
    return node.name.removeprefix("shop.")


def steps(graph):
    """Each pair of datasets that one job joins."""
    reached = ((node, each) for node in graph.datasets() for each in graph.downstream(node, depth=2))
    return {(short(node), short(each)) for node, each in reached if each.depth == 2}


def carried(results):
    """The columns that a value flows to or from, and whether it is masked."""
    columns = [each for each in results if each.column and each.transformation != "INDIRECT"]
    assert all(each.transformation == "DIRECT" for each in columns), columns
    return {(short(each), each.column): each.masked for each in columns}


def check_one_graph(graph, edges, columns, structured_logs):
    """After a run and a harvest. `edges` and `columns` are those topics' records."""
    shortcuts = set() if structured_logs else THROUGH_EPHEMERAL
    assert steps(graph) == STEPS | shortcuts
    datasets = {(NAMESPACE, f"shop.{name}") for step in STEPS for name in step}
    assert {(node.namespace, node.name) for node in graph.datasets()} == datasets
    assert {(each["namespace"], each["name"]) for column in columns for each in column["inputs"]} <= datasets

    # One job writes each dataset, and both the run and the manifest say so.
    writes = [edge for edge in edges if edge["kind"] == "write"]
    assert sorted(edge["target"]["name"] for edge in writes) == sorted(f"shop.{name}" for name in READS)
    assert all([each["method"] for each in edge["declared"]] == ["manifest"] for edge in writes)
    unseen = {edge["target"]["name"] for edge in writes if not edge["observed"]}
    assert unseen == (set() if structured_logs else {"shop.main.paid_orders", "shop.main.countries"})
    undeclared = [edge["source"]["name"] for edge in edges if not edge["declared"]]
    assert undeclared == [f"shop.{source}" for source, _ in shortcuts]

    assert carried(graph.downstream("shop.raw.customers", column="email")) == EMAIL_IS_MASKED
    assert set(carried(graph.upstream("shop.main.revenue_v2", column="revenue"))) == {
        ("main.fct_orders", "amount"),
        ("main.paid_orders", "amount"),
        ("main.stg_orders", "amount"),
        ("raw.orders", "cents"),
    }
    reached = {each.name for each in graph.downstream("shop.raw.orders")}
    assert {name for name in reached if name.startswith("exposure.")} == {"exposure.shop.weekly_revenue"}
