"""What the server knows of the output topics, and the gauges that follow from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import ClassVar

from streamlineage.access.sight import Sight
from streamlineage.errors import StreamlineageError
from streamlineage.health.completeness import CLASSES, Class, completeness
from streamlineage.health.run_index import IndexUnavailableError, RunIndex
from streamlineage.health.status import records_lost, window_start
from streamlineage.kafka.meta import INPUT_LOSS, LAYOUT, with_layout
from streamlineage.kafka.topics import META
from streamlineage.reading.naming.names import NameSettings
from streamlineage.records.times import now_micros
from streamlineage.server.following.catalog import Catalog
from streamlineage.server.following.feed import Consumer, Feed
from streamlineage.server.following.letters import LetterTail
from streamlineage.server.following.relay import Relay
from streamlineage.server.following.role_spelling import RoleSpelling
from streamlineage.server.following.table import Table
from streamlineage.server.metrics import MAX_NAMESPACES, LabelCap, Metrics, Sample
from streamlineage.settings import Settings


class NotReadyError(StreamlineageError):
    """Only part of the graph has been read. It passes."""


class View:
    """Its consumers hold only part of the graph until it is `ready`."""

    def __init__(
        self, settings: Settings, directory: Path, stuck_after_seconds: float, stop: Event, sights: Iterable[Sight]
    ) -> None:
        self.settings = settings
        self.runs = RunIndex(directory / "runs", settings.run_retention)
        self.edges = Table("edges")
        self.columns = Table("columns")
        self.datasets = Table("datasets")
        self.jobs = Table("jobs")
        self.meta = Table(META)
        self.letters = LetterTail()
        self.tables = {table.topic: table for table in (self.datasets, self.jobs, self.edges, self.columns)}
        self.catalogs = {sight: Catalog(sight, self) for sight in sights}
        keepers: list[Table | RunIndex] = [*self.tables.values(), self.runs, self.meta]
        relays = [Relay(keeper, self.catalogs.values(), self._has_caught_up) for keeper in keepers]
        self.consumers: list[Consumer] = [RoleSpelling(settings, self.catalogs), *relays, self.letters]
        self.feed = Feed(settings.cluster, self.consumers, stuck_after_seconds, stop)
        self._caught_up_in: int | None = None

    def names(self) -> NameSettings:
        """The name rules of the graph as it is now. A rebuild may change them."""
        return with_layout(self.settings, self.meta.at(LAYOUT)).names

    def size(self) -> int:
        """Records in memory."""
        return sum(map(len, self.tables.values()))

    def _has_caught_up(self) -> bool:
        """Unlike `ready`, it stays true through a stall."""
        if self.ready():
            self._caught_up_in = self.feed.readings
        return self._caught_up_in == self.feed.readings

    def ready(self) -> bool:
        return self.feed.not_ready() is None

    @contextmanager
    def whole(self) -> Iterator[None]:
        """Raises NotReadyError unless all that is read inside it comes from the whole graph."""
        reading = self.feed.readings
        if problem := self.feed.not_ready():
            raise NotReadyError(problem)
        yield
        if self.feed.readings != reading:
            raise NotReadyError("the topics are being read again")


class GraphMetrics(Metrics):
    declared: ClassVar = {
        "serve_ready": ("1 once serve has caught up with the output topics.",),
        "runs": ("Runs heard from within the completeness window.", "namespace", "completeness"),
        "event_completeness_ratio": ("whole / (whole + no_start + no_end).", "namespace"),
        "edges": ("Current edges.",),
        "input_records_lost": ("Input that Kafka deleted before it was processed, within the completeness window.",),
    }

    def __init__(self, view: View, settings: Settings) -> None:
        self._view = view
        self._settings = settings
        self._namespaces = LabelCap(MAX_NAMESPACES)

    def samples(self) -> list[Sample]:
        try:
            with self._view.whole():
                return [("serve_ready", (), 1), *self._graph()]
        except (NotReadyError, IndexUnavailableError):
            return [("serve_ready", (), 0)]

    def _graph(self) -> Iterator[Sample]:
        now = now_micros()
        since = window_start(self._settings, now)
        found = self._view.runs.counts(now, since, self._settings.run_timeout)
        labels = self._namespaces.labels({namespace: counts.total() for namespace, counts in found.items()})
        by_label: defaultdict[str, Counter[Class]] = defaultdict(Counter)
        for namespace, counts in found.items():
            by_label[labels[namespace]].update(counts)
        for label, counts in sorted(by_label.items()):
            for name in CLASSES:
                yield "runs", (label, name), counts[name]
            if (ratio := completeness(counts)) is not None:
                yield "event_completeness_ratio", (label,), ratio
        yield "edges", (), len(self._view.edges)
        yield "input_records_lost", (), records_lost(self._view.meta.records(INPUT_LOSS), since)
