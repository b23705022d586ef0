"""The stages, wired to their topics and their state.

events ─► READ ─► by-job ─► FOLD ─► edges, columns, runs, jobs
                │                └─► by-dataset ─► MERGE ─► datasets
                └─────────────────────────┘

Each stage may also write to dead-letters. A record for a partition that this worker owns does not go through Kafka:
it is applied in the same transaction. That lets it overtake others, which the rules allow.
"""

from collections import defaultdict
from functools import partial

from confluent_kafka import Message
from xxhash import xxh3_64_intdigest

from streamlineage.kafka.topics import DEAD_LETTERS, INPUT, STATEFUL
from streamlineage.processor.engine import Engine
from streamlineage.processor.layout import Layout
from streamlineage.processor.stages import Stages, Step
from streamlineage.processor.store import Store
from streamlineage.records.keys import GRAPH
from streamlineage.records.times import MICROSECOND, now_micros
from streamlineage.settings import Settings

Records = list[tuple[bytes, bytes]]
"""Keys and values."""
_HEADERS = {None: None} | {change: [("change", change.encode())] for change in ("added", "updated", "removed")}


class Topology:
    def __init__(self, engine: Engine, stages: Stages, settings: Settings, layout: Layout) -> None:
        cluster = settings.cluster
        self._engine = engine
        self._stages = stages
        self._retention_ms = settings.run_retention // MICROSECOND // 1000
        self._input = cluster.topic(INPUT)
        self._routes = {
            topic: (cluster.topic(topic), layout.partitions[cluster.topic(topic)])
            for topic in (*STATEFUL, *GRAPH, DEAD_LETTERS)
        }
        self._waiting: dict[str, dict[int, Records]] = {topic: defaultdict(list) for topic in STATEFUL}
        """What each stateful stage has yet to apply, by partition."""
        engine.handle(self._input, self._read, stateful=False)
        for topic in STATEFUL:
            engine.handle(cluster.topic(topic), partial(self._receive, topic), stateful=True)

    def _read(self, messages: list[Message]) -> None:
        now, read = now_micros(), self._stages.read
        for message in messages:
            timestamp_ms = message.timestamp()[1]
            record_time = timestamp_ms * 1000 if timestamp_ms >= 0 else now
            step = read(message.value(), record_time, (self._input, message.partition(), message.offset()), now)
            # An observation keeps its event's arrival time, so that the backlog's age does not start again.
            self._send(step, None, now // 1000, min(record_time, now) // 1000)
        self._apply_waiting()

    def _receive(self, topic: str, messages: list[Message]) -> None:
        for message in messages:
            self._waiting[topic][message.partition()].append((message.key(), message.value()))
        self._apply_waiting()

    def _apply_waiting(self) -> None:
        """A stage feeds only those after it, so one pass leaves nothing."""
        now = now_micros()
        now_ms = now // 1000
        for topic, waiting in self._waiting.items():
            stage = self._stages.stateful[topic]
            while waiting:
                partition, records = waiting.popitem()
                store = Store(self._engine.transaction(self._routes[topic][0], partition), now_ms, self._retention_ms)
                for group in stage.group(records):
                    for step in stage.apply(group, store.reader(group.key), now):
                        store.write(group.key, step.writes)
                        self._send(step, group.key, now_ms, now_ms)
                store.finish()

    def _send(self, step: Step, owner: bytes | None, now_ms: int, arrival_ms: int) -> None:
        """What a job or a dataset publishes shares one partition, and so stays in order."""
        engine, own = self._engine, xxh3_64_intdigest(owner) if owner else None
        for output, value in step.records:
            topic, partitions = self._routes[output.topic]
            waiting = self._waiting.get(output.topic)
            partition = (own if waiting is None and own else xxh3_64_intdigest(output.key)) % partitions
            if waiting is None:
                engine.send(topic, output.key, value, partition, now_ms, _HEADERS[output.change])
            elif value and engine.owns(topic, partition):
                waiting[partition].append((output.key, value))
            else:
                engine.send(topic, output.key, value, partition, arrival_ms, None)
