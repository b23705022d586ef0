"""Where a reading command gets the current records: from Kafka, or from files of events with `--from`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from hashlib import blake2b
from typing import Any

from streamlineage.cli.events import Complaints, replay_files
from streamlineage.cli.options import KAFKA, RULES, option
from streamlineage.cli.output import progress
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower, Received
from streamlineage.settings import Settings

SOURCE = (*KAFKA, *RULES)
"""The fields for `with_settings` of a command that has `from_option`."""

from_option = option(
    "--from", "files", metavar="FILE", multiple=True, help="Read a file of events instead of Kafka. May be repeated."
)

Records = Callable[[str], Iterator[dict[str, Any]]]
"""From a topic's name after the prefix to its current records, decoded, in no particular order."""


def open_records(settings: Settings, files: Sequence[str], topics: Collection[str]) -> Records:
    """Files are replayed at once. Kafka is read as each topic's records are iterated, and anew each time."""
    if files:
        complaints = Complaints()
        replayed = replay_files(settings, files, topics, complaints)
        complaints.conclude(strict=False)
        return lambda topic: iter(replayed.records(topic).values())
    return lambda topic: _decoded(settings.cluster, topic)


def _decoded(cluster: Cluster, topic: str) -> Iterator[dict[str, Any]]:
    current = _in_two_passes if topic == "runs" else _in_one_pass
    for record in current(cluster, topic):
        if (value := record.decoded()) is not None:
            yield value


def _in_one_pass(cluster: Cluster, topic: str) -> Iterator[Received]:
    yield from {record.key: record for record in _read(cluster, topic, "reading")}.values()


def _in_two_passes(cluster: Cluster, topic: str) -> Iterator[Received]:
    """Holds only an offset for each key. Where compaction removes that record meanwhile, its successor stands in."""
    newest = {_digest(record.key): record.offset for record in _read(cluster, topic, "indexing")}
    for record in _read(cluster, topic, "reading"):
        key = _digest(record.key)
        if key in newest and record.offset >= newest[key]:
            del newest[key]
            yield record


def _digest(key: bytes) -> bytes:
    return blake2b(key, digest_size=12).digest()


def _read(cluster: Cluster, topic: str, verb: str) -> Iterator[Received]:
    with progress(f"{verb} {topic}: {{}} left") as show, Follower(cluster, [topic]) as follower:
        while not follower.caught_up:
            show(follower.remaining)
            yield from follower.poll()
