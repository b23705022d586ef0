"""examples/airflow on a real Airflow, which starts a real Spark and a script. `make e2e-airflow` runs it.

What is expected here is read from the DAG and its programs, and not from any recording.
"""

import gzip
import json
import sys

import pytest

from tests.e2e import spark
from tests.e2e.airflow import NAMESPACE, kafka_transport, running_airflow
from tests.e2e.harbour import run_harbour
from tests.e2e.receiving import Received, as_parent, open_destination, tags
from tests.support.waiting import wait_for
from tests.truth.scoring import faults, load

DAGS = spark.EXAMPLE.parent / "airflow" / "dags"
DAG_RUNS = "/api/v2/dags/shop/dagRuns"
STEPS = {
    "orders.csv > landing/orders.csv",
    "customers.csv > landing/customers.csv",
    "landing/orders.csv > paid_orders",
    "landing/customers.csv > paid_orders",
    "paid_orders > warehouse/revenue",
    "warehouse/revenue > export",
    "export > summary.json",
    "summary.json > summary.json.gz",
}
TASKS = ["shop.compress", "shop.land", "shop.land", "shop.summarise", "shop.transform"]
CHILDREN = {"shop_etl": "shop.transform", "summarise_revenue": "shop.summarise"}
TAGS = {"team": "shop", "tier": "gold"}


@pytest.mark.parametrize("transport", ["kafka", "http"])
def test_three_producers_make_one_graph(lineage, tmp_path, transport):
    lake = tmp_path / "lake"
    run_dag(lineage, open_destination(lineage, transport), lake)
    assert json.loads(gzip.decompress((lake / "summary.json.gz").read_bytes())) == {"countries": 2, "total": 125}

    received = Received(lineage, spark.EXAMPLE / "data", lake)
    assert received.dead_letters == []
    assert received.steps() == STEPS
    assert received.sources("paid_orders", "email_hash")["landing/customers.csv:email"] == "masked"

    [dag] = received.runs_of("shop")
    tasks = [run for run in received.runs if run["parent"] == as_parent(dag)]
    assert sorted(task["job"]["name"] for task in tasks) == TASKS
    for run in dag, *tasks:
        assert (run["state"], bool(run["started_at"])) == ("COMPLETE", True)
        job = received.job(run["job"]["name"])
        assert (job["namespace"], set(tags(job))) == (NAMESPACE, {"team:shop", "tier:gold"})
        assert [owner["name"] for owner in job["owners"]] == ["shop-team"]

    for name, task_name in CHILDREN.items():
        [child], [task] = received.runs_of(name), received.runs_of(task_name)
        assert (child["state"], child["parent"], child["root"]) == ("COMPLETE", as_parent(task), as_parent(dag))
        assert tags(child) == TAGS
        assert received.job(name)["pipeline"] == task["job"]

    [application], [write] = received.runs_of("shop_etl"), received.runs_of("shop_etl.write.lake_export")
    assert (write["parent"], write["root"], tags(write)) == (as_parent(application), as_parent(dag), TAGS)
    assert tags(received.job("shop_etl.write.lake_export")) == TAGS


def test_skips_marks_statements_and_removals_give_the_true_graph(tmp_path):
    assert faults(run_harbour(tmp_path), load("recorded-airflow-harbour")[1], tmp_path) == []


def run_dag(lineage, destination, lake):
    if destination.transport == "kafka":
        transport = kafka_transport(destination.brokers, destination.topic)
    else:
        auth = {"type": "api_key", "apiKey": destination.key}
        transport = {"type": "http", "url": destination.url, "compression": "gzip", "auth": auth}
    variables = spark.spark_environment(destination, lineage.directory / "spark") | {
        "SHOP_LAKE": str(lake),
        "SHOP_PYTHON": sys.executable,
        # The emitter sends to Kafka, whatever the others do.
        "STREAMLINEAGE_BROKERS": destination.brokers,
        "STREAMLINEAGE_PREFIX": lineage.cluster.prefix,
        "STREAMLINEAGE_WAIT_SECONDS": "60",
    }
    home = lineage.directory / "airflow"
    with running_airflow(home, transport, DAGS, **variables) as api:
        api.post(DAG_RUNS, json={"dag_run_id": "one", "logical_date": None}).raise_for_status()

        def reported_end():
            runs = lineage.records("runs").values()
            return [run["state"] for run in runs if run["job"]["name"] == "shop" and run["ended_at"]]

        wait_for(lambda: api.get(f"{DAG_RUNS}/one").json()["end_date"], "the DAG to end", 900)
        task_logs = "".join(log.read_text()[-3000:] for log in sorted(home.glob("logs/dag_id=*/**/*.log")))
        assert wait_for(reported_end, "the DAG's last event", 120) == ["COMPLETE"], task_logs
