"""Which reads feed which writes, and the marks on a guess. Edges are given as records."""

import json
from itertools import product

import pytest

from streamlineage.exports.inventory import Inventory, graph_of
from streamlineage.health.drift.comparison import compare
from streamlineage.health.jobs.summaries import DatasetOverview, summarise_jobs
from streamlineage.records.times import format_time, now_micros
from tests.exports.samples import written
from tests.graph.building import graph_from, names, ran, records_of
from tests.support.events import dataset, input_field, transformation

NOW = format_time(now_micros())
WHY = "the write lay within the read's time"


def edge(kind, dataset, job="job", **reporters):
    """Each of `run` and the methods gives its pairs as a string of one-letter names, or None."""

    def listed(reads):
        return None if reads is None else [{"namespace": "db", "name": name} for name in reads]

    ends = [{"type": "dataset", "namespace": "db", "name": dataset}, {"type": "job", "namespace": "ns", "name": job}]
    source, target = ends if kind == "read" else ends[::-1]
    observed = None
    if "run" in reporters:
        unsaid = dict.fromkeys(["producer", "spec_version", "dataset_version", "code_version", "operation", "job_type"])
        times = {"event_time": NOW, "observed_time": NOW}
        observed = {"run_id": "r", "conflicting_outcomes": False, "fed_by": listed(reporters.pop("run"))}
        observed |= unsaid | times
    declared = [
        {"method": method, "event_time": NOW, "fed_by": listed(reads), "reason": WHY if method == "inferred" else None}
        for method, reads in reporters.items()
    ]
    ends = {"source": source, "target": target}
    return {"format_version": 1, "kind": kind, **ends, "observed": observed, "declared": declared}


def read(dataset, *reporters, job="job"):
    return edge("read", dataset, job, **dict.fromkeys(reporters))


def write(dataset, job="job", **reporters):
    return edge("write", dataset, job, **reporters)


def graph_with(*edges):
    return graph_of(lambda topic: edges if topic == "edges" else ())


@pytest.mark.parametrize(
    ("reading", "writing", "feeds"),
    [
        (["run"], {"run": None}, True),
        (["run"], {"run": ""}, False),
        (["run", "start"], {"run": "b", "start": None}, False),
        (["run", "sql"], {"run": None, "sql": "b"}, False),
        (["run", "sql"], {"run": "b", "sql": "a"}, True),
        (["run"], {"run": None, "sql": "b"}, True),
        (["run"], {"sql": "b"}, False),
        (["run"], {"sql": None}, True),
        (["manual"], {"run": "b"}, True),
        (["run", "manual"], {"run": "b", "manual": None}, True),
        (["manual"], {"manual": "b"}, False),
        (["inferred"], {"run": None}, False),
        (["inferred"], {"run": None, "inferred": "a"}, True),
        (["run", "inferred"], {"run": None, "inferred": "b"}, True),
    ],
)
def test_every_answer_agrees_on_whether_a_read_feeds_a_write(reading, writing, feeds):
    graph = graph_with(read("a", *reading), write("x", **writing))
    inventory = Inventory(graph)
    for column in None, "id":
        assert names(graph.downstream("a", column=column)) == ["x"] * feeds
        assert names(graph.upstream("x", column=column)) == ["a"] * feeds
    assert bool(graph.path("a", "x")) == feeds
    assert [each.name for each in inventory.sources(inventory.datasets[graph.find("x")])] == ["a"] * feeds


GUESSED = [read("a", "inferred"), write("x", run=None, inferred="a")]
GUESSED_PAIR = [read("a", "run"), write("x", run="", inferred="a")]
BEYOND = [read("x", "run", job="next"), write("y", "next", run=None)]


@pytest.mark.parametrize(("edges", "column"), list(product([GUESSED, GUESSED_PAIR], [None, "id"])))
def test_all_that_lies_beyond_a_guess_is_inferred(edges, column):
    graph = graph_with(*edges, *BEYOND)
    for found in graph.downstream("a", column=column), graph.upstream("y", column=column), graph.path("a", "y"):
        assert (found[-1].confidence, found[-1].path_confidence, found[-1].reason) == ("inferred", "inferred", WHY)
    assert {each.confidence for each in graph.downstream("x", column=column)} == {"observed"}
    inventory = Inventory(graph)
    assert inventory.inferred_sources(inventory.datasets[graph.find("x")]) == {graph.find("a"): WHY}


@pytest.mark.parametrize("column", [None, "id"])
def test_a_path_is_as_weak_as_its_weakest_step(column):
    last = graph_with(read("a", "sql"), write("x", run=None), *BEYOND).downstream("a", column=column)[-1]
    assert (last.name, last.confidence, last.path_confidence) == ("y", "observed", "declared")


def test_an_inference_is_no_drift():
    jobs = summarise_jobs([*GUESSED, read("b", "run"), write("z", run=None)], (), ())
    assert not list(compare(jobs, DatasetOverview({}, set())))


def test_a_column_that_was_matched_only_by_name_is_inferred():
    def copy(job, source, target, kind):
        columns = {"id": [input_field(source, "id", transformation(kind))]}
        return ran(job, 1, [source], [dataset(target, columns=columns)])

    graph = graph_from(records_of([copy("guess", "a", "b", "INFERRED"), copy("sure", "b", "c", "DIRECT")]))
    found = graph.downstream("a", column="id")
    assert [each.name for each in found if each.confidence == "inferred"] == ["b", "sure", "c"]
    assert found[-1].reason == "a column of sched/guess was matched only by its name"
    assert {each.confidence for each in graph.downstream("a")} == {"observed"}


def test_exported_events_keep_pairs_and_keep_guesses_apart():
    edges = [read("a", "inferred"), read("b", "run"), write("x", run="", inferred="a"), write("y", run="b")]

    def said(event):
        facets = event["job"]["facets"]
        pairs = {each["name"]: [one["name"] for one in each["inputs"]] for each in facets["lineage"]["entries"]}
        return facets["streamlineage_capture"]["method"], [each["name"] for each in event["inputs"]], pairs

    events = map(json.loads, written(graph_with(*edges), "openlineage").splitlines())
    assert list(map(said, events)) == [("inferred", ["a"], {"x": ["a"]}), ("export", ["b"], {"x": [], "y": ["b"]})]
