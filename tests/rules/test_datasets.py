import pytest

from tests.rules.folding import Graph, fold
from tests.support.events import (
    SCHEDULER,
    WAREHOUSE,
    at,
    complete,
    dataset,
    dataset_event,
    described,
    fail,
    job_event,
    parent_run,
    retirement,
    start,
)
from tests.support.records import key

DAY = 24 * 60
DELETED = {"_deleted": True}
UNGOVERNED = {"stewards": [], "classifications": [], "terms": [], "status": None, "status_note": None, "access": None}


def record(graph, name="t"):
    return graph.records("datasets")[key(WAREHOUSE, name)]


def life(graph, name="t"):
    return record(graph, name)["lifecycle"], record(graph, name)["incarnation"]


def columns(graph):
    return [column["name"] for column in record(graph)["columns"]]


def write(minute, entry="t", event=complete):
    return event(f"w{minute}", minute, job="writer", outputs=[entry])


def read(minute, entry, job="reader"):
    return complete(f"r{minute}", minute, job=job, inputs=[entry])


def drop(minute, event=complete):
    return event(f"d{minute}", minute, job="tidy", outputs=[dataset("t", operation="DROP")])


def test_a_record_holds_all_that_was_said():
    schema = {"fields": [{"name": "who", "type": "struct", "fields": [{"name": "email", "description": "Theirs"}]}]}
    entry = described(
        "t",
        text="Orders. password=hunter2",
        owners=["team:shop"],
        tags=[("pii", "true", "who.email"), ("tier", "gold", None)],
        links=[("HIVE://Meta/", "shop.t")],
        checks=[("not_null", "who", False)],
        facets={"schema": schema, "datasetType": {"datasetType": "table"}},
    )
    assert record(fold(write(5, entry))) == {
        "format_version": 1,
        "namespace": WAREHOUSE,
        "name": "t",
        "lifecycle": "active",
        "incarnation": None,
        "dropped_at": None,
        "aliases": [{"namespace": "hive://meta:9083", "name": "shop.t", "type": "TABLE", "renamed_at": None}],
        "renamed_to": None,
        "type": "TABLE",
        "columns": [
            {"name": "who", "type": "struct", "description": None},
            {"name": "who.email", "type": None, "description": "Theirs"},
        ],
        "description": "Orders. password=***",
        "owners": [{"name": "team:shop", "type": None}],
        "tags": [
            {"key": "tier", "value": "gold", "column": None},
            {"key": "pii", "value": "true", "column": "who.email"},
        ],
        **UNGOVERNED,
        "expect_every": None,
        "column_notes": [],
        "checks": [{"name": "not_null", "column": "who", "success": False, "severity": None, "event_time": at(5)}],
    }


def test_every_named_dataset_has_a_record_and_a_routine_rerun_writes_none():
    def run(minute):
        return complete(
            f"r{minute}", minute, inputs=[dataset("a", schema=["id"]), "b"], outputs=[dataset("t", schema=["id"])]
        )

    graph = Graph([run(0)])
    assert {found["name"] for found in graph.records("datasets").values()} == {"a", "b", "t"}
    assert {output.topic for output in graph.send(run(2 * DAY))} == {"runs", "edges"}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([write(0), drop(5)], ("dropped", None)),
        ([write(5), drop(5)], ("dropped", None)),
        ([write(0), drop(5), write(9)], ("active", at(5))),
        ([drop(1), write(2), drop(5), write(9)], ("active", at(5))),
        ([drop(5), write(9, event=fail)], ("dropped", None)),
        ([write(0), drop(5, event=start)], ("active", None)),
        ([write(0), drop(5, event=start), complete("d5", 6, job="tidy")], ("dropped", None)),
        ([drop(5), job_event(9, outputs=["t"]), read(9, "t")], ("dropped", None)),
        ([write(0), dataset_event(dataset("t", operation="DROP"), 5)], ("dropped", None)),
        ([drop(5), dataset_event(dataset("t", operation="CREATE"), 6)], ("active", at(5))),
    ],
)
def test_a_drop_holds_until_a_newer_write(events, expected):
    assert life(fold(*events)) == expected


def test_a_new_incarnation_keeps_only_what_people_said_of_the_last():
    old = described("t", text="old", links=[("hive://meta:9083", "shop.t")], schema=["id"])
    graph = fold(write(0, old), dataset_event(described("t", owners=["ann"], manual=True)), drop(5), write(9))
    found = record(graph)
    assert (found["description"], found["aliases"], found["columns"]) == (None, [], [])
    assert found["owners"] == [{"name": "ann", "type": None}]


def test_a_rename_joins_two_names_and_a_reused_name_is_a_new_dataset():
    events = [write(0, "tmp"), complete("mv", 5, job="rename", outputs=[described("t", renamed_from="tmp")])]
    graph = fold(*events)
    assert record(graph)["aliases"] == [{"namespace": WAREHOUSE, "name": "tmp", "type": "RENAME", "renamed_at": at(5)}]
    assert record(graph, "tmp")["renamed_to"]["name"] == "t"
    assert life(graph, "tmp") == ("renamed", None)
    assert life(fold(*events, write(9, "tmp")), "tmp") == ("active", at(5))


def test_nothing_else_joins_names():
    origin = {"namespace": WAREHOUSE, "name": "origin"}
    clone = {"lifecycleStateChange": {"lifecycleStateChange": "CREATE", "previousIdentifier": origin}}
    flink = described("t", links=[("kafka://k", "default_catalog.default_database.t")], facets=clone)
    graph = fold(write(0, flink), write(5, described("t", renamed_from="never"), event=fail))
    assert [found["aliases"] for found in graph.records("datasets").values()] == [[]]


def test_manual_outranks_a_writer_which_outranks_a_reader():
    events = [read(9, described("t", text="reader"))]
    for event, expected in [
        (read(10, described("t", text="another reader"), job="other"), "another reader"),
        (write(5, described("t", text="writer")), "writer"),
        (dataset_event(described("t", text="dataset event"), 6), "dataset event"),
        (job_event(0, method="manual", inputs=[described("t", text="manual")]), "manual"),
    ]:
        events.append(event)
        assert record(fold(*events))["description"] == expected


def test_tags_of_every_voice_stand_together():
    engine = write(5, described("t", tags=[("pii", "no", "email"), ("tier", "gold", None)]))
    person = dataset_event(described("t", tags=[("pii", "yes", "email")], manual=True))
    assert [(tag["key"], tag["value"]) for tag in record(fold(engine, person))["tags"]] == [
        ("tier", "gold"),
        ("pii", "yes"),
    ]


def test_a_deleted_facet_removes_the_fact_until_it_is_said_again():
    said = described("t", text="text", links=[("hive://meta:9083", "shop.t")], checks=[("unique", None, True)])
    gone = dataset("t", facets=dict.fromkeys(["documentation", "symlinks", "dataQualityAssertions"], DELETED))
    events = [read(0, said), write(1, said), dataset_event(gone, 5)]
    assert record(fold(*events)) == record(fold(write(1)))
    assert record(fold(*events, write(9, said))) == record(fold(write(9, said)))


def test_each_check_keeps_its_latest_result_and_a_run_its_own_failures():
    graph = fold(
        write(0, described("t", checks=[("unique", "id", False), ("fresh", None, False)])),
        read(5, described("t", checks=[("unique", "id", True)])),
    )
    assert [(check["name"], check["success"]) for check in record(graph)["checks"]] == [
        ("fresh", False),
        ("unique", True),
    ]
    assert graph.records("runs")[key(SCHEDULER, "writer", "w0")]["outputs"][0]["failed_checks"] == [
        "fresh",
        "unique(id)",
    ]


def test_a_writers_newest_schema_stands_also_when_it_goes_back():
    schemas = enumerate([["a"], ["b"], ["a"]])
    assert columns(fold(*[write(minute, dataset("t", schema=schema)) for minute, schema in schemas])) == ["a"]


def test_of_readers_schemas_the_last_to_appear_on_the_newest_day_stands():
    first, changed, back = (read(minute, dataset("t", schema=[name])) for minute, name in enumerate("bab"))
    assert columns(fold(first, changed)) == ["a"]
    assert columns(fold(first, changed, back)) == ["a"]
    assert columns(fold(first, changed, read(DAY, dataset("t", schema=["b"])))) == ["b"]


def test_a_dataset_event_counts_once():
    event = dataset_event(described("t", renamed_from="old"))
    assert Graph([event, event]).replay.outcomes == {"accepted": 1, "duplicate": 1}


def job(graph):
    return graph.records("jobs")[key(SCHEDULER, "load")]


def test_a_job_record_holds_the_newest_of_each_fact():
    facets = {
        "documentation": {"description": "Loads"},
        "ownership": {"owners": [{"name": "team:shop", "type": "MAINTAINER"}]},
        "tags": {"tags": [{"key": "tier", "value": "1"}]},
        "sourceCodeLocation": {"url": "https://ci:hunter2@example.com/shop.git", "version": "abc"},
    }
    graph = fold(
        start("r1", 0, job_type="TASK", processing="BATCH", job_facets=facets, parent=parent_run("p1", "old")),
        start("r2", 5, parent=parent_run("p2", "shop"), job_facets={"tags": DELETED}),
    )
    assert job(graph) == {
        "format_version": 1,
        "namespace": SCHEDULER,
        "name": "load",
        "type": "TASK",
        "processing_type": "BATCH",
        "integration": None,
        "pipeline": {"namespace": SCHEDULER, "name": "shop"},
        "description": "Loads",
        "owners": [{"name": "team:shop", "type": "MAINTAINER"}],
        "tags": [],
        **UNGOVERNED,
        "code_location": {"url": "https://***@example.com/shop.git", "path": None, "version": "abc"},
        "retired": False,
        "retired_at": None,
        "gaps": [],
        "retractions": [],
    }


@pytest.mark.parametrize(
    ("event", "retired"),
    [(complete("r", 5), True), (fail("r", 9), True), (complete("r", 9), False), (job_event(9, inputs=["a"]), False)],
)
def test_a_job_is_retired_until_newer_evidence_or_a_newer_declaration(event, retired):
    found = job(fold(retirement(5), event))
    assert (found["retired"], found["retired_at"]) == (retired, at(5))
