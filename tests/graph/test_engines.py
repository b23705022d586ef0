"""Recordings of real engines against the pipelines that they ran. docs/send/engines/README.md says why they differ."""

import json
from itertools import pairwise

import pytest

from tests.graph.building import graph_from, names, records_of
from tests.support.events import dataset, job_event, retirement
from tests.support.installation import DATA

LATER = "2026-12-25T08:45:00Z"
DBT = """
    raw.orders_v2 main.stg_orders main.paid_orders main.fct_orders
    raw.customers main.stg_customers main.dim_customers
    main.stg_customers main.fct_orders
"""
TRUE_CHAINS = {
    "dbt-artifacts": DBT,
    "dbt-structured-logs": DBT,
    "dbt-two-targets": "raw.orders main.stg_orders \n raw.orders marts.stg_orders",
    "dbt-postgres": "raw.customers marts.stg_customers marts.dim_customers \n raw.countries marts.dim_markets",
    "spark-batch": """
        raw/orders_v2.csv lake/orders_enriched lake/export
        raw/orders_v2.csv lake/sales/current/data
        raw/customers.csv lake/crm/current/data
        raw/customers.csv warehouse/dim_customers warehouse/countries raw.countries
    """,
    "spark-failed": "",
    "spark-streaming": "clicks lake/clicks \n clicks lake/clicks_batched",
    "airflow-shop": """
        raw.orders_v2 staging.orders marts.revenue revenue.csv
        raw.customers staging.customers
        raw.orders archive.orders
        raw.customers archive.customers
        raw.countries archive.countries
    """,
    "airflow-marked-success": "",
}


def recorded(name):
    return [json.loads(line) for line in (DATA / "engines" / f"{name}.jsonl").read_text().splitlines()]


def graph_of(events, **settings):
    return graph_from(records_of(events, **settings))


def short(node):
    return node.name.removeprefix("shop.").removeprefix("/data/")


def steps(graph):
    """Each pair of datasets that one job joins. Both directions must tell the same."""
    datasets = list(graph.datasets())
    down = {(node, each.node) for node in datasets for each in graph.downstream(node, depth=2) if each.depth == 2}
    up = {(each.node, node) for node in datasets for each in graph.upstream(node, depth=2) if each.depth == 2}
    assert down == up
    return {f"{short(source)} {short(target)}" for source, target in down}


def differences(name, graph):
    chains = [line.split() for line in TRUE_CHAINS[name].splitlines()]
    true = {f"{source} {target}" for chain in chains for source, target in pairwise(chain)}
    return {f"+ {step}" for step in steps(graph) - true} | {f"- {step}" for step in true - steps(graph)}


KNOWN = {
    "dbt-artifacts": {"- main.stg_orders main.paid_orders", "+ main.stg_orders main.fct_orders"},
    "dbt-postgres": {"+ raw.countries marts.dim_countries"},
    "spark-streaming": {"- clicks lake/clicks"},
}


@pytest.mark.parametrize("name", TRUE_CHAINS)
def test_only_the_known_differences_remain(name):
    assert differences(name, graph_of(recorded(name))) == KNOWN.get(name, set())


def retiring(namespace, *jobs):
    return [retirement(LATER, namespace=namespace, job=job) for job in jobs]


def declaring(job, source, target):
    return job_event(LATER, job=job, method="manual", inputs=[source], outputs=[target])


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("dbt-postgres", retiring("dbt", "shop.marts.shop.dim_countries")),
    ],
)
def test_retiring_removes_what_has_gone_or_never_was(name, events):
    assert not differences(name, graph_of(recorded(name) + events))


def test_dbt_does_not_say_what_is_hashed():
    results = graph_of(recorded("dbt-artifacts")).downstream("shop.raw.customers", column="email")
    assert {(short(each.node), each.column, each.transformation, each.masked) for each in results if each.column} == {
        ("main.stg_customers", "email", "UNKNOWN", None),
        ("main.dim_customers", "email_hash", "UNKNOWN", None),
        ("main.fct_orders", "email", "UNKNOWN", None),
    }


def test_dbts_structured_logs_have_no_columns():
    results = graph_of(recorded("dbt-structured-logs")).downstream("shop.raw.customers", column="email")
    assert names(results) == ["shop.main.dim_customers", "shop.main.fct_orders", "shop.main.stg_customers"]
    assert all(each.may_be_affected for each in results)


def test_the_next_good_run_replaces_a_failed_one():
    graph = graph_of(recorded("spark-failed") + recorded("spark-batch"))
    assert names(graph.upstream("/data/lake/orders_enriched")) == ["/data/raw/orders_v2.csv"]


def test_sparks_scratch_jobs_can_be_ignored():
    events = recorded("spark-batch")
    graph = graph_of(events)
    assert [each.name[-7:] for each in graph.downstream("/data/raw/orders.csv")] == ["scratch"] * 2
    graph = graph_of(events, names={"ignore_jobs": ["*_scratch"]})
    assert [job.name for job in graph.jobs() if graph.edges_into(job) and not graph.edges_from(job)] == ["shop_etl"]
    assert graph.downstream("/data/raw/orders.csv") == []
    assert not differences("spark-batch", graph)


def test_spark_marks_the_hash_and_columns_follow_the_rename():
    graph = graph_of(recorded("spark-batch"))
    email = graph.downstream("/data/raw/customers.csv", column="email")
    assert {(short(each.node), each.masked) for each in email if each.column and not each.may_be_affected} == {
        ("warehouse/dim_customers", True),
        ("lake/crm/current/data", False),
    }
    assert {(short(each.node), each.column) for each in email if each.column and each.may_be_affected} == {
        ("warehouse/countries", "count"),
        ("raw.countries", "count"),
    }
    country = graph.upstream("shop.raw.countries", column="country")
    assert names(country) == ["/data/raw/customers.csv", "/data/warehouse/countries", "/data/warehouse/dim_customers"]
    assert graph.find("default.countries_tmp") == graph.find("/data/warehouse/countries")


def test_a_declaration_gives_sparks_stream_its_sink():
    events = recorded("spark-streaming")
    topic = graph_of(events).find("clicks")
    events.append(declaring("sink", dataset(topic.name, topic.namespace), dataset("/data/lake/clicks", "file")))
    assert not differences("spark-streaming", graph_of(events))


def test_an_alias_joins_three_engines():
    events = recorded("spark-batch") + recorded("dbt-postgres") + recorded("airflow-shop")
    beyond = {"shop.marts.dim_markets", "shop.archive.countries"}
    alias = {"namespace_aliases": {"postgres://db.example.com:5432": "postgres://db:5432"}}
    assert beyond.isdisjoint(names(graph_of(events).downstream("/data/raw/customers.csv")))
    assert beyond <= set(names(graph_of(events, names=alias).downstream("/data/raw/customers.csv")))
