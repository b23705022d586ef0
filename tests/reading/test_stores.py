"""For each store, the spellings that are one dataset and the look-alikes that are not."""

import pytest

from streamlineage.access.config import Role
from streamlineage.access.grants import Level, grants_of
from streamlineage.notify.config import Rule, addressees
from streamlineage.reading.naming.names import Names, NameSettings

GLUE = "arn:aws:glue:eu-west-1:111111111111"
LAKE = "abfss://gold@acme.dfs.core.windows.net"
FABRIC = "abc-def.datawarehouse.fabric.microsoft.com"
UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"

NAMESPACES = {
    "postgres://db:5432": ["postgres://db", "jdbc:postgresql://DB", "postgresql+psycopg2://db.:5432"],
    "postgres://[::1]:5432": ["postgres://[::1]"],
    "postgres://a:5432,b:5432": ["postgres://b,a:5432"],
    "mysql://db:3306": ["mysql://db", "mariadb://db:3306"],
    "mssql://db:1433": ["sqlserver://db", "mssql://db,1433", "jdbc:sqlserver://tcp:db:1433"],
    "mssql://db/sales": ["sqlserver://db\\SALES"],
    "sqlserver://w.sql.azuresynapse.net:1433": ["mssql://w.sql.azuresynapse.net"],
    f"fabric-warehouse://{FABRIC}": [
        "fabric-warehouse://ABC-DEF.z8b.datawarehouse.fabric.microsoft.com,1433",
        f"sqlserver://{FABRIC}:1433",
    ],
    "redshift://dw.eu-west-1:5439": ["redshift://dw.eu-west-1", "postgres://dw.c1.eu-west-1.redshift.amazonaws.com"],
    "snowflake://xy1.us-east-1.aws": [
        "snowflake://xy1.us-east-1",
        "snowflake://XY1.us-east-1.snowflakecomputing.com:443",
    ],
    "unitycatalog://ws": ["unitycatalog://ws:443", "databricks://ws"],
    "awsathena://athena.eu-west-1.amazonaws.com": ["awsathena://athena.eu-west-1.amazonaws.com:443"],
    "azurecosmos://c.documents.azure.com/dbs/Shop": ["azurecosmos://c.documents.azure.com:443/dbs/Shop"],
    "azurekusto://k.kusto.windows.net": ["azurekusto://k.kusto.windows.net:443"],
    "kafka://a:9092,b:9092": ["kafka://b:9092, a", "kafka://SASL_SSL://b:9092,SASL_SSL://A:9092", "kafka://b;a;b"],
    LAKE: ["abfs://gold@acme.dfs.core.windows.net", "wasbs://gold@acme.blob.core.windows.net"],
    "gs://lake": ["gcs://lake"],
    "bigquery": ["bigquery://"],
    "file": ["file://", "file://localhost"],
    "file:/data/warehouse": ["file:///data/warehouse"],
    "box://h:443/12": ["box://h/12"],
    "filenet://h:443/R": ["filenet://h/R"],
    "mssharepoint://h:443/Site": ["mssharepoint://h/Site"],
    "spanner://project:instance": [],
    "mongodb+srv://cluster": [],
    "inmemory://": [],
    **{
        f"{scheme}://h:{port}": [f"{scheme}://h"]
        for scheme, port in [
            *[("oracle", 1521), ("db2", 50000), ("teradata", 1025), ("cassandra", 9042), ("crate", 5432)],
            *[("oceanbase", 2881), ("milvus", 19530), ("hive", 9083), ("hdfs", 8020), ("trino", 8080)],
            *[("presto", 8080), ("clickhouse", 8123)],
        ]
    },
}
NAMES = {
    ("postgres://db:5432", "shop.hr.Pay"): ['"shop"."hr"."Pay"'],
    ("trino://q:8080", r"lake.a\.b.t"): ['Lake."a.b".T'],
    ("mysql://db:3306", "hr.pay"): ["`hr`.`pay`", "shop.hr.pay"],
    ("clickhouse://ch:8123", "mart.trips"): ["default.mart.trips"],
    ("mssql://db:1433", "shop.dbo.pay day"): ["[Shop].[dbo].[Pay Day]"],
    ("oracle://db:1521", "ORCL.HR.PAY"): ["orcl.hr.pay", 'orcl."HR"."PAY"'],
    ("snowflake://acme-prod", "DW.HR.PAY"): ['"DW"."HR"."PAY"', 'dw."HR".pay'],
    ("snowflake://acme-prod", 'DW.HR."pay"'): ['"DW".hr."pay"'],
    ("hive://h:9083", "hr.pay"): ["`HR`.Pay"],
    (GLUE, "table/hr/pay"): ["hr.pay", "HR.Pay", "AwsDataCatalog.hr.pay"],
    ("bigquery", "p.hr.Pay"): ["`p.hr.Pay`", "p:hr.Pay", "p.hr.Pay$20261220", "projects/p/datasets/hr/tables/Pay"],
    ("bigquery", "example.com:p.hr.pay"): ["example.com:p:hr.pay@1700000000000"],
    ("pubsub", "topic:token-shop:clicks"): ["projects/token-shop/topics/clicks"],
    ("hdfs://h:8020", "/hr/pay"): ["hr/pay", "hdfs://h/hr/pay", "/hr/pay/000000_0"],
    ("file", "/hr/pay"): ["file:/hr/pay", "/hr/pay/2026-12-19"],
    ("s3://lake", "trips"): [
        *["s3a://lake/trips", "trips/*", "trips/**/*.csv.gz", "trips/dt=1/*.parquet", "trips/part-*", "trips/dt=*"],
        *["trips/2026/12/19", "trips/2026/12/19/07/", "trips/2026/12", "trips/2026/*/*", "trips/2026/12/{01,02}"],
        *["trips/20261219", "trips/2026-12-19T07:00:00Z", "trips/2026-12-*", "trips/2026-12-19.csv"],
        *[f"trips/part-00000-{UUID}-c000.snappy.parquet", "trips/part-r-00001", "trips/dt=1/data.parquet"],
        *["trips/_SUCCESS", "trips/_delta_log/00001.json", "trips/city=oslo/2026/12/19/part-0.parquet"],
    ],
    ("s3://lake", "in/{date}/pay.csv"): ["in/2026/12/19/pay.csv", "in/2026-12-20/pay.csv", "in/dt=20261221/pay.csv"],
}
SENT = [((other, "t"), usual) for usual, others in NAMESPACES.items() for other in others]
SPELLINGS = [((usual[0], other), usual) for usual, others in NAMES.items() for other in others]


def named(*sent, **settings):
    return Names(NameSettings(**settings)).dataset(sent)


def level(name, **grants):
    return grants_of(Role(**grants), NameSettings()).level("dataset", *name)


def test_the_spellings_of_a_namespace_are_one():
    assert [named(*sent)[0] for sent, _ in SENT] == [usual for _, usual in SENT]
    assert [named(usual, "t")[0] for usual in NAMESPACES] == list(NAMESPACES)


def test_the_spellings_of_a_name_are_one():
    assert [named(*sent) for sent, _ in SPELLINGS] == [usual for _, usual in SPELLINGS]
    assert [named(*usual) for usual in NAMES] == list(NAMES)


def test_look_alikes_are_left_as_they_are():
    paths = [
        *["models/1001", "models/2025", "models/2025/v1", "2026-12-19", "2026/12/19", "ref/parts.csv", "ids/20269999"],
        *["ref/part-1001.pdf", "in/orders_*.csv", "in/orders_2026-12-19.csv", "env=dev/pay", "logs/*/errors"],
        *["dt=1/orders.csv", "ref/data.csv", f"tables/{UUID}", "token=eth/prices", "password_resets", "Trips"],
    ]
    names = [
        *(("s3://lake", path) for path in paths),
        ("postgres://db:5433", "one.public.Pay"),
        ("oracle://db:1521", "ORCL.HR.PAY$1"),
        ("bigquery", "p.d.riders_20261220"),
        ("kafka://k:9092", "Clicks.2026-12-19"),
        ("mssharepoint://h:443/Site", "minutes/2026-12-19"),
        ("redshift://default.111111111111.eu-west-1.redshift-serverless.amazonaws.com:5439", "dev.hr.pay"),
        ("db://wh", '"Pay"/2026/12/19'),
        ("file", "relative/pay"),
        ("arn:aws:secretsmanager:eu-west-1:1", "secret:prod"),
    ]
    assert [named(*name) for name in names] == names


def test_the_first_generation_and_the_switches_leave_the_newer_rules_out():
    for rule, sent in [
        ("hosts", ("abfs://c@a", "t")),
        ("tables", (GLUE, "HR.pay")),
        ("snowflake", ("snowflake://a", '"T"')),
        ("parts", ("s3://lake", "trips/2026/12/19")),
    ]:
        assert named(*sent, disable=[rule]) == named(*sent, generation=1) == sent != named(*sent)


@pytest.mark.parametrize("generation", [1, 2])
def test_secrets_pasted_into_a_name_are_removed(generation):
    for sent in [
        ("db://wh", '"user":"demo","password":"hush"}.main.b'),
        ("db://wh", "{'user': 'demo', 'api_key': 'hush hush'}.main.b"),
        ("db://wh", '{\\"password\\":\\"hush\\"}.main.b'),
        ("db://wh", "{user=demo, password=hush}.main.b"),
        ("db://wh", "Server=h;PWD={hu;hush};db=main.b"),
        ("web", "https://h/a?sig=hush&X-Amz-Security-Token=hush&file=main.b"),
        ("jdbc:oracle:thin:demo/hush@h:1521", "main.b"),
        ("teradata://h/user=demo,password=hush", "main.b"),
        ("host=h password=hush", "main.b"),
    ]:
        name = named(*sent, generation=generation)
        assert "hush" not in "".join(name).lower()
        assert name[1].lower().endswith("main.b")
        assert named(*name, generation=generation) == name


def test_a_pattern_for_any_spelling_meets_the_usual_name():
    for sent, _ in [*SENT, *SPELLINGS]:
        before, name = "/".join(named(*sent, generation=1)), named(*sent)
        pattern = before.replace("[", "[[]")
        assert level(name, details="*", hide=pattern) is Level.NOTHING, pattern
        if "[" not in before and "://" not in sent[1] and not sent[1].startswith("file:"):
            assert level(name, details=pattern) is Level.DETAILS, pattern
            assert addressees([Rule(on="edge.added", to="hook", names=pattern)], "edge.added", [name]), pattern
            assert named(*name, ignore_datasets=[pattern]) is None, pattern
        assert level(("kafka://other:9092", "clicks"), details="*", hide=pattern) is Level.DETAILS


@pytest.mark.parametrize(
    ("pattern", "namespace", "sent"),
    [
        ("hr.*", GLUE, "hr.pay"),
        ("hr.*", GLUE, "table/hr/pay"),
        ("table/hr/*", GLUE, "hr.pay"),
        ("abfs://*", "abfs://c@a", "pay"),
        ("*.blob.core.windows.net", "wasbs://c@a.blob.core.windows.net", "pay"),
        ("sqlserver*", "sqlserver://db", "hr.pay"),
        ("*db/hr.*", "postgres://db", "hr.pay"),
        ("mysql://db", "mysql://db:3306", "hr.pay"),
        ("kafka://k2*", "kafka://k2:9092,k1:9092", "pay"),
        ('*"HR"*', "snowflake://a", '"DW"."HR"."PAY"'),
        ("*.hr.*", "clickhouse://ch", "default.hr.pay"),
        ("p:hr.*", "bigquery", "p:hr.pay"),
        ("p.hr.pay$*", "bigquery", "p.hr.pay$2026"),
        ("s3://lake/hr/2026/*", "s3://lake", "hr/2026/12/19"),
        ("hr/2026*", "s3://lake", "hr/2026-12-19/pay.csv"),
        ("hr/*.csv", "s3://lake", "hr/part-00000.csv"),
    ],
)
@pytest.mark.parametrize("generation", [1, 2])
def test_a_denial_hides_a_dataset_before_a_rebuild_and_after(pattern, namespace, sent, generation):
    assert level(named(namespace, sent, generation=generation), details="*", hide=pattern) is Level.NOTHING


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("*sql*", ("postgres://db:5432", "hr.pay")),
        ("postgres://db/*", ("postgres://db:5433", "hr.pay")),
        ("shop.*.*", ("mysql://db:3306", "hr.pay")),
        ("mysql://db/shop.*.*", ("mysql://db:3306", "hr.pay")),
        ("s3://lake/in/2026-12-19/pay.csv", ("s3://lake", "in/secret/pay.csv")),
        ("*/*.csv", ("s3://lake", "/")),
    ],
)
def test_a_pattern_does_not_spread_to_other_datasets(pattern, name):
    assert level(name, details=pattern) is Level.NOTHING
    assert level(name, details="*", hide=pattern) is Level.DETAILS


@pytest.mark.parametrize("written", ["postgres://db", "postgres://db:5432"])
@pytest.mark.parametrize("sent", ["postgres://db", "postgres://db:5432"])
def test_a_setting_for_one_spelling_of_a_namespace_holds_for_all(written, sent):
    assert named(sent, "T", namespace_aliases={written: "postgres://main"}) == ("postgres://main:5432", "T")
    assert named(sent, "T", case={written: "lower"})[1] == "t"
    assert named(sent, "T", dataset_rewrites=[{"namespace": written, "pattern": "T", "replacement": "U"}])[1] == "U"


def test_an_alias_that_gives_a_host_another_port_leaves_the_default_port_alone():
    aliases = {"postgres://db": "postgres://db:6543"}
    assert named("postgres://db", "t", namespace_aliases=aliases)[0] == "postgres://db:6543"
    assert named("postgres://db:5432", "t", namespace_aliases=aliases)[0] == "postgres://db:5432"


def test_a_rewrite_still_sees_what_the_newer_rules_would_remove():
    rewrites = [{"pattern": r"^logs/(\d{4})/.*", "replacement": r"logs_\1"}]
    assert named("s3://lake", "logs/2026/12/19", dataset_rewrites=rewrites)[1] == "logs_2026"


def test_a_rewrite_moves_a_dataset_to_another_namespace_and_its_rules():
    rewrites = [
        {"namespace": "dbfs", "pattern": r"^/mnt/(\w+)", "replacement": "", "new_namespace": r"s3a://\1"},
        {"namespace": "trino://*", "pattern": r"^lake\.", "replacement": "", "new_namespace": GLUE},
    ]
    assert named("dbfs", "/mnt/lake/trips/dt=1", dataset_rewrites=rewrites) == ("s3://lake", "trips")
    assert named("trino://q", "Lake.hr.pay", dataset_rewrites=rewrites) == (GLUE, "table/hr/pay")
    assert named("trino://q", "pg.hr.pay", dataset_rewrites=rewrites) == ("trino://q:8080", "pg.hr.pay")
    for pattern in "lake.hr.*", "trino://q/lake.hr.*":
        grants = grants_of(Role(details="*", hide=pattern), NameSettings(dataset_rewrites=rewrites))
        assert grants.level("dataset", GLUE, "table/hr/pay") is Level.NOTHING
    with pytest.raises(ValueError, match="a job keeps its namespace"):
        NameSettings(job_rewrites=rewrites)


def test_what_looks_temporary():
    paths = ["tmp-001", "a/tmp/b", "a/_temporary/0", "a/.spark-staging-1", f"stage/{UUID}", "a/.hive-staging_1"]
    tables = ["dw.tmp.pay", "dw.hr.tmp_pay", "dw.hr.pay_tmp", "dw.hr.pay__dbt_tmp", "#pay"]
    temporary = [*(("gs://b", path) for path in paths), *(("mssql://db", name) for name in tables), ("file", "/tmp/a")]
    lasting = [
        *(("gs://b", path) for path in ["templates", "temperature/1", "staging/pay", f"tables/{UUID}", "attempts"]),
        *(("mssql://db", name) for name in ["dw.staging.pay", "dw.hr.temperature", "dw.hr.stg_pay"]),
        ("file", "/tmp/warehouse/pay"),
        ("kafka://k:9092", "tmp"),
    ]
    assert list(filter(Names(NameSettings()).is_temporary, temporary + lasting)) == temporary
