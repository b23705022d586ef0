"""Runs a few events through the fold in every order, and shows the result in few words."""

from itertools import permutations

from streamlineage.processor.replay import Replay
from streamlineage.records.keys import GRAPH
from streamlineage.settings import Settings
from tests.support.events import encode
from tests.support.records import run_key, without_observed_time


class Graph:
    """What the topics hold after events in one order. The short views are for one job, and leave out namespaces."""

    def __init__(self, events=(), **settings):
        self.replay = Replay(Settings(**settings))
        for event in events:
            self.send(event)

    def send(self, event):
        return self.replay.apply(encode(event))

    def records(self, topic):
        return without_observed_time(self.replay.records(topic))

    def topics(self):
        return {topic: self.records(topic) for topic in [*GRAPH, "dead-letters"]}

    def run(self, run_id):
        return self.records("runs")[run_key(run_id)]

    def edges(self, kind):
        end = "source" if kind == "read" else "target"
        return {edge[end]["name"]: edge for edge in self.records("edges").values() if edge["kind"] == kind}

    def observed(self, kind, field="run_id"):
        return {name: edge["observed"][field] for name, edge in self.edges(kind).items() if edge["observed"]}

    def declared(self, kind):
        edges = self.edges(kind).items()
        return {name: [entry["method"] for entry in edge["declared"]] for name, edge in edges if edge["declared"]}

    def columns(self):
        return {
            f"{record['dataset']['name']}.{record['column']}": [f"{i['name']}.{i['column']}" for i in record["inputs"]]
            for record in self.records("columns").values()
        }


def fold(*events, **settings):
    """The graph that the events give, after checking that each order, with and without repeats, gives the same."""
    graph = Graph(events, **settings)
    expected = graph.topics()
    assert expected["dead-letters"] == {}
    for order in permutations(events):
        assert Graph(order, **settings).topics() == expected
        repeating = Graph(**settings)
        for count, event in enumerate(order, start=1):
            repeating.send(event)
            assert [output for earlier in order[:count] for output in repeating.send(earlier)] == []
        assert repeating.topics() == expected
    return graph
