import json

from tests.rules.folding import Graph, fold
from tests.support.events import complete, dataset, dataset_event, described, input_field, job_event
from tests.truth.scoring import load

WAREHOUSE = dataset("any")["namespace"]


def table(name, **more):
    return {"type": "DATASET", "namespace": WAREHOUSE, "name": name, **more}


def with_lineage(event, *entries):
    event["job"].setdefault("facets", {})["lineage"] = {"entries": entries}
    return event


def view(time, **facets):
    return dataset_event(dataset("view") | {"facets": facets}, time)


def feeds(graph):
    return {name: [read["name"] for read in reads] for name, reads in graph.observed("write", "fed_by").items()}


def gaps(graph):
    return [gap for job in graph.records("jobs").values() for gap in job["gaps"]]


def test_the_lineage_facet_outranks_columns_and_leaves_other_outputs_the_other_inputs():
    wrong = dataset("x", columns={"id": [input_field("b", "id")]})
    entry = table("x", fields={"id": {"inputs": [table("a", field="key")]}}, inputs=[table("c", field="day")])
    graph = fold(with_lineage(complete("r1", inputs=["b"], outputs=[wrong, "y", "z"]), entry, table("z", inputs=[])))
    assert feeds(graph) == {"x": ["a", "c"], "y": ["b"], "z": []}
    assert graph.columns() == {"x.id": ["a.key"], "x.*": ["c.day"]}


def test_the_events_own_job_passes_its_inputs_on_and_another_job_is_a_gap():
    own, other = {"type": "JOB"}, {"type": "JOB", "namespace": "n", "name": "elsewhere"}
    entries = own | {"inputs": [table("a")]}, table("x", inputs=[own]), table("y", inputs=[table("b"), other])
    graph = fold(with_lineage(complete("r1"), *entries))
    assert feeds(graph) == {"x": ["a"], "y": ["b"]}
    assert "another job" in gaps(graph)[0]


def test_a_declaration_carries_its_pairs():
    graph = fold(with_lineage(job_event(0), table("x", inputs=[table("a")]), table("y", inputs=[table("b")])))
    assert [edge["declared"][0]["fed_by"][0]["name"] for _, edge in sorted(graph.edges("write").items())] == ["a", "b"]


def test_a_dataset_event_declares_what_the_dataset_is_made_from():
    columns = {"fields": {"id": {"inputFields": [input_field("new", "id")]}}}
    events = view(0, lineage={"inputs": [table("old")]}), view(1, columnLineage=columns)
    graph = fold(*events)
    assert (graph.declared("read"), graph.columns()) == ({"new": ["job-event"]}, {"view.id": ["new.id"]})
    assert graph.replay.outcomes == {"accepted": 2}
    assert fold(*events, view(2, lineage={"inputs": []})).records("edges") == {}


def test_an_input_that_only_columns_name_feeds_only_the_outputs_that_cite_it():
    cites = dataset("x", columns={"id": [input_field("hidden", "id"), input_field("other.A", "id")]})
    assert feeds(fold(complete("r1", inputs=["a"], outputs=[cites, "y"]))) == {"x": ["a", "hidden"], "y": ["a"]}


def test_a_gap_stands_until_a_newer_run_completes_without_it():
    events = load("partly-parsed-run")[0]
    assert "could not work out" in gaps(fold(*events))[0]
    later = json.loads(json.dumps(events[0]).replace("T10", "T12").replace("000000000001", "000000000003"))
    assert gaps(fold(*events, later)) == []


def test_only_a_kafka_input_may_lack_a_name():
    event = complete("r1", inputs=["a"], outputs=["x"])
    graph = fold(event | {"inputs": [{"namespace": "kafka://broker:9092"}, *event["inputs"]]})
    assert (list(graph.observed("read")), len(gaps(graph))) == (["a"], 1)
    [letter] = Graph([event | {"inputs": [{"namespace": WAREHOUSE}]}]).records("dead-letters").values()
    assert letter["message"] == "inputs[0].name: missing or empty"


def test_a_check_that_only_warns_is_no_failed_check():
    results = [
        {"assertion": "fresh", "success": False, "severity": "WARN"},
        {"assertion": "unique", "success": False, "severity": "error"},
    ]
    checked = described("a") | {"inputFacets": {"dataQualityAssertions": {"assertions": results}}}
    graph = fold(complete("r1", inputs=[checked]))
    assert graph.run("r1")["inputs"][0]["failed_checks"] == ["unique"]
    [record] = graph.records("datasets").values()
    assert [(check["name"], check["severity"]) for check in record["checks"]] == [
        ("fresh", "warn"),
        ("unique", "error"),
    ]
