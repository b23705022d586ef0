"""The commands' read model: a file in the user's cache folder, brought up to date from Kafka before each answer."""

import fcntl
import logging
import math
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.history import first_change, readable_history
from streamlineage.kafka.offsets import Partition, end_offsets
from streamlineage.kafka.topics import FoundTopic, describe_topics
from streamlineage.readmodel.database import DamagedDatabaseError, Database, DatabaseUnavailableError
from streamlineage.readmodel.records import received_change
from streamlineage.readmodel.writer import Writer
from streamlineage.records.keys import CHANGES, to_json

UNUSED_SECONDS = 30 * 24 * 3600
"""A file that no command has used for this long is deleted."""
_LOGIN_SETTINGS = (
    "sasl.mechanism",
    "sasl.mechanisms",
    "sasl.username",
    "sasl.kerberos.principal",
    "sasl.oauthbearer.client.id",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.keystore.location",
)

ShowProgress = Callable[[int], None]
"""Is told how many offsets are left to read."""

log = logging.getLogger(__name__)


def read_from_kafka(
    cluster: Cluster, topics: Collection[str], folder: Path | None, show: ShowProgress, searchable: bool = False
) -> Database:
    """A database whose `writing` connection shows all that these topics hold now.

    Only what is new since the last command is read. `folder` is the cache folder, if it is not the user's. Where none
    can be used, the database is in memory.
    """
    if CHANGES in topics and not readable_history(cluster):
        topics = [topic for topic in topics if topic != CHANGES]
    counts = cluster.partition_counts()
    for name in map(cluster.topic, topics):
        if not counts.get(name):
            cluster.partitions(name)  # It says what to do about a missing topic.
    if found := _described(cluster, topics):
        try:
            with _locked(cluster, folder) as path:
                try:
                    return _caught_up(Database(path), cluster, topics, found, show, searchable)
                except DamagedDatabaseError:
                    return _caught_up(Database(path).remade("is damaged"), cluster, topics, found, show, searchable)
        except (OSError, RuntimeError, DatabaseUnavailableError) as failure:
            log.info("reading the topics into memory, since the cache cannot be used: %s", failure)
    return _caught_up(Database(), cluster, topics, {}, show, searchable)


def discard(database: Database) -> None:
    """Deletes a file that has turned out to be damaged, unless another command has already replaced it."""
    if database.path:
        with suppress(OSError, DatabaseUnavailableError), _holding(database.path.with_suffix(".lock")):
            if not database.is_replaced():
                database.delete()


def file_name(cluster: Cluster) -> str:
    """The name of the cache's file. It differs by cluster, prefix and login, and no password goes into it."""
    brokers = sorted(address.strip() for address in cluster.brokers.split(","))
    digest = sha256(to_json([brokers, [cluster.settings.get(name) for name in _LOGIN_SETTINGS]])).hexdigest()
    return f"{cluster.prefix}-{digest[:16]}.sqlite"


def _described(cluster: Cluster, topics: Collection[str]) -> dict[str, FoundTopic]:
    """The topics' ids and settings. Empty for a login that may not see them: no copy could be trusted later."""
    try:
        found = describe_topics(cluster, [cluster.topic(name) for name in topics])
    except KafkaUnavailableError:
        raise
    except StreamlineageError:
        return {}
    return {name: found[cluster.topic(name)] for name in topics}


def _caught_up(
    database: Database,
    cluster: Cluster,
    topics: Collection[str],
    found: Mapping[str, FoundTopic],
    show: ShowProgress,
    searchable: bool,
) -> Database:
    asked_at, runs = time.time(), found.get("runs")
    # Runs last as long as their topic keeps them, since a command may not have the workers' run_retention.
    writer = Writer(
        database, runs.kept_seconds("retention.ms") if runs and "retention.ms" not in runs.assumed else math.inf
    )
    try:
        places = {(name, n): (cluster.topic(name), n) for name, topic in found.items() for n in range(topic.partitions)}
        offsets = end_offsets(cluster, places.values())
        ends: dict[Partition, int] = {partition: offsets[place] for partition, place in places.items()}
        start = writer.resume(found, ends)
        if not found or any(start.get(partition, 0) < end for partition, end in ends.items()):
            with Follower(cluster, list(topics), start) as follower:
                while not follower.caught_up:
                    show(follower.remaining)
                    writer.write(map(received_change, follower.poll()), follower.positions)
                    writer.commit_if_due()
        writer.database.has_history = CHANGES in topics
        if CHANGES in topics:
            writer.expire_history(first_change(cluster))
        while (runs and writer.expire_runs()) or (searchable and writer.index_for_search()):
            writer.commit_if_due()
        writer.mark_current(found, asked_at)
        writer.commit()
        writer.database.writing.hold_snapshot()
    except BaseException:
        writer.database.close()
        raise
    return writer.database


@contextmanager
def _locked(cluster: Cluster, folder: Path | None) -> Iterator[Path]:
    """Gives the file's path while no other command may write it. Those that are only reading it go on."""
    home = folder or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamlineage"
    private = home.absolute() / "graphs"
    private.mkdir(0o700, parents=True, exist_ok=True)
    if (status := private.stat()).st_uid != os.geteuid():
        raise PermissionError(f"{private} belongs to another user")
    if status.st_mode & 0o077:
        private.chmod(0o700)
    path = private / file_name(cluster)
    with _holding(lock := path.with_suffix(".lock")):
        lock.touch()
        _delete_unused(private)
        yield path


def _delete_unused(folder: Path) -> None:
    """Deletes the files that are long unused. Their lock files stay, since another command may wait on one."""
    for path in folder.glob("*.sqlite"):
        with suppress(OSError, DatabaseUnavailableError):
            lock = path.with_suffix(".lock")
            if time.time() - lock.stat().st_mtime > UNUSED_SECONDS:
                with _holding(lock, fcntl.LOCK_NB):
                    Database(path).delete()


@contextmanager
def _holding(lock: Path, flags: int = 0) -> Iterator[None]:
    with ExitStack() as stack:
        fcntl.flock(stack.enter_context(lock.open("ab")), fcntl.LOCK_EX | flags)
        yield
