"""Brokers, two workers, a stream and a subscriber: what the faults are done to, and how the result is judged."""

import random
import re
import signal
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

from streamlineage.errors import KafkaUnavailableError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.lag import measure_backlog
from streamlineage.kafka.meta import for_live_graph
from streamlineage.kafka.offsets import first_offsets
from streamlineage.kafka.topics import DEAD_LETTERS, DEFAULT_PARTITIONS, INPUT, STATEFUL
from streamlineage.local.broker import local_cluster
from streamlineage.processor.replay import Replay
from streamlineage.records import codecs
from streamlineage.records.keys import GRAPH
from tests.chaos import backlog
from tests.chaos import worker as program
from tests.chaos.history import History
from tests.chaos.stream import Stream
from tests.support.installation import Installation
from tests.support.kafka import BROKER_PROPERTIES
from tests.support.records import without_observed_time

OUTPUTS = (*GRAPH, DEAD_LETTERS)
PATIENCE_SECONDS = 120
_ENCODERS = {topic: codecs.encoder(topic, "json") for topic in OUTPUTS}
# A killed broker may rejoin only when its session has run out.
_BROKER_PROPERTIES = BROKER_PROPERTIES | {
    "broker.session.timeout.ms": "4000",
    "broker.heartbeat.interval.ms": "500",
}
# The log passes through another process, so that a limit on the worker's file sizes does not silence it.
_PROGRAM = ["bash", "-c", 'exec "$@" 2> >(cat >&2)', "worker", sys.executable, "-P", program.__file__]


@contextmanager
def trial(directory, seed, brokers=1, arguments=()):
    with local_cluster(directory, brokers, properties=_BROKER_PROPERTIES) as running, ExitStack() as held:
        cluster = Cluster(",".join(broker.address for broker in running))
        yield Trial(held.enter_context(Installation(cluster, directory)), running, seed, arguments, held)


class Trial:
    def __init__(self, lineage, brokers, seed, arguments, held):
        self.lineage = lineage
        self.cluster = lineage.cluster
        self.brokers = brokers
        self.chance = random.Random(seed)
        self.workers = {}
        self.history = History()
        self.stream = Stream(self.cluster, seed)
        self.lost = set()
        """The partition and offset of each event that Kafka deleted unread."""
        self.arguments = arguments
        self.under_backlog = False
        self.strikes = []
        """How each victim stood when a fault struck it under a backlog."""
        self._held = held
        self._log_starts = {}
        self._reading = threading.Lock()
        self._replay, self._replayed = Replay(lineage.settings, ()), 0
        self._expected = {topic: {} for topic in OUTPUTS}

    def begin(self):
        self.start("a", "b")
        self.await_workers()
        self._held.enter_context(self._subscribed())
        self._held.enter_context(self.stream)
        self.flow()

    def start(self, *names, arguments=()):
        for name in names:
            log = self.lineage.directory / f"{name}.log"
            self._log_starts[name] = len(log.read_text()) if log.exists() else 0
            self.workers[name] = self.lineage.worker(*self.arguments, *arguments, name=name, program=_PROGRAM)

    def kill(self, name):
        worker = self.workers.pop(name)
        worker.kill()
        assert worker.process.returncode == -9, f"worker {name} had exited by itself"
        return worker

    def stop(self, name):
        worker = self.workers.pop(name)
        worker.signal(signal.SIGTERM)
        worker.signal(signal.SIGCONT)
        assert worker.process.wait(PATIENCE_SECONDS) == 0, f"worker {name} did not stop cleanly"
        return worker

    def stop_all(self):
        with self.striking() as first:
            stopped = {first: self.stop(first)}
        return stopped | {name: self.stop(name) for name in sorted(self.workers)}

    @contextmanager
    def striking(self, name=None):
        """Around the moment of a fault. Yields the victim's name.

        Under a backlog the victim stands still meanwhile, behind and in the middle of work. The workers then
        stay slow until the next `verify`, so that they recover under the backlog too.
        """
        name = name or self.victim()
        worker = self.workers[name]
        if self.under_backlog:
            self.await_workers()
            self.strikes.append(backlog.catch_at_work(self, name))
        yield name
        worker.signal(signal.SIGCONT)

    def victim(self):
        return self.chance.choice(sorted(self.workers))

    def log(self, name):
        """Since the worker was last started."""
        return self.workers[name].log[self._log_starts[name] :]

    def places(self, name):
        """The topics and partitions that the worker is processing."""
        worker = self.workers[name]
        lines = worker.get("/metrics")[1].splitlines() if worker.get("/readyz")[0] == 200 else []
        lags = [line for line in lines if line.startswith("streamlineage_consumer_lag_records")]
        return {(re.search(r'topic="(.+?)"', lag)[1], int(re.search(r'partition="(\d+)"', lag)[1])) for lag in lags}

    def partitions(self, name):
        """The partitions of state that the worker has ready."""
        return {number for topic, number in self.places(name) if topic == self.cluster.topic(STATEFUL[0])}

    @contextmanager
    def returning(self, name, partitions):
        """Starts a worker, and sees to it that it has these partitions: after a slow start it may be given others."""
        self.start(name)
        self.await_workers()
        others = [] if partitions <= self.partitions(name) else [other for other in self.workers if other != name]
        for other in others:
            self.stop(other)
        self.await_workers()
        yield
        self.start(*others)

    def wait(self, condition, what):
        """Gives up at once if a worker exits, or a key goes back. `what` may be a function."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            self._check()
            if result := condition():
                return result
            assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
            time.sleep(0.25)

    def await_workers(self):
        def shared():
            shares = [len(self.partitions(name)) for name in self.workers]
            return all(shares) and sum(shares) >= DEFAULT_PARTITIONS

        self.wait(shared, "every worker to have its share of the partitions")

    def flow(self, records=60):
        """Waits until the subscriber has seen some more runs."""
        target = self.history.counts["runs"] + records
        self.wait(lambda: self.history.counts["runs"] >= target, "records to flow")

    def verify(self, fresh=False):
        """Holds the stream until the subscriber has what a replay gives. A fresh one then has to agree."""
        self.await_workers()
        self.flow(20)
        backlog.speed_up(self)
        self.stream.hold()
        self._replay_the_rest()
        expected = self._expected

        def difference():
            with self._reading:
                return _difference(expected, self.history.current)

        self.wait(lambda: not difference(), lambda: f"the topics to agree with a replay: {difference()}")
        if fresh:
            assert all(expected.values()), "the stream leaves a topic empty, so nothing is compared there"
            self.wait(self._idle, "the workers to catch up")
            found = _difference(expected, {topic: self.lineage.records(topic) for topic in OUTPUTS})
            assert not found, f"a fresh subscriber disagrees with a replay: {found}"
        self.stream.release()

    def finish(self):
        self.verify(fresh=True)
        self.stream.hold()
        self._check_columns()
        self._check()

    def deleted_input(self):
        topic = self.cluster.topic(INPUT)
        firsts = first_offsets(self.cluster, [(topic, number) for number in self.cluster.partitions(topic)])
        return {(number, offset) for (_, number), first in firsts.items() for offset in range(first)}

    def follow_rebuild(self):
        """A rebuild gives the internal topics new names."""
        self.cluster = for_live_graph(self.lineage.settings).cluster

    def _idle(self):
        try:
            return not measure_backlog(self.cluster).total
        except KafkaUnavailableError:
            return False  # A broker that has just come back may not answer yet.

    def _check(self):
        problems = self.history.violations + self.stream.failures
        assert not problems, "\n".join([f"{len(problems)} violation(s), beginning with:", *problems[:5]])
        for name, worker in self.workers.items():
            assert worker.process.poll() is None, f"worker {name} exited: {self.log(name)[-2000:]}"

    def _replay_the_rest(self):
        """Only the events that are new since the last time are folded, and only what they change is decoded."""
        changed = {}
        for sent in self.stream.sent[self._replayed :]:
            self._replayed += 1
            if sent[:2] not in self.lost:
                for output in self._replay.apply(sent.payload, (self.cluster.topic(INPUT), *sent[:2])):
                    changed[output.topic, output.key] = output.value and _ENCODERS[output.topic](output.value)
        for (topic, key), value in changed.items():
            if value:
                self._expected[topic][key] = without_observed_time(codecs.decode(value))
            else:
                self._expected[topic].pop(key, None)

    def _check_columns(self):
        with self._reading:
            self.history.check_columns(self.lineage.settings, [sent.payload for sent in self.stream.sent])

    @contextmanager
    def _subscribed(self):
        done = threading.Event()

        def follow():
            try:
                while not done.is_set():
                    batch = follower.poll()
                    with self._reading:
                        for record in batch:
                            self.history.add(record)
            except Exception as error:
                self.history.faults.append(f"the subscriber failed: {error!r}")

        with Follower(self.cluster, OUTPUTS) as follower:
            thread = threading.Thread(target=follow, daemon=True)
            thread.start()
            try:
                yield
            finally:
                done.set()
                thread.join()


def _difference(expected, found):
    expected, found = _comparable(expected), _comparable(found)
    for topic, records in expected.items():
        if records != found[topic]:
            keys = sorted(key for key in {*records, *found[topic]} if records.get(key) != found[topic].get(key))
            return (
                f"{len(keys)} key(s) of {topic} differ; {keys[0].decode()} "
                f"should be {records.get(keys[0])} and is {found[topic].get(keys[0])}"
            )
    return None


def _comparable(topics):
    """A dead letter's message may quote the record's timestamp, which a replay does not have."""
    letters = {key: letter | {"message": None} for key, letter in topics[DEAD_LETTERS].items()}
    return {topic: topics[topic] for topic in GRAPH} | {DEAD_LETTERS: letters}
