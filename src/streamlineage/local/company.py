"""The demo's second graph: two nights at a small shop, with the flaws that real lineage has.

Airflow loads Postgres tables and a vendor's file into a warehouse, Spark builds sessions in a lake, and dbt makes the
marts. Last night the exchange rates failed to load and a check on the orders failed, and dbt built revenue regardless.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from streamlineage.local.sample import Event
from streamlineage.records.times import EPOCH, MICROSECOND, now_micros

Facets = dict[str, Any]

_INTEGRATIONS = "https://github.com/OpenLineage/OpenLineage/tree/1.40.0/integration/"
_RUN_TIME = timedelta(minutes=4)
_TRANSFORMATIONS = {
    "": {"type": "DIRECT", "subtype": "IDENTITY", "masking": False},
    "calc": {"type": "DIRECT", "subtype": "TRANSFORMATION", "masking": False},
    "hash": {"type": "DIRECT", "subtype": "TRANSFORMATION", "masking": True},
    "sum": {"type": "DIRECT", "subtype": "AGGREGATION", "masking": False},
    "filter": {"type": "INDIRECT", "subtype": "FILTER", "masking": False},
}


@dataclass(frozen=True)
class Table:
    namespace: str
    name: str
    columns: str = ""
    owner: str = ""
    pii: str = ""
    description: str = ""

    def named(self) -> Facets:
        return {"namespace": self.namespace, "name": self.name}

    def sent(self, **facets: Any) -> Facets:
        tags = [{"key": "pii", "value": "true", "field": column} for column in self.pii.split()]
        known = {
            "schema": self.columns and {"fields": [{"name": column} for column in self.columns.split()]},
            "ownership": self.owner and {"owners": [{"name": self.owner}]},
            "tags": tags and {"tags": tags},
            "documentation": self.description and {"description": self.description},
        }
        return self.named() | {"facets": {name: facet for name, facet in (known | facets).items() if facet}}

    def field(self, column: str, how: str = "") -> Facets:
        return self.named() | {"field": column, "transformations": [_TRANSFORMATIONS[how]]}

    def copied(self, columns: str = "") -> dict[str, list[Facets]]:
        return {column: [self.field(column)] for column in (columns or self.columns).split()}


_SHOP, _WAREHOUSE = "postgres://shop-db:5432", "postgres://dwh:5432"
CUSTOMERS = Table(_SHOP, "shop.customers", "id email name country", "team:shop", pii="email name")
ORDERS = Table(_SHOP, "shop.orders", "id customer_id product_id amount currency status", "team:shop")
PRODUCTS = Table(_SHOP, "shop.products", "id category", "team:shop")
PRODUCTS_FOR_SPARK = Table("postgres://shop-db.example.com:5432", PRODUCTS.name, PRODUCTS.columns)
RATES = Table("s3://vendor", "rates.csv", "currency rate")
CLICKS = Table("kafka://bus:9092", "clicks", "customer_id product_id ip", "team:web", pii="ip")
SESSIONS_TMP = Table("s3://lake", "sessions_tmp", "customer_id category ip")
SESSIONS = replace(SESSIONS_TMP, name="sessions", owner="team:web")
SESSIONS_IN_HIVE = Table("hive://metastore", "web.sessions")
RAW_CUSTOMERS = Table(_WAREHOUSE, "raw.customers", CUSTOMERS.columns)
RAW_ORDERS = Table(_WAREHOUSE, "raw.orders", ORDERS.columns)
RAW_PRODUCTS = Table(_WAREHOUSE, "raw.products", PRODUCTS.columns)
RAW_RATES = Table(_WAREHOUSE, "raw.rates", RATES.columns)
RAW_SESSIONS = Table(_WAREHOUSE, "raw.sessions", "customer_id category")
STG_CUSTOMERS = Table(_WAREHOUSE, "staging.customers", "id email_hash country")
STG_ORDERS = Table(_WAREHOUSE, "staging.orders", "id customer_id product_id amount currency")
REVENUE = Table(_WAREHOUSE, "marts.revenue", "category euros", "team:finance", description="Paid orders, in euros.")
AUDIENCES = Table(_WAREHOUSE, "marts.audiences", "email_hash category", "team:marketing")
REGIONS = Table(_WAREHOUSE, "marts.regions", "country customers", description="Superseded by the CRM's own report.")
CONTACTS = Table("s3://partner", "contacts.csv")
LEDGER = Table("s3://finance", "ledger.csv")


@dataclass(frozen=True)
class Task:
    """A job as it runs each night."""

    engine: str
    name: str
    minute: int
    reads: Sequence[Table]
    writes: Table | None = None
    lineage: Mapping[str, list[Facets]] | None = None
    owner: str = ""
    kind: str = ""


def _load(minute: int, source: Table, target: Table) -> Task:
    name = "ingest." + target.name.partition(".")[2]
    return Task("airflow", name, minute, [source], target, source.copied(target.columns), kind="TASK")


def _model(minute: int, target: Table, reads: Sequence[Table], lineage: Mapping[str, list[Facets]]) -> Task:
    return Task("dbt", "model." + target.name.replace(".", "_"), minute, reads, target, lineage, "team:data", "MODEL")


def _test(minute: int, table: Table) -> Task:
    return Task("dbt", "test." + table.name.replace(".", "_"), minute, [table], owner="team:data", kind="TEST")


_PAID = RAW_ORDERS.field("status", "filter")
_NIGHTLY = [
    _load(0, CUSTOMERS, RAW_CUSTOMERS),
    _load(0, ORDERS, RAW_ORDERS),
    _load(0, PRODUCTS, RAW_PRODUCTS),
    _LOAD_RATES := _load(0, RATES, RAW_RATES),
    Task(
        "spark",
        "sessions.build",
        0,
        [CLICKS, PRODUCTS_FOR_SPARK],
        SESSIONS_TMP,
        CLICKS.copied("customer_id ip") | PRODUCTS_FOR_SPARK.copied("category"),
        "team:web",
    ),
    _SWAP := Task("spark", "sessions.swap", 6, [], SESSIONS, owner="team:web"),
    _load(12, SESSIONS_IN_HIVE, RAW_SESSIONS),
    _model(
        18,
        STG_CUSTOMERS,
        [RAW_CUSTOMERS],
        RAW_CUSTOMERS.copied("id country") | {"email_hash": [RAW_CUSTOMERS.field("email", "hash")]},
    ),
    _model(
        18,
        STG_ORDERS,
        [RAW_ORDERS],
        {column: [*fields, _PAID] for column, fields in RAW_ORDERS.copied(STG_ORDERS.columns).items()},
    ),
    _TEST_ORDERS := _test(24, STG_ORDERS),
    _model(
        30,
        REVENUE,
        [STG_ORDERS, RAW_RATES, RAW_PRODUCTS],
        RAW_PRODUCTS.copied("category")
        | {"euros": [STG_ORDERS.field("amount", "sum"), RAW_RATES.field("rate", "calc")]},
    ),
    _model(
        30,
        AUDIENCES,
        [STG_CUSTOMERS, RAW_SESSIONS],
        STG_CUSTOMERS.copied("email_hash") | RAW_SESSIONS.copied("category"),
    ),
    _model(
        30,
        REGIONS,
        [STG_CUSTOMERS],
        STG_CUSTOMERS.copied("country") | {"customers": [STG_CUSTOMERS.field("id", "sum")]},
    ),
    _test(36, REGIONS),
    Task("cron", "crm_export", 42, [RAW_CUSTOMERS], CONTACTS, owner="team:marketing"),
    Task("cron", "send_campaign", 42, [AUDIENCES], owner="team:marketing"),
    Task("cron", "close_books", 42, [REVENUE], LEDGER, owner="team:finance"),
]
_FORGOTTEN = Task("cron", "region_report", 0, [REGIONS], owner="team:sales")


def company_events() -> list[Event]:
    """Last night began three hours ago."""
    now = (EPOCH + now_micros() * MICROSECOND).replace(microsecond=0)
    last_night = now - timedelta(hours=3)
    pipeline = {"namespace": "airflow", "name": "ingest", "facets": _owned("team:platform")}
    dashboard = {"namespace": "bi", "name": "revenue_dashboard", "facets": _owned("team:finance")}
    return [
        _declaration(last_night - timedelta(days=7), pipeline, []),
        _declaration(last_night - timedelta(days=7), dashboard, [REVENUE]),
        *_run(_FORGOTTEN, 0, now - timedelta(days=120)),
        *(event for task in _NIGHTLY for event in _run(task, 1, last_night - timedelta(days=1))),
        *(event for task in _NIGHTLY for event in _run(task, 2, last_night)),
    ]


def _owned(owner: str) -> Facets:
    return {"ownership": {"owners": [{"name": owner}]}} if owner else {}


def _declaration(time: datetime, job: Facets, reads: Sequence[Table]) -> Event:
    return {
        "eventTime": time.isoformat(),
        "producer": "streamlineage-demo",
        "job": job | {"facets": job["facets"] | {"streamlineage_capture": {"method": "manual"}}},
        "inputs": [table.named() for table in reads],
    }


def _run(task: Task, night: int, dusk: datetime) -> Iterator[Event]:
    began, fails = dusk + timedelta(minutes=task.minute), task is _LOAD_RATES and night == 2
    job_facets = _owned(task.owner) | {"jobType": {"jobType": task.kind or "JOB", "integration": task.engine.upper()}}
    run_facets: Facets = {}
    if task.engine != "cron":
        deployed = task.writes is STG_ORDERS and night == 2
        job_facets["sourceCodeLocation"] = {"type": "git", "version": "9d41f07" if deployed else "3b7e2c1"}
    if task.engine == "airflow":
        run_facets["parent"] = {"run": {"runId": f"ingest-{night}"}, "job": {"namespace": "airflow", "name": "ingest"}}
    event = {
        "producer": "streamlineage-demo" if task.engine == "cron" else _INTEGRATIONS + task.engine,
        "job": {"namespace": task.engine, "name": task.name, "facets": job_facets},
        "inputs": [_input(task, table, night) for table in task.reads],
        "outputs": [_output(task, task.writes, None if fails else night)] if task.writes else [],
    }
    run_id = f"{task.name.replace('.', '-').removeprefix('model-')}-{night}"
    yield event | {"eventType": "START", "eventTime": began.isoformat(), "run": {"runId": run_id, "facets": run_facets}}
    if fails:
        run_facets = run_facets | {"errorMessage": {"message": "rates.csv is empty", "programmingLanguage": "python"}}
    yield event | {
        "eventType": "FAIL" if fails else "COMPLETE",
        "eventTime": (began + _RUN_TIME).isoformat(),
        "run": {"runId": run_id, "facets": run_facets},
    }


def _version(table: Table, night: int | None) -> Facets | None:
    """Only the lake and the vendor's bucket keep versions."""
    versioned = table in (SESSIONS, SESSIONS_IN_HIVE, SESSIONS_TMP, RATES)
    return {"datasetVersion": f"v{40 + night}"} if versioned and night else None


def _input(task: Task, table: Table, night: int) -> Facets:
    sent = table.sent(version=_version(table, night))
    if task.kind == "TEST":
        passed = not (task is _TEST_ORDERS and night == 2)
        check = {"assertion": "unique", "column": table.columns.split()[0], "success": passed}
        sent["inputFacets"] = {"dataQualityAssertions": {"assertions": [check]}}
    return sent


def _output(task: Task, table: Table, night: int | None) -> Facets:
    facets: Facets = {"version": _version(table, night)}
    if task.lineage:
        facets["columnLineage"] = {"fields": {name: {"inputFields": fields} for name, fields in task.lineage.items()}}
    if task is _SWAP:
        facets["lifecycleStateChange"] = {"lifecycleStateChange": "RENAME", "previousIdentifier": SESSIONS_TMP.named()}
        facets["symlinks"] = {"identifiers": [SESSIONS_IN_HIVE.named() | {"type": "TABLE"}]}
    return table.sent(**facets)
