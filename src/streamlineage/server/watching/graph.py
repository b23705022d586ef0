"""The gauges that come straight from the read model."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import ClassVar

from streamlineage.health.status.completeness import CLASSES, RunClass, completeness, count_runs
from streamlineage.health.status.report import records_lost, window_start
from streamlineage.kafka.meta import input_losses
from streamlineage.readmodel.database import DatabaseUnavailableError
from streamlineage.readmodel.reader import Reader
from streamlineage.records.times import now_micros
from streamlineage.server.following.live_model import LiveModel, NotReadyError
from streamlineage.server.metrics import MAX_NAMESPACES, LabelCap, Metrics, Sample
from streamlineage.settings import Settings


class GraphMetrics(Metrics):
    declared: ClassVar = {
        "serve_ready": ("1 once serve has caught up with the output topics.",),
        "runs": (
            "Runs with an event within the completeness window: whole, no_start, no_end or open.",
            "namespace",
            "completeness",
        ),
        "event_completeness_ratio": ("whole / (whole + no_start + no_end).", "namespace"),
        "edges": ("Current edges.",),
        "input_records_lost": ("Input that Kafka deleted before it was processed, within the completeness window.",),
    }

    def __init__(self, model: LiveModel, settings: Settings) -> None:
        self._model = model
        self._settings = settings
        self._namespaces = LabelCap(MAX_NAMESPACES)

    def samples(self) -> list[Sample]:
        try:
            with self._model.graph() as graph:
                return [("serve_ready", (), 1), *self._samples(graph.reader)]
        except (NotReadyError, DatabaseUnavailableError):
            return [("serve_ready", (), 0)]

    def _samples(self, reader: Reader) -> Iterator[Sample]:
        now = now_micros()
        since = window_start(self._settings, now)
        # A namespace whose runs have all left the window shows as 0, and does not vanish.
        found = {namespace: Counter[RunClass]() for namespace, _ in reader.run_counts(0)}
        found |= count_runs(reader, now, since, self._settings.run_timeout)
        labels = self._namespaces.labels({namespace: counts.total() for namespace, counts in found.items()})
        by_label: defaultdict[str, Counter[RunClass]] = defaultdict(Counter)
        for namespace, counts in found.items():
            by_label[labels[namespace]].update(counts)
        for label, counts in sorted(by_label.items()):
            for name in CLASSES:
                yield "runs", (label, name), counts[name]
            if (ratio := completeness(counts)) is not None:
                yield "event_completeness_ratio", (label,), ratio
        yield "edges", (), reader.count_edges()
        yield "input_records_lost", (), records_lost(input_losses(self._model.meta), since)
