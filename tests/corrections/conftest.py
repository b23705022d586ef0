import orjson
import pytest
from click.testing import CliRunner

from streamlineage.cli import retracting
from streamlineage.cli.main import streamlineage
from streamlineage.records.decoded import job_and_dataset
from tests.support.memory import InMemory


class Corrected:
    """The real commands, over a graph in memory in place of Kafka."""

    def __init__(self, monkeypatch, events, **settings):
        self.graph, self.events = InMemory(**settings), []
        self.process(events)
        monkeypatch.setattr(retracting, "for_source", lambda *_: self.graph.settings)
        monkeypatch.setattr(retracting, "open_records", lambda *_: lambda topic: self.graph.records(topic).values())
        monkeypatch.setattr(retracting, "Publisher", lambda _: self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.graph.records("dead-letters") == {}

    def send_event(self, payload, _):
        self.process([orjson.loads(payload)])

    def process(self, events):
        self.events += events
        self.graph.process(events)

    def run(self, *arguments, input=None):
        return CliRunner().invoke(streamlineage, arguments, input, catch_exceptions=False)

    def edges(self):
        pairs = map(job_and_dataset, self.graph.records("edges").values())
        return {f"{job[1]} {dataset[1]}" for job, dataset in pairs}

    def job(self, name):
        return next(job for job in self.graph.records("jobs").values() if job["name"] == name)


@pytest.fixture
def corrected(monkeypatch):
    return lambda events, **settings: Corrected(monkeypatch, events, **settings)
