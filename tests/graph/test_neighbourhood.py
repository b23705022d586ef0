"""The bounded walks, against the unbounded ones."""

import random

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.graph.adjacency import Adjacency
from streamlineage.graph.column_names import ColumnSpellings
from streamlineage.graph.column_neighbourhood import follow, steps_among
from streamlineage.graph.neighbourhood import Bounds, around
from streamlineage.readmodel.database import Connection
from streamlineage.records.keys import encode_key
from tests.graph import test_flows, test_traversal
from tests.graph.building import graph_from, ran, records_of
from tests.support.events import SCHEDULER, WAREHOUSE, dataset, input_field

WIDE = Bounds(depth=100, limit=1000, fold=1000)


def live(events):
    return graph_from(records_of(events))


def graphs(seed):
    chance = random.Random(seed)
    return [live(test_traversal.history(chance, anything=True)), live(list(test_flows.history(chance)))]


def starts(graph):
    for node in [*graph.jobs(), *graph.datasets(include_dropped=True)]:
        yield node, True, graph.downstream
        yield node, False, graph.upstream


@pytest.mark.parametrize("seed", range(8))
def test_tables_are_those_of_the_unbounded_walk_and_a_cut_is_told_exactly(seed):
    for graph in graphs(seed):
        for start, downstream, traverse in starts(graph):
            whole = {each.node: each.depth for each in traverse(start, include_dropped=True)}
            for depth in 0, 1, 2, 3, 100:
                found = around(Adjacency(graph.identity), start, [downstream], WIDE._replace(depth=depth))
                assert found.depths[downstream] == {node: at for node, at in whole.items() if at <= depth}
                assert set(found.cuts.values()) == ({"depth"} if found.depths[downstream] != whole else set())
            for limit in 1, 3, len(whole) + 1:
                found = around(Adjacency(graph.identity), start, [downstream], WIDE._replace(limit=limit))
                assert list(found.depths[downstream].items()) == list(whole.items())[: limit - 1]
                assert set(found.cuts.values()) == ({"limit"} if len(whole) >= limit else set())
            folded = around(Adjacency(graph.identity), start, [downstream], WIDE._replace(fold=1))
            assert folded.cuts or folded.depths[downstream].keys() == whole.keys()


@pytest.mark.parametrize("seed", range(8))
def test_counts_pages_and_edges_are_the_graphs_own(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr("streamlineage.readmodel.reader._MOST_SORTED", 0)  # Every dataset is paged as a hub is.
    for graph in graphs(seed):
        for start, downstream, _ in starts(graph):
            hops = (graph.edges_from if downstream else graph.edges_into)(start)
            best = sorted({hop.node: hop for hop in reversed(hops)}.values(), key=lambda hop: hop.node)
            assert Adjacency(graph.identity).count(start, downstream) == len(best)
            assert Adjacency(graph.identity).page(start, downstream, "", None, 100) == (best, len(best))
            for at, hop in enumerate(best):
                following = best[at + 1 : at + 3]
                assert Adjacency(graph.identity).page(start, downstream, "", hop.node, 2) == (following, len(best))
        nodes = {*graph.jobs(), *list(graph.datasets())[::2]}
        edges = [hop for job in graph.jobs() for hop in [*graph.edges_into(job), *graph.edges_from(job)]]
        assert sorted(map(repr, Adjacency(graph.identity).among(nodes))) == sorted(
            repr(e) for e in edges if e.node in nodes
        )


def described(results):
    return {(r.node, r.column): (r.depth, r.transformation, r.masked, r.may_be_affected) for r in results}


@pytest.mark.parametrize("seed", range(8))
def test_a_column_leads_where_the_unbounded_walk_says(seed):
    for graph in graphs(seed):
        for start, downstream, traverse in (each for each in starts(graph) if each[0].type == "dataset"):
            whole = described(traverse(start, column="x", include_dropped=True))
            for depth in 0, 1, 2, 3, 100:
                found, [trail] = follow(Adjacency(graph.identity), start, "x", [downstream], WIDE._replace(depth=depth))
                expected = described(traverse(start, column="x", depth=depth, include_dropped=True))
                assert described(trail.results) == expected
                assert found.nodes().keys() == {start, *(node for node, _ in expected)}
                assert bool(found.cuts) == (expected.keys() != whole.keys())
            found, _ = follow(Adjacency(graph.identity), start, "x", [downstream], WIDE._replace(limit=3))
            size = len({start, *(node for node, _ in whole)})
            assert (len(found.nodes()), bool(found.cuts)) == (min(size, 3), size > 3)


def test_steps_among_nodes_mark_the_gaps():
    copied = dataset("b", schema=["x", "y"], columns={"x": [input_field("a", "p"), input_field("far", "q")]})
    graph = live([ran("one", 1, ["a", "far"], [copied]), ran("two", 2, ["b"], ["c"])])
    nodes, adjacency = [graph.find(name) for name in ("a", "one", "b", "two", "c")], Adjacency(graph.identity)
    steps = steps_among(adjacency, ColumnSpellings(graph.identity), nodes, adjacency.among(nodes))
    assert [(step.source[0].name, step.source[1], step.target[0].name, step.target[1]) for step in steps] == [
        ("a", "p", "b", "x"),
        ("a", None, "b", "y"),
        ("b", None, "c", None),
    ]


def test_a_hub_is_folded_without_a_look_at_its_readers(monkeypatch):
    reader = ran("reader", 2, ["hub"], [dataset("out", columns={"x": [input_field("hub", "x")]})])
    graph = live([ran("fill", 1, ["raw"], ["hub"]), reader])
    for topic, key, record in records_of([reader]):
        for number in range(300 if topic in ("edges", "columns") else 0):
            graph.apply(topic, key.replace(b"reader", b"reader%d" % number), record)
    monkeypatch.setattr("streamlineage.graph.column_neighbourhood.EXACT_UP_TO", 300)
    decoded, select = [], Connection.rows

    def rows(connection, query, *arguments):
        found = select(connection, query, *arguments)
        decoded.extend(row for row in found if bytes in map(type, row))
        return found

    monkeypatch.setattr(Connection, "rows", rows)
    hub, raw, bounds = graph.find("hub"), graph.find("raw"), WIDE._replace(fold=50)
    for found in (
        around(Adjacency(graph.identity), raw, [True], bounds),
        follow(Adjacency(graph.identity), raw, "x", [True], bounds)[0],
    ):
        assert ([node.name for node in found.nodes()], found.cuts) == (["raw", "fill", "hub"], {(hub, True): "fold"})
    assert (Adjacency(graph.identity).count(hub, True), graph.columns(hub)) == (301, ["x"])
    assert 0 < len(decoded) < 20
    graph.apply("edges", encode_key("dataset", WAREHOUSE, "hub", "job", SCHEDULER, "reader"), None)
    assert Adjacency(graph.identity).count(hub, True) == 300


def test_one_of_many_mapped_copies_passes_through_their_job():
    graph = live([ran("copy", time, [f"in{time}"], [f"out{time}"], parent="dag") for time in range(5)])
    found = around(Adjacency(graph.identity), graph.find("in3"), [False, True], WIDE._replace(fold=2))
    assert ([node.name for node in found.nodes()], found.cuts) == (["in3", "copy", "out3"], {})


def test_a_negative_depth_is_refused():
    graph = live([ran("one", 1, ["a"], ["b"])])
    for traverse in graph.upstream, graph.downstream:
        with pytest.raises(StreamlineageError, match="the depth is -1"):
            traverse("a", depth=-1)
