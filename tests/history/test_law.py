"""History's two promises: its net effect is always the graph, and for events in order it gives every earlier graph."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlineage.decisions.past import graph_at
from streamlineage.elements.parts import Node
from streamlineage.local.company import company_events
from streamlineage.records.changes import as_struct, states_of
from streamlineage.records.times import micros
from tests.history.recording import Recorded, after_all, states_in
from tests.rules import test_dataset_law
from tests.rules.histories import FEATURES, Dice
from tests.rules.test_law import seeded
from tests.support.events import complete, dataset_event, described, start
from tests.support.retractions import denial, forgetting, void
from tests.truth.scoring import load

RECORDINGS = "airflow-harbour", "spark-iceberg-failed", "spark-failed-kinds", "debezium-table-removed"


def time_of(event):
    return micros(event["eventTime"])


def random_events(seed):
    dice = Random(seed)
    features, pools = {each for each in FEATURES if dice.random() < 0.6}, (dice.choice([2, 4, 9]), 9, 4)
    events = [Dice(dice.getrandbits(32), features, *pools).event() for _ in range(dice.randint(5, 25))]
    for event in events:
        if dice.random() < 0.3:
            event["job"].setdefault("facets", {})["ownership"] = {"owners": [{"name": dice.choice("xy")}]}
    time = dice.randrange(9)
    corrections = [void(time, "fan", runId="r1"), denial(time, "fan", read="f"), *forgetting("b", time, "fan")]
    events += dice.sample(corrections, dice.randint(0, 2))
    return [*events, dataset_event(described("f", owners=["z"], schema=["id"]), dice.randrange(9))]


def in_batches(events, dice):
    size, rest = dice.choice([2, 5, 40]), list(events)
    while rest:
        cut = dice.randint(1, size)
        yield rest[:cut]
        del rest[:cut]


def seen(reader, nodes):
    """All that a walk is given of these nodes, but for the runs and times that edges cite."""

    def shape(edge):
        methods = [method for method, _ in edge.declared]
        return (
            edge.job,
            edge.dataset,
            edge.event_time is None,
            edge.fed_by,
            methods,
            edge.declared_feeds,
            edge.inference,
        )

    def about(node):
        edges = [each.edge for side in (False, True) for each in reader.edges(node, side)]
        return {
            "edges": list(map(shape, edges)),
            "degrees": [reader.degree(node, side) for side in (False, True)],
            "columns": [reader.column_lineage(edge.job, edge.dataset) for edge in edges if edge.kind == "write"],
            "cited": (reader.citing(node), reader.cited_columns(node)),
            "states": list(states_of(as_struct(f"{node.type}s", reader.description(node)))),
        }

    return {node: about(node) for node in nodes}


def check_every_earlier_graph(events, dice, most_times=12, view=lambda graph, nodes: seen(graph.reader, nodes)):
    events = sorted(events, key=time_of)
    workers = [Recorded(*batches) for batches in ([events], in_batches(events, dice))]
    named = [(end, change[end]) for change in workers[0].changes for end in ("job", "dataset") if change[end]]
    nodes = sorted({Node(end, name["namespace"], name["name"]) for end, name in named})
    graphs, replay = [worker.graph() for worker in workers], Recorded()
    times = sorted(set(map(time_of, events)))
    asked = set(dice.sample(times, min(len(times), most_times)))
    for time in times:
        for event in (event for event in events if time_of(event) == time):
            replay.send(event)
        if time in asked:
            expected = view(replay.graph(), nodes)
            for graph in [*graphs]:
                assert view(graph_at(graph, time), nodes) == expected
    for worker in *workers, replay:
        assert after_all(worker.changes) == states_in(worker.topics)


@pytest.mark.parametrize("seed", range(25))
def test_events_in_order_give_each_earlier_graph_whatever_the_batches(seed):
    check_every_earlier_graph(random_events(seed), Random(seed))


@settings(seeded, max_examples=30)
@given(st.lists(test_dataset_law.events, min_size=4, max_size=12), st.randoms(use_true_random=False))
@pytest.mark.slow
def test_so_do_drops_renames_and_schemas(events, dice):
    check_every_earlier_graph(events, dice)
    shuffled = Recorded(*in_batches(events, dice))
    assert after_all(shuffled.changes) == states_in(shuffled.topics)


@pytest.mark.parametrize("name", RECORDINGS)
@pytest.mark.slow
def test_so_do_real_engines_whose_runs_are_judged_later(name):
    check_every_earlier_graph(load(f"recorded-{name}")[0], Random(1))


def test_overlapping_runs_that_disagree_on_a_schema_and_an_owner_each_have_their_turn():
    def run(make, name, time):
        owner = {"ownership": {"owners": [{"name": name}]}}
        return make(name, time, job_facets=owner, outputs=[described("t", schema=[name])])

    events = [run(start, "a", 0), run(start, "b", 1), run(complete, "a", 2), run(complete, "b", 3)]
    assert len([change for change in Recorded(events).changes if change["kind"] == "schema"]) == 4
    check_every_earlier_graph(events, Random(1))


@pytest.mark.slow
def test_walks_of_the_company_reach_the_same_nodes_by_the_same_runs():
    def walks(graph, nodes):
        starts = [node for node in nodes[::3] if graph.identity.knows(node)]
        reached = ((start, each) for start in starts for each in graph.downstream(start, include_dropped=True))
        # A stream's record keeps only its newest evidence, and a rename makes a name known before any edge does.
        return {
            (start, each.node): (each.depth, each.dropped, each.edge.job.namespace == "flink" or each.edge.run_id)
            for start, each in reached
        }

    check_every_earlier_graph(company_events(), Random(1), 8, walks)


@pytest.mark.parametrize("seed", range(100, 125))
def test_the_net_effect_is_the_graph_in_any_order_with_repeats(seed):
    dice, events = Random(seed), random_events(seed)
    worker = Recorded(*in_batches(dice.sample(events * 2, 2 * len(events)), dice))
    assert after_all(worker.changes) == states_in(worker.topics) == states_in(Recorded(events).topics)
    assert worker.send(*events) == []
