"""Several workers on the memory back end, and the faults that a seed deals them."""

from collections import Counter, defaultdict
from random import Random

from streamlineage.errors import KafkaUnavailableError
from streamlineage.processor.backends.memory import MemoryBackend, MemoryCluster, MemoryState
from streamlineage.processor.loop import BatchLoop, Pace
from streamlineage.processor.stages import Stages
from streamlineage.records import codecs
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings
from tests.history.recording import after_all, states_in
from tests.simulation.streams import plain_fold, stream
from tests.support.records import without_observed_time

PARTITIONS, WORKERS = 3, 3
MOST_TURNS = 100_000


class Crash(BaseException):
    """No handler in the worker may catch it."""


class FaultyState:
    def __init__(self, state, world):
        self._state, self._world = state, world
        self.after = state.after

    def get(self, key):
        self._world.may_strike("crash between two steps", 0.004, Crash)
        return self._state.get(key)


class FaultyBackend(MemoryBackend):
    def __init__(self, world):
        super().__init__(world.cluster)
        self._world = world
        self.frozen_states = None
        """A paused worker wakes with its state as it left it."""

    def poll(self, most_records):
        chance = self._world.chance
        self._taken = dict(chance.sample(list(self._taken.items()), len(self._taken)))
        batch = super().poll(min(most_records, chance.choice([1, 2, 5, 30])))
        self._world.may_strike("crash after a poll", 0.02, Crash)
        return batch

    def stored(self, partition):
        state = self.frozen_states[partition] if self.frozen_states else super().stored(partition)
        return FaultyState(state, self._world)

    def commit(self, work):
        self._world.may_strike("crash before a commit", 0.04, Crash)
        self._world.may_strike("aborted transaction", 0.08, KafkaUnavailableError)
        super().commit(work)
        self._world.outcomes += work.tally.outcomes
        self._world.may_strike("crash after a commit", 0.04, Crash)


class Worker:
    def __init__(self, world):
        self.world = world
        self.stages = Stages(world.settings, keeps_history=True)
        self.join(())

    def join(self, partitions):
        world = self.world
        self.backend = FaultyBackend(world)
        self.backend.assign(partitions)
        pace = Pace(*(world.chance.choice([0, 3, 20, 1000]) for _ in range(3)))
        counts = defaultdict(lambda: PARTITIONS)
        self.loop = BatchLoop(self.backend, self.stages, counts, 10**12, pace, world.clock, world.stopwatch)
        self.loop.start_over()

    def attempt(self, action):
        """A worker that fails comes back with the partitions that are still its own."""
        try:
            action()
        except (Crash, KafkaUnavailableError) as failure:
            if isinstance(failure, Crash):
                self.stages = Stages(self.world.settings, keeps_history=True)
            self.join([partition for partition, owner in self.world.cluster.owners.items() if owner is self.backend])


class World:
    def __init__(self, seed):
        self.chance = Random(seed)
        self.settings = Settings(keep_edges_for={"fan": self.chance.choice(["0m", "2m"])})
        self.topics, self.changes = defaultdict(dict), []
        self.cluster = MemoryCluster(PARTITIONS, self._receive)
        self.faults, self.outcomes = Counter(), Counter()
        self.events, self._decoded = {}, defaultdict(dict)
        self._is_calm = False
        self._now, self._seconds = now_micros(), 0.0
        self._workers = [Worker(self) for _ in range(WORKERS)]
        self._move_partitions()

    def clock(self):
        self._now += 1
        return self._now

    def stopwatch(self):
        """A host whose speed changes from one step to the next."""
        self._seconds += self.chance.expovariate(1)
        return self._seconds

    def may_strike(self, fault, probability, error):
        if not self._is_calm and self.chance.random() < probability:
            self.faults[fault] += 1
            raise error(fault)

    def run(self, stories):
        """Faults end once all is sent and little is left, and the workers then have to finish."""
        unsent = stream(self.chance, stories)
        for _ in range(MOST_TURNS):
            if not unsent and not any(self.cluster.waiting.values()):
                return
            self._is_calm = not unsent and sum(map(len, self.cluster.waiting.values())) < 10
            if unsent and self.chance.random() < 0.3:
                for _ in range(min(len(unsent), self.chance.randint(1, 8))):
                    self._publish(unsent.pop())
            if not self._is_calm and self.chance.random() < 0.02:
                self._move_partitions()
            worker = self.chance.choice(self._workers)
            worker.attempt(worker.loop.turn)
        raise AssertionError("the workers never finished")

    def check(self):
        assert self.outcomes.total() == len(self.events), "an event was counted twice, or not at all"
        for topic, expected in plain_fold(self.settings, self.events).items():
            assert self.topics[topic] == expected, f"{topic} differs from a plain fold"
        assert after_all(self.changes) == states_in(self._decoded), "history does not add up to the graph"

    def _receive(self, record):
        topic, _, key, value, _, change = record
        if topic == "changes":
            self.changes.append(codecs.decode(value))
            return
        self._decoded[topic][key] = value and codecs.decode(value)
        held = self.topics[topic].pop(key, None)
        assert not (held and topic == "dead-letters"), f"the dead letter {key} came twice"
        assert not change or (change == "added") == (held is None), f"{key} is {change}, and was {held}"
        if value:
            self.topics[topic][key] = now = without_observed_time(codecs.decode(value))
            if held and topic == "runs":
                assert set(held["outcomes"]) <= set(now["outcomes"]), f"the run {key} went back"

    def _publish(self, payload):
        partition = "events", self.chance.randrange(PARTITIONS)
        self.cluster.append(partition, b"", payload, self.clock())
        self.events[self.cluster.waiting[partition][-1].source] = payload

    def _move_partitions(self):
        """One worker may be paused meanwhile. It goes on as if nothing had happened, until it tries to commit."""
        paused = self.chance.choice([None, *self._workers]) if self.cluster.owners else None
        self.faults["partitions moved from a paused worker" if paused else "partitions moved"] += 1
        members = [worker for worker in self._workers if worker is not paused]
        if paused and not paused.backend.frozen_states:
            states = {partition: MemoryState(state) for partition, state in self.cluster.states.items()}
            paused.backend.frozen_states = defaultdict(MemoryState, states)
        for worker in members:
            worker.attempt(worker.loop.commit)
        owners = {partition: self.chance.choice(members) for partition in self.cluster.waiting}
        for worker in members:
            worker.join([partition for partition, owner in owners.items() if owner is worker])
