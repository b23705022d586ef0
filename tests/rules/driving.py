"""Events through the stages in batches, over state that the test can look at and let expire."""

from collections import defaultdict

from streamlineage.processor.forwarding import grouped
from streamlineage.processor.stages import Stages
from streamlineage.records.keys import BY_DATASET, BY_JOB, GRAPH
from streamlineage.records.times import now_micros
from streamlineage.rules.storage.entries import REMINDER
from streamlineage.settings import Settings
from tests.support.events import encode
from tests.support.records import without_observed_time


class Driver:
    def __init__(self, *events, **settings):
        self.stages = Stages(Settings(**settings))
        self.states = {BY_JOB: defaultdict(dict), BY_DATASET: defaultdict(dict)}
        """By topic, owner and name: the value, and whether it expires."""
        self.topics = {topic: {} for topic in (*GRAPH, "dead-letters")}
        self.log = []
        """Every output so far."""
        self.send(*events)

    def send(self, *events):
        """Each in a batch of its own. Returns what they published, but for runs."""
        return [output for event in events for output in self.batch([event]) if output.topic != "runs"]

    def batch(self, events):
        now, first, waiting = now_micros(), len(self.log), defaultdict(list)
        for event in events:
            self._carry_out(self.stages.read(encode(event), now, ("", 0, 0), now), {}, waiting)
        for topic, stage in self.stages.stateful.items():
            for group in grouped(waiting.pop(topic, [])):
                state = self.states[topic][group[0].key]
                self._carry_out(stage.apply(group, _reader(state), now), state, waiting)
        return self.log[first:]

    def outlast_retention(self, runs=True):
        """Plays the store's part. Returns what is published."""
        first = len(self.log)
        for topic, states in self.states.items():
            for key, state in states.items():
                expired = [name for name, (_, expires) in state.items() if expires and (runs or name == REMINDER)]
                for name in expired:
                    del state[name]
                if REMINDER in expired:
                    self._carry_out(self.stages.stateful[topic].remind(key, _reader(state), now_micros()), state, {})
        return self.log[first:]

    def names(self, topic):
        return {record["name"] for record in self.topics[topic].values()}

    def _carry_out(self, step, state, waiting):
        for name, written in step.writes.items():
            state[name] = written
            if written[0] is None:
                del state[name]
        for record in step.forwarded:
            waiting[record.topic].append(record)
        for output, _ in step.records:
            self.log.append(output)
            held = self.topics[output.topic].pop(output.key, None)
            if output.value is not None:
                self.topics[output.topic][output.key] = without_observed_time(output.decoded())
            if output.change:
                assert held or output.value, "a tombstone for nothing"
                assert output.change == ("removed" if output.value is None else "updated" if held else "added")


def _reader(state):
    return lambda name: state.get(name, [None])[0]
