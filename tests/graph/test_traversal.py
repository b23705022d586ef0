import random

import pytest

from streamlineage import Graph
from streamlineage.graph import render
from streamlineage.graph.model import TOPICS
from streamlineage.processor.replay import Replay
from streamlineage.records.keys import encode_key
from streamlineage.settings import Settings
from tests.graph.building import depths, dropped, graph_from, graph_of, names, ran, records_of, renamed
from tests.graph.naive import Naive
from tests.support.events import WAREHOUSE, dataset, described, encode, input_field, job_event, transformation
from tests.support.sizes import sized

COPIES = [ran("copy", time, [name], [f"{name} copy"], parent="dag") for time, name in enumerate("abc")]


def test_depth_counts_edges():
    graph = graph_of(ran("one", 1, ["a"], ["b"]), ran("two", 2, ["b", "x"], ["c"]))
    assert depths(graph.downstream("a")) == {"one": 1, "b": 2, "two": 3, "c": 4}
    assert depths(graph.upstream("c", depth=3)) == {"two": 1, "b": 2, "x": 2, "one": 3}
    assert depths(graph.downstream("one", depth=1)) == {"b": 1}


def test_a_cycle_ends_and_leaves_out_the_start():
    graph = graph_of(ran("one", 1, ["a"], ["b"]), ran("two", 2, ["b"], ["a", "b"]))
    assert depths(graph.downstream("a")) == {"one": 1, "b": 2, "two": 3}
    assert [each.name for each in graph.path("a", "a")] == ["one", "b", "two", "a"]


def test_mapped_copies_are_separate_paths_in_both_directions():
    graph = graph_of(*COPIES)
    assert (names(graph.downstream("b")), names(graph.upstream("b copy"))) == (["b copy"], ["b"])
    assert names(graph.downstream("copy")) == ["a copy", "b copy", "c copy"]
    assert graph.path("a", "b copy") == []


def test_a_declared_edge_that_no_pairs_speak_of_is_tied_to_every_other():
    graph = graph_of(*COPIES, job_event(9, job="copy", inputs=["settings"], outputs=["log"]))
    assert names(graph.upstream("b copy")) == ["b", "settings"]
    assert names(graph.downstream("b")) == ["b copy", "log"]


def test_a_path_may_pass_through_a_job_twice():
    graph = graph_of(*COPIES, ran("relay", 5, ["a copy"], ["b"]))
    assert [each.name for each in graph.path("a", "b copy")] == ["copy", "a copy", "relay", "b", "copy", "b copy"]
    assert depths(graph.downstream("a"))["b copy"] == 6


def test_results_keep_their_order_as_a_node_gains_and_loses_edges():
    records = [
        each for each in records_of([ran("load", 1, [], list("abcdefghijklmnopqrstuvwxyz"))]) if each[0] == "edges"
    ]
    graph = graph_from(reversed(records))
    for topic, key, _ in records:
        results = graph.downstream("load")
        assert [each.name for each in results] == names(results)
        graph.apply(topic, key, None)


@pytest.mark.sized
@pytest.mark.slow
def test_a_chain_far_deeper_than_the_stack():
    depth = sized(10_000, full=100_000)
    last = f"d{depth // 2}"
    graph, record = Graph(), {"observed": None, "declared": [{"method": "sql", "event_time": "2026-01-05T10:00:00Z"}]}
    for number in range(depth // 2):
        job = "job", "n", f"j{number}"
        graph.apply("edges", encode_key("dataset", "n", f"d{number}", *job), record)
        graph.apply("edges", encode_key(*job, "dataset", "n", f"d{number + 1}"), record)
    results = graph.upstream(last)
    assert (results[-1].name, results[-1].depth) == ("d0", depth)
    assert len(graph.path("d0", last)) == depth
    lines = list(render.tree((graph.find(last), None), results))
    assert len(lines) == depth + 1
    assert lines[-1].endswith(f"depth {depth})")
    assert len(lines[-1]) < 250


def history(chance, anything):
    """Unless `anything` goes, no two events share a time, and only names without symlinks end."""
    linking, ending = (list("abcdefgh"),) * 2 if anything else (list("abcd"), list("efgh"))
    events = []
    for time in range(chance.randint(5, 30)):
        time = chance.randrange(12) if anything else time
        inputs, outputs = (chance.sample("abcdefgh", chance.randint(0, 2)) for _ in range(2))
        job, kind = f"job{chance.randrange(7)}", chance.random()
        if kind < 0.1:
            events.append(dropped(chance.choice(ending), time))
        elif kind < 0.25:
            old, new = chance.sample(ending, 2)
            events.append(renamed(old, new, time) | {"job": {"namespace": "sched", "name": f"rename{time}"}})
        elif kind < 0.32:
            one, other = chance.sample(linking, 2)
            events.append(ran(job, time, [described(one, links=[(WAREHOUSE, other)])]))
        elif kind < 0.4:
            events.append(job_event(time, job=job, inputs=inputs, outputs=outputs))
        else:
            step = transformation(chance.choice(["DIRECT", "INDIRECT", None]), masking=chance.choice([True, False]))
            fields = [input_field(name, chance.choice("xXy"), step) for name in inputs]
            written = [dataset(name, columns={chance.choice("xXy*"): fields}) for name in outputs]
            events.append(ran(job, time, inputs, written, parent=chance.choice(["dag", "dag", None])))
    return events


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_traversal_agrees_with_a_naive_one(seed):
    chance = random.Random(seed)
    for _ in range(15):
        records = records_of(history(chance, anything=False))
        graph, naive = graph_from(records), Naive(records)

        def known_as(node, naive=naive):
            return node.name if node.type == "job" else (naive.joined(node.name), node.until)

        for start in [*graph.jobs(), *graph.datasets(include_dropped=True)]:
            for downstream, traverse in ((True, graph.downstream), (False, graph.upstream)):
                results = traverse(start, include_dropped=True)
                assert {known_as(each.node): each.depth for each in results} == naive.reach(known_as(start), downstream)
                assert [each.node for each in traverse(start)] == [each.node for each in results if not each.dropped]
            for each in graph.downstream(start)[-1:]:
                assert len(graph.path(start, each.node)) == each.depth


def answers(graph):
    return {
        (node, column): (graph.names(node), graph.upstream(node, column=column), graph.downstream(node, column=column))
        for node in [*graph.jobs(), *graph.datasets(include_dropped=True)]
        for column in ([None] if node.type == "job" else [None, "x"])
    }


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_answers_depend_on_neither_the_order_of_records_nor_earlier_queries(seed):
    chance = random.Random(seed)
    for _ in range(4):
        events, replay, live, queues = history(chance, anything=True), Replay(Settings()), graph_from([]), {}
        for event in chance.sample(events, len(events)):
            for output in replay.apply(encode(event)):
                if output.topic in TOPICS:
                    queues.setdefault((output.topic, output.key), []).append(output.decoded())
        # As from Kafka: every value and tombstone, in order for each key alone.
        turns = [place for place, values in queues.items() for _ in values]
        for place in chance.sample(turns, len(turns)):
            live.apply(*place, queues[place].pop(0))
            for node in sorted(live.datasets())[:: chance.randint(3, 8)]:
                live.downstream(node)
        assert answers(live) == answers(graph_from(records_of(events)))
