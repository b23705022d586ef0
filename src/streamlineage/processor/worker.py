"""`streamlineage run`: keeps a session going until it is told to stop, or meets something that a person must mend."""

import errno
import gc
import logging
import os
import random
import signal
import time
import traceback
from functools import partial
from typing import Literal

from confluent_kafka import KafkaError, KafkaException
from quixstreams.exceptions import PartitionAssignmentError, QuixException
from quixstreams.state.exceptions import InvalidChangelogOffset, InvalidStoreChangelogOffset

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.processor.directory import StateDirectory
from streamlineage.processor.metrics import WorkerMetrics
from streamlineage.processor.pausing import await_rebuild
from streamlineage.processor.probes import serving_probes
from streamlineage.processor.session import Session
from streamlineage.processor.store import StoreError
from streamlineage.processor.watchdog import Watchdog, leave_group
from streamlineage.settings import Settings

_LONGEST_BACKOFF_SECONDS = 15
_DISK_TROUBLE = tuple(
    map(os.strerror, (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EMFILE))
)
"""RocksDB gives an errno only as text. Deleting the state would cure none of these."""

RestartCause = Literal["kafka", "disk", "damaged_state"]

log = logging.getLogger(__name__)


class Worker:
    """One worker process: its state directory, its probes, and one session after another."""

    def __init__(self, settings: Settings, stuck_after_seconds: float) -> None:
        self._settings = settings
        self._watchdog = Watchdog(stuck_after_seconds)
        self._metrics = WorkerMetrics()
        self._session: Session | None = None
        self._waiting_for = "starting"
        self._stopping = False

    def run(self, http_host: str, http_port: int | None) -> None:
        """Processes events until SIGTERM or SIGINT, then commits and returns. Call it on the main thread."""
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, self._stop)
        checks = {"/healthz": self._watchdog.problem, "/readyz": self._not_ready}
        with (
            StateDirectory(self._settings.state_dir, self._settings.cluster.group) as directory,
            serving_probes(http_host, http_port, self._metrics.registry, checks),
            self._watchdog.watching(),
        ):
            self._watchdog.leave = partial(leave_group, self._settings.cluster, directory.worker_id)
            self._metrics.state_size.set_function(directory.size_bytes)
            self._metrics.ready.set_function(lambda: self._not_ready() is None)
            backoff = 0.5
            while not self._stopping:
                if self._try_session(directory):
                    backoff = 0.5
                self._pause(backoff * random.uniform(1, 1.5))
                backoff = min(backoff * 2, _LONGEST_BACKOFF_SECONDS / 1.5)
                while (seconds := self._watchdog.seconds_to_stay_away) and not self._pause(min(seconds, 1)):
                    self._watchdog.expects_progress = False
        log.info("stopped")

    def _try_session(self, directory: StateDirectory) -> bool:
        """Runs one session and handles its failure.

        Returns True if it got work done, and nothing suggests that the next will fail.
        """
        cause = None
        try:
            directory.reclaim()
            self._await_rebuild()
            self._session = Session(self._settings, directory, self._metrics, self._watchdog, self._pause)
            self._watchdog.expects_progress = False
            if not self._stopping:
                self._session.process()
        except BaseException as raised:
            cause = self._report(_underlying(raised), directory)
            _release_frames(raised)
        session, self._session = self._session, None
        had_session, progressed = session is not None, session is not None and session.has_committed
        # The clients and RocksDB let go of their threads and files only when they are collected.
        del session
        gc.collect()
        if cause == "damaged_state":
            directory.drop_all()
        self._metrics.show_progress({}, {})
        if cause == "kafka" and not had_session:
            # Without Kafka no worker can do better, and no restart helps.
            self._watchdog.excuse()
        elif cause and not self._stopping:
            self._watchdog.failed()
        # Kafka's commit comes before the write to disk, so a session on a full disk commits once too.
        return progressed and cause != "disk"

    def _await_rebuild(self) -> None:
        def step_aside() -> None:
            self._waiting_for, self._watchdog.expects_progress = "a rebuild is switching the graph", False
            self._watchdog.leave()

        await_rebuild(self._settings.cluster, step_aside, self._pause)

    def _report(self, failure: BaseException, directory: StateDirectory) -> RestartCause:
        cause = _passing_cause(failure)
        self._metrics.restarts.labels(cause).inc()
        self._waiting_for = " ".join(str(failure).split())
        if cause == "damaged_state":
            log.error("the state in %s is damaged, and will be restored from Kafka: %s", directory.path, failure)
        elif cause == "disk":
            log.error("cannot write to %s; make room or mend it, and work resumes: %s", directory.path, failure)
        elif not self._stopping:
            log.error("%s (trying again)", self._waiting_for)
        return cause

    def _stop(self, *_: object) -> None:
        self._stopping = True
        # A second Ctrl-C does not wait.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def _pause(self, seconds: float) -> bool:
        """Sleeps, while showing that the loop is alive. Returns True, at once, if the worker is stopping."""
        deadline = time.monotonic() + seconds
        while True:
            now = time.monotonic()
            self._watchdog.came_round()
            self._metrics.last_poll.set_to_current_time()
            if self._stopping or now >= deadline:
                return self._stopping
            time.sleep(min(0.1, deadline - now))

    def _not_ready(self) -> str | None:
        session = self._session
        return self._watchdog.problem() or (session.not_ready if session else self._waiting_for)


def _release_frames(failure: BaseException | None) -> None:
    """Clears the frames of a failure and its causes.

    The Kafka client can keep a failure for good, and a handle of RocksDB's in its frames would keep a store locked.
    """
    seen = set()
    while failure and id(failure) not in seen:
        seen.add(id(failure))
        traceback.clear_frames(failure.__traceback__)
        failure = failure.__cause__ or failure.__context__


def _underlying(raised: BaseException) -> BaseException:
    """Returns the failure that started the trouble.

    Quix wraps what fails in a rebalance, and an abort that fails hides what led to it.
    """
    if isinstance(raised, PartitionAssignmentError | SystemError) and raised.__cause__:
        return _underlying(raised.__cause__)
    earlier = raised.__context__
    while earlier and isinstance(raised, KafkaException | QuixException):
        if _from_store(earlier) or isinstance(earlier, KafkaUnavailableError):
            return earlier
        earlier = earlier.__context__
    return raised


def _from_store(failure: BaseException) -> bool:
    # rocksdict raises plain exceptions, and panics on some damaged files.
    return type(failure) is Exception or type(failure).__name__ == "PanicException" or isinstance(failure, StoreError)


def _passing_cause(failure: BaseException) -> RestartCause:
    """Returns the kind of a failure that may pass. Raises the failure if trying again would not help."""
    text = str(failure)
    if any(words in text for words in _DISK_TROUBLE):
        return "disk"
    if _from_store(failure) or isinstance(failure, InvalidStoreChangelogOffset | InvalidChangelogOffset):
        return "damaged_state"
    if isinstance(failure, KafkaException) and failure.args[0].code() == KafkaError._INVALID_ARG:
        raise StreamlineageError(f"a Kafka setting is wrong: {failure.args[0].str()}") from None
    if isinstance(failure, KafkaUnavailableError | KafkaException | QuixException | BufferError):
        return "kafka"
    # Quix reports trouble with offsets and positions as RuntimeError.
    if type(failure) is RuntimeError and text.startswith(("Failed to get committed", "Recovery stuck")):
        return "kafka"
    # When a call runs several callbacks, the client trips over what the first raised. If it lasts, it comes again.
    if isinstance(failure, SystemError) and ("cimpl." in text or "exception set" in text):
        return "kafka"
    if isinstance(failure, OSError):
        return "disk"
    raise failure
