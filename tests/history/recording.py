"""A worker in memory that keeps history, and the read model of what it has published."""

from collections import defaultdict

from streamlineage.graph.model import Graph
from streamlineage.graph.rules import ReaderRules
from streamlineage.processor.backends.memory import MemoryBackend, MemoryCluster
from streamlineage.processor.loop import BatchLoop
from streamlineage.processor.stages import Stages
from streamlineage.readmodel.reader import Reader
from streamlineage.readmodel.writer import in_memory
from streamlineage.records import codecs
from streamlineage.records.changes import Aspect, as_struct, states_of
from streamlineage.records.keys import CHANGES, GRAPH
from streamlineage.records.times import now_micros
from streamlineage.rules.limits import EVENT_BYTES
from streamlineage.settings import Settings
from tests.support.installation import payloads


class Recorded:
    def __init__(self, *batches, record_bytes=EVENT_BYTES, **settings):
        self.settings, self.now = Settings(**settings), now_micros()
        self.topics, self.changes = defaultdict(dict), []
        self.cluster = MemoryCluster(3, self._keep)
        backend = MemoryBackend(self.cluster)
        backend.assign(self.cluster.waiting)
        self.loop = BatchLoop(
            backend,
            Stages(self.settings, record_bytes, keeps_history=True),
            defaultdict(lambda: 3),
            int(self.settings.run_retention.total_seconds() * 1000),
            clock=lambda: self.now,
            stopwatch=lambda: self.now / 1e6,
        )
        for batch in batches:
            self.send(*batch)

    def send(self, *events):
        """As one batch, up to the loop's own limit. Returns the changes that it gave."""
        known = len(self.changes)
        for payload in payloads(events):
            self.cluster.append(("events", 0), b"", payload, self.now)
        self.loop.turn()
        while any(self.cluster.waiting.values()):
            self.loop.turn()
        return self.changes[known:]

    def graph(self, topics=GRAPH):
        records = [(topic, key, record) for topic in topics for key, record in self.topics[topic].items()]
        database = in_memory([*records, *((CHANGES, Aspect.of(change).key(), change) for change in self.changes)])
        database.has_history = True
        return Graph.over(Reader(database, database.writing), ReaderRules(self.settings.names))

    def _keep(self, record):
        topic, _, key, value, _, _ = record
        if topic == CHANGES:
            self.changes.append(codecs.decode(value))
        elif value is None:
            del self.topics[topic][key]
        else:
            self.topics[topic][key] = codecs.decode(value)


def states_in(topics):
    """Every state that some topics' decoded records have, as the changes topic would give it."""
    records = (as_struct(topic, record) for topic, table in topics.items() for record in table.values())
    return {aspect: codecs.decode(codecs.to_json(state)) for record in records for aspect, state in states_of(record)}


def after_all(changes, start=None):
    """The states that the changes leave. Each must be a real change, from just where the one before left off."""
    states = dict(start or {})
    for change in changes:
        assert change["before"] != change["after"]
        aspect = Aspect.of(change)
        assert states.pop(aspect, None) == change["before"], change
        if change["after"]:
            states[aspect] = change["after"]
    return states
