import pytest

from streamlineage.reading.naming.names import Names, NameSettings
from tests.reading.sending import records, run_of, send
from tests.support.events import complete, dataset, input_field, parent_run

SPARK = "etl.execute_insert_into_hadoop_fs_relation_command.orders"
REWRITE = {"pattern": r"_(\d{4})\d+$", "replacement": r"_\1"}


def named(record):
    return record["namespace"], record["name"]


def check_dataset(sent, expected, names):
    """In the first generation, which later ones build on. test_stores.py has what they add."""
    names = names | {"generation": 1}
    output = dataset(*sent[::-1], columns={"c": [input_field(sent[1], "c", namespace=sent[0])]})
    replay = send(complete("r", inputs=[dataset(*sent[::-1])], outputs=[output]), names=names)
    [run], [column] = records(replay, "runs"), records(replay, "columns")
    assert [named(d) for d in [*run["inputs"], *run["outputs"], column["dataset"], *column["inputs"]]] == [expected] * 4


def check_job(sent, expected, names):
    ancestor = parent_run("p", sent, "S3A://Jobs/")
    run = run_of(complete("r", job=sent, namespace="S3A://Jobs/", parent=ancestor, root=ancestor), names=names)
    assert [named(part["job"]) for part in (run, run["parent"], run["root"])] == [("S3A://Jobs/", expected)] * 3
    assert run["reported_job"] == sent


@pytest.mark.parametrize(
    ("rule", "sent", "expected"),
    [
        ("spelling", ("S3A://Lake/", "a"), ("s3://lake", "a")),
        ("spelling", ("s3n://lake", "a"), ("s3://lake", "a")),
        ("spelling", ("postgresql://DB:5432/Shop", "A"), ("postgres://db:5432/Shop", "A")),
        ("credentials", ("postgres://u:p@db:5432", "a"), ("postgres://db:5432", "a")),
        ("credentials", ("postgres://u@corp:p/@?x@db:5432", "a"), ("postgres://db:5432", "a")),
        ("credentials", ("mysql://db:3306?user=a@b&password=p", "a"), ("mysql://db:3306", "a")),
        ("credentials", ("sqlserver://db;database=d;password=p", "a"), ("sqlserver://db;database=d", "a")),
        ("credentials", ("web", "https://u:p@host/a"), ("web", "https://host/a")),
        *[
            ("paths", (store, "/items/day=1/hour=2/"), (store, "/items"))
            for store in ["file", "hdfs://node:8020", "dbfs"]
        ],
        *[
            ("paths", (store, "/items/day=1/"), (store, "items"))
            for store in ["s3://b", "gs://b", "abfs://c@a", "abfss://c@a", "wasb://c@a", "wasbs://c@a"]
        ],
        ("snowflake", ("snowflake://acct", "shop.main.items"), ("snowflake://acct", "SHOP.MAIN.ITEMS")),
        ("snowflake", ("snowflake", "items"), ("snowflake", "ITEMS")),
    ],
)
def test_each_default_for_datasets_and_its_switch(rule, sent, expected):
    check_dataset(sent, expected, {})
    check_dataset(sent, sent, {"disable": [rule]})


@pytest.mark.parametrize(
    "name",
    [
        ("BigQuery/", "Shop.Items"),
        ("snowflake://acct", 'shop."Items"'),
        ("kafka://broker:9092", "/a/day=1/"),
        ("s3://lake", "day=1/Items"),
        ("postgres://[::1]:5432", "a"),
    ],
)
def test_names_that_are_kept(name):
    check_dataset(name, name, {})


@pytest.mark.parametrize(
    ("rule", "sent", "expected"),
    [
        ("dbt", "shop.main.orders.build.run", "shop.main.orders"),
        ("spark", "etl.adaptive_spark_plan.orders", "etl.write.orders"),
        ("spark", SPARK, "etl.write.orders"),
        ("dbt", "shop.main.history.build.snapshot", "shop.main.history.snapshot"),
        ("dbt", "a.build.run.b", "a.build.run.b"),
        ("spark", "etl.adaptive_spark_plan", "etl.adaptive_spark_plan"),
    ],
)
def test_each_default_for_jobs_and_its_switch(rule, sent, expected):
    check_job(sent, expected, {})
    check_job(sent, sent, {"disable": [rule]})


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({"namespace_aliases": {"postgresql://Replica/": "postgres://main"}}, ("postgres://main", "Log_20260105")),
        ({"namespace_aliases": {"postgres://replica": "snowflake://a"}}, ("snowflake://a", "LOG_20260105")),
        ({"case": {"postgres://*": "lower"}}, ("postgres://replica", "log_20260105")),
        ({"case": {"mysql://*": "lower", "*": "upper"}}, ("postgres://replica", "LOG_20260105")),
        ({"dataset_rewrites": [REWRITE]}, ("postgres://replica", "Log_2026")),
        ({"dataset_rewrites": [REWRITE | {"namespace": "s3://*"}]}, ("postgres://replica", "Log_20260105")),
        ({"job_rewrites": [REWRITE]}, ("postgres://replica", "Log_20260105")),
    ],
)
def test_settings_for_datasets(names, expected):
    check_dataset(("postgres://REPLICA", "Log_20260105"), expected, names)


def test_job_rewrites():
    check_job("load_20260105", "load_2026", {"job_rewrites": [REWRITE]})


@pytest.mark.parametrize("pattern", ["tmp_*", "db://wh/tmp_?"])
def test_ignored_datasets(pattern):
    output = dataset("b", columns={"c": [input_field("tmp_1", "c"), input_field("a", "c")]})
    event = complete("r", inputs=["a", "tmp_1"], outputs=[output, "tmp_2"])
    replay = send(event, names={"ignore_datasets": [pattern]})
    [run], [column] = records(replay, "runs"), records(replay, "columns")
    assert [d["name"] for d in run["inputs"] + run["outputs"] + column["inputs"]] == ["a", "b", "a"]


def test_ignored_jobs():
    events = complete("p", job="probe", inputs=["a"]), complete("r", parent=parent_run("p", "probe"))
    replay = send(*events, names={"ignore_jobs": ["pro*"]})
    assert replay.outcomes == {"ignored": 1, "accepted": 1}
    assert [run["parent"] for run in records(replay, "runs")] == [{"run_id": "p", "job": None}]


def test_the_generation_is_no_part_of_the_settings_that_are_digested():
    first = NameSettings(disable=("dbt",)).at_generation(1)
    assert Names(first).generation == 1
    assert Names(NameSettings()).generation == 2
    assert first.model_dump_json(exclude_defaults=True) == '{"disable":["dbt"]}'
