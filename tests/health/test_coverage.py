import random
from datetime import datetime

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.health.coverage.checks import measure_coverage
from streamlineage.health.coverage.expected_jobs import read_expected_jobs
from streamlineage.health.jobs.producers import producer_label
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.records.tags import TagFilter
from streamlineage.records.times import to_micros
from tests.support.events import (
    WAREHOUSE,
    at,
    complete,
    dataset,
    dataset_event,
    described,
    fail,
    input_field,
    job_event,
    parent_run,
    retirement,
    running,
    start,
)
from tests.support.installation import DATA, engine_events, replayed

OURS = ("sched", "example.com/producer")


def measure(events, minute=0, expected=(), seed=0, **options):
    graph, shuffler = replayed(events), random.Random(seed)
    topics = [list(graph[topic].values()) for topic in ("edges", "columns", "runs")]
    records = [iter(shuffler.sample(topic, len(topic))) for topic in topics]
    options |= {topic: iter(graph[topic].values()) for topic in ("datasets", "jobs")}
    return measure_coverage(*records, expected, to_micros(datetime.fromisoformat(at(minute))), **options)


def gaps(coverage, check):
    return sorted(name for row in coverage.rows if row.check == check for name in row.names)


def counts(coverage, check):
    return [(row.checked, row.missing) for row in coverage.rows if row.check == check]


def engine(name):
    return (DATA / "engines" / f"{name}.jsonl").read_bytes().splitlines()


def hourly(job, hours, event=complete):
    return [event(f"{job}{hour}", 60 * hour, job=job, inputs=["a"]) for hour in hours]


def test_the_path_that_an_ephemeral_dbt_model_cuts_is_found():
    sources = ["shop.raw.customers", "shop.raw.orders_v2"]
    assert gaps(measure(engine("dbt-artifacts")), "written_datasets") == ["shop.main.paid_orders", *sources]


def test_dbt_tests_statements_and_wrappers_are_no_gaps():
    coverage = measure(engine("dbt-structured-logs"))
    assert [missing for _, missing in counts(coverage, "runs_with_datasets")] == [0]
    assert counts(coverage, "two_sided_jobs") == [(5, 0)]
    assert counts(coverage, "column_lineage") == [(5, 5)]


def test_a_task_without_datasets_is_a_gap_but_its_dag_and_its_queries_are_not():
    assert gaps(measure(engine("airflow-marked-success")), "runs_with_datasets") == ["broken.after_load"]


def test_sparks_actions_are_no_gap_and_its_unreported_sink_is_one():
    assert "shop_etl" not in gaps(measure(engine("spark-batch")), "two_sided_jobs")
    coverage = measure(engine("spark-streaming"))
    assert (gaps(coverage, "two_sided_jobs"), gaps(coverage, "settled_jobs")) == ([], ["shop_stream"])


def test_only_the_writes_without_column_lineage_are_named():
    coverage = measure(engine("airflow-shop"))
    jobs = {name.partition(" -> ")[0] for name in gaps(coverage, "column_lineage")}
    assert jobs == {"shop.flaky"}


def test_the_order_of_the_records_does_not_matter():
    assert measure(engine_events(), seed=1) == measure(engine_events(), seed=2)


def test_bare_runs_are_counted_by_run_and_named_by_job():
    events = [complete("1", inputs=["a"]), complete("2"), complete("3"), fail("4"), start("5")]
    (row,) = [row for row in measure(events).rows if row.check == "runs_with_datasets"]
    assert (row.checked, row.missing, row.names, row.ratio) == (3, 2, ["load"], 1 / 3)


def test_an_expected_job_must_have_a_run():
    events = [fail("1", job="failed"), complete("2"), job_event(job="declared", inputs=["a"])]
    expected = [("sched", "failed"), ("sched", "declared"), ("other", "load"), (None, "gone")]
    coverage = measure(events, expected=[*expected, (None, "load"), (None, "sched/load")])
    rows = {row.namespace: (row.checked, row.names) for row in coverage.rows if row.check == "expected_jobs"}
    assert rows == {"sched": (3, ["declared"]), "other": (1, ["load"]), "any": (1, ["gone"])}


def test_a_producer_is_silent_only_when_all_its_jobs_are():
    events = hourly("stopped", range(10)) + hourly("going", range(20))
    coverage = measure(events, 20 * 60)
    assert (gaps(coverage, "active_jobs"), coverage.silent) == (["stopped"], {OURS: False})
    coverage = measure(events, 22 * 60)
    assert (gaps(coverage, "active_jobs"), coverage.silent) == (["going", "stopped"], {OURS: True})


def test_a_failing_job_is_not_silent_and_not_retired():
    events = hourly("load", range(10), fail)
    assert counts(measure(events, 10 * 60), "active_jobs") == [(1, 0)]
    assert counts(measure(events, 13 * 60), "active_jobs") == [(1, 1)]


def test_a_retired_job_and_its_wrapper_are_not_silent():
    events = [complete(f"p{n}", 60 * n, job="dag") for n in range(10)]
    events += [complete(f"r{n}", 60 * n, inputs=["a"], parent=parent_run(f"p{n}", "dag")) for n in range(10)]
    assert gaps(measure(events, 2000), "active_jobs") == ["dag", "load"]
    assert measure([*events, retirement(600)], 2000) == ([], {})


def test_one_burst_of_mapped_tasks_is_no_rhythm():
    coverage = measure([complete(f"r{n}", n, inputs=["a"], parent="p") for n in range(60)], 1000)
    assert (counts(coverage, "active_jobs"), coverage.silent) == ([], {OURS: False})


def test_a_stream_is_judged_by_its_heartbeats():
    beats = [running("r", 10 * n, processing="STREAMING", inputs=["a"]) for n in range(200)]
    assert counts(measure(beats, 2010), "active_jobs") == [(1, 0)]
    assert counts(measure(beats, 2030), "active_jobs") == [(1, 1)]


def test_a_stream_that_sends_no_heartbeats_is_not_judged():
    restarts = [start(f"r{n}", 60 * n, processing="STREAMING", inputs=["a"]) for n in range(6)]
    assert counts(measure(restarts, 10_000), "active_jobs") == []


@pytest.mark.parametrize(
    ("url", "label"),
    [
        ("https://github.com/OpenLineage/OpenLineage/tree/{}-SNAPSHOT/integration/spark", "spark"),
        ("https://github.com/OpenLineage/OpenLineage/tree/{}/integration/dbt", "dbt"),
        ("https://github.com/OpenLineage/OpenLineage/tree/{}/client/python", "python"),
        ("https://github.com/apache/airflow/tree/providers-openlineage/{}", "airflow"),
        ("https://example.com/loader/v{}", "example.com/loader"),
        ("loader-{}", "loader"),
        ("", "unknown"),
    ],
)
def test_a_producer_keeps_its_label_across_versions(url, label):
    assert {producer_label(url.format(version)) for version in ("1.9.0", "2.20.3")} == {label}


def expected_from(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_expected_jobs(tmp_path / name, Names(NameSettings(ignore_jobs=("tmp*",))))


@pytest.mark.parametrize(
    ("name", "text", "namespace"),
    [
        ("jobs.txt", "# nightly\r\n orders.build.run \r\n\r\ntmp1\r\n", None),
        ("jobs.txt", "job\norders\n", None),
        ("jobs.csv", "\ufeffOur jobs\nOwner;Job Name;Namespace\nsales;orders;dbt\n;;\n", "dbt"),
        ("jobs.jsonl", '{"namespace": "dbt", "name": "orders"}\n', "dbt"),
        ("jobs", '{"job": {"namespace": "dbt", "name": "orders"}}\n', "dbt"),
    ],
)
def test_expected_jobs_are_read_in_each_form_and_normalised(tmp_path, name, text, namespace):
    assert expected_from(tmp_path, name, text) == {(namespace, "orders")}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("jobs.csv", "dbt,orders\n", "no header line with job"),
        ("jobs.csv", "namespace,job\ndbt,\n", "jobs.csv:2: the job's name is empty"),
        ("jobs.jsonl", '{"job": "a"}\n{"job": 3}\n', "jobs.jsonl:2: expected one object a line"),
        ("jobs.txt", "\n", "lists no jobs"),
    ],
)
def test_a_wrong_list_of_jobs_is_refused(tmp_path, name, text, message):
    with pytest.raises(StreamlineageError, match=message):
        expected_from(tmp_path, name, text)


def test_a_dataset_written_under_a_symlink_or_a_former_name_is_written():
    events = [
        complete("r1", 0, job="build", outputs=["tmp", described("path", links=[(WAREHOUSE, "table")])]),
        dataset_event(described("final", renamed_from="tmp"), 1),
        complete("r2", 2, inputs=["table", "final", "source"]),
    ]
    assert gaps(measure(events), "written_datasets") == ["source"]


def test_a_tagged_column_is_covered_when_all_its_readers_report_column_lineage():
    people = described("people", tags=[("PII", "true", "email"), ("pii", "false", "id")], links=[(WAREHOUSE, "link")])
    cards = described("cards", schema=["number", "holder"], tags=[("class", "pii", None)])
    copy = dataset("copy", columns={"email": [input_field("people", "email")]})
    events = [
        complete("r1", inputs=[people, cards], outputs=[copy]),
        complete("r2", job="t", inputs=["cards"], job_type="TEST"),
    ]
    assert counts(measure(events), "tagged_columns") == [(3, 0)]
    events.append(complete("r3", job="export", inputs=["link"], outputs=["file"]))
    assert gaps(measure(events), "tagged_columns") == ["people.email"]
    assert counts(measure(events, tag=TagFilter.parse("class=PII")), "tagged_columns") == [(2, 0)]


def test_a_retired_job_that_never_had_edges_is_not_judged():
    events = [complete(f"r{hour}", 60 * hour) for hour in range(6)]
    assert gaps(measure(events, 2000), "active_jobs") == ["load"]
    assert gaps(measure([*events, retirement(400)], 2000), "active_jobs") == []
