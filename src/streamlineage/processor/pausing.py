"""Pauses the workers, so that a rebuild has the graph to itself for the moment of its switch.

The rebuild renews a record in the meta topic, and workers that see the record leave their group. Once the group is
empty no worker can commit, since Kafka checks each commit against the group's members. If the renewals stop, a worker
fences the rebuild's producer, so that it cannot commit later, and calls the pause off.
"""

import logging
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import Any, Self

from confluent_kafka import Producer

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import REQUEST_SECONDS, Cluster
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.lag import count_workers
from streamlineage.kafka.meta import LAYOUT, Meta, read_meta, with_layout, write_meta
from streamlineage.kafka.topics import META
from streamlineage.settings import Settings

PAUSE, PAUSE_ENDED = b"pause", b"pause-ended"
_RENEWAL_SECONDS = 2
_ABANDONED_SECONDS = 20
_LEAVING_SECONDS = 60

log = logging.getLogger(__name__)


def rebuild_producer(cluster: Cluster, **fixed: Any) -> Producer:
    """Returns the one producer that may write a rebuild. Making it fences any other, and aborts what that left open."""
    producer = cluster.producer(transactional_id=f"{cluster.group}.rebuild", **fixed)
    with cluster.asking("begin the rebuild's transactions"):
        producer.init_transactions(2 * REQUEST_SECONDS)
    return producer


@contextmanager
def workers_paused(cluster: Cluster, epoch: int) -> Iterator[None]:
    """Keeps the workers out of their group for the `with` block.

    `epoch` is the one that is being switched to, and the pause ends by itself once the layout has it.
    """
    attempt, done = uuid.uuid4().hex, Event()

    def renew() -> None:
        write_meta(cluster, PAUSE, {"attempt": attempt, "epoch": epoch, "renewed": time.time()})

    def keep_renewing() -> None:
        while not done.wait(_RENEWAL_SECONDS):
            with suppress(StreamlineageError):
                renew()

    try:
        renew()
        Thread(target=keep_renewing, name="pause", daemon=True).start()
        _await_no_workers(cluster)
        yield
    except BaseException:
        # If this fails too, the workers call it off a little later.
        with suppress(StreamlineageError):
            _call_off(cluster, attempt)
        raise
    finally:
        done.set()


def await_rebuild(cluster: Cluster, step_aside: Callable[[], None], pause: Callable[[float], bool]) -> None:
    """Waits while a rebuild is switching the graph, after calling `step_aside`.

    `pause` waits for some seconds, and returns True to give up.
    """
    last, since = None, time.monotonic()
    while asked := pause_in(read_meta(cluster)):
        if last is None:
            log.info("pausing while a rebuild switches the graph")
            step_aside()
        if asked != last:
            last, since = asked, time.monotonic()
        elif time.monotonic() - since > _ABANDONED_SECONDS:
            log.warning("the rebuild has stopped answering: going on with the graph as it stands")
            _call_off(cluster, asked["attempt"])
        if pause(0.3):
            return


class RebuildWatch:
    """Tells a session when it must end: the graph is being switched, or no longer has the session's rules."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._follower = Follower(settings.cluster, [META])
        self._meta: dict[bytes, Mapping[str, Any]] = {}
        self._is_due = False

    def __enter__(self) -> Self:
        self._follower.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._follower.__exit__()

    @property
    def meta(self) -> Meta | None:
        """The meta topic's records as `is_due` last saw them, or None while it has yet to read them all."""
        return self._meta if self._follower.caught_up else None

    def is_due(self) -> bool:
        """Whether the session must end. It does not wait for Kafka, and may be a moment behind."""
        # A failure to read the topic costs only time: a rebuild waits for the worker, or gives up.
        with suppress(StreamlineageError):
            while batch := self._follower.poll(0):
                self._meta |= {record.key: record.decoded() or {} for record in batch}
                self._is_due = self._follower.caught_up and self._is_due_in(self._meta)
        return self._is_due

    def refuse_if_due(self) -> None:
        if self._is_due_in(read_meta(self._settings.cluster)):
            raise KafkaUnavailableError("a rebuild has the graph")

    def _is_due_in(self, meta: Meta) -> bool:
        own, now = self._settings, with_layout(self._settings, meta.get(LAYOUT))
        is_replaced = LAYOUT in meta and (now.cluster.epoch, now.names) != (own.cluster.epoch, own.names)
        return is_replaced or now.graph_rules() != own.graph_rules() or bool(pause_in(meta))


def pause_in(meta: Meta) -> Mapping[str, Any] | None:
    """Returns the record of the pause that is in force, if one is."""
    asked = meta.get(PAUSE)
    if not asked or asked["epoch"] != meta.get(LAYOUT, {}).get("epoch", 0) + 1:
        return None
    return None if meta.get(PAUSE_ENDED, {}).get("attempt") == asked["attempt"] else asked


def _call_off(cluster: Cluster, attempt: str) -> None:
    rebuild_producer(cluster)
    write_meta(cluster, PAUSE_ENDED, {"attempt": attempt})


def _await_no_workers(cluster: Cluster) -> None:
    deadline = time.monotonic() + _LEAVING_SECONDS
    while workers := count_workers(cluster):
        if time.monotonic() > deadline:
            raise StreamlineageError(
                f"the group {cluster.group} still has {workers} worker(s) that did not pause, and nothing was changed: "
                "upgrade or stop them; one that has stopped counts until its session.timeout.ms has passed"
            )
        time.sleep(0.25)
