"""Airflow's corrections. tests/truth checks the recordings' paths; this checks the rest."""

import pytest

from streamlineage.rules import limits
from tests.graph.building import graph_from, records_of
from tests.rules.folding import Graph, fold
from tests.support.events import complete, dataset, fail, parent_run, start
from tests.truth.scoring import load

PRODUCER = "https://github.com/apache/airflow/tree/providers-openlineage/2.20.3"
DB = "postgres://db:5432"


def task(make, run_id, time, name="load", *, dag_run="d1", sql=None, instance=None, **more):
    facets = {"airflow": {"taskInstance": instance or {}}}
    common = {"job_type": "TASK", "producer": PRODUCER, "job_facets": sql and {"sql": {"query": sql}}}
    return make(run_id, time, job=f"dag.{name}", parent=parent_run(dag_run, "dag"), run_facets=facets, **common, **more)


def dag_end(run_id, time, **states):
    facets = {"airflowState": {"tasksState": states}}
    return complete(run_id, time, job="dag", job_type="DAG", producer=PRODUCER, run_facets=facets)


def dag_start(run_id, time, tasks):
    return start(run_id, time, job="dag", job_type="DAG", producer=PRODUCER, job_facets={"airflow": {"tasks": tasks}})


def tables(names):
    return [dataset(f"w.s.{name}", DB) for name in names.split()]


def feeds(graph):
    reads = graph.edges("read")
    return {
        name.removeprefix("w.s."): " ".join(
            sorted(each.removeprefix("w.s.") for each in (reads if fed is None else [one["name"] for one in fed]))
        )
        for name, fed in graph.observed("write", "fed_by").items()
    }


def recorded(name, **settings):
    return Graph(load(f"recorded-airflow-{name}")[0], **settings)


def jobs(graph):
    return {job["name"]: job for job in graph.records("jobs").values()}


def test_each_statements_columns_reach_its_own_output():
    graph = graph_from(records_of(load("recorded-airflow-shop")[0]))
    sources = graph.upstream("shop.staging.orders", column="id")
    assert [(each.name, each.column) for each in sources if each.column] == [("shop.raw.orders_v2", "id")]
    [email] = [each for each in graph.upstream("shop.staging.customers", column="email_hash") if each.column]
    assert (email.name, email.column, email.masked) == ("shop.raw.customers", "email", True)


def test_columns_go_by_position_and_through_temporary_tables_and_none_is_invented():
    columns = recorded("harbour").columns()
    assert columns["postgres.dock.ships.name"] == ["postgres.raw.ships.name"]
    assert columns["postgres.dock.fleet.id"] == ["postgres.dock.ships.id"]
    assert columns["postgres.dock.crews.name"] == ["postgres.raw.crews.name"]
    assert {name.rpartition(".")[2] for name in columns} == {"id", "name", "*"}
    assert "nope" not in str([recorded("marked-success").records(topic) for topic in ("columns", "datasets")])


def test_outcomes_say_what_became_of_skipped_and_marked_tasks():
    runs = recorded("harbour").records("runs").values()
    assert {run["state"] for run in runs} == {"COMPLETE"}
    assert sorted((run["job"]["name"], run["outcome"]) for run in runs if run["outcome"] != "succeeded") == [
        ("harbour.moody", "skipped"),
        ("harbour.night.broken", "failed"),
        ("harbour.night.stuck", "moved_nothing"),
    ]


def test_a_removed_task_is_retired_and_a_mapped_one_with_outlets_has_a_gap():
    found = jobs(recorded("harbour"))
    assert [name for name, job in found.items() if job["retired"]] == ["harbour.old"]
    assert [name for name, job in found.items() if job["gaps"]] == ["harbour.each"]


@pytest.mark.parametrize(
    ("settings", "queries"), [({}, 0), ({"names": {"generation": 1}}, 3), ({"corrections_off": ["airflow"]}, 3)]
)
def test_queries_are_jobs_only_where_they_were_before(settings, queries):
    assert sum(".query." in name for name in jobs(recorded("harbour", **settings))) == queries


def test_one_state_does_not_speak_for_a_mapped_tasks_instances():
    copied = task(complete, "t1", 1, inputs=tables("a"), outputs=tables("b"), instance={"map_index": 0})
    assert feeds(fold(copied, dag_end("d1", 2, load="skipped"))) == {"b": "a"}


def test_a_task_that_succeeded_and_is_marked_again_keeps_its_edges():
    by_hand = {"job": "dag.load", "job_type": "TASK", "producer": PRODUCER}
    ran = task(complete, "t1", 1, inputs=tables("a"), outputs=tables("b"))
    assert feeds(fold(ran, fail("t1", 2, **by_hand), complete("t1", 3, **by_hand))) == {"b": "a"}


def test_a_bare_end_means_nothing_where_the_airflow_facet_is_switched_off():
    plain = {"job": "dag.load", "job_type": "TASK", "producer": PRODUCER}
    graph = fold(start("t1", 1, inputs=tables("a"), outputs=tables("b"), **plain), complete("t1", 2, **plain))
    assert feeds(graph) == {"b": "a"}


@pytest.mark.parametrize("tasks", [{}, ["load"], None])
def test_a_list_of_tasks_that_is_empty_or_malformed_removes_nothing(tasks):
    ran = task(complete, "t1", 1, inputs=tables("a"), outputs=tables("b"))
    assert feeds(fold(ran, dag_start("d2", 2, tasks))) == {"b": "a"}
    assert feeds(fold(ran, dag_start("d2", 2, {"other": {}}))) == {}


@pytest.mark.parametrize(
    ("sql", "inputs", "outputs", "expected"),
    [
        (
            "create temp table t as select * from s.a; insert into s.b select * from t",
            "a t",
            "b t",
            {"b": "a"},
        ),
        (
            "create table s.t as select * from s.a; insert into s.b select * from s.t; drop table s.t",
            "a t",
            "b t",
            {"b": "a"},
        ),
        ("insert into s.b select * from s.a; insert into s.d values (1)", "a", "b d", {"b": "a", "d": ""}),
        ("insert into s.b select * from s.a join s.materialised using (id)", "a", "b", {"b": "a materialised"}),
        ("select * from s.a join s.c using (id)", "a c", "exported", {"exported": "a c"}),
        ("insert into s.b select * from s.a; not sql at all", "a c", "b d", {"b": "a c", "d": "a c"}),
    ],
)
def test_statements_pair_a_tasks_tables(sql, inputs, outputs, expected):
    found = feeds(Graph([task(complete, "t1", 1, sql=sql, inputs=tables(inputs), outputs=tables(outputs))]))
    assert found == expected


@pytest.mark.parametrize(
    ("producer", "child", "job_type"),
    [
        (PRODUCER, "dag.load.query.", "QUERY"),
        ("https://example.com/scheduler", "dag.load.query.", "QUERY"),
        ("https://example.com/scheduler", "dag.load.statement_", None),
        ("https://example.com/integration/spark", "etl.write.t", "SQL_JOB"),
        ("https://example.com/integration/dbt", "w.s.shop.t", "MODEL"),
    ],
)
def test_children_pair_the_datasets_that_their_parent_repeats(producer, child, job_type):
    def query(number, source, target):
        about = {"job": f"{child}{number}", "parent": parent_run("t1", "dag.load"), "job_type": job_type}
        return complete(f"q{number}", number, inputs=tables(source), outputs=tables(target), producer=producer, **about)

    whole = task(complete, "t1", 3, inputs=tables("a c"), outputs=tables("b d"))
    edges = fold(query(1, "a", "b"), query(2, "c", "d"), whole).records("edges").values()
    fed = {edge["target"]["name"]: edge["observed"]["fed_by"] for edge in edges if edge["source"]["name"] == "dag.load"}
    assert {name: [each["name"] for each in reads] for name, reads in fed.items()} == {
        "w.s.b": ["w.s.a"],
        "w.s.d": ["w.s.c"],
    }


def test_too_many_pairs_of_children_count_for_none_in_any_order(monkeypatch):
    monkeypatch.setattr(limits, "PAIRS_OF_CHILDREN", 2)
    about = {"parent": parent_run("t1", "dag.load"), "job_type": "QUERY"}
    events = [
        task(complete, "t1", 9, inputs=tables("a0 a1"), outputs=tables("b0 b1")),
        *(
            complete(f"q{n}", n, job=f"step{n}", inputs=tables(f"a{n}"), outputs=tables(f"b{n}"), **about)
            for n in range(4)
        ),
    ]
    edges = fold(*events).records("edges").values()
    assert [edge["observed"]["fed_by"] for edge in edges if edge["source"]["name"] == "dag.load"] == [None, None]
    assert Graph(events[::-1]).topics() == Graph(events).topics()
