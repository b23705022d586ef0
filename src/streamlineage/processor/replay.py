"""The batch loop over memory, an event at a time. It needs no broker, and forgets nothing."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from streamlineage.kafka.offsets import RecordSource
from streamlineage.kafka.topics import INPUT
from streamlineage.processor.backends.interface import Outgoing
from streamlineage.processor.backends.memory import MemoryBackend, MemoryCluster
from streamlineage.processor.loop import BatchLoop
from streamlineage.processor.stages import Stages
from streamlineage.records import codecs
from streamlineage.records.keys import CHANGES
from streamlineage.records.outputs import Output
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings


class Replay:
    """A processor in memory that keeps the current records. It serves `replay` and `--from`."""

    def __init__(self, settings: Settings, topics: Collection[str] | None = None) -> None:
        """Only the records of `topics` are kept, if it is given. History is made only if they include its topic."""
        self.changes: list[tuple[bytes, bytes]] = []
        """The keys and values of the changes topic, in order."""
        self.settings, self._topics = settings, topics
        self._records: dict[str, dict[bytes, bytes]] = defaultdict(dict)
        self._count = self._now = 0
        self._cluster = MemoryCluster(1, self._keep)
        self._stages = Stages(settings, keeps_history=CHANGES in (topics or ()))
        backend = MemoryBackend(self._cluster)
        backend.assign(self._cluster.waiting)
        self._loop = BatchLoop(backend, self._stages, defaultdict(lambda: 1), clock=lambda: self._now)
        self.outcomes: Counter[str] = Counter()
        self.late = 0

    def apply(self, payload: bytes, source: RecordSource | None = None) -> list[Output]:
        """Takes one event, and returns what it would publish."""
        self._count += 1
        self._now = max(now_micros(), self._now + 1)
        self._cluster.append((INPUT, 0), b"", payload, self._now, source or ("", 0, self._count))
        published: list[Output] = []
        tally, self._loop.on_output = self._stages.tally, published.append
        self._loop.turn()
        self.outcomes.update(tally.outcomes)
        self.late += tally.late
        return published

    def records(self, topic: str) -> dict[bytes, dict[str, Any]]:
        """Returns what the topic would hold after compaction, by key."""
        return {key: codecs.decode(value) for key, value in self._records[topic].items()}

    def _keep(self, record: Outgoing) -> None:
        topic, _, key, value, _, _ = record
        if topic == CHANGES and value:
            self.changes.append((key, value))
        elif value is None:
            self._records[topic].pop(key, None)
        elif self._topics is None or topic in self._topics:
            self._records[topic][key] = value
