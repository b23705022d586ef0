"""Read models in memory, made from records or from events."""

from streamlineage.access.grants import UNRESTRICTED
from streamlineage.graph.model import Graph
from streamlineage.graph.rules import ReaderRules
from streamlineage.processor.replay import Replay
from streamlineage.reading.naming.names import NameSettings
from streamlineage.readmodel.reader import Reader
from streamlineage.readmodel.records import key_of
from streamlineage.readmodel.writer import in_memory
from streamlineage.records.keys import GRAPH, encode_key
from streamlineage.settings import Settings
from tests.support.installation import payloads


def topics_of(events, **settings):
    """The records that these events give, as a list for each topic."""
    replay = Replay(Settings(**settings))
    for payload in payloads(events):
        replay.apply(payload)
    return {topic: list(replay.records(topic).values()) for topic in GRAPH}


def graph_in(database, grants=UNRESTRICTED):
    """The database as it is now. Make another after each write."""
    return Graph.over(Reader(database, database.writing, grants), ReaderRules(NameSettings()))


def graph_holding(grants=UNRESTRICTED, **topics):
    """A graph with runs and a search index: `graph_holding(runs=[...])`, or `graph_holding(**topics_of(events))`."""
    records = ((topic, encode_key(*key_of(topic, each)), each) for topic in topics for each in topics[topic])
    return graph_in(in_memory(records, searchable=True), grants)
