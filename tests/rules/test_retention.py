"""What is left when runs are forgotten. The test plays the store's part, and drops every entry that may expire."""

from collections import Counter

from streamlineage.processor.forwarding import grouped
from streamlineage.processor.stages import Stages
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings
from tests.support.events import complete, dataset, encode, input_field, job_event, retirement, start
from tests.support.records import column_key, read_key, write_key


class Forgetful:
    def __init__(self, *events, **settings):
        self.stages = Stages(Settings(**settings))
        self.state, self.edges = {}, {}
        self.apply(*events)

    def apply(self, *events):
        """Returns the topic and key of each edge and column that was published."""
        published, now = [], now_micros()
        for event in events:
            [group] = grouped(self.stages.read(encode(event), now, ("", 0, 0), now).forwarded)
            step = self.stages.fold(group, lambda name: self.state.get(name, [None])[0], now)
            self.state.update(step.writes)
            self.edges.update({output.key: output.decoded() for output, _ in step.records if output.topic == "edges"})
            published += [
                (output.topic, output.key) for output, _ in step.records if output.topic in ("edges", "columns")
            ]
        return published

    def forget(self):
        self.state = {name: entry for name, entry in self.state.items() if not entry[1]}
        return self

    def current(self):
        return {key for key, value in self.edges.items() if value}


def kinds(state):
    return Counter(name.split()[0] for name in state)


def test_only_the_job_its_declarations_and_its_evidence_are_kept():
    job = Forgetful(job_event(inputs=["d"]), *[complete(f"r{n}", n, inputs=["a"], parent=f"p{n}") for n in range(50)])
    lasting = {b"job": 1, b"edges": 1, b"method": 1, b"archive": 1, b"shape": 1}
    assert kinds(job.state) == lasting | {b"run": 50, b"parent": 50, b"reminder": 1}
    assert kinds(job.forget().state) == lasting


def test_replaying_forgotten_runs_changes_no_edge():
    old = complete("r1", 0, inputs=["old"], outputs=["b"], parent="p1")
    new = [start("r2", 5, inputs=["new"], parent="p2"), complete("r2", 6, outputs=["b"], parent="p2")]
    job = Forgetful(old, *new)
    assert job.forget().apply(old, *reversed(new)) == []
    assert job.current() == {read_key("new"), write_key("b")}


def test_a_new_run_withdraws_what_a_forgotten_one_gave():
    written = dataset("b", columns={"id": [input_field("a", "id")]})
    job = Forgetful(complete("r1", 0, inputs=["a"], outputs=[written])).forget()
    assert ("columns", column_key("b", "id")) in job.apply(complete("r2", 5, outputs=["c"]))
    assert job.current() == {read_key("a"), write_key("c")}


def test_forgotten_siblings_still_count_with_a_new_one():
    job = Forgetful(complete("r1", 0, outputs=["eu"], parent="p", dag_run="d")).forget()
    job.apply(complete("r2", 5, outputs=["us"], parent="p", dag_run="d"))
    job.forget().apply(complete("r3", 9, outputs=["us"], parent="cleared", dag_run="d"))
    assert job.current() == {write_key("eu"), write_key("us")}


def test_retirement_outlives_the_runs_that_it_voided():
    run = complete("r1", 0, inputs=["a"])
    job = Forgetful(run, retirement(5)).forget()
    assert job.apply(run) == []
    assert job.current() == set()
