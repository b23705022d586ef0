"""Today's rules over the entries of a release's changelogs, with no Kafka: the fast check for a change to the state."""

import re
from collections import defaultdict
from datetime import timedelta
from typing import get_args

import pytest

from streamlineage.kafka.topics import DEAD_LETTERS, INPUT, STATEFUL
from streamlineage.processor.backends.memory import MemoryBackend, MemoryCluster
from streamlineage.processor.loop import BatchLoop
from streamlineage.processor.stages import Stages
from streamlineage.reading.engines.engine import EngineName
from streamlineage.records import codecs
from streamlineage.records.keys import CHANGES, GRAPH
from streamlineage.records.times import MICROSECOND, now_micros
from streamlineage.settings import Settings
from tests.history.recording import after_all, states_in
from tests.support.installation import DATA
from tests.support.records import without_observed_time
from tests.upgrade.saved import CORRECTED, PREFIX, RELEASES, differences, load

ENGINES = get_args(EngineName)
KINDS = {
    "runs": rb'.*"\]run ',
    "parents": rb'.*"\]parent ',
    "methods": rb'.*"\]method ',
    "jobs": rb'.*"\]job$',
    "edges": rb'.*"\]edges$',
    "datasets": rb'.*"\]dataset$',
    **{f"pages of {table}": rb'.*"\]\d+#' + table.encode() for table in ("parent", "edges", "siblings", "kept", "age")},
}
"""The keys of a8a7b31's entries."""


class Upgraded:
    """One worker, which has restored the changelogs."""

    def __init__(self, release, corrections_off=()):
        self.saved = saved = load(release)
        self.topics = defaultdict(dict)
        self.published, self.changes = [], []
        self.now, self._seconds = now_micros(), 0
        count = len(saved.topics[f"{PREFIX}.{INPUT}"].partitions)
        self.cluster = MemoryCluster(count, self._keep)
        for number in range(count):
            for topic in GRAPH:
                for record in saved.topics[f"{PREFIX}.{topic}"].partitions[number].records:
                    _write(self.topics[topic], record.key, record.value)
            for topic in STATEFUL:
                changelog = saved.topics[f"changelog__{PREFIX}.processor--{PREFIX}.{topic}--default"]
                for record in changelog.partitions[number].records:
                    _write(self.cluster.states[topic, number], record.key, record.value)
                for record in saved.topics[f"{PREFIX}.{topic}"].partitions[number].waiting:
                    self.cluster.append((topic, number), record.key, record.value, self.now)
        # A worker takes the generation from the graph's layout.
        settings = Settings(**saved.settings, corrections_off=corrections_off).at_generation(1)
        backend = MemoryBackend(self.cluster)
        backend.assign(self.cluster.waiting)
        self.retention = settings.run_retention
        self._loop = BatchLoop(
            backend,
            Stages(settings, keeps_history=True),
            defaultdict(lambda: count),
            self.retention // timedelta(milliseconds=1),
            clock=lambda: self.now,
            stopwatch=lambda: self._seconds,
        )

    def process(self, payloads=()):
        """Takes what waits, and then these. Returns the graph."""
        for batch in (), payloads:
            for payload in batch:
                self.cluster.append((INPUT, 0), b"", payload, self.now)
            while any(self.cluster.waiting.values()):
                self._turn()
        decoded = {topic: {key: codecs.decode(value) for key, value in self.topics[topic].items()} for topic in GRAPH}
        return without_observed_time(decoded)

    def published_by(self, payloads):
        self.published.clear()
        self.process(payloads)
        return [record for record in self.published if record[0] != DEAD_LETTERS]

    def idle(self, length):
        self.now += length // MICROSECOND
        for _ in range(5):
            self._turn()

    def keys(self, kind):
        states = self.cluster.states.values()
        return [(state, key) for state in states for key in state if re.match(KINDS[kind], key)]

    def _turn(self):
        self._seconds += 10
        self._loop.turn()

    def _keep(self, record):
        topic, _, key, value, _, _ = record
        if topic == CHANGES:
            self.changes.append(codecs.decode(value))
        _write(self.topics[topic], key, value)
        self.published.append((topic, key))


def _write(table, key, value):
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value


@pytest.fixture(params=RELEASES)
def worker(request):
    return Upgraded(request.param)


@pytest.fixture(params=RELEASES)
def uncorrected(request):
    """It takes every engine's events as they are, as the release did."""
    return Upgraded(request.param, ENGINES)


def test_waiting_records_and_later_events_give_what_the_release_gave(uncorrected):
    saved = uncorrected.saved
    assert {topic for (topic, _), records in uncorrected.cluster.waiting.items() if records} == set(STATEFUL)
    assert not differences(saved.graph_after_waiting, uncorrected.process())
    assert not differences(saved.graph_after_later, uncorrected.process(saved.later_events))


def test_history_goes_on_from_the_graph_that_the_release_left(worker):
    def states():
        topics = {topic: worker.topics[topic].items() for topic in GRAPH}
        return states_in({topic: {key: codecs.decode(value, topic) for key, value in topics[topic]} for topic in GRAPH})

    before = states()
    worker.process([*worker.saved.later_events, *worker.saved.events])
    assert {"read", "write", "column", "schema"} <= {change["kind"] for change in worker.changes}
    assert after_all(worker.changes, before) == states()


def test_the_order_of_later_events_makes_no_difference(uncorrected):
    graph = uncorrected.process([*uncorrected.saved.events, *uncorrected.saved.later_events][::-1])
    assert not differences(uncorrected.saved.graph_after_later, graph)


def test_outcomes_apply_to_new_events_at_once(worker):
    """A later event shows that one Airflow task was marked successful by hand. Nothing else differs."""
    assert not differences(worker.saved.graph_after_waiting, worker.process())
    graph, task = worker.process(worker.saved.later_events), '"airflow","broken.load"'
    assert [run["outcome"] for key, run in graph["runs"].items() if task.encode() in key] == ["moved_nothing"]
    assert not [key for key in graph["edges"] if task.encode() in key]
    assert not [line for line in differences(worker.saved.graph_after_later, graph) if task not in line.split()[1]]


@pytest.mark.parametrize("order", [1, -1])
def test_events_that_are_sent_again_are_corrected_and_keep_their_names(worker, order):
    graph = worker.process([*worker.saved.events, *worker.saved.later_events][::order])
    assert not differences(worker.saved.corrected_graph(), graph)
    changed = "".join(line.split()[1] for line in differences(worker.saved.graph_after_later, graph))
    assert [job for job in CORRECTED if job.decode() not in changed] == []


def test_events_that_the_release_had_are_still_duplicates_unless_more_is_read_from_them(worker):
    recorded = {line for file in DATA.glob("engines/*.jsonl") for line in file.read_bytes().splitlines()}
    plain = [event for event in worker.saved.events if event not in recorded]
    assert len(plain) > 200
    worker.process()
    assert worker.published_by(plain) == []
    assert worker.published_by(worker.saved.events)
    assert worker.published_by(worker.saved.events) == []


def test_the_releases_runs_expire_in_their_time_and_the_edges_stay(worker):
    edges, runs = worker.process()["edges"], len(worker.keys("runs"))
    worker.idle(timedelta(days=1))
    assert len(worker.keys("runs")) == runs > 0
    worker.idle(worker.retention * 1.1)
    assert not worker.keys("runs") + worker.keys("parents") + worker.keys("pages of parent")
    assert worker.process()["edges"] == edges


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in KINDS if "parent" not in kind])
def test_the_comparison_notices_when_a_kind_of_entry_is_lost(kind):
    """Here `edges` repeats all that matters of the parents. tests/rules/test_wide_jobs.py has some that it does not."""
    worker = Upgraded("a8a7b31", ENGINES)
    for state, key in worker.keys(kind):
        del state[key]
    assert differences(worker.saved.graph_after_later, worker.process(worker.saved.later_events))
