"""A session: one period of processing, from joining the group until a stop or a failure."""

import ctypes
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

import orjson
from confluent_kafka import TopicPartition

from streamlineage.kafka.offsets import KafkaPartition
from streamlineage.kafka.topics import STATEFUL
from streamlineage.processor.backends.interface import UncommittedWork
from streamlineage.processor.backends.quix import QuixBackend
from streamlineage.processor.directory import StateDirectory
from streamlineage.processor.handover import Handover
from streamlineage.processor.layout import prepare_layout
from streamlineage.processor.loop import BatchLoop, Pace
from streamlineage.processor.metrics import WorkerMetrics
from streamlineage.processor.pausing import RebuildWatch
from streamlineage.processor.session_inputs import SessionInputs
from streamlineage.processor.stages import Stages
from streamlineage.processor.store import StoreError
from streamlineage.processor.thinning import Thinner
from streamlineage.processor.watchdog import Watchdog
from streamlineage.records.keys import CHANGES, OUTPUTS
from streamlineage.settings import Settings

_BATCH_SECONDS = 1.0
_UPKEEP_SECONDS = 10
_PROGRESS_SECONDS = 10
_TICKS_TO_BE_IDLE = 3

log = logging.getLogger(__name__)


class Session:
    """Joins the batch loop to Kafka, the metrics and the watchdog. It implements the back end's `Hooks`."""

    def __init__(
        self,
        settings: Settings,
        directory: StateDirectory,
        metrics: WorkerMetrics,
        watchdog: Watchdog,
        pause: Callable[[float], bool],
    ) -> None:
        """`pause` waits for some seconds, shows that the loop is alive, and says whether the worker is stopping."""
        self.not_ready: str | None = "joining the consumer group"
        self.has_committed = self._just_committed = False
        self._directory = directory
        self._metrics = metrics
        self._watchdog = watchdog
        self._pause = pause
        self._layout = layout = prepare_layout(settings)
        settings = layout.settings
        self._cluster = settings.cluster
        self._watch = RebuildWatch(settings)
        self._must_yield = False
        directory.drop_others([self._cluster.topic(topic) for topic in STATEFUL])
        self._handover = Handover(settings, layout, directory, metrics.input_lost.inc, pause)
        self._inputs = SessionInputs(settings)
        inputs = self._inputs.topics
        # Kafka gives a member that comes back under its id the partitions that it had, whatever it subscribes to now.
        directory.note_input_topics(inputs, on_change=watchdog.leave)
        backend = QuixBackend(settings, directory.path, directory.worker_id, layout.batch_bytes, self, inputs)
        self.backend = backend
        self._loop = BatchLoop(
            backend,
            Stages(settings, layout.record_bytes, layout.encoders, layout.keeps_history),
            {topic: layout.partitions[self._cluster.topic(topic)] for topic in (*STATEFUL, *OUTPUTS)} | {CHANGES: 1},
            settings.run_retention // timedelta(milliseconds=1),
            _pace(settings, backend.transaction_seconds),
            thinner=Thinner(settings.refresh_every) if settings.refresh_every else None,
        )
        watchdog.least_patience_seconds = 2 * backend.session_seconds
        self._topic_partitions: list[KafkaPartition] | None = None
        self._processed: dict[KafkaPartition, int] = {}
        self._upkeep_at = self._progress_at = time.monotonic()
        self._events_since_progress = self._idle_ticks = 0

    def process(self) -> None:
        """Processes events until the worker stops, a rebuild comes, the input topics change, or something fails."""
        with self._watch:
            self.backend.process()

    def assigned(self, consumer: Any, topic_partitions: list[KafkaPartition]) -> dict[KafkaPartition, int]:
        self.not_ready, self._watchdog.expects_progress = "restoring state", True
        self._metrics.rebalances.labels("assigned").inc()
        # A rebuild goes ahead once the group is empty, so this is asked after joining it.
        self._watch.refuse_if_due()
        starts = self._handover.take(consumer, topic_partitions) if topic_partitions else {}
        self._topic_partitions = topic_partitions
        self._loop.start_over()
        return starts

    def turn(self) -> None:
        self._loop.turn()
        if self._pause(0) or self._must_yield:
            self._loop.commit()
            self.backend.stop()
        elif self._just_committed and not self._loop.has_uncommitted_work:
            self._just_committed = False
            self._watchdog.progressed()

    def revoking(self) -> None:
        self._loop.commit()

    def revoked(self, lost: bool) -> None:
        self._topic_partitions, self.not_ready, self._watchdog.expects_progress = None, "rebalancing", False
        self._metrics.rebalances.labels("lost" if lost else "revoked").inc()

    def committed(self, work: UncommittedWork, seconds: float) -> None:
        self.has_committed = self._just_committed = True
        self._metrics.committed(work.tally, seconds)
        self._events_since_progress += work.tally.outcomes.total()
        for (topic, number), offset in work.offsets.items():
            if topic in STATEFUL:
                self._processed[self._cluster.topic(topic), number] = offset + 1

    def ticked(self, statistics: str) -> None:
        changelogs, restoring = self._handover.changelogs.values(), self.backend.restoring
        self._must_yield = self._watch.is_due() or self._inputs.is_outdated(self._watch.meta)
        if (self._pause(0) or self._must_yield) and restoring:
            self.backend.stop()
        if self._topic_partitions is None:
            self._metrics.show_progress({}, {})
            return
        behind = _records_behind(statistics, self._topic_partitions)
        lag = {
            topic_partition: count for topic_partition, count in behind.items() if topic_partition[0] not in changelogs
        }
        restore = {
            topic_partition: count * restoring
            for topic_partition, count in behind.items()
            if topic_partition[0] in changelogs
        }
        self._metrics.show_progress(lag, restore)
        if self.not_ready and not restoring:
            log.info("processing %d partitions of events and state", len(lag))
            self.not_ready = None
        # The first figures after a handover are of partitions that nothing has been fetched from yet.
        is_idle = not (restoring or any(lag.values()) or self._loop.has_uncommitted_work)
        self._idle_ticks = self._idle_ticks + 1 if is_idle else 0
        if self._idle_ticks >= _TICKS_TO_BE_IDLE:
            self._watchdog.progressed()
        elif remaining := sum(restore.values()):
            self._watchdog.restoring(remaining)
        now = time.monotonic()
        if now - self._progress_at >= _PROGRESS_SECONDS:
            self._log_progress(sum(lag.values()), sum(restore.values()))
        if not restoring and now - self._upkeep_at >= _UPKEEP_SECONDS:
            self._upkeep(self._topic_partitions)

    def _log_progress(self, lag: int, restore: int) -> None:
        if self.backend.restoring:
            log.info("restoring state: about %s changelog records to go", f"{restore:,}")
        elif self._events_since_progress and lag > 1000:
            rate = self._events_since_progress / (time.monotonic() - self._progress_at)
            log.info("catching up: %s records to go, at %s events/s", f"{lag:,}", f"{rate:,.0f}")
        self._progress_at, self._events_since_progress = time.monotonic(), 0

    def _upkeep(self, topic_partitions: list[KafkaPartition]) -> None:
        self._upkeep_at = time.monotonic()
        _release_freed_memory()
        for topic_partition in topic_partitions:
            if changelog := self._handover.changelogs.get(topic_partition[0]):
                # RocksDB goes on writing to deleted files, and would fail only at its next flush.
                if not self._directory.holds(topic_partition):
                    raise StoreError("the store of {}[{}] was deleted".format(*topic_partition))
                self._directory.mark_current(topic_partition, self._layout.topics[changelog])
        # The internal topics have no retention of their own. What is committed is in the changelog, and can go.
        if self._processed:
            done = [TopicPartition(*topic_partition, offset) for topic_partition, offset in self._processed.items()]
            self._processed = {}
            for answer in self._cluster.admin.delete_records(done).values():
                answer.add_done_callback(_warn_if_failed)


def _pace(settings: Settings, transaction_seconds: float) -> Pace:
    """Returns time limits under which the work between two commits can be sent within one transaction's time."""
    most_seconds = min(_BATCH_SECONDS, transaction_seconds / 10)
    return Pace(most_seconds, settings.commit_interval.total_seconds(), most_seconds)


def _release_freed_memory() -> None:
    """glibc keeps what a backlog has freed, about a fifth of the worker's memory, until it is asked to give it back."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _warn_if_failed(answer: Future[Any]) -> None:
    if error := answer.exception():
        log.warning("could not delete processed records of an internal topic, which grows until that works: %s", error)


def _records_behind(statistics: str, topic_partitions: list[KafkaPartition]) -> dict[KafkaPartition, int]:
    """Returns each partition's lag.

    It goes by the position, which passes commit markers: by the committed offset, an idle partition would lag by one.
    """
    topics = orjson.loads(statistics)["topics"]
    behind = {}
    for topic, number in topic_partitions:
        partition = topics.get(topic, {}).get("partitions", {}).get(str(number), {})
        position = next((at for name in ("app_offset", "committed_offset") if (at := partition.get(name, -1)) >= 0), 0)
        behind[topic, number] = max(0, partition.get("ls_offset", 0) - position)
    return behind
