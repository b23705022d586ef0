"""The company's datasets, from the application to the partner's bucket."""

from streamlineage.local.company.parts import CompanyTable

_SHOP, _WAREHOUSE, _LAKE = "postgres://shop-db:5432", "postgres://dwh:5432", "s3://lake"
_ANALYSTS = "Request the role analyst at https://access.example.com/dwh"
_RESTRICTED = "Holds personal data. Ask team:privacy, and state the purpose."

# The application.
CUSTOMERS = CompanyTable(
    _SHOP,
    "shop.customers",
    [
        "id bigint Never reused.",
        "email text Where receipts go.",
        "name text As typed at checkout.",
        "country char(2) ISO 3166 code of the billing address.",
    ],
    rows=184_000,
    description="Everyone with an account.",
    owner="team:shop",
    steward="team:privacy",
    pii=["email", "name"],
    governance={
        "terms": ["Customer"],
        "access": _RESTRICTED,
        "columns": [{"name": "email", "terms": ["Contact details"]}],
    },
)
ORDERS = CompanyTable(
    _SHOP,
    "shop.orders",
    [
        "id bigint",
        "customer_id bigint",
        "product_id integer",
        "amount numeric(12,2) In the order's currency, without tax.",
        "currency char(3) ISO 4217 code.",
        "status text One of open, paid and cancelled.",
        "placed_at timestamptz",
    ],
    rows=1_270_000,
    description="A row for each checkout, paid or not.",
    owner="team:shop",
    governance={"terms": ["Order"]},
)
PRODUCTS = CompanyTable(
    _SHOP,
    "shop.products",
    ["id integer", "title text", "category text The top level of the catalogue."],
    rows=5_200,
    description="The catalogue, with what is no longer sold.",
    owner="team:shop",
)
PRODUCTS_FOR_SPARK = CompanyTable("postgres://shop-db.example.com:5432", PRODUCTS.name, PRODUCTS.columns)
REFUNDS = CompanyTable(
    _SHOP,
    "shop.refunds",
    ["id bigint", "order_id bigint", "reason text Chosen by the customer from a list.", "refunded_at timestamptz"],
    rows=41_000,
    description="Orders that were paid back in full.",
    owner="team:shop",
)
SALES_TODAY = CompanyTable(
    "redis://cache:6379",
    "sales_today",
    ["orders integer Placed since midnight."],
    rows=1,
    kind="CACHE",
    description="The counter on the office screens.",
)
RATES = CompanyTable(
    "s3://vendor",
    "rates.csv",
    ["currency string", "rate double Euros for one unit."],
    rows=31,
    kind="FILE",
    description="Closing exchange rates, which the bank delivers each evening.",
)

# The stream and the lake.
_CLICK = ["customer_id long Null until sign-in.", "product_id int", "ip string", "clicked_at timestamp"]
CLICKS = CompanyTable(
    "kafka://bus:9092",
    "clicks",
    _CLICK,
    kind="TOPIC",
    description="A record for each product page opened, on the site or in the app.",
    owner="team:web",
    steward="team:privacy",
    pii=["ip"],
    governance={"access": _RESTRICTED},
)
PAGE_VIEWS = CompanyTable(
    _LAKE, "page_views", _CLICK, rows=2_900_000, description="Clicks as Parquet, without the crawlers."
)
_SESSION = ["customer_id long", "category string The one viewed most.", "views int", "ip string"]
SESSIONS_TMP = CompanyTable(_LAKE, "sessions_tmp", _SESSION, rows=410_000)
SESSIONS = CompanyTable(
    _LAKE,
    "sessions",
    _SESSION,
    rows=SESSIONS_TMP.rows,
    description="A visit ends after 30 minutes without a click.",
    owner="team:web",
    governance={"terms": ["Session"], "status": "certified"},
)
SESSIONS_IN_HIVE = CompanyTable("hive://metastore:9083", "web.sessions")

# The warehouse.
RAW_CUSTOMERS = CompanyTable(_WAREHOUSE, "raw.customers", CUSTOMERS.columns, CUSTOMERS.rows)
RAW_ORDERS = CompanyTable(_WAREHOUSE, "raw.orders", ORDERS.columns, ORDERS.rows)
RAW_PRODUCTS = CompanyTable(_WAREHOUSE, "raw.products", PRODUCTS.columns, PRODUCTS.rows)
RAW_REFUNDS = CompanyTable(_WAREHOUSE, "raw.refunds", REFUNDS.columns, REFUNDS.rows)
RAW_RATES = CompanyTable(
    _WAREHOUSE, "raw.rates", ["currency char(3)", "rate numeric(12,6) Euros for one unit."], RATES.rows
)
RAW_SESSIONS = CompanyTable(_WAREHOUSE, "raw.sessions", ["customer_id bigint", "category text"], SESSIONS.rows)
OLD_ORDERS = CompanyTable(
    _WAREHOUSE, "archive.orders", description="From the former shop system. Only a full refresh reads it."
)
STG_CUSTOMERS = CompanyTable(
    _WAREHOUSE,
    "staging.customers",
    ["id bigint", "email_hash text SHA-256 of the address in lower case.", "country char(2)"],
    CUSTOMERS.rows,
    description="Customers, with nothing that names them.",
)
STG_ORDERS = CompanyTable(
    _WAREHOUSE,
    "staging.orders",
    [column for column in ORDERS.columns if not column.startswith("status")],
    rows=1_130_000,
    description="Only the orders that were paid.",
)
REVENUE = CompanyTable(
    _WAREHOUSE,
    "marts.revenue",
    ["day date", "category text", "euros numeric(14,2) Without tax, at the closing rate."],
    rows=26_000,
    description="Paid orders, in euros, by day and category.",
    owner="team:finance",
    steward="team:data",
    governance={
        "terms": ["Revenue"],
        "status": "certified",
        "statusNote": "Reconciled with the ledger each month.",
        "access": _ANALYSTS,
        "columns": [{"name": "euros", "terms": ["Revenue"]}],
    },
)
AUDIENCES = CompanyTable(
    _WAREHOUSE,
    "marts.audiences",
    ["email_hash text What the mailing service matches on.", "category text"],
    rows=96_000,
    description="Who has looked at which category lately.",
    owner="team:marketing",
    steward="team:privacy",
    governance={"terms": ["Customer"], "access": _RESTRICTED},
)
ACTIVITY = CompanyTable(
    _WAREHOUSE,
    "marts.customer_activity",
    ["customer_id bigint", "orders integer Paid, in the last year.", "refunds integer", "last_order_at timestamptz"],
    rows=152_000,
    description="A row for each customer who has ever paid.",
    owner="team:data",
    governance={"terms": ["Active customer"], "status": "certified", "access": _ANALYSTS},
)
REGIONS = CompanyTable(
    _WAREHOUSE,
    "marts.regions",
    ["country char(2)", "customers bigint"],
    rows=38,
    description="Customers by country.",
    governance={"status": "deprecated", "statusNote": "Use the CRM's own report."},
)

# Churn.
FEATURES = CompanyTable(
    _LAKE,
    "churn_features",
    ["customer_id long", "idle_days int Since the last order.", "refund_rate double", "views long In the last month."],
    ACTIVITY.rows,
    description="The same features serve training and scoring.",
    owner="team:ml",
)
CHURN_MODEL = CompanyTable(
    "mlflow://models",
    "churn",
    kind="MODEL",
    description="Gradient-boosted trees. Will this customer order again within 90 days?",
    owner="team:ml",
    governance={"terms": ["Churn"]},
)
CHURN_SCORES = CompanyTable(
    _WAREHOUSE,
    "ml.churn_scores",
    ["customer_id bigint", "risk real From 0 to 1."],
    ACTIVITY.rows,
    description="How likely each customer is to leave.",
    owner="team:ml",
    governance={"terms": ["Churn"], "access": _ANALYSTS},
)

# What leaves the platform.
CONTACTS = CompanyTable(
    "s3://partner",
    "contacts.csv",
    rows=CUSTOMERS.rows,
    kind="FILE",
    description="The CRM's vendor fetches it each morning.",
    governance={"expectEvery": "1d"},
)
LEDGER = CompanyTable("s3://finance", "ledger.csv", rows=14, kind="FILE")
BOARD_PACK = CompanyTable(
    "https://sheets.example.com",
    "Board pack",
    kind="SPREADSHEET",
    description="The figures for the monthly board meeting.",
    owner="team:finance",
)
