"""Decides what is news: records and times in, notifications out.

It watches whether an edge exists, whether a dataset is dropped, and a dataset's schema. Each has a *baseline*: its
value as receivers know it. History sets the baseline in silence. A later record that departs from it makes a *pending*
change, and one that returns to it cancels that.

A pending change has outlasted `settle` in one of two ways:
- the *horizon* is that long after the change was noticed. The horizon is a time up to which every committed record has
  been applied, so it stands still while the notifier is down or behind;
- the record that ends the change was written that long after the one that began it.

Nothing is sent ahead of the horizon, so that what lies downstream is never taken from a half-read graph.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson
from msgspec import Struct

from streamlineage.kafka.follow import Received
from streamlineage.kafka.offsets import Partition
from streamlineage.notify.config import Rule, addressees
from streamlineage.notify.dependents import Dependents
from streamlineage.notify.lateness import LateLook, Lateness
from streamlineage.notify.memory import MemoryEntry, MemorySection, Writes
from streamlineage.notify.news import (
    ColumnTypes,
    News,
    drop_news,
    edge_news,
    failure_news,
    has_failed,
    schema_difference,
    schema_news,
    schema_of,
)
from streamlineage.notify.rebuilds import RebuildSummary
from streamlineage.notify.records import read_record
from streamlineage.records.keys import FORMAT_VERSION
from streamlineage.records.models import Dataset, Run
from streamlineage.records.times import format_time, to_micros

TOPICS = ("edges", "datasets", "runs")
NEWS_AT_ONCE = 500
"""The most notifications that one call makes. Deliveries wait meanwhile, so a flood is taken in parts."""

_EDGE, _DROPPED, _SCHEMA = b"e", b"d", b"s"
_TOGETHER_MICROS = 5_000_000

WatchedValue = bool | ColumnTypes


class Policy(NamedTuple):
    prefix: str
    rules: Sequence[Rule]
    settle_micros: int
    remember_runs_micros: int


class Notification(NamedTuple):
    id: str
    webhooks: list[str]
    body: dict[str, Any]


class Pending(Struct, array_like=True, gc=False):
    """A change that has yet to outlast `settle`."""

    value: WatchedValue
    noticed: int
    written_ms: int
    position: str


class Decider:
    """Turns records into notifications. Call `apply` for each record, and `release` for what has become due.

    `history` holds the end offset at first start of each partition that has not yet been read that far. `entries` are
    the `writes` of earlier deciders, oldest first.
    """

    def __init__(self, policy: Policy, history: Mapping[Partition, int], entries: Iterable[MemoryEntry] = ()) -> None:
        self._policy = policy
        self._history = history
        self.writes: Writes = {}
        """What has yet to be saved. Whoever saves it clears it."""
        self._baseline: MemorySection[WatchedValue] = MemorySection("baseline", WatchedValue, self.writes)
        self._pending: MemorySection[Pending] = MemorySection("pending", Pending, self.writes)
        self._decided: MemorySection[News] = MemorySection("decided", News, self.writes)
        self._failed_runs: MemorySection[int] = MemorySection("failed", int, self.writes)
        self._leaving: MemorySection[int] = MemorySection("leaving", int, self.writes)
        self._rebuilds: MemorySection[RebuildSummary] = MemorySection("rebuilds", RebuildSummary, self.writes)
        for section in self._baseline, self._pending, self._decided, self._failed_runs, self._leaving, self._rebuilds:
            entries = section.restore(entries)
        self.lateness = Lateness(policy.rules, policy.settle_micros, policy.prefix, self.writes)
        entries = self.lateness.incidents.restore(entries)
        self._failed_ids: tuple[str, set[str]] = "", set()
        self._dependents = Dependents(self.writes, entries)

    def due(self, horizon: int) -> bool:
        """Whether `release` would have work at this horizon."""
        decided, rebuild, pending = self._decided.oldest(), self._rebuilds.oldest(), self._pending.oldest()
        is_ready = (decided and decided[1].noticed <= horizon) or (rebuild and rebuild[1].noticed <= horizon)
        return bool(is_ready or (pending and self._settled(pending[1], horizon)))

    def apply(self, record: Received, now: int) -> None:
        """Compares a record with the baselines, and starts or cancels a pending change."""
        value = read_record(record, self._policy.prefix)
        is_history = record.offset < self._history.get((record.topic, record.partition), 0)
        if record.rebuild and record.rebuild.isdecimal() and not is_history:
            summary = self._rebuilds.get(record.rebuild.encode()) or RebuildSummary(now, {}, [])
            summary.add(record, self._policy.rules)
            self._rebuilds.put(record.rebuild.encode(), summary)
            if isinstance(value, Run):
                # The rebuild also applies the events that came during its pause, and a failure among those is news.
                is_history = has_failed(value) and value.run_id in self._failed_before(record.rebuild)
            else:
                # An edge that only cites another run may have a change of its own waiting.
                is_history = (record.topic, record.change) != ("edges", "updated")
        if record.topic == "edges":
            watched = _EDGE + record.key
            if record.change == "updated" and (record.topic, record.partition) in self._history:
                # Compaction may have taken this edge's record out of the history before it was read.
                is_history |= not self._pending.get(watched)
            self._observe(watched, value is not None, record, is_history, now)
            if value is not None:
                self._leaving.discard(record.key)
            # A removed edge stays in the graph until its removal is told, with what depended on it.
            if value is not None or not self._baseline.get(watched):
                self._dependents.apply(record.topic, record.key, record.value)
        elif record.topic == "datasets":
            self._dependents.apply(record.topic, record.key, record.value)
            # A tombstone is no news: a dataset gets one when it is forgotten, or was dropped long ago.
            # If the record comes back, it is held against the old baseline.
            if isinstance(value, Dataset):
                is_history |= record.change == "added" and self._was_dropped_long_ago(value, record)
                self._observe(_DROPPED + record.key, value.lifecycle == "dropped", record, is_history, now)
                self._observe_schema(value, record, is_history, now)
        elif isinstance(value, Run) and has_failed(value):
            if not is_history and self._failed_runs.get(record.key) is None:
                self._decide(failure_news(record.key, value, now, self._policy.prefix))
            self._failed_runs.put(record.key, now)

    def remove_all_but(self, current: Container[bytes], now: int) -> None:
        """Treats as removed each known edge whose key is not in `current`.

        It serves where compaction took tombstones before they were read.
        """
        for watched in [watched for watched in (*self._baseline, *self._pending) if watched[:1] == _EDGE]:
            if watched[1:] in current:
                continue
            pending = self._pending.get(watched)
            if pending and pending.value:
                self._pending.discard(watched)
                self._dependents.apply("edges", watched[1:], None)
            elif not pending:
                self._pending.put(watched, Pending(False, now, now // 1000, f"{self._policy.prefix} {now}"))

    def release(self, horizon: int) -> list[Notification]:
        """Returns the notifications that are due.

        Call it once every record that was committed by the time `horizon` has been applied.
        """
        for _ in range(NEWS_AT_ONCE):
            if not (oldest := self._pending.oldest()) or not self._settled(oldest[1], horizon):
                break
            self._accept(*oldest)
        notifications: list[Notification] = []
        while len(notifications) < NEWS_AT_ONCE and (first := self._decided.oldest()) and first[1].noticed <= horizon:
            self._decided.discard(first[0])
            news = first[1]
            downstream = self._dependents.of(news.subjects)
            notifications.append(_notification(news, downstream, self._addressees(news)))
        # A rebuild's records share a transaction, so all of them have come once the horizon has passed the first.
        while (rebuild := self._rebuilds.oldest()) and rebuild[1].noticed <= horizon:
            self._rebuilds.discard(rebuild[0])
            if rebuild[1].webhooks:
                news = rebuild[1].news(rebuild[0], self._policy.prefix)
                notifications.append(_notification(news, {"count": 0, "nodes": []}, rebuild[1].webhooks))
        self._forget(horizon)
        return notifications

    def release_late(self, look: LateLook) -> list[Notification]:
        """Returns the notifications of root causes that have lasted, or have cleared."""
        return [_notification(*each) for each in self.lateness.observe(look)]

    def _failed_before(self, rebuild: str) -> set[str]:
        """Returns the ids of the failed runs that were known when this rebuild came, whatever their jobs' names."""
        if self._failed_ids[0] != rebuild:
            self._failed_ids = rebuild, {orjson.loads(key)[-1] for key in self._failed_runs}
        return self._failed_ids[1]

    def _settled(self, change: Pending, horizon: int) -> bool:
        return change.noticed + self._policy.settle_micros <= horizon

    def _was_dropped_long_ago(self, dataset: Dataset, record: Received) -> bool:
        """Whether a drop is too old to be news.

        A late edge brings back a forgotten dataset's record, perhaps to a notifier that never saw it.
        """
        if dataset.lifecycle != "dropped" or dataset.dropped_at is None:
            return False
        return to_micros(dataset.dropped_at) + self._policy.remember_runs_micros < record.timestamp_ms * 1000

    def _observe_schema(self, dataset: Dataset, record: Received, is_history: bool, now: int) -> None:
        if not dataset.columns:
            return
        watched = _SCHEMA + record.key
        known = self._baseline.get(watched)
        if isinstance(known, dict):
            self._observe(watched, schema_of(dataset, known), record, is_history, now)
        else:
            self._baseline.put(watched, schema_of(dataset, {}))

    def _observe(self, watched: bytes, value: WatchedValue, record: Received, is_history: bool, now: int) -> None:
        if pending := self._pending.get(watched):
            if _same(pending.value, value) and not is_history:
                return
            if (record.timestamp_ms - pending.written_ms) * 1000 >= self._policy.settle_micros:
                self._accept(watched, pending)
            self._pending.discard(watched)
        if is_history or _same(self._baseline.get(watched) or False, value):
            self._set_baseline(watched, value)
        else:
            position = f"{self._policy.prefix} {record.partition} {record.offset} {record.timestamp_ms}"
            self._pending.put(watched, Pending(value, now, record.timestamp_ms, position))

    def _accept(self, watched: bytes, change: Pending) -> None:
        kind, key, before = watched[:1], watched[1:], self._baseline.get(watched)
        self._pending.discard(watched)
        self._set_baseline(watched, change.value)
        if kind == _EDGE:
            self._decide(edge_news(key, bool(change.value), change.noticed, change.position))
            if not change.value:
                self._leaving.put(key, change.noticed)
        elif isinstance(before, dict) and isinstance(change.value, dict):
            self._decide(schema_news(key, before, change.value, change.noticed, change.position))
        elif change.value:
            self._decide(drop_news(key, change.noticed, change.position))

    def _set_baseline(self, watched: bytes, value: WatchedValue) -> None:
        if not value:
            self._baseline.discard(watched)
        elif self._baseline.get(watched) != value:
            self._baseline.put(watched, value)

    def _decide(self, news: News) -> None:
        if self._addressees(news):
            self._decided.put(news.id.encode(), news)

    def _addressees(self, news: News) -> list[str]:
        return addressees(self._policy.rules, news.kind, [node[1:] for node in news.subjects])

    def _forget(self, horizon: int) -> None:
        # The edges of a retired job go together, and each one's notification needs the others in the graph.
        waiting = [oldest[1].noticed for oldest in (self._pending.oldest(), self._decided.oldest()) if oldest]
        while (edge := self._leaving.oldest()) and all(edge[1] + _TOGETHER_MICROS < noticed for noticed in waiting):
            self._leaving.discard(edge[0])
            self._dependents.apply("edges", edge[0], None)
        while (run := self._failed_runs.oldest()) and run[1] + self._policy.remember_runs_micros < horizon:
            self._failed_runs.discard(run[0])


def _notification(news: News, downstream: Mapping[str, Any], webhooks: list[str]) -> Notification:
    body = {
        "format_version": FORMAT_VERSION,
        "id": news.id,
        "type": news.kind,
        "timestamp": format_time(news.noticed),
        "data": {**news.details, "downstream": downstream},
    }
    return Notification(news.id, webhooks, body)


def _same(one: WatchedValue, other: WatchedValue) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return not any(schema_difference(one, other).values())
    return one == other
