"""The stages, wired to their topics and their state.

events ─► READ ─► by-job ─► FOLD ─► edges, columns, runs
            └────────────────┴────► dead-letters
"""

from functools import partial
from typing import Any

from confluent_kafka import Message
from quixstreams.state.base import PartitionTransaction
from xxhash import xxh3_64_intdigest

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.topics import DEAD_LETTERS, GRAPH, INPUT, STATEFUL
from streamlineage.processor.engine import Engine
from streamlineage.processor.layout import Layout
from streamlineage.processor.stages import BY_JOB, Stages, Step, by_run, open_forwarded
from streamlineage.records.times import now_micros
from streamlineage.rules.entries import pack
from streamlineage.settings import Settings

_HEADERS = {None: None} | {change: [("change", change.encode())] for change in ("added", "updated", "removed")}
_EXPIRING_KEY = b"expires"

Store = PartitionTransaction[bytes, Any]


class StoreError(StreamlineageError):
    """RocksDB failed on a read."""


class Topology:
    def __init__(self, engine: Engine, stages: Stages, settings: Settings, layout: Layout) -> None:
        cluster = settings.cluster
        self._engine = engine
        self._stages = stages
        self._retention = settings.run_retention
        self._input = cluster.topic(INPUT)
        self._routes = {
            topic: (cluster.topic(topic), layout.partitions[cluster.topic(topic)])
            for topic in (*STATEFUL, *GRAPH, DEAD_LETTERS)
        }
        engine.handle(self._input, self._read, stateful=False)
        engine.handle(cluster.topic(BY_JOB), self._fold, stateful=True)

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
                stamp = min(record_time, now) if output.topic == BY_JOB else now
                send(topic, output.key, value, xxh3_64_intdigest(output.key) % partitions, stamp // 1000, None)

    def _fold(self, partition: int, messages: list[Message]) -> None:
        # State expires by this clock, never by a record's timestamp: one from the future would expire every other run.
        now = now_micros()
        now_ms = now // 1000
        with self._engine.store(self._routes[BY_JOB][0], partition) as store:
            for group in by_run([open_forwarded(message.key(), message.value()) for message in messages]):
                key = group[0].key
                for step in self._stages.fold(group, partial(_read_state, store, key, now_ms), now):
                    self._apply(step, key, now_ms, store)

    def _apply(self, step: Step, key: bytes, now_ms: int, store: Store) -> None:
        any_expires = False
        for name, (value, expires) in step.writes.items():
            if value is None:
                store.delete(name, key)
            else:
                store.set_bytes(name, value, key, timestamp=now_ms, ttl=self._retention if expires else None)
                any_expires |= expires
        if step.writes and not any_expires:
            # Quix turns expiry on at a store's first expiring write, and then expires every key that is already there.
            store.set_bytes(_EXPIRING_KEY, pack(None), b"", timestamp=now_ms, ttl=self._retention)
        spread, send = xxh3_64_intdigest(key), self._engine.send
        for output, value in step.records:
            topic, partitions = self._routes[output.topic]
            send(topic, output.key, value, spread % partitions, now_ms, _HEADERS[output.change])


def _read_state(store: Store, key: bytes, now_ms: int, name: bytes) -> bytes | None:
    try:
        return store.get_bytes(name, key, timestamp=now_ms)
    except Exception as error:
        raise StoreError(str(error)) from error
