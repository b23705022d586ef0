"""Search through the index, against a search that judges every node."""

import random

import pytest

from streamlineage.graph import lookup
from streamlineage.graph.lookup import UnknownNameError
from streamlineage.graph.model import TOPICS
from streamlineage.graph.search import Filters, judged, search
from streamlineage.processor.replay import Replay
from streamlineage.readmodel import search_index
from streamlineage.readmodel.database import Database
from streamlineage.readmodel.records import change_of
from streamlineage.readmodel.writer import Writer
from streamlineage.records.tags import TagFilter
from streamlineage.settings import Settings
from tests.graph.building import ran
from tests.graph.test_traversal import history
from tests.support.events import WAREHOUSE, dataset_event, described, encode
from tests.support.models import graph_holding, graph_in, topics_of

TEXTS = "", "a", "E", "db://wh/f", "job", "team", "h straße", "pii", "x"


def check(graph, text, tag=None):
    filters = Filters(tag=tag, include_dropped=not text)
    # Search leaves out earlier incarnations, which have no record or name of their own.
    nodes = [node for node in (*graph.datasets(include_dropped=True), *graph.jobs()) if not node.until]
    hits = search(graph, text, filters)
    assert hits == sorted(filter(None, (judged(graph, node, text, filters) for node in nodes)))
    return hits


@pytest.mark.parametrize("seed", range(6))
def test_the_index_follows_every_change(seed, monkeypatch):
    monkeypatch.setattr(search_index, "FEW_DOCUMENTS", 2 if seed % 2 else 100)
    chance, replay, writer, keys = random.Random(seed), Replay(Settings()), Writer(Database()), set()
    events = history(chance, anything=True)
    for name in chance.sample("abcdefgh", 3):
        tags = [("pii", chance.choice(["true", "false"]), None)]
        events.append(dataset_event(described(name, text="STRASSE", owners=["Team"], tags=tags)))

    def apply(topic, key, record):
        writer.write([change_of(topic, key, record)])
        writer.index_for_search()
        check(graph_in(writer.database), "")
        check(graph_in(writer.database), chance.choice(TEXTS))

    for event in chance.sample(events, len(events)):
        for output in replay.apply(encode(event)):
            if output.topic in TOPICS:
                keys.add((output.topic, output.key))
                apply(output.topic, output.key, output.decoded())
    graph = graph_in(writer.database)
    for text in TEXTS:
        hits = check(graph, text)
        for at, hit in enumerate(hits):
            assert search(graph, text, Filters(include_dropped=not text), after=hit[:2]) == hits[at + 1 :]
    for tag in "pii", "pii=false", "true":
        check(graph, "", TagFilter.parse(tag))
    for topic, key in chance.sample(sorted(keys), len(keys)):
        apply(topic, key, None)
    derived = "aliases", "edge_details", "column_inputs", "column_summaries", "citations", "named_columns", "schemas"
    for table in "nodes", "documents", *derived, "names_index('\"wh/\"')", "words_index('tea')":
        assert writer.database.writing.value(f"SELECT count(*) FROM {table}") == 0


@pytest.mark.parametrize("slip", ["shop.ordres", "hsop.orders", "SHOP.ORDERS", "orders", f"{WAREHOUSE}x/shop.orders"])
def test_a_slip_gets_a_suggestion_from_the_index(slip, monkeypatch):
    monkeypatch.setattr(lookup, "_MOST_ALIKE", 2)
    monkeypatch.setattr(lookup, "_FEW_NODES", 5)
    graph = graph_holding(**topics_of([ran("load", 1, [f"shop.a{number}" for number in range(20)], ["shop.orders"])]))
    with pytest.raises(UnknownNameError) as raised:
        graph.find(slip)
    assert raised.value.candidates[0].name == "shop.orders"
    assert len(lookup._alike(graph.identity, slip)) <= 4
