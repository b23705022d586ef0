"""Trino's corrections, on events written after its listener's source."""

import pytest

from tests.graph.building import graph_from, records_of
from tests.rules.folding import Graph, fold
from tests.support.events import at, dataset, input_field, run_event
from tests.truth.scoring import load

TRINO = "trino://q:8443"
PRODUCER = "https://github.com/trinodb/trino/plugin/trino-openlineage"


def table(name, **more):
    return dataset(f"lake.s.{name}", TRINO, **more)


def query(kind, number, sql, inputs=(), outputs=(), namespace=TRINO):
    return run_event(
        kind,
        f"r{number}",
        number * 2 + (kind != "START"),
        job=f"20260105_100000_{number:05}_abcde",
        namespace=namespace,
        producer=PRODUCER,
        job_facets={"sql": {"query": sql}},
        inputs=[table(each) if isinstance(each, str) else each for each in inputs],
        outputs=[table(each) if isinstance(each, str) else each for each in outputs],
    )


def jobs(graph):
    return sorted(job["name"] for job in graph.records("jobs").values())


def reads(graph):
    return sorted(name.removeprefix("lake.s.") for name in graph.edges("read"))


@pytest.mark.parametrize(
    ("sql", "sources"),
    [
        ("CREATE OR REPLACE TABLE t AS SELECT * FROM b", ["b"]),
        ('/* {"app": "dbt"} */ -- nightly\ncreate table t as select ?! from b', ["b"]),
        ("refresh materialized view t", ["b"]),
        ("create table if not exists t as select * from b", ["a", "b"]),
        ("insert into t select * from b", ["a", "b"]),
        ("merge into t using b on t.id = b.id when matched then delete", ["a", "b"]),
        (None, ["a", "b"]),
    ],
)
def test_an_overwrite_replaces_and_an_append_adds(sql, sources):
    graph = fold(
        query("COMPLETE", 1, "insert into t select * from a", ["a"], ["t"]), query("COMPLETE", 2, sql, ["b"], ["t"])
    )
    assert (jobs(graph), reads(graph)) == (["lake.s.t.write"], sources)


def test_an_appends_column_lineage_adds_too_until_an_overwrite():
    def filling(number, sql, source):
        output = table("t", columns={"id": [input_field(f"lake.s.{source}", "id", namespace=TRINO)]})
        return query("COMPLETE", number, f"{sql} select id from {source}", [source], [output])

    events = [filling(1, "create table t as", "a"), filling(2, "insert into t", "b"), filling(3, "insert into t", "c")]
    assert fold(*events).columns() == {"lake.s.t.id": ["lake.s.a.id", "lake.s.b.id", "lake.s.c.id"]}
    assert fold(*events, filling(4, "create or replace table t as", "d")).columns() == {"lake.s.t.id": ["lake.s.d.id"]}


def test_a_start_joins_its_run_and_reads_share_one_job():
    graph = fold(
        query("START", 1, "insert into t select * from a"),
        query("COMPLETE", 1, "insert into t select * from a", ["a", "t"], ["t"]),
        query("START", 2, "select * from b"),
        query("COMPLETE", 2, "select * from b", ["b"]),
        query("COMPLETE", 3, "select * from c", ["c"]),
    )
    assert (jobs(graph), reads(graph)) == (["lake.s.t.write", "queries"], ["a", "b", "c"])
    started = {run["run_id"]: run["started_at"] for run in graph.records("runs").values()}
    assert started == {"r1": at(2), "r2": at(4), "r3": None}


def test_a_failed_statement_invents_nothing():
    graph = fold(
        query("START", 1, "create table t as select * from a"),
        query("FAIL", 1, "create table t as select * from a", [], [table("t", schema=["typo"])]),
    )
    assert [run["outcome"] for run in graph.records("runs").values()] == ["failed"]
    assert graph.records("datasets") == graph.records("edges") == {}


def test_partial_schemas_keep_the_other_columns_and_a_scan_alone_is_no_lineage():
    graph = graph_from(records_of(load("trino-partial-schemas")[0]))
    for name in "pg.s.people", "lake.s.people":
        assert sorted(column["name"] for column in graph.record(name)["columns"]) == ["age", "email", "id"]
    found = [(each.name, each.column) for each in graph.upstream("lake.s.people", column="age") if each.column]
    assert found == [("pg.s.people", "age")]


@pytest.mark.parametrize(
    ("sql", "deciding"),
    [("insert into t (id, age) select id, age from a where age > 1 and ok", ["age", "ok"]), (None, ["ok"])],
)
def test_only_the_columns_that_pick_rows_bear_on_every_column(sql, deciding):
    field = {name: input_field("lake.s.a", name, namespace=TRINO) for name in ("id", "age", "ok")}
    output = table("t", columns={name: [field[name]] for name in ("id", "age")}, whole=list(field.values()))
    columns = Graph([query("COMPLETE", 1, sql, ["a"], [output])]).columns()
    assert columns["lake.s.t.*"] == [f"lake.s.a.{name}" for name in deciding]


def test_clusters_that_share_a_namespace_for_jobs_stay_apart():
    other = dataset("lake.s.t", "trino://dev:8443")
    graph = fold(query("COMPLETE", 1, "", ["a"], ["t"], "trino"), query("COMPLETE", 2, "", ["b"], [other], "trino"))
    assert jobs(graph) == ["lake.s.t.write@dev:8443", "lake.s.t.write@q:8443"]


@pytest.mark.parametrize(
    ("settings", "job"),
    [
        ({"corrections_off": ["trino"]}, "20260105_100000_00001_abcde"),
        ({"names": {"generation": 1}}, "20260105_100000_00001_abcde"),
        ({"names": {"job_rewrites": [{"pattern": r"^\d{8}_.*", "replacement": "adhoc"}]}}, "adhoc"),
    ],
)
def test_the_first_releases_names_and_rules_can_be_kept(settings, job):
    graph = Graph([query("START", 1, ""), query("COMPLETE", 1, "", ["a"], ["t"])], **settings)
    assert [(run["job"]["name"], run["started_at"]) for run in graph.records("runs").values()] == [(job, at(2))]
