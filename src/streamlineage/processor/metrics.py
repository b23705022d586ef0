"""A worker's metrics. Counts of events move only when their transaction commits, so work that is redone counts once."""

import math
from bisect import bisect_right
from collections import Counter as Occurrences
from collections.abc import Iterator
from importlib.metadata import version
from operator import add
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from streamlineage.kafka.offsets import KafkaPartition
from streamlineage.processor.tally import Tally
from streamlineage.reading.problems import Reason
from streamlineage.records.keys import Change

_LAG_BUCKETS = (0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 6 * 3600, 24 * 3600, 7 * 24 * 3600)
_COMMIT_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class _HarvestLag(Collector):
    """A histogram that takes a commit's events at once. The library's takes a lock or two for each."""

    def __init__(self) -> None:
        self._totals = [0] * (len(_LAG_BUCKETS) + 1), 0
        """The count up to each bound, and the sum. They are replaced together, since another thread reads them."""

    def observe(self, micros: list[int]) -> None:
        lags, (counts, total) = sorted(micros), self._totals
        added = [bisect_right(lags, bound * 1e6) for bound in (*_LAG_BUCKETS, math.inf)]
        self._totals = list(map(add, counts, added)), total + sum(lags[bisect_right(lags, 0) :])

    def collect(self) -> Iterator[HistogramMetricFamily]:
        counts, total = self._totals
        yield HistogramMetricFamily(
            "streamlineage_harvest_lag_seconds",
            "From an event's own time until the processor applied it.",
            buckets=list(zip([*(str(float(bound)) for bound in _LAG_BUCKETS), "+Inf"], counts, strict=True)),
            sum_value=total / 1e6,
        )

    def describe(self) -> Iterator[HistogramMetricFamily]:
        """Returns the metric's names for the registry, by which a scrape may select."""
        return self.collect()


class WorkerMetrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        Info("streamlineage_build", "The running release, in the label version.", registry=self.registry).info(
            {"version": version("streamlineage")}
        )
        outcomes = ("accepted", "duplicate", "ignored", "dead_letter")
        self._events = self._counter("events", "Input records, by what became of them.", "outcome", outcomes)
        self._late = self._counter("late_events", "Accepted events older than one that their run already had.")
        self._edge_changes = self._counter("edge_changes", "Records of the edges topic.", "change", get_args(Change))
        self._dead_letters = self._counter("dead_letters", "Events that could not be used.", "reason", get_args(Reason))
        self._skipped = self._counter("skipped_facets", "Null or malformed facets, of those that are read.", "facet")
        self._harvest_lag = _HarvestLag()
        self.registry.register(self._harvest_lag)
        self._commits = self._counter("commits", "Transactions committed.")
        self._commit_seconds = Histogram(
            "streamlineage_commit_duration_seconds", "Time to commit.", buckets=_COMMIT_BUCKETS, registry=self.registry
        )
        self._last_commit = self._gauge(
            "last_commit_timestamp_seconds", "When work was last committed. It stands still on an idle topic."
        )
        self.last_poll = self._gauge("last_poll_timestamp_seconds", "When the processing loop last came round.")
        self.rebalances = self._counter(
            "rebalances", "Changes of this worker's partitions.", "kind", ("assigned", "revoked", "lost")
        )
        self.restarts = self._counter(
            "restarts", "Times that processing failed and began again.", "cause", ("kafka", "disk", "damaged_state")
        )
        self.input_lost = self._counter("input_records_lost", "Input that Kafka deleted before it was processed.")
        self.ready = self._gauge("worker_ready", "1 while the worker is in its group with its state restored.")
        self.state_size = self._gauge("state_size_bytes", "The state directory's size.")
        self._lag = self._gauge(
            "consumer_lag_records", "Records not yet processed, on its partitions.", "topic", "partition"
        )
        self._restore = self._gauge("restore_remaining_records", "Changelog left to restore.", "topic", "partition")
        self._shown: dict[Gauge, set[KafkaPartition]] = {self._lag: set(), self._restore: set()}

    def committed(self, tally: Tally, seconds: float) -> None:
        self._commits.inc()
        self._commit_seconds.observe(seconds)
        self._last_commit.set_to_current_time()
        self._late.inc(tally.late)
        for counter, labels in (
            (self._events, tally.outcomes),
            (self._edge_changes, tally.edge_changes),
            (self._dead_letters, tally.dead_letters),
            (self._skipped, tally.skipped_facets),
        ):
            for label, count in Occurrences(labels).items():
                counter.labels(label).inc(count)
        self._harvest_lag.observe(tally.harvest_lags)

    def show_progress(self, lag: dict[KafkaPartition, int], restore: dict[KafkaPartition, int]) -> None:
        """Sets the gauges of lag and restoring, and removes those of partitions that this worker no longer has."""
        for gauge, records in (self._lag, lag), (self._restore, restore):
            for topic_partition in self._shown[gauge] - records.keys():
                gauge.remove(*topic_partition)
            for topic_partition, count in records.items():
                gauge.labels(*topic_partition).set(count)
            self._shown[gauge] = set(records)

    def _counter(self, name: str, meaning: str, label: str = "", known: tuple[str, ...] = ()) -> Counter:
        counter = Counter(f"streamlineage_{name}", meaning, [label] if label else [], registry=self.registry)
        for value in known:
            counter.labels(value)
        return counter

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"streamlineage_{name}", meaning, labels, registry=self.registry)
