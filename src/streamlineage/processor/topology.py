"""The stages, wired to their topics and their state.

events ─► READ ─► by-job ─► FOLD ─► edges, columns, runs, jobs
                │                └─► by-dataset ─► MERGE ─► datasets
                └─────────────────────────┘

Each stage may also write to dead-letters.
"""

from functools import partial

from confluent_kafka import Message
from xxhash import xxh3_64_intdigest

from streamlineage.kafka.topics import DEAD_LETTERS, GRAPH, INPUT, STATEFUL
from streamlineage.processor.engine import Engine
from streamlineage.processor.layout import Layout
from streamlineage.processor.stages import Stages, Step
from streamlineage.processor.store import Store
from streamlineage.records.times import MICROSECOND, now_micros
from streamlineage.settings import Settings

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
        engine.handle(self._input, self._read, stateful=False)
        for topic in STATEFUL:
            engine.handle(cluster.topic(topic), partial(self._apply, topic), stateful=True)

    def _read(self, partition: int, messages: list[Message]) -> None:
        now, read, send = now_micros(), self._stages.read, self._engine.send
        for message in messages:
            timestamp_ms = message.timestamp()[1]
            record_time = timestamp_ms * 1000 if timestamp_ms >= 0 else now
            for output, value in read(
                message.value(), record_time, (self._input, partition, message.offset()), now
            ).records:
                topic, partitions = self._routes[output.topic]
                # An observation keeps its event's arrival time, so that the backlog's age does not start again.
                stamp = min(record_time, now) if output.topic in STATEFUL else now
                send(topic, output.key, value, xxh3_64_intdigest(output.key) % partitions, stamp // 1000, None)

    def _apply(self, topic: str, partition: int, messages: list[Message]) -> None:
        now = now_micros()
        now_ms, stage = now // 1000, self._stages.stateful[topic]
        store = Store(self._engine.transaction(self._routes[topic][0], partition), now_ms, self._retention_ms)
        for group in stage.group([(message.key(), message.value()) for message in messages]):
            for step in stage.apply(group, store.reader(group.key), now):
                store.write(group.key, step.writes)
                self._send(step, group.key, now_ms)
        store.finish()

    def _send(self, step: Step, key: bytes, now_ms: int) -> None:
        """What a job or dataset publishes shares one partition, and so stays in order."""
        own, send = xxh3_64_intdigest(key), self._engine.send
        for output, value in step.records:
            topic, partitions = self._routes[output.topic]
            spread = xxh3_64_intdigest(output.key) if output.topic in STATEFUL else own
            send(topic, output.key, value, spread % partitions, now_ms, _HEADERS[output.change])
