"""What a run says. Kafka is down throughout, so the spool shows every event."""

import asyncio
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from openlineage.client.event_v2 import OutputDataset
from openlineage.client.facet_v2 import schema_dataset

from streamlineage import Emitter
from tests.support.installation import replayed

TASK, DAG = "0190a000-0000-7000-8000-000000000001", "0190a000-0000-7000-8000-000000000002"


@pytest.fixture
def runs(spooled):
    return lambda: {run["job"]["name"]: run for run in replayed(spooled())["runs"].values()}


def uses(datasets):
    return [(dataset["namespace"], dataset["name"], dataset["row_count"]) for dataset in datasets]


def test_a_run_reports_its_datasets_rows_and_tags(emitter, spooled, runs):
    with emitter.run("load", namespace="etl", dataset_namespace="db://wh", inputs=["a"], tags={"full": True}) as run:
        assert [event["eventType"] for event in spooled()] == ["START"]
        run.read("b", rows=7)
        for rows in 2, 3, -1:
            run.wrote("c", rows=rows)
        run.wrote("empty", rows=0)
        run.tag("day", 5)
    found = runs()["load"]
    assert (found["job"]["namespace"], found["run_id"], found["state"]) == ("etl", run.run_id, "COMPLETE")
    assert uses(found["inputs"]) == [("db://wh", "a", None), ("db://wh", "b", 7)]
    assert uses(found["outputs"]) == [("db://wh", "c", 5), ("db://wh", "empty", 0)]
    assert found["tags"] == [{"key": "day", "value": "5"}, {"key": "full", "value": "true"}]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("orders", ("default", "orders")),
        (("kafka://k:9092", "clicks"), ("kafka://k:9092", "clicks")),
        ("s3://lake/raw/a.csv?X-Amz-Signature=abc", ("s3://lake", "raw/a.csv")),
        ("postgres://me:p/w@db:5432/shop.public.a", ("postgres://db:5432", "shop.public.a")),
        ("abfss://box@acct.dfs.core.windows.net/a", ("abfss://box@acct.dfs.core.windows.net", "a")),
        ("file:///data/a.csv", ("file", "/data/a.csv")),
        (Path("/data/x/../a.csv"), ("file", "/data/a.csv")),
    ],
)
def test_the_ways_to_name_a_dataset(emitter, spooled, given, name):
    emitter.run("load", inputs=[given]).start()
    assert [(dataset["namespace"], dataset["name"]) for dataset in spooled()[0]["inputs"]] == [name]


def test_an_openlineage_dataset_keeps_its_facets(emitter, spooled):
    schema = schema_dataset.SchemaDatasetFacet([schema_dataset.SchemaDatasetFacetFields("id")])
    with emitter.run("load", outputs=[OutputDataset("db://wh", "a", facets={"schema": schema})]) as run:
        run.wrote(("db://wh", "a"), rows=1)
    (dataset,) = replayed(spooled())["datasets"].values()
    assert [column["name"] for column in dataset["columns"]] == ["id"]


class UnprintableError(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("error", "state", "text"),
    [
        (ValueError("bad \udc80 byte"), "FAIL", "ValueError: bad ? byte"),
        (UnprintableError(), "FAIL", "UnprintableError"),
        (KeyboardInterrupt(), "ABORT", "KeyboardInterrupt"),
        (asyncio.CancelledError(), "ABORT", "CancelledError"),
        (SystemExit(), "COMPLETE", None),
        (SystemExit(0), "COMPLETE", None),
        (SystemExit(2), "FAIL", "SystemExit: 2"),
        (SystemExit("no input"), "FAIL", "SystemExit: no input"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_exception_decides_the_outcome_and_passes_unchanged(emitter, runs, error, state, text):
    with pytest.raises(type(error)) as raised, emitter.run("load"):
        raise error
    assert raised.value is error
    assert (runs()["load"]["state"], runs()["load"]["error"]) == (state, text)


def test_no_secret_reaches_the_spool_or_the_log(down, spooled, monkeypatch, caplog):
    monkeypatch.setenv("STREAMLINEAGE_KAFKA_SASL_PASSWORD", "hunter1")
    inputs, tags = [("postgres://me:hunter2@db", "a")], {"api_key": "hunter3", "dsn": "x://me:hunter4@db/a"}
    with suppress(OSError), Emitter(brokers=down).run("load", inputs=inputs, tags=tags):
        raise OSError("hunter1 failed at mysql://me:hunter5@db/shop with password=hunter6")
    assert "failed at mysql://" in json.dumps(spooled())
    assert "hunter" not in json.dumps(spooled()) + caplog.text


def test_the_parent_is_explicit_or_enclosing_or_airflows(emitter, runs, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_PARENT_ID", f"airflow://prod/shop.load/{TASK}")
    monkeypatch.setenv("OPENLINEAGE_ROOT_PARENT_ID", f"airflow://prod/shop/{DAG}")
    with emitter.run("outer") as outer, emitter.run("middle") as middle:
        emitter.run("inner").finish()
        emitter.run("explicit", parent=outer).finish()
        emitter.run("text", parent=f"cron/nightly/{DAG}").finish()
    emitter.run("after").finish()
    for name, value in middle.environment.items():
        monkeypatch.setenv(name, value)
    emitter.run("program").finish()
    assert {name: (run["parent"]["job"]["name"], run["root"]["job"]["name"]) for name, run in runs().items()} == {
        "outer": ("shop.load", "shop"),
        "middle": ("outer", "shop"),
        "inner": ("middle", "shop"),
        "explicit": ("outer", "shop"),
        "text": ("nightly", "nightly"),
        "after": ("shop.load", "shop"),
        "program": ("middle", "shop"),
    }
    assert runs()["outer"]["parent"] == {"run_id": TASK, "job": {"namespace": "airflow://prod", "name": "shop.load"}}


def test_wrong_arguments_are_logged_and_the_rest_is_reported(down, runs, caplog, monkeypatch):
    monkeypatch.setenv("STREAMLINEAGE_SPOOL_BYTES", "plenty")
    emitter = Emitter(brokers=down, kafka=5, wait_seconds="soon")
    with emitter.run("load", inputs="one", outputs=[None, "", "b"], parent="{{ macros }}", tags=["x"]) as run:
        run.wrote("c", rows="many")
    found = runs()["load"]
    assert (found["state"], found["parent"]) == ("COMPLETE", None)
    assert [name for _, name, _ in uses(found["inputs"] + found["outputs"])] == ["one", "b", "c"]
    assert caplog.text.count("lineage: cannot") == 8
    assert "tags are a dictionary" in caplog.text
    assert "rows is a whole number, not a str" in caplog.text


def test_a_namespace_and_its_name_never_become_two_datasets(emitter, runs, caplog):
    with emitter.run("load", inputs=("s3://lake", "s3://pond"), outputs=("db://wh:1", "orders")) as run:
        run.wrote("db://wh:1", "carts")
    assert uses(runs()["load"]["outputs"]) == [("db://wh:1", "orders", None)]
    assert len(runs()["load"]["inputs"]) == 2
    assert "as one pair" in caplog.text


def test_a_notebook_starts_and_finishes_in_different_cells(emitter, spooled):
    run = emitter.run("notebook").start()
    run.start()
    run.finish("gave up")
    run.finish()
    assert [event["eventType"] for event in spooled()] == ["START", "FAIL"]


def test_a_run_that_is_entered_again_is_another_run(emitter, spooled):
    run = emitter.run("load")
    for _ in range(2):
        with run:
            run.wrote("a", rows=4)
    assert [uses(run["outputs"]) for run in replayed(spooled())["runs"].values()] == [[("default", "a", 4)]] * 2


def test_threads_share_a_run(emitter, runs):
    with emitter.run("load") as run, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run.wrote("a", rows=1), range(400)))
    assert uses(runs()["load"]["outputs"]) == [("default", "a", 400)]


def test_a_run_can_be_handed_to_a_process_pool(emitter):
    with emitter.run("load", inputs=["a"]) as run:
        assert pickle.loads(pickle.dumps(run)).environment == run.environment


def test_openlineage_disabled_turns_it_off(down, spooled, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_DISABLED", "True")
    with Emitter(brokers=down).run("load", inputs=["a"]):
        pass
    assert spooled() == []


def test_a_run_takes_the_schedulers_tags_under_its_own(emitter, runs, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE__TAGS__RUN", '{"team": "shop", "tier": "gold"}')
    emitter.run("load", tags={"tier": "silver"}).finish()
    assert runs()["load"]["tags"] == [{"key": "team", "value": "shop"}, {"key": "tier", "value": "silver"}]
