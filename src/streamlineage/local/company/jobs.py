"""The company's jobs: those that run each night, the few that keep other hours, and those that only people report."""

from dataclasses import replace

from streamlineage.local.company import tables as t
from streamlineage.local.company.parts import CompanyJob, CompanyLineage, CompanyTable
from streamlineage.rules.events.columns import WHOLE_DATASET


def _load(minute: int, source: CompanyTable, target: CompanyTable) -> CompanyJob:
    name = "ingest." + target.name.partition(".")[2]
    lineage = source.copied(*(column["name"] for column in target.schema()))
    return CompanyJob("airflow", name, [source], target, lineage, minute, "TASK", path="dags/ingest.py")


def _model(minute: int, target: CompanyTable, reads: list[CompanyTable], lineage: CompanyLineage) -> CompanyJob:
    name, path = "model." + target.name.replace(".", "_"), f"models/{target.name.replace('.', '/')}.sql"
    return CompanyJob("dbt", name, reads, target, lineage, minute, "MODEL", owner="team:data", path=path)


def _test(minute: int, table: CompanyTable, *checks: tuple[str, str]) -> CompanyJob:
    name, path = "test." + table.name.replace(".", "_"), f"models/{table.name.partition('.')[0]}/schema.yml"
    return CompanyJob("dbt", name, [table], minute=minute, kind="TEST", owner="team:data", path=path, checks=checks)


LOAD_RATES = _load(0, t.RATES, t.RAW_RATES)
SWAP_SESSIONS = CompanyJob(
    "spark",
    "sessions.swap",
    writes=t.SESSIONS,
    minute=6,
    description="Renames the finished build, so that no reader sees half of it.",
    owner="team:web",
    path="jobs/sessions.py",
)
STAGE_ORDERS = _model(
    18,
    t.STG_ORDERS,
    [t.RAW_ORDERS],
    t.RAW_ORDERS.copied("id", "customer_id", "product_id", "amount", "currency", "placed_at")
    | {WHOLE_DATASET: [t.RAW_ORDERS.step("status", "filter")]},
)
TEST_ORDERS = _test(24, t.STG_ORDERS, ("unique", "id"), ("not_null", "amount"))
BUILD_ACTIVITY = _model(
    30,
    t.ACTIVITY,
    [t.STG_ORDERS, t.RAW_REFUNDS],
    t.STG_ORDERS.copied("customer_id")
    | {
        "orders": [t.STG_ORDERS.step("id", "sum")],
        "refunds": [t.RAW_REFUNDS.step("id", "sum"), t.RAW_REFUNDS.step("order_id", "join")],
        "last_order_at": [t.STG_ORDERS.step("placed_at", "sum")],
    },
)
BUILD_ACTIVITY_FROM_THE_SHOP = replace(
    BUILD_ACTIVITY,
    reads=[t.STG_ORDERS, t.REFUNDS],
    lineage={**BUILD_ACTIVITY.lineage, "refunds": [t.REFUNDS.step("id", "sum"), t.REFUNDS.step("order_id", "join")]},
)
"""The model until last night, when it read the shop's refunds through a foreign table."""
TRAIN = CompanyJob("airflow", "churn.train", [t.FEATURES], t.CHURN_MODEL, minute=48, kind="TASK", path="dags/churn.py")

NIGHTLY = [
    _load(0, t.CUSTOMERS, t.RAW_CUSTOMERS),
    _load(0, t.ORDERS, t.RAW_ORDERS),
    _load(0, t.PRODUCTS, t.RAW_PRODUCTS),
    _load(0, t.REFUNDS, t.RAW_REFUNDS),
    LOAD_RATES,
    CompanyJob(
        "spark",
        "sessions.build",
        [t.PAGE_VIEWS, t.PRODUCTS_FOR_SPARK],
        t.SESSIONS_TMP,
        t.PAGE_VIEWS.copied("customer_id", "ip")
        | {
            "category": [t.PRODUCTS_FOR_SPARK.step("category"), t.PAGE_VIEWS.step("product_id", "join")],
            "views": [t.PAGE_VIEWS.step("clicked_at", "sum")],
        },
        description="Groups page views into visits.",
        owner="team:web",
        path="jobs/sessions.py",
    ),
    SWAP_SESSIONS,
    _load(12, t.SESSIONS_IN_HIVE, t.RAW_SESSIONS),
    _model(
        18,
        t.STG_CUSTOMERS,
        [t.RAW_CUSTOMERS],
        t.RAW_CUSTOMERS.copied("id", "country") | {"email_hash": [t.RAW_CUSTOMERS.step("email", "hash")]},
    ),
    STAGE_ORDERS,
    TEST_ORDERS,
    _model(
        30,
        t.REVENUE,
        [t.STG_ORDERS, t.RAW_RATES, t.RAW_PRODUCTS],
        {
            "day": [t.STG_ORDERS.step("placed_at", "calc")],
            "category": [t.RAW_PRODUCTS.step("category"), t.STG_ORDERS.step("product_id", "join")],
            "euros": [
                t.STG_ORDERS.step("amount", "sum"),
                t.RAW_RATES.step("rate", "calc"),
                t.STG_ORDERS.step("currency", "join"),
            ],
        },
    ),
    _model(
        30,
        t.AUDIENCES,
        [t.STG_CUSTOMERS, t.RAW_SESSIONS],
        t.STG_CUSTOMERS.copied("email_hash")
        | {"category": [t.RAW_SESSIONS.step("category"), t.RAW_SESSIONS.step("customer_id", "join")]},
    ),
    BUILD_ACTIVITY,
    _model(
        30,
        t.REGIONS,
        [t.STG_CUSTOMERS],
        t.STG_CUSTOMERS.copied("country") | {"customers": [t.STG_CUSTOMERS.step("id", "sum")]},
    ),
    _test(36, t.REGIONS, ("unique", "country")),
    _test(36, t.ACTIVITY, ("unique", "customer_id"), ("not_null", "last_order_at")),
    CompanyJob(
        "spark",
        "churn.features",
        [t.ACTIVITY, t.SESSIONS],
        t.FEATURES,
        t.ACTIVITY.copied("customer_id")
        | {
            "idle_days": [t.ACTIVITY.step("last_order_at", "calc")],
            "refund_rate": [t.ACTIVITY.step("refunds", "calc"), t.ACTIVITY.step("orders", "calc")],
            "views": [t.SESSIONS.step("views", "sum"), t.SESSIONS.step("customer_id", "join")],
        },
        minute=42,
        owner="team:ml",
        path="jobs/churn_features.py",
    ),
    TRAIN,
    CompanyJob(
        "airflow",
        "churn.score",
        [t.FEATURES, t.CHURN_MODEL],
        t.CHURN_SCORES,
        t.FEATURES.copied("customer_id")
        | {"risk": [t.FEATURES.step(column, "calc") for column in ("idle_days", "refund_rate", "views")]},
        minute=54,
        kind="TASK",
        path="dags/churn.py",
    ),
    CompanyJob(
        "cron",
        "crm_export",
        [t.RAW_CUSTOMERS],
        t.CONTACTS,
        minute=42,
        description="Uploads the customer list for the CRM's vendor.",
        owner="team:marketing",
    ),
    CompanyJob(
        "cron", "send_campaign", [t.AUDIENCES], minute=42, description="Mails the offers.", owner="team:marketing"
    ),
    CompanyJob(
        "cron", "close_books", [t.REVENUE], t.LEDGER, minute=42, description="Books the day.", owner="team:finance"
    ),
]

ARCHIVE_CLICKS = CompanyJob(
    "flink",
    "archive_clicks",
    [t.CLICKS],
    t.PAGE_VIEWS,
    t.CLICKS.copied("customer_id", "product_id", "ip", "clicked_at"),
    description="Drops crawlers' clicks, and writes the rest to the lake at each checkpoint.",
    owner="team:web",
    path="sql/archive_clicks.sql",
)
COUNT_SALES = CompanyJob(
    "cron",
    "count_sales",
    [t.ORDERS],
    t.SALES_TODAY,
    {"orders": [t.ORDERS.step("id", "sum"), t.ORDERS.step("placed_at", "filter")]},
    description="Counts today's orders. It reads the refunds only when there is a new one.",
    owner="team:shop",
)
COUNT_SALES_LESS_REFUNDS = replace(
    COUNT_SALES,
    reads=[t.ORDERS, t.REFUNDS],
    lineage={"orders": [*COUNT_SALES.lineage["orders"], t.REFUNDS.step("order_id", "filter")]},
)
FORGOTTEN = CompanyJob("cron", "region_report", [t.REGIONS], owner="team:sales")

PIPELINES = [
    CompanyJob("airflow", "ingest", kind="DAG", description="Loads the warehouse's raw schema.", owner="team:platform"),
    CompanyJob(
        "airflow", "churn", kind="DAG", description="Trains the churn model, and scores with it.", owner="team:ml"
    ),
]
BY_HAND = [
    CompanyJob("bi", "revenue_dashboard", [t.REVENUE], kind="DASHBOARD", owner="team:finance"),
    CompanyJob("bi", "retention_dashboard", [t.ACTIVITY, t.CHURN_SCORES], kind="DASHBOARD", owner="team:marketing"),
    CompanyJob(
        "finance",
        "board_export",
        [t.REVENUE],
        t.BOARD_PACK,
        {"Revenue": [t.REVENUE.step("euros", "sum")]},
        kind="EXPORT",
        description="Downloaded and pasted in by hand, once a month.",
        owner="team:finance",
    ),
]

# One model has a branch for a full refresh, and one names a table without ref(), which hides it from the manifest.
_DECLARED_READS = {STAGE_ORDERS: [t.RAW_ORDERS, t.OLD_ORDERS], BUILD_ACTIVITY: [t.STG_ORDERS]}
MANIFEST = [
    replace(job, reads=_DECLARED_READS.get(job, job.reads), lineage={}) for job in NIGHTLY if job.kind == "MODEL"
]
