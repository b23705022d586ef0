"""examples/spark on a real Spark, Kafka and worker. `make e2e-spark` runs it.

What is expected here is read from shop.py and its data, and not from any recording.
"""

import subprocess
from pathlib import Path

import pytest

from tests.e2e.receiving import Received, as_parent, open_destination, tags
from tests.e2e.spark import EXAMPLE, spark_environment

STEPS = {
    "orders.csv > paid_orders",
    "customers.csv > paid_orders",
    "paid_orders > warehouse/revenue",
    "warehouse/revenue > export",
}
JOIN_AND_FILTER = dict.fromkeys(["orders.csv:customer_id", "customers.csv:id", "orders.csv:status"], "INDIRECT")
SOURCES = {
    ("paid_orders", "order_id"): {"orders.csv:id": "DIRECT"},
    ("paid_orders", "email_hash"): {"customers.csv:email": "masked"},
    ("paid_orders", "country"): {"customers.csv:country": "DIRECT"},
    ("paid_orders", "amount"): {"orders.csv:amount": "DIRECT"},
    ("export", "country"): dict.fromkeys(
        ["warehouse/revenue:country", "paid_orders:country", "customers.csv:country"], "DIRECT"
    ),
    ("export", "total"): dict.fromkeys(["warehouse/revenue:total", "paid_orders:amount", "orders.csv:amount"], "DIRECT")
    | dict.fromkeys(["paid_orders:country", "customers.csv:country"], "INDIRECT"),
}
ROWS = {"paid_orders": 3, "warehouse/revenue_tmp": 2, "export": 2}


# Only a second run has a table to drop before the rename. That does not depend on the transport.
@pytest.mark.parametrize(("transport", "times"), [("kafka", 2), ("http", 1)])
def test_the_graph_is_what_the_pipeline_does(lineage, tmp_path, transport, times):
    environment = spark_environment(open_destination(lineage, transport), tmp_path / "conf")
    lake = tmp_path / "lake"
    tagging = ["--conf", "spark.openlineage.run.tags=trigger:test", "--conf", "spark.openlineage.job.tags=team:shop"]
    for time in range(1, times + 1):
        with (tmp_path / f"spark-{time}.log").open("w") as log:
            command = ["spark-submit", *tagging, EXAMPLE / "shop.py", EXAMPLE / "data", lake]
            subprocess.run(command, env=environment, cwd=tmp_path, stdout=log, stderr=log, timeout=600, check=True)
        [export] = (lake / "export").glob("*.csv")
        assert sorted(export.read_text().split()) == ["DE,100", "FR,25", "country,total"]

        received = Received(lineage, EXAMPLE / "data", lake)
        assert received.dead_letters == []
        assert received.steps() == STEPS
        assert not received.graph.is_dropped(received.dataset("warehouse/revenue"))
        for column, sources in SOURCES.items():
            assert received.sources(*column) == sources | JOIN_AND_FILTER, column
        check_runs(received, applications=time)


def test_failures_actions_and_streams_need_no_setting(lineage, tmp_path):
    environment = spark_environment(open_destination(lineage, "kafka"), tmp_path / "conf")
    with (tmp_path / "spark.log").open("w") as log:
        command = ["spark-submit", Path(__file__).with_name("spark_troubles.py"), EXAMPLE / "data", tmp_path / "lake"]
        subprocess.run(command, env=environment, cwd=tmp_path, stdout=log, stderr=log, timeout=600, check=True)

    received = Received(lineage, EXAMPLE / "data", tmp_path / "lake")
    assert received.dead_letters == []
    assert received.steps() == {"clicks > visits"}
    assert "statuses" not in {received.short(node.name) for node in received.graph.datasets()}
    assert [each.name for each in received.graph.downstream(received.dataset("customers.csv"))] == ["troubles"]
    outcomes = sorted((run["job"]["name"].rpartition("_")[2], run["outcome"]) for run in received.runs)
    assert outcomes == [*[("statuses", "failed")] * 2, ("troubles", "succeeded"), ("visits", "succeeded")]


def check_runs(received, applications):
    parents = [as_parent(run) for run in received.runs_of("shop_etl") if run["state"] == "COMPLETE"]
    assert len(parents) == applications
    for parent in parents:
        writes = [run for run in received.runs if run["parent"] == parent and run["outputs"]]
        outputs = [output for run in writes for output in run["outputs"] if output["row_count"] is not None]
        assert {received.short(output["name"]): output["row_count"] for output in outputs} == ROWS
        for run in writes:
            assert (run["state"], tags(run)) == ("COMPLETE", {"trigger": "test"})
            job = received.job(run["job"]["name"])
            assert (job["pipeline"], tags(job)) == ({"namespace": "spark", "name": "shop_etl"}, {"team": "shop"})
