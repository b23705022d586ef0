"""The stages, wired to their topics and their state.

events ─► READ ─► by-job ─► FOLD ─► edges, columns, runs
            └────────────────┴────► dead-letters
"""

import time
from functools import partial
from typing import Any

from quixstreams import State, message_context
from xxhash import xxh3_64_intdigest

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.topics import DEAD_LETTERS, GRAPH, INPUT, STATEFUL
from streamlineage.processor.engine import Engine
from streamlineage.processor.layout import Layout
from streamlineage.processor.stages import BY_JOB, Stages, Step
from streamlineage.records.times import now_micros
from streamlineage.rules.entries import pack
from streamlineage.settings import Settings

_HEADERS = {None: None} | {change: [("change", change.encode())] for change in ("added", "updated", "removed")}
_EXPIRING_KEY = b"expires"


class StoreError(StreamlineageError):
    """RocksDB failed on a read."""


class Topology:
    def __init__(self, engine: Engine, stages: Stages, settings: Settings, layout: Layout) -> None:
        cluster = settings.cluster
        self._stages = stages
        self._produce = engine.produce
        self._retention = settings.run_retention
        self._routes = {
            topic: (cluster.topic(topic), layout.partitions[cluster.topic(topic)])
            for topic in (*STATEFUL, *GRAPH, DEAD_LETTERS)
        }
        events = engine.topic(cluster.topic(INPUT), value_deserializer="bytes")
        # State expires by record timestamps, so they are replaced: one from the future would expire every other run.
        by_job = engine.topic(cluster.topic(BY_JOB), value_deserializer="bytes", timestamp_extractor=_own_clock)
        engine.dataframe(events).update(self._read, metadata=True)
        engine.dataframe(by_job).update(self._fold, stateful=True, metadata=True)

    def _read(self, payload: bytes | None, key: Any, timestamp_ms: int, headers: Any) -> None:
        context, now = message_context(), now_micros()
        record_time = timestamp_ms * 1000 if timestamp_ms >= 0 else now
        step = self._stages.read(payload, record_time, (context.topic, context.partition, context.offset), now)
        for output, value in step.records:
            topic, partitions = self._routes[output.topic]
            # An observation keeps its event's arrival time, so that the backlog's age does not start again.
            stamp = min(record_time, now) if output.topic == BY_JOB else now
            self._produce(topic, value, output.key, None, xxh3_64_intdigest(output.key) % partitions, stamp // 1000)

    def _fold(self, forwarded: bytes, key: bytes, timestamp_ms: int, headers: Any, state: State[bytes, Any]) -> None:
        step = self._stages.fold(key, forwarded, partial(_read_state, state), now_micros())
        self._apply(step, key, timestamp_ms, state)

    def _apply(self, step: Step, key: bytes, timestamp_ms: int, state: State[bytes, Any]) -> None:
        any_expires = False
        for name, (value, expires) in step.writes.items():
            if value is None:
                state.delete(name)
            else:
                state.set_bytes(name, value, self._retention if expires else None)
                any_expires |= expires
        if step.writes and not any_expires:
            # Quix turns expiry on at a store's first expiring write, and then expires every key that is already there.
            state.set_bytes(_EXPIRING_KEY, pack(None), self._retention)
        spread = xxh3_64_intdigest(key)
        for output, value in step.records:
            topic, partitions = self._routes[output.topic]
            self._produce(topic, value, output.key, _HEADERS[output.change], spread % partitions, timestamp_ms)


def _own_clock(*_: object) -> int:
    return time.time_ns() // 1_000_000


def _read_state(state: State[bytes, Any], name: bytes) -> bytes | None:
    try:
        return state.get_bytes(name)
    except Exception as error:
        raise StoreError(str(error)) from error
