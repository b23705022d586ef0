"""What the processor makes of a streaming engine's events, which must be the same in any order."""

from random import Random

from streamlineage.processor.replay import Replay
from streamlineage.settings import Settings
from tests.support.events import encode


class Replayed:
    def __init__(self, events, **settings):
        orders = events, events[::-1], Random(1).sample(events, len(events))
        first, *others = (_records(order, Settings.model_validate(settings)) for order in orders)
        assert others == [first, first]
        self.records = first
        self.runs = {run["run_id"]: run for run in first["runs"]}
        self.gaps = " ".join(gap for job in first["jobs"] for gap in job["gaps"])

    def reads(self, how="observed"):
        return {edge["source"]["name"] for edge in self._edges("read", how)}

    def writes(self, how="observed"):
        """Each with the inputs that feed it."""
        found = {}
        for edge in self._edges("write", how):
            fed_by = (edge["observed"] if how == "observed" else edge["declared"][0])["fed_by"]
            found[edge["target"]["name"]] = self.reads(how) if fed_by is None else {each["name"] for each in fed_by}
        return found

    def _edges(self, kind, how):
        return [edge for edge in self.records["edges"] if edge["kind"] == kind and edge[how]]


def _records(events, settings):
    replay = Replay(settings)
    for event in events:
        replay.apply(encode(event))
    assert not replay.records("dead-letters")
    return {
        topic: [_timeless(record) for _, record in sorted(replay.records(topic).items())]
        for topic in ("edges", "runs", "jobs", "columns", "datasets")
    }


def _timeless(value):
    if isinstance(value, dict):
        return {key: _timeless(each) for key, each in value.items() if key != "observed_time"}
    return [_timeless(each) for each in value] if isinstance(value, list) else value
