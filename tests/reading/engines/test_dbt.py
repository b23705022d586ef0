"""dbt's corrections. tests/truth checks the recordings' paths; this checks the rest."""

import json

import pytest

from tests.graph.building import graph_from, names, records_of
from tests.rules.folding import Graph, fold
from tests.support.events import complete, dataset, job_event
from tests.truth.scoring import load

PRODUCER = "https://github.com/OpenLineage/OpenLineage/tree/1.54.0/integration/dbt"
PROD, DEV = "postgres://prod:5432", "postgres://dev:5432"


def recorded(*cases):
    return [event for name in cases for event in load(f"recorded-dbt-{name}")[0]]


def jobs(graph):
    return {job["name"] for job in graph.records("jobs").values()}


def model(time, server, source, **facets):
    return complete(
        f"r{time}",
        time,
        job="model.shop.orders",
        producer=PRODUCER,
        inputs=[dataset(f"shop.raw.{source}", server)],
        outputs=[dataset("shop.main.orders", server)],
        job_facets={"dbt_node": {"unique_id": "model.shop.orders", "database": "shop", "schema": "main"}} | facets,
    )


def test_every_mode_and_command_gives_one_job_and_statements_give_none():
    graph = Graph(recorded("artifacts", "structured-logs"))
    assert {name for name in jobs(graph) if "test" not in name} == {
        "dbt-run-shop",
        *(f"shop.main.shop.{name}" for name in ("stg_orders", "stg_customers", "dim_customers", "fct_orders")),
        "shop.main.shop.paid_orders",
    }
    assert not [run for run in graph.records("runs").values() if ".sql." in run["reported_job"]]


@pytest.mark.parametrize("settings", [{"names": {"generation": 1}}, {"corrections_off": ["dbt"]}])
def test_an_older_graph_and_the_switch_keep_the_jobs_as_sent(settings):
    events = recorded("two-targets")
    assert jobs(Graph(events, **settings)) == {event["job"]["name"] for event in events}


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"disable": ["dbt"]}, {"model.shop.orders"}),
        ({"ignore_jobs": ["model.shop.*"]}, set()),
        ({"job_rewrites": [{"pattern": r"^model\.", "replacement": ""}]}, {"shop.orders"}),
    ],
)
def test_rules_for_the_names_as_sent_go_on_working(rules, expected):
    assert jobs(Graph([model(1, PROD, "a")], names=rules)) == expected


@pytest.mark.parametrize("node", [None, "text", {"database": []}])
def test_without_a_usable_node_facet_the_table_tells_the_target(node):
    assert jobs(Graph([model(1, PROD, "a", dbt_node=node)])) == {"shop.main.shop.orders"}


def test_targets_that_differ_only_in_their_server_neither_replace_nor_feed_each_other():
    about = {"inputs": [dataset("shop.raw.b", PROD)], "outputs": [dataset("shop.main.orders", PROD)]}
    declared = job_event(0, job="shop.main.shop.orders", method="manifest", **about)
    events = [model(1, PROD, "a"), model(2, DEV, "c"), model(3, PROD, "b"), model(4, DEV, "d")]
    assert sorted(fold(*events).edges("read")) == ["shop.raw.b", "shop.raw.d"]
    graph = graph_from(records_of([*events, declared]))
    assert names(graph.upstream(f"{PROD}/shop.main.orders")) == ["shop.raw.b"]
    assert names(graph.upstream(f"{DEV}/shop.main.orders")) == ["shop.raw.d"]


def test_columns_are_traced_through_ephemeral_models():
    graph = graph_from(records_of(recorded("orchard")))
    reached = graph.downstream("orchard.raw.picks_2026", column="picker")
    assert {(each.name, each.column, each.masked) for each in reached if each.column} == {
        ("orchard.prod_marts.harvests", "who", True),
        ("orchard.prod.report", "who", True),
    }
    assert Graph(recorded("orchard")).columns()["orchard.prod.report.rain"] == ["orchard.raw.weather.rain"]


def test_what_follows_a_failure_is_skipped_and_its_tests_have_not_failed():
    graph = Graph(recorded("orchard"))
    runs = graph.records("runs").values()
    skipped = {run["reported_job"].split(".")[2] for run in runs if run["outcome"] == "skipped"}
    assert skipped == {"good", "report", "no_losses", "unique_harvests_id"}
    checks = [check for each in graph.records("datasets").values() for check in each["checks"]]
    assert [(check["column"], check["severity"]) for check in checks if not check["success"]] == [("planted", "warn")]
    assert len(checks) == 5


def test_an_exposure_gathers_its_tables_until_a_harvest_lists_them_all():
    events = [event for event in recorded("orchard") if '"orchard.dev' not in json.dumps(event)]
    board = "exposure.orchard.board"

    def read(*more):
        return names(graph_from(records_of([*events, *more])).upstream(board, depth=1))

    assert read() == ["orchard.prod.report", "orchard.prod.weights", "orchard.raw.trees"]
    assert {job["name"]: job["type"] for job in Graph(events).records("jobs").values()}[board] == "DASHBOARD"
    last = max(event["eventTime"] for event in events)
    assert read(job_event(last, job=board, namespace="dbt", method="manifest", inputs=["only"])) == ["only"]


def test_sql_that_cannot_be_read_is_a_gap_and_costs_no_edge():
    graph = Graph([model(1, PROD, "a", sql={"query": "def model(dbt, session):\n    return dbt.ref('seed')"})])
    [job] = graph.records("jobs").values()
    assert "seeds" in job["gaps"][0]
    assert list(graph.edges("read")) == ["shop.raw.a"]
