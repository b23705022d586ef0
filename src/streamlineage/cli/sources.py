"""Where a reading command gets the current records: from Kafka, or from files of events with `--from`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import timedelta
from hashlib import blake2b
from typing import Any

from streamlineage.cli.events import Complaints, replay_files
from streamlineage.cli.options import KAFKA, RULES, option
from streamlineage.cli.output import progress
from streamlineage.graph.model import STALE_AFTER, TOPICS, Graph
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower, Received
from streamlineage.kafka.meta import for_live_graph, read_meta_if_allowed
from streamlineage.processor.replay import Replay
from streamlineage.records.keys import META
from streamlineage.settings import Settings
from streamlineage.subscriber.graph import apply_received

SOURCE = (*KAFKA, *RULES)
"""The fields for `with_settings` of a command that has `from_option`."""

from_option = option(
    "--from", "files", metavar="FILE", multiple=True, help="Read a file of events instead of Kafka. May be repeated."
)

Records = Callable[[str], Iterator[dict[str, Any]]]
"""From a topic's name after the prefix to its current records, decoded, in no particular order."""


def for_source(settings: Settings, files: Sequence[str]) -> Settings:
    """The settings that spell names as the graph does. One that an earlier release built keeps that release's rules."""
    return settings if files else for_live_graph(settings)


def replay(settings: Settings, files: Sequence[str], topics: Collection[str]) -> Replay:
    """Events that cannot be used are named, and the rest count."""
    complaints = Complaints()
    replayed = replay_files(settings, files, topics, complaints)
    complaints.conclude(strict=False)
    return replayed


def open_records(settings: Settings, files: Sequence[str], topics: Collection[str]) -> Records:
    """Files are replayed at once. Kafka is read as each topic's records are iterated, and anew each time."""
    if files:
        return _records_of(replay(settings, files, topics))
    return lambda topic: _decoded(settings.cluster, topic)


def load_graph(settings: Settings, files: Sequence[str], stale_after: timedelta = STALE_AFTER) -> Graph:
    return _load(settings, files, stale_after, TOPICS)[0]


def load_with_runs(
    settings: Settings, files: Sequence[str], stale_after: timedelta = STALE_AFTER
) -> tuple[Graph, Records]:
    """The graph, and the records of any topic. Files are replayed once, since one may be standard input."""
    return _load(settings, files, stale_after, [*TOPICS, "runs"])


def _load(
    settings: Settings, files: Sequence[str], stale_after: timedelta, topics: Collection[str]
) -> tuple[Graph, Records]:
    if files:
        replayed = replay(settings, files, topics)
        graph = Graph(stale_after=stale_after, settings=replayed.settings)
        for topic in TOPICS:
            for key, value in replayed.records(topic).items():
                graph.apply(topic, key, value)
        return graph, _records_of(replayed)
    graph = Graph(stale_after=stale_after, settings=settings)
    for key, value in read_meta_if_allowed(settings.cluster).items():
        graph.apply(META, key, value)
    for record in _read(settings.cluster, TOPICS, "reading the graph"):
        apply_received(graph, record)
    return graph, open_records(settings, files, topics)


def _records_of(replayed: Replay) -> Records:
    return lambda topic: iter(replayed.records(topic).values())


def _decoded(cluster: Cluster, topic: str) -> Iterator[dict[str, Any]]:
    current = _in_two_passes if topic == "runs" else _in_one_pass
    for record in current(cluster, topic):
        if (value := record.decoded()) is not None:
            yield value


def _in_one_pass(cluster: Cluster, topic: str) -> Iterator[Received]:
    yield from {record.key: record for record in _read(cluster, [topic], f"reading {topic}")}.values()


def _in_two_passes(cluster: Cluster, topic: str) -> Iterator[Received]:
    """Holds only an offset for each key. Where compaction removes that record meanwhile, its successor stands in."""
    newest = {_digest(record.key): record.offset for record in _read(cluster, [topic], f"indexing {topic}")}
    for record in _read(cluster, [topic], f"reading {topic}"):
        key = _digest(record.key)
        if key in newest and record.offset >= newest[key]:
            del newest[key]
            yield record


def _digest(key: bytes) -> bytes:
    return blake2b(key, digest_size=12).digest()


def _read(cluster: Cluster, topics: Sequence[str], doing: str) -> Iterator[Received]:
    with progress(f"{doing}: {{}} left") as show, Follower(cluster, topics) as follower:
        while not follower.caught_up:
            show(follower.remaining)
            yield from follower.poll()
