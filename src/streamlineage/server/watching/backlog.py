"""The workers' backlog, measured on a timer from Kafka alone."""

import math
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import ClassVar, NamedTuple

from streamlineage.errors import KafkaUnavailableError
from streamlineage.health.status.processor import ProcessorHealth, processor_health
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.lag import Backlog, count_workers, measure_backlog
from streamlineage.records.times import format_time
from streamlineage.server.metrics import Metrics, Sample

_PATIENCE_SECONDS = 12.0
"""A Kafka that hangs takes much longer to fail a request than one that is gone."""


class MeasuredBacklog(NamedTuple):
    backlog: Backlog
    age_seconds: float
    workers: int
    time: float


class BacklogWatch(Metrics):
    declared: ClassVar = {
        "consumer_lag_records": ("Records not yet processed.", "topic", "partition"),
        "backlog_age_seconds": ("Age of the oldest record not yet processed, by its Kafka timestamp; 0 when idle.",),
        "backlog_measured_timestamp_seconds": (
            "When lag, age and workers were last measured. They keep their values while Kafka is down.",
        ),
        "input_topics_missing": ("Topics of `--input-topic` that are deleted or hidden. The lag leaves them out.",),
        "workers": ("Members of the workers' consumer group. One that has stopped counts until its session runs out.",),
        "kafka_reachable": ("1 if Kafka answered the last attempt to measure the backlog.",),
    }

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._last: MeasuredBacklog | None = None
        self._fresh = False
        self._reachable: bool | None = None
        self._asking_since = math.inf

    def measure(self) -> None:
        self._asking_since = time.monotonic()
        try:
            backlog = measure_backlog(self._cluster)
            self._last = MeasuredBacklog(backlog, backlog.age_seconds, count_workers(self._cluster), time.time())
        except Exception as failure:
            self._fresh, self._reachable = False, not isinstance(failure, KafkaUnavailableError)
            raise
        finally:
            self._asking_since = math.inf
        self._fresh = self._reachable = True

    def last(self) -> MeasuredBacklog | None:
        return self._last

    def is_kafka_down(self) -> bool:
        return self._reachable is False or time.monotonic() - self._asking_since > _PATIENCE_SECONDS

    def samples(self) -> Iterator[Sample]:
        if self._reachable is not None:
            yield "kafka_reachable", (), self._reachable
        if last := self._last:
            for (topic, partition), records in last.backlog.records.items():
                yield "consumer_lag_records", (topic, str(partition)), records
            yield "backlog_age_seconds", (), self._age_seconds(last)
            yield "backlog_measured_timestamp_seconds", (), last.time
            yield "input_topics_missing", (), len(last.backlog.missing_topics)
            yield "workers", (), last.workers

    def summary(self) -> dict[str, object]:
        """Returns the backlog's fields of the route `status`."""
        if not (last := self._last):
            return {"kafka_reachable": self._reachable}
        return {
            "kafka_reachable": self._reachable,
            "lag_records": last.backlog.total,
            "lag_by_partition": last.backlog.by_partition(),
            "input_topics_missing": list(last.backlog.missing_topics),
            "backlog_age_seconds": round(self._age_seconds(last), 3),
            "workers": last.workers,
            "backlog_measured_time": format_time(int(last.time * 1e6)),
        }

    def processor(self, max_lag: timedelta) -> ProcessorHealth:
        if not (self._fresh and self._last):
            return {"state": "unknown", "backlog_age_seconds": None}
        return processor_health(self._last.workers, self._last.age_seconds, max_lag)

    def _age_seconds(self, last: MeasuredBacklog) -> float:
        """Returns the backlog's age. It stops growing once measuring fails, as the oldest record may have gone."""
        return last.backlog.age_seconds if self._fresh else last.age_seconds
