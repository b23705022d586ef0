"""What the workers have yet to process. It asks only Kafka, so it works while they are all down."""

import time
from contextlib import closing
from typing import NamedTuple

from streamlineage.kafka.cluster import CONNECT_SECONDS, Cluster
from streamlineage.kafka.offsets import Place, end_offsets, first_offsets, group_offsets, stable_offsets
from streamlineage.kafka.peek import first_records
from streamlineage.kafka.topics import INPUT, stateful_topics


class Backlog(NamedTuple):
    records: dict[Place, int]
    oldest_seconds: float | None
    """The timestamp of the oldest record that waits."""

    @property
    def total(self) -> int:
        return sum(self.records.values())

    @property
    def age_seconds(self) -> float:
        return 0.0 if self.oldest_seconds is None else max(0.0, time.time() - self.oldest_seconds)


def measure_backlog(cluster: Cluster) -> Backlog:
    """A commit marker takes an offset, so a gap before the end is lag only if a record is found in it."""
    counts = cluster.partition_counts()
    places = [(cluster.topic(INPUT), number) for number in cluster.partitions(cluster.topic(INPUT))]
    places += [(name, number) for name in stateful_topics(cluster, counts) for number in range(counts[name])]
    # Offsets come first: a record that moves to the next topic meanwhile is then counted twice, and not missed.
    committed = group_offsets(cluster, places)
    firsts, ends = first_offsets(cluster, places), stable_offsets(cluster, places)
    starts = {place: max(committed.get(place, 0), firsts[place]) for place in places}
    behind = {place: start for place, start in starts.items() if start < ends[place]}
    waiting = {}
    if behind:
        with closing(cluster.reader(max_partition_fetch_bytes=16384)) as reader, cluster.asking("read the backlog"):
            waiting = first_records(reader, behind)
    records = dict.fromkeys(places, 0) | {place: max(1, ends[place] - m.offset()) for place, m in waiting.items()}
    # A commit shows in the group's offsets a moment before its records show in the next topic.
    internal = [place for place in places if place[0] != cluster.topic(INPUT)]
    for place, end in end_offsets(cluster, internal).items():
        records[place] = max(records[place], int(end > ends[place]))
    timestamps = [message.timestamp()[1] / 1000 for message in waiting.values()]
    return Backlog(records, min((stamp for stamp in timestamps if stamp > 0), default=None))


def count_workers(cluster: Cluster) -> int:
    """The group's members. One that has stopped stays a member until its session runs out."""

    def request() -> int:
        answer = cluster.admin.describe_consumer_groups([cluster.group], request_timeout=CONNECT_SECONDS)
        return len(answer[cluster.group].result().members)

    return cluster.ask(f"describe the group {cluster.group}", request)
