"""Reconciliation on a timer."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from streamlineage.health.reconciliation.matching import FindingKind, expected_jobs, reconcile
from streamlineage.health.reconciliation.source import ScheduleSource
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.lag import measure_backlog
from streamlineage.records.decoded import Name
from streamlineage.records.times import now_micros
from streamlineage.server.following.live_model import LiveModel
from streamlineage.server.metrics import Metrics, Sample


class _Compared(NamedTuple):
    counts: dict[FindingKind, int]
    ratio: float | None
    seconds: float


class ReconciliationWatch(Metrics):
    declared: ClassVar = {
        "reconciliation_ratio": ("The share of the scheduler's judged runs that were reported as it says.",),
        "reconciliation_runs": ("Runs with each finding, in the last reconciliation.", "finding"),
        "reconciliation_success_timestamp_seconds": (
            "When reconciliation last succeeded. A failure leaves its figures standing.",
        ),
        "reconciliation_failures_total": ("Reconciliations that could not be made.",),
    }

    def __init__(self, model: LiveModel, cluster: Cluster, source: ScheduleSource) -> None:
        self._model = model
        self._cluster = cluster
        self._source = source
        self._last: _Compared | None = None
        self._failures = 0
        self.jobs: set[Name] | None = None
        """The scheduler's jobs, when it was last read."""

    @property
    def tried(self) -> bool:
        return bool(self._last or self._failures)

    def measure(self) -> None:
        now, source = now_micros(), self._source.with_names(self._model.names)
        try:
            schedule = source.schedule(now)
            self.jobs = expected_jobs(schedule, source.terms, source.default_namespace)
            terms = source.terms.behind(measure_backlog(self._cluster).age_seconds)
            with self._model.graph(snapshot=False) as graph:
                report = reconcile(schedule, graph.reader.records("runs"), now, terms)
        except Exception:
            self._failures += 1
            raise
        self._last = _Compared(report.counts, report.ratio, now / 1e6)

    def samples(self) -> Iterator[Sample]:
        yield "reconciliation_failures_total", (), self._failures
        if last := self._last:
            yield "reconciliation_success_timestamp_seconds", (), last.seconds
            for finding, count in last.counts.items():
                yield "reconciliation_runs", (finding,), count
            if last.ratio is not None:
                yield "reconciliation_ratio", (), last.ratio
