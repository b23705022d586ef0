"""Coverage on a timer: as gauges, and with the names behind them at /api/v1/coverage."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar, NamedTuple

import orjson
from fastapi import APIRouter, HTTPException, Response

from streamlineage.health.coverage import Coverage, ExpectedJob, measure_coverage
from streamlineage.records.tags import TagFilter
from streamlineage.records.times import format_time, now_micros
from streamlineage.server.metrics import MAX_NAMESPACES, MAX_PRODUCERS, LabelCap, Metrics, Sample
from streamlineage.server.view import View


class _Measured(NamedTuple):
    samples: list[Sample]
    json: bytes


class CoverageWatch(Metrics):
    declared: ClassVar = {
        "coverage_checked": ("Things that a coverage check looked at.", "check", "namespace", "producer"),
        "coverage_missing": ("Those that failed it.", "check", "namespace", "producer"),
        "coverage_ratio": ("The share that passed it.", "check", "namespace", "producer"),
        "producer_silent": ("1 if a producer has been quiet for longer than is usual for it.", "namespace", "producer"),
        "coverage_measured_timestamp_seconds": ("When coverage was last measured.",),
    }

    def __init__(self, view: View, expected_jobs: Callable[[], Iterable[ExpectedJob] | None], tag: TagFilter) -> None:
        self._tag = tag
        self._view = view
        self._expected_jobs = expected_jobs
        self._namespaces, self._producers = LabelCap(MAX_NAMESPACES), LabelCap(MAX_PRODUCERS)
        self._last: _Measured | None = None

    def measure(self) -> None:
        view, expected, now = self._view, self._expected_jobs(), now_micros()
        with view.whole():
            found = measure_coverage(
                view.edges.records(),
                view.columns.records(),
                view.runs.runs(),
                expected,
                now,
                datasets=view.datasets.records(),
                jobs=view.jobs.records(),
                tag=self._tag,
            )
        rows = [row.as_json() for row in found.rows]
        samples = [*coverage_samples(found, self._namespaces, self._producers)]
        samples.append(("coverage_measured_timestamp_seconds", (), now / 1e6))
        self._last = _Measured(samples, orjson.dumps({"measured_time": format_time(now), "rows": rows}))

    def samples(self) -> list[Sample]:
        return self._last.samples if self._last and self._view.ready() else []

    def router(self) -> APIRouter:
        router = APIRouter()

        @router.get("/api/v1/coverage")
        def coverage() -> Response:
            """The last measurement of coverage, with the names behind each count."""
            if not (self._last and self._view.ready()):
                raise HTTPException(503, self._view.feed.not_ready() or "coverage has not been measured yet")
            return Response(self._last.json, media_type="application/json")

        return router


def coverage_samples(coverage: Coverage, namespace_cap: LabelCap, producer_cap: LabelCap) -> Iterator[Sample]:
    pairs = [*((row.namespace, row.producer) for row in coverage.rows), *coverage.silent]
    namespaces = namespace_cap.labels(Counter(namespace for namespace, _ in pairs))
    producers = producer_cap.labels(Counter(producer for _, producer in pairs))
    checked: Counter[tuple[str, ...]] = Counter()
    missing: Counter[tuple[str, ...]] = Counter()
    silent: Counter[tuple[str, ...]] = Counter()
    for row in coverage.rows:
        checked[row.check, namespaces[row.namespace], producers[row.producer]] += row.checked
        missing[row.check, namespaces[row.namespace], producers[row.producer]] += row.missing
    for (namespace, producer), is_silent in coverage.silent.items():
        silent[namespaces[namespace], producers[producer]] |= is_silent
    for labels, count in checked.items():
        yield "coverage_checked", labels, count
        yield "coverage_missing", labels, missing[labels]
        yield "coverage_ratio", labels, (count - missing[labels]) / count
    for labels, count in silent.items():
        yield "producer_silent", labels, count
