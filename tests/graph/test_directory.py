"""The kept index, against a search that decodes every record."""

import math
import random

import pytest
from streamlineage.graph.live import LiveGraph

from streamlineage.graph import directory
from streamlineage.graph.lookup import UnknownNameError
from streamlineage.graph.model import TOPICS
from streamlineage.graph.search import search
from streamlineage.processor.replay import Replay
from streamlineage.records.tags import TagFilter
from streamlineage.settings import Settings
from tests.graph.building import ran, records_of
from tests.graph.test_traversal import history
from tests.support.events import WAREHOUSE, dataset_event, described, encode

TEXTS = "", "a", "E", "db://wh/f", "job", "team", "h straße", "pii", "x"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(directory, "_BLOCK", 4)


class Present(LiveGraph):
    """The index leaves out earlier incarnations, which have no record or name of their own."""

    def datasets(self, **options):
        return (node for node in super().datasets(**options) if not node.until)


def check(graph, text, tag=None):
    expected = search(graph, text, tag=tag, include_dropped=not text)
    hits = list(graph.directory.search(text, [("tag", tag)] if tag else [], dropped=not text))
    assert [(hit.node.type, hit.node.name, hit.matches) for hit in hits] == [
        (row["type"], row["name"], [tuple(match.values()) for match in row["matches"]]) for row in expected
    ]
    return hits


@pytest.mark.parametrize("seed", range(6))
def test_the_index_follows_every_change(seed):
    chance, replay, graph, keys = random.Random(seed), Replay(Settings()), Present(), set()
    events = history(chance, anything=True)
    for name in chance.sample("abcdefgh", 3):
        tags = [("pii", chance.choice(["true", "false"]), None)]
        events.append(dataset_event(described(name, text="STRASSE", owners=["Team"], tags=tags)))

    def apply(topic, key, record):
        graph.apply(topic, key, record)
        check(graph, "")
        check(graph, chance.choice(TEXTS))
        graph.directory.tidy(chance.choice([0, math.inf]))

    for event in chance.sample(events, len(events)):
        for output in replay.apply(encode(event)):
            if output.topic in TOPICS:
                keys.add((output.topic, output.key))
                apply(output.topic, output.key, output.decoded())
    for text in TEXTS:
        hits = check(graph, text)
        for at, hit in enumerate(hits):
            assert list(graph.directory.search(text, after=hit[:2], dropped=not text)) == hits[at + 1 :]
    for tag in "pii", "pii=false", "true":
        check(graph, "", TagFilter.parse(tag))
    for topic, key in chance.sample(sorted(keys), len(keys)):
        apply(topic, key, None)
    assert check(graph, "") == []


@pytest.mark.parametrize("slip", ["shop.ordres", "hsop.orders", "SHOP.ORDERS", "orders", f"{WAREHOUSE}x/shop.orders"])
def test_a_slip_gets_a_suggestion_from_the_index(slip, monkeypatch):
    monkeypatch.setattr(directory, "_MOST_ALIKE", 2)
    graph = LiveGraph()
    for record in records_of([ran("load", 1, [f"shop.a{number}" for number in range(20)], ["shop.orders"])]):
        graph.apply(*record)
    with pytest.raises(UnknownNameError) as raised:
        graph.find(slip)
    assert raised.value.candidates[0].name == "shop.orders"
    assert len(graph.directory.alike(slip)) <= 4
