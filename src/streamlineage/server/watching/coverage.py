"""The last survey's coverage, as gauges."""

from collections import Counter
from collections.abc import Iterator
from typing import ClassVar

from streamlineage.access.sight import TOTAL
from streamlineage.health.coverage import Coverage
from streamlineage.server.following.view import View
from streamlineage.server.metrics import MAX_NAMESPACES, MAX_PRODUCERS, LabelCap, Metrics, Sample
from streamlineage.server.watching.surveyor import Surveyor


class CoverageWatch(Metrics):
    declared: ClassVar = {
        "coverage_checked": ("Things that a coverage check looked at.", "check", "namespace", "producer"),
        "coverage_missing": ("Those that failed it.", "check", "namespace", "producer"),
        "coverage_ratio": ("The share that passed it.", "check", "namespace", "producer"),
        "producer_silent": ("1 if a producer has been quiet for longer than is usual for it.", "namespace", "producer"),
        "coverage_measured_timestamp_seconds": ("When coverage was last measured.",),
    }

    def __init__(self, view: View, surveyor: Surveyor) -> None:
        self._view = view
        self._surveyor = surveyor
        self._namespaces, self._producers = LabelCap(MAX_NAMESPACES), LabelCap(MAX_PRODUCERS)

    def samples(self) -> Iterator[Sample]:
        if self._view.ready() and (survey := self._surveyor.last(TOTAL)):
            yield from coverage_samples(survey.coverage, self._namespaces, self._producers)
            yield "coverage_measured_timestamp_seconds", (), survey.time / 1e6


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
