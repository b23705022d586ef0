"""Graphs made from events by the real rules."""

from datetime import datetime

from streamlineage import Graph
from streamlineage.graph.model import TOPICS
from streamlineage.processor.replay import Replay
from streamlineage.records.times import to_micros
from streamlineage.settings import Settings
from tests.support.events import at, complete, dataset, described, encode
from tests.support.installation import payloads


def records_of(events, **settings):
    replay = Replay(Settings(**settings))
    for payload in payloads(events):
        replay.apply(payload)
    return [(topic, key, record) for topic in TOPICS for key, record in replay.records(topic).items()]


def graph_from(records, now=1000, **options):
    """`now` is in the minutes of the event builders."""
    graph = Graph(clock=lambda: to_micros(datetime.fromisoformat(at(now))), **options)
    for record in records:
        graph.apply(*record)
    return graph


def graph_of(*events, now=1000, **options):
    return graph_from(records_of(events), now, **options)


def write_events(path, *events):
    path.write_bytes(b"\n".join(map(encode, events)))
    return path


def ran(job, time, inputs=(), outputs=(), **more):
    return complete(f"{job}-{time}", time, job=job, inputs=inputs, outputs=outputs, **more)


def dropped(name, time):
    return ran(f"drop {name}", time, outputs=[dataset(name, operation="DROP")])


def renamed(old, new, time):
    return ran(f"rename {old}", time, outputs=[described(new, renamed_from=old)])


def names(results, type="dataset"):
    return sorted(each.name for each in results if each.type == type)


def depths(results):
    return {each.name: each.depth for each in results}
