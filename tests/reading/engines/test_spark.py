"""Spark's corrections. tests/truth checks the paths of whole recordings."""

import pytest

from streamlineage.rules import limits
from tests.graph.building import graph_from, names, records_of
from tests.rules.folding import Graph, fold
from tests.support.events import at, dataset, parent_run, run_event
from tests.truth.scoring import load

PRODUCER = "https://github.com/OpenLineage/OpenLineage/tree/1.53.0/integration/spark"


def query(kind, run_id, time, job, inputs=(), outputs=(), *, under="app", **more):
    parent = under and parent_run(under, job.split(".")[0], "spark")
    return run_event(
        kind,
        run_id,
        time,
        job=job,
        namespace="spark",
        producer=PRODUCER,
        parent=parent,
        root=parent,
        inputs=inputs,
        outputs=outputs,
        **more,
    )


def application(kind, run_id, time, name):
    return run_event(kind, run_id, time, job=name, namespace="spark", producer=PRODUCER, job_type="APPLICATION")


def thrown(message):
    return {"run_facets": {"spark.exception": {"message": message}}}


def jobs(graph):
    return sorted(job["name"] for job in graph.records("jobs").values())


def runs(graph):
    return list(graph.records("runs").values())


def recorded(case, **settings):
    return graph_from(records_of(load(case)[0], **settings))


def test_each_recorded_failure_shows_as_failed_and_keeps_its_state():
    writes = [run for run in runs(Graph(load("recorded-spark-failed")[0])) if run["outputs"]]
    assert [(run["state"], run["outcome"]) for run in writes] == [("COMPLETE", "failed")] * 3
    assert sum(run["error"] is not None for run in writes) == 1


def test_a_failed_write_invents_no_table():
    written = [node.name for node in recorded("recorded-spark-iceberg-failed").datasets() if "/iceberg/" in node.name]
    assert sorted(written) == ["/data/fleet/iceberg/ops/crew_dim", "/data/fleet/iceberg/ops/ferry_facts"]


@pytest.mark.parametrize("case", ["file-writes", "delta-writes", "moved-sources", "foreachbatch", "batch"])
def test_good_runs_all_succeed_and_no_action_is_left_running(case):
    ended = {(run["state"], run["outcome"]) for run in runs(Graph(load(f"recorded-spark-{case}")[0]))}
    assert ended - {("RUNNING", None)} == {("COMPLETE", "succeeded")}
    assert ("RUNNING", None) not in ended or case == "batch", "only that one has an application that sent no end"


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ("bad cast\n== SQL (line 1, position 8) ==\nselect cast(pin as int)", "bad cast"),
        ("Batch entry 0 INSERT INTO t VALUES ('x') was aborted: ERROR: too long", "ERROR: too long"),
        ("lost task\n\tat org.apache.spark.Task.run", "lost task"),
        (None, None),
    ],
)
def test_the_error_is_kept_without_the_query(message, error):
    sides = "etl.write.b", ["a"], ["b"]
    graph = fold(query("FAIL", "r", 1, *sides, **thrown(message)), query("COMPLETE", "r", 2, *sides))
    assert [(run["outcome"], run["error"]) for run in runs(graph)] == [("failed", error)]
    assert graph.records("edges") == {}


@pytest.mark.parametrize(("rows", "outcome"), [({"rows": 0}, "succeeded"), ({}, "failed")])
def test_an_empty_adaptive_write_is_in_doubt_only_without_statistics_and_says_so(rows, outcome):
    [run] = runs(fold(query("COMPLETE", "r", 1, "etl.adaptive_spark_plan.b", ["a"], [dataset("b") | rows])))
    assert run["outcome"] == outcome
    assert ("or had no rows" in (run["outcome_reason"] or "")) == (outcome == "failed")


def test_a_stage_that_a_new_plan_cancels_is_no_failure():
    sides, message = ("etl.write.b", ["a"], ["b"]), "Job 3 cancelled Adaptive query execution has replanned the query"
    graph = fold(query("FAIL", "r", 1, *sides, **thrown(message)), query("COMPLETE", "r", 2, *sides))
    assert graph.observed("write") == {"b": "r"}


@pytest.mark.parametrize(
    ("node", "version", "outcome"),
    [
        ("replace_data", "7203946182736455778", "moved_nothing"),
        ("alter_table", "7203946182736455778", "succeeded"),
        ("atomic_replace_table_as_select", "0", "succeeded"),
    ],
)
def test_only_a_write_that_ends_on_an_old_snapshot_moved_nothing(node, version, outcome):
    table = dataset("t", version=version)
    graph = fold(
        query("COMPLETE", "first", 1, "etl.append_data.t", ["a"], [table]),
        query("START", "second", 2, f"etl.{node}.t", ["b"], ["t"]),
        query("COMPLETE", "second", 3, f"etl.{node}.t", ["b"], [table]),
    )
    assert {run["run_id"]: run["outcome"] for run in runs(graph)} == {"first": "succeeded", "second": outcome}


def test_a_replaced_table_has_the_column_lineage_that_only_the_inner_run_gives():
    found = recorded("recorded-spark-library").upstream("/data/library/iceberg/lib/titles", column="v")
    assert ("/data/library/landing/titles.csv", "v") in {(e.name, e.column) for e in found if not e.may_be_affected}


@pytest.mark.parametrize(
    ("case", "target"), [("recorded-spark-streaming", "/data/lake/clicks_batched"), ("spark-staged-write", "b")]
)
def test_joined_halves_are_marked_inferred(case, target):
    assert {each.confidence for each in recorded(case).upstream(target) if each.type == "dataset"} == {"inferred"}


def test_a_count_on_another_thread_lends_nothing_and_a_new_table_borrows_nothing():
    def inferred(processing, node):
        reading = {"job": "etl.project", "inputs": ["a"], "processing": processing}
        events = query("START", "read", 1, **reading), query("COMPLETE", "read", 3, **reading)
        return fold(*events, query("COMPLETE", "write", 2, f"etl.{node}.b", [], ["b"])).declared("write")

    assert inferred("STREAMING", "append_data") == {"b": ["inferred"]}
    assert inferred("BATCH", "append_data") == inferred("STREAMING", "create_table") == {}


def test_temporary_names_pile_up_neither_as_datasets_nor_as_jobs():
    assert "tmp-001" not in names(recorded("spark-staged-write").datasets())
    graph = fold(
        *(
            query(
                "COMPLETE", n, int(n), f"etl.write.x_tmp_{n}", ["a"], [dataset(f"x/tmp-{n}", "gs://b")], under=f"p{n}"
            )
            for n in "12"
        )
    )
    assert (jobs(graph), list(graph.edges("write"))) == (["etl.write.b_x_tmp"], ["x/tmp-2"])


@pytest.mark.parametrize(
    "name",
    [
        "rollup_2026_12_19",
        "rollup_ds=2026_12_19",
        "rollup_20261219",
        "rollup_20261219_0200",
        "rollup2026_12_19",
        "rollup20261219",
        "rollup_19_12_2026",
        "rollup_12-19-2026",
        "rollup_2026_12_19_t02:00:00+00:00",
        "rollup_2026_12_19_02:00:00.123456",
        "2026_12_19_rollup",
        "rollup_1797645600",
        "rollup_1797645600123",
        "rollup_3f2b8c1e_9d4a_4e7b_8a10_5c6d7e8f9a0b",
    ],
)
def test_a_date_or_id_leaves_the_names_of_the_application_and_its_writes(name):
    write = query("COMPLETE", "r", 1, f"{name}.write.mart", ["a"], ["mart"])
    write["run"]["facets"]["parent"]["job"]["name"] = name
    graph = Graph([application("COMPLETE", "app", 2, name), write])
    assert [job.split(".")[0] for job in jobs(graph)] == ["rollup", "rollup"]
    [run] = [run for run in runs(graph) if run["outputs"]]
    assert (run["parent"]["job"]["name"], run["root"]["job"]["name"]) == ("rollup", "rollup")
    assert run["reported_job"] == f"{name}.write.mart"
    assert {job["pipeline"] and job["pipeline"]["name"] for job in graph.records("jobs").values()} == {None, "rollup"}


@pytest.mark.parametrize("name", ["tax_2025", "fy2026_q1", "sku_12345678", "shop_20261340", "v2026_12", "a120261219"])
def test_a_name_that_only_looks_dated_stays(name):
    assert jobs(Graph([query("COMPLETE", "r", 1, f"{name}.write.mart", ["a"], ["mart"])])) == [f"{name}.write.mart"]


@pytest.mark.parametrize(
    ("folder", "is_one"),
    [("2026/12/{}", True), ("dt=2026-12-{}", True), ("202612{}/data", True), ("store={}", False), ("v_{}", False)],
)
def test_writes_to_date_folders_are_one_job(folder, is_one):
    def write(day):
        path = "/lake/out/" + folder.format(day)
        job = "etl.write." + "_".join(path.split("/")[-2:])
        return query("COMPLETE", day, int(day), job, [f"from{day}"], [dataset(path, "file")], under=f"p{day}")

    assert sorted(fold(write("19"), write("20")).edges("read")) == ["from19", "from20"][is_one:]


def test_ids_that_spell_dates_are_joined_only_where_they_write_the_same():
    graph = fold(
        query("COMPLETE", "1", 1, "store_20240101.write.now", ["a"], ["north.now"], under="p1"),
        query("COMPLETE", "2", 2, "store_20240202.write.now", ["b"], ["south.now"], under="p2"),
    )
    assert graph.observed("read") == {"a": "1", "b": "2"}


@pytest.mark.parametrize("name", ["databricks_shell", "pyspark_shell", "spark_shell", "livy_session_7"])
def test_a_notebooks_run_is_whole_though_only_its_last_event_names_its_output(name):
    job = f"{name}.append_data_exec_v1"
    graph = fold(
        query("START", "bad", 1, job, ["a"], under="p1"),
        query("FAIL", "bad", 2, job, ["a"], under="p1", **thrown("no room")),
        query("COMPLETE", "bad", 3, job, ["a"], ["x"], under="p1"),
        query("COMPLETE", "good", 0, job, ["b"], ["y"], under="p2"),
    )
    [bad] = [run for run in runs(graph) if run["run_id"] == "bad"]
    assert (bad["started_at"], bad["outcome"], bad["error"]) == (at(1), "failed", "no room")
    assert (len(jobs(graph)), graph.observed("write")) == (2, {"y": "good"})


def test_only_so_many_events_wait_for_a_job(monkeypatch):
    monkeypatch.setattr(limits, "WAITING_PER_RUN", 2)
    graph = Graph(query("START", "r", time, "etl.project", ["a"]) for time in range(3))
    [letter] = graph.records("dead-letters").values()
    assert "do not show its job: 3 is past the limit of 2" in str(letter)


def test_what_an_action_reads_is_read_by_its_application_before_that_ends():
    events = [
        application("START", "app", 0, "report"),
        query("START", "listing", 1, "report.map_partitions_parallel_collection", ["a"]),
        query("START", "show", 2, "report.collect_limit", ["a"]),
        query("COMPLETE", "show", 3, "report.collect_limit", ["a"]),
    ]
    graph = fold(*events)
    assert (jobs(graph), graph.observed("read")) == (["report"], {"a": "app"})
    assert [(run["run_id"], run["state"]) for run in runs(graph)] == [("app", "RUNNING")]
    assert Graph(events, names={"ignore_jobs": ["*.collect_limit"]}).records("edges") == {}


@pytest.mark.parametrize("name", ["pyspark_shell", "py_spark_shell", "spark_shell", "glue_repl_app"])
def test_unrelated_work_in_a_shell_keeps_its_edges(name):
    graph = Graph(query("COMPLETE", n, int(n), f"{name}.append_data", [f"a{n}"], [f"b{n}"], under=n * 2) for n in "12")
    assert jobs(graph) == [f"{name}.append_data.wh_b{n}" for n in "12"]


def test_a_databricks_workspace_in_the_name_is_generic_too():
    events = [
        query("COMPLETE", run, 1, f"adb-1.2.azuredatabricks.net.{node}", [run], outputs)
        for run, node, outputs in (("a", "append_data", ["x"]), ("b", "append_data", ["y"]), ("c", "project", []))
    ]
    for event in events:
        event["run"]["facets"]["parent"]["job"]["name"] = "databricks_shell"
    graph = fold(*events)
    assert (len(jobs(graph)), graph.edges("read")["c"]["target"]["name"]) == (3, "databricks_shell")


def test_an_action_without_an_application_run_stands_for_it():
    graph = fold(*(query(kind, "r", 1, "report.collect_limit", ["a"], under=None) for kind in ("START", "COMPLETE")))
    assert (jobs(graph), graph.observed("read"), runs(graph)[0]["started_at"]) == (["report"], {"a": "r"}, at(1))


def test_a_stream_without_a_sink_is_a_gap():
    assert "foreachBatch" in recorded("recorded-spark-streaming").record("shop_stream")["gaps"][0]


def test_a_rewrite_of_the_dated_name_still_applies():
    rewrite = {"pattern": r"^rollup_ds=[\d_]+", "replacement": "daily"}
    assert jobs(Graph(load("spark-date-in-job-name")[0], names={"job_rewrites": [rewrite]})) == ["daily.write.mart"]


@pytest.mark.parametrize("settings", [{"corrections_off": ["spark"]}, {"names": {"generation": 1}}])
def test_the_first_releases_jobs_can_be_kept(settings):
    events = [*load("spark-date-in-job-name")[0], *load("halves-that-stay-apart")[0]]
    assert jobs(Graph(events, **settings)) == sorted(event["job"]["name"] for event in events)
    failed = Graph(load("recorded-spark-failed")[0], **settings)
    assert bool(failed.records("edges")) == ("corrections_off" in settings)
