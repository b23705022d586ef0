"""A decider over a real store, fed by the real rules or by hand. Times are in seconds."""

from collections import Counter

import orjson

from streamlineage.kafka.follow import Received
from streamlineage.notify.config import NotificationKind, Rule
from streamlineage.notify.decider import TOPICS, Decider, Policy
from streamlineage.processor.replay import Replay
from streamlineage.records.keys import encode_key
from streamlineage.settings import Settings
from tests.support.edge_writer import edge_key, edge_value
from tests.support.events import encode

SECOND = 1_000_000
SETTLE = 60
EVERYTHING = [Rule(on=NotificationKind.__args__, to="all")]


class Deciding:
    def __init__(self, store, rules=EVERYTHING, history=None):
        self.store, self.history = store, history or {}
        self.policy = Policy("lineage", rules, SETTLE * SECOND, 10_000 * SECOND)
        self.offsets, self.events, self.published = Counter(), [], {}
        self.decider = Decider(self.policy, self.history)

    def restart(self):
        self.store.save({}, self.decider.writes, [], 0)
        self.decider = Decider(self.policy, self.history, self.store.entries())

    def record(self, topic, key, value, time, change=None, written=None, rebuild=None):
        encoded = value and orjson.dumps(value)
        written_ms = (time if written is None else written) * 1000
        record = Received(topic, 0, self.offsets[topic], key, encoded, change, written_ms, rebuild)
        self.decider.apply(record, time * SECOND)
        self.offsets[topic] += 1

    def put(self, name, time, change="added", **more):
        self.record("edges", encode_key(*edge_key(name)), edge_value(name), time, change, **more)

    def remove(self, name, time, **more):
        self.record("edges", encode_key(*edge_key(name)), None, time, "removed", **more)

    def hear(self, time, *events, rebuild=None, **settings):
        """Applies what a worker would publish for these further events, or a rebuild under these settings."""
        self.events += events
        replay = Replay(Settings(**settings))
        for event in self.events:
            replay.apply(encode(event))
        current = {(topic, key): value for topic in TOPICS for key, value in replay.records(topic).items()}
        for place in self.published | current:
            if current.get(place) != self.published.get(place):
                change = "removed" if place not in current else "updated" if place in self.published else "added"
                self.record(*place, current.get(place), time, rebuild and change, rebuild=rebuild)
        self.published = current

    def told(self, horizon):
        return [each.body for each in self.decider.release(horizon * SECOND)]

    def types(self, horizon):
        return [body["type"] for body in self.told(horizon)]
