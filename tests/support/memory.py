"""One worker on the memory back end, with a clock that the test sets."""

from collections import defaultdict

from streamlineage.kafka.follow import Received
from streamlineage.processor.backends.memory import MemoryBackend, MemoryCluster
from streamlineage.processor.loop import BatchLoop, Pace
from streamlineage.processor.stages import Stages
from streamlineage.processor.thinning import Thinner
from streamlineage.records.keys import GRAPH
from streamlineage.records.times import now_micros
from streamlineage.rules.limits import EVENT_BYTES
from streamlineage.settings import Settings
from tests.support.installation import payloads
from tests.support.records import without_observed_time


def received(record, offset):
    """As a subscriber on Kafka would get it."""
    topic, partition, key, value, timestamp_ms, change = record
    return Received(topic, partition, offset, key, value, change, timestamp_ms)


class InMemory:
    def __init__(self, **settings):
        self.settings = Settings(**settings)
        self.now = now_micros()
        self.published = []
        self.cluster = MemoryCluster(1, lambda record: self.published.append(received(record, len(self.published))))
        self.state = self.cluster.states["by-job", 0]
        self.restart()

    def restart(self, record_bytes=EVENT_BYTES, pace=Pace(), stopwatch=None):  # noqa: B008
        backend = MemoryBackend(self.cluster)
        backend.assign(self.cluster.waiting)
        self.stages = Stages(self.settings, record_bytes)
        retention_ms = int(self.settings.run_retention.total_seconds() * 1000)
        stopwatch = stopwatch or (lambda: self.now / 1e6)
        partitions = defaultdict(lambda: 1)
        thinner = Thinner(self.settings.refresh_every) if self.settings.refresh_every else None
        self.loop = BatchLoop(
            backend, self.stages, partitions, retention_ms, pace, lambda: self.now, stopwatch, thinner
        )

    def publish(self, events):
        for payload in payloads(events):
            self.cluster.append(("events", 0), b"", payload, self.now)

    def process(self, events=()):
        """Returns the records that this published."""
        before = len(self.published)
        self.publish(events)
        self.loop.turn()
        while any(self.cluster.waiting.values()):
            self.loop.turn()
        return self.published[before:]

    def wait(self, length):
        self.now += int(length.total_seconds() * 1e6)
        return self.process()

    def records(self, topic):
        last = {record.key: record for record in self.published if record.topic == topic}
        return without_observed_time({key: record.decoded() for key, record in last.items() if record.value})

    def graph(self):
        return {topic: self.records(topic) for topic in GRAPH}
