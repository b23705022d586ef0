import gc
import sys

import pytest

from streamlineage import AmbiguousNameError, Graph, StreamlineageError, UnknownNameError
from streamlineage.elements.parts import Node
from streamlineage.settings import Settings
from tests.graph.building import graph_from, graph_of, names, ran, records_of, write_events
from tests.support.events import WAREHOUSE, dataset, described, fail, input_field, job_event


def test_a_name_is_found_bare_or_with_its_namespace():
    graph = graph_of(ran("load", 1, ["orders", dataset("/data/a.csv", "file")], [dataset("x/y", "s3://lake")]))
    assert graph.find("orders") == graph.find(f"{WAREHOUSE}/orders") == Node("dataset", WAREHOUSE, "orders")
    assert graph.find("s3://lake/x/y") == graph.find("x/y", "s3://lake") == Node("dataset", "s3://lake", "x/y")
    assert graph.find("file//data/a.csv").name == "/data/a.csv"
    assert graph.find("load").type == "job"


def test_an_ambiguous_name_lists_its_candidates():
    graph = graph_of(ran("orders", 1, ["orders"], [dataset("orders", "db://copy")]))
    with pytest.raises(AmbiguousNameError, match=r"db://copy/orders, dataset db://wh/orders, job sched/") as raised:
        graph.downstream("orders")
    assert len(raised.value.candidates) == 3
    assert graph.find("orders", type="job").namespace == "sched"
    assert graph.find("orders", "db://copy").type == "dataset"


@pytest.mark.parametrize("typed", ["orders", "SHOP.ORDERS", "shop.odrers", "db://other/shop.orders"])
def test_an_unknown_name_suggests_similar_ones(typed):
    with pytest.raises(UnknownNameError, match=r"did you mean dataset db://wh/shop.orders\?") as raised:
        graph_of(ran("load", 1, ["shop.orders"], ["weather"])).find(typed)
    assert [node.name for node in raised.value.candidates] == ["shop.orders"]


def test_tombstones_leave_nothing_behind():
    output = described("b", links=[("hive", "b")], columns={"x": [input_field("hidden", "x")]})
    records = records_of([ran("load", 1, ["a"], [output])])
    graph = graph_from(records)
    assert sorted(node.name for node in graph.datasets()) == ["a", "b", "hidden"]
    for topic, key, _ in records * 2:
        graph.apply(topic, key, None)
    assert (list(graph.datasets()), list(graph.jobs())) == ([], [])
    with pytest.raises(UnknownNameError):
        graph.find("b")
    assert graph.reader._db.rows("SELECT * FROM nodes") == []


def test_a_graph_that_is_let_go_is_freed():
    output = dataset("b", columns={"x": [input_field("a", "x")]})
    graph = graph_of(ran("there", 1, ["a"], [output]), ran("back", 2, ["b"], ["a"]))
    edges = [each.edge for each in graph.downstream("a", column="x") if each.name == "b"][:1]
    del graph
    gc.collect()
    assert sys.getrefcount(edges.pop()) == sys.getrefcount([object()].pop())


def test_a_nodes_record_columns_and_edges():
    graph = graph_of(ran("load", 1, ["a"], [described("b", owners=["ops"], schema=["id"])], code_version="abc"))
    assert graph.record("b")["owners"] == [{"name": "ops", "type": None}]
    assert graph.record("load")["retired"] is False
    assert graph.columns("b") == ["id"]
    [write] = graph.edges_into("b")
    assert (write.node.name, write.edge.run_id, write.edge.code_version) == ("load", "load-1", "abc")
    assert [hop.node.name for hop in graph.edges_from("a")] == ["load"]


@pytest.fixture
def mixed():
    return graph_of(
        ran("fresh", 990, ["a"], ["from fresh"]),
        ran("old", 10, ["a"], ["from old"]),
        job_event(995, job="planned", method="manifest", inputs=["a"]),
        ran("shaky", 991, ["a"]),
        fail("shaky-991", 990, job="shaky"),
        stale_after="1h",
    )


def test_each_edge_has_a_confidence_and_a_reason(mixed):
    assert {each.name: (each.confidence, each.reason) for each in mixed.downstream("a", depth=1)} == {
        "fresh": ("observed", "run fresh-990 at 2026-01-06T02:30:00Z"),
        "old": ("stale", "no evidence since run old-10 at 2026-01-05T10:10:00Z"),
        "planned": ("declared", "declared by manifest, and seen in no run"),
        "shaky": ("conflicting", "run shaky-991 at 2026-01-06T02:31:00Z reported both success and failure"),
    }


def test_active_within_keeps_what_a_run_proved_lately(mixed):
    assert [each.name for each in mixed.downstream("a", active_within="10m")] == ["fresh", "shaky", "from fresh"]
    assert names(mixed.downstream("a", column="x", active_within="10m")) == ["from fresh"]
    assert mixed.path("a", "from old")
    assert not mixed.path("a", "from old", active_within="10m")


def test_from_files_takes_settings_and_warns_of_bad_events(tmp_path, caplog):
    file = write_events(tmp_path / "events.jsonl", ran("load", 1, ["a"], ["b", "c"]), {"job": {}})
    assert names(Graph.from_files(file).downstream("a")) == ["b", "c"]
    assert "events.jsonl:2 is left out" in caplog.text
    assert names(Graph.from_files([file], Settings(names={"ignore_datasets": ["c"]})).downstream("a")) == ["b"]
    with pytest.raises(StreamlineageError, match="missing"):
        Graph.from_files([tmp_path / "missing"])
