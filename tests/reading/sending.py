"""Sends events, as dictionaries or as bytes, and picks out what they caused."""

from streamlineage.processor.replay import Replay
from streamlineage.settings import Settings
from tests.support.events import encode


def send(*events, **settings):
    replay = Replay(Settings(**settings))
    for event in events:
        replay.apply(event if isinstance(event, bytes) else encode(event))
    return replay


def records(replay, topic):
    return list(replay.records(topic).values())


def run_of(event, **settings):
    replay = send(event, **settings)
    assert records(replay, "dead-letters") == []
    [run] = records(replay, "runs")
    return run


def dead_letter_of(event):
    replay = send(event)
    assert records(replay, "runs") == records(replay, "edges") == []
    [letter] = records(replay, "dead-letters")
    return letter


def with_raw(event, raw):
    """The event's bytes, with `raw` in place of the text RAW: for what `json` will not write."""
    return encode(event).replace(b'"RAW"', raw)
