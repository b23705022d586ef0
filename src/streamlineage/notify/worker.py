"""Joins the stream, the decider, the store and the deliveries, on one event loop."""

import asyncio
import logging
import signal
from collections.abc import Coroutine, Iterable, Sequence
from contextlib import suppress
from threading import Event
from typing import Any

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.aiokafka_login import aiokafka_login
from streamlineage.kafka.follow import Received, fetch_schemas, snapshot
from streamlineage.kafka.offsets import Partition
from streamlineage.notify.bookmarks import ends_of, may_have_missed_removals, resume, topic_ids
from streamlineage.notify.config import LATE_KINDS, Receiver
from streamlineage.notify.decider import Decider, Policy
from streamlineage.notify.delivery import deliver
from streamlineage.notify.lateness import LateLook
from streamlineage.notify.looking import look_for_late
from streamlineage.notify.store import Bookmark, NotifierStore
from streamlineage.notify.stream import Subscription, TopicsChangedError, follow
from streamlineage.records.times import MICROSECOND, NEVER, now_micros
from streamlineage.settings import Settings

_LOOK_SECONDS = 0.2
_CHECK_TOPICS_MICROS = 10_000_000
_SAVE_IDLE_MICROS = 60_000_000

log = logging.getLogger(__name__)


def run_notifier(settings: Settings, receivers: Sequence[Receiver]) -> None:
    """Runs the notifier until SIGTERM or SIGINT."""
    # Faust and aiokafka repeat a failed connection many times a second. We report it once, with what to do.
    # Faust logs under the module of each subclass too.
    for library in "faust", "mode", "aiokafka", "asyncio", follow.__module__:
        logging.getLogger(library).setLevel(logging.INFO if log.isEnabledFor(logging.DEBUG) else logging.CRITICAL)
    login = aiokafka_login(settings.kafka, settings.brokers)
    with NotifierStore(settings.state_dir) as store:
        for name, count in store.waiting().items():
            unknown = "" if name in settings.webhooks else ", which is no longer in the settings"
            log.warning("%d notification(s) wait for the webhook %s%s", count, name, unknown)
        while True:
            session = _NotifierSession(settings, store)
            try:
                return asyncio.run(session.run(login, receivers))
            except TopicsChangedError:
                log.info("the topics have changed: checking the positions again")


class _NotifierSession:
    """One period of reading and delivering, which lasts as long as the topics keep their partitions."""

    def __init__(self, settings: Settings, store: NotifierStore) -> None:
        self._settings, self._cluster, self._store = settings, settings.cluster, store
        now = now_micros()
        self._bookmarks: dict[Partition, Bookmark] = resume(self._cluster, store, now)
        # A rebuild repeats the failures that the input topic still holds.
        remembered = max(settings.run_retention, settings.input_retention)
        policy = Policy(settings.prefix, settings.rules, settings.settle // MICROSECOND, remembered // MICROSECOND)
        history = {partition: at.history for partition, at in self._bookmarks.items() if at.position < at.history}
        # The store keeps values as the topics held them.
        fetch_schemas(self._cluster)
        self._decider = Decider(policy, history, store.entries())
        if may_have_missed_removals(self._cluster, self._bookmarks, now):
            log.warning("the state is older than the edges topic keeps removals: comparing it with the current edges")
            self._decider.remove_all_but(snapshot(self._cluster, "edges").keys(), now_micros())
        self._positions = {partition: bookmark.position for partition, bookmark in self._bookmarks.items()}
        self._saved = self._horizon = NEVER
        self._goal: tuple[int, dict[Partition, int]] | None = None
        """The next horizon: a time, and where the partitions ended just after it."""
        self._late: LateLook | None = None
        """It waits for `_save`, since the decider's memory may be stored only between batches."""

    async def run(self, login: dict[str, Any], receivers: Sequence[Receiver]) -> None:
        stopping = asyncio.Event()
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        subscription = Subscription(self._cluster, login, self._positions, self._apply, self._save)
        jobs = [deliver(receiver, self._store) for receiver in receivers]
        if any(kind in LATE_KINDS for rule in self._settings.rules for kind in rule.on):
            jobs.append(self._watch_for_late())
        await _until_one_ends([stopping.wait(), follow(subscription, self._store.folder), self._look_ahead(), *jobs])

    def _apply(self, record: Received) -> None:
        self._decider.apply(record, now_micros())

    def _save(self, positions: dict[Partition, int]) -> None:
        now, decider = now_micros(), self._decider
        if self._goal and all(positions[partition] >= end for partition, end in self._goal[1].items()):
            if self._horizon == NEVER:
                log.info("caught up: watching for changes")
            self._horizon, self._goal = self._goal[0], None
        notifications = decider.release(self._horizon)
        if self._late:
            notifications += decider.release_late(self._late)
            self._late = None
        if decider.writes or notifications or positions != self._positions or now - self._saved > _SAVE_IDLE_MICROS:
            self._store.save(positions, decider.writes, notifications, now)
            decider.writes.clear()
            self._positions, self._saved = positions, now

    async def _look_ahead(self) -> None:
        """Sets each next horizon, and notices an outage or a change of the topics."""
        ids = {partition: bookmark.topic_id for partition, bookmark in self._bookmarks.items()}
        checked, away = now_micros(), False
        while True:
            now = now_micros()
            try:
                if check := now - checked > _CHECK_TOPICS_MICROS:
                    if await asyncio.to_thread(topic_ids, self._cluster) != ids:
                        raise TopicsChangedError
                    if away:
                        log.info("Kafka answers again")
                    checked, away = now, False
                if self._goal is None and (check or self._horizon == NEVER or self._decider.due(now)):
                    self._goal = now, await asyncio.to_thread(ends_of, self._cluster, ids)
            except KafkaUnavailableError as error:
                if not away:
                    log.warning("%s (trying again)", error)
                away = True
            await asyncio.sleep(_LOOK_SECONDS)

    async def _watch_for_late(self) -> None:
        stop, is_judging = Event(), None
        try:
            while True:
                watched = self._decider.lateness.watched()
                try:
                    self._late = await asyncio.to_thread(
                        look_for_late, self._settings, self._store.folder, watched, stop
                    )
                    if not is_judging:
                        log.info("looking for late data")
                    is_judging = True
                except StreamlineageError as problem:
                    if is_judging is not False:
                        log.warning("nobody is told of late data for now: %s", problem)
                    is_judging = False
                await asyncio.sleep(self._settings.late_every.total_seconds())
        finally:
            stop.set()


async def _until_one_ends(jobs: Iterable[Coroutine[Any, Any, Any]]) -> None:
    tasks = [asyncio.create_task(job) for job in jobs]
    done, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in running:
        task.cancel()
    for task in running:
        with suppress(asyncio.CancelledError):
            await task
    for task in done:
        task.result()
