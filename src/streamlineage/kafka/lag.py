"""Measures what the workers have yet to process. It asks only Kafka, so it works while they are all down."""

import time
from collections.abc import Collection
from contextlib import closing
from typing import NamedTuple

from streamlineage.kafka.cluster import CONNECT_SECONDS, Cluster
from streamlineage.kafka.input_topics import input_topics
from streamlineage.kafka.meta import read_meta
from streamlineage.kafka.offsets import KafkaPartition, end_offsets, first_offsets, group_offsets, stable_offsets
from streamlineage.kafka.peek import first_records
from streamlineage.kafka.topics import INPUT, stateful_topics


class Backlog(NamedTuple):
    """The records that wait in each partition of the input and internal topics."""

    records: dict[KafkaPartition, int]
    oldest_seconds: float | None
    """The timestamp of the oldest record that waits."""
    missing_topics: tuple[str, ...] = ()
    """The company's input topics that cannot be seen, and so are not counted."""

    @property
    def total(self) -> int:
        return sum(self.records.values())

    def by_partition(self) -> list[dict[str, str | int]]:
        """Returns the partitions in which records wait, the fullest first."""
        waiting = sorted((-records, *partition) for partition, records in self.records.items() if records)
        return [{"topic": topic, "partition": number, "records": -records} for records, topic, number in waiting]

    @property
    def age_seconds(self) -> float:
        return 0.0 if self.oldest_seconds is None else max(0.0, time.time() - self.oldest_seconds)


def measure_backlog(cluster: Cluster, more_inputs: Collection[str] = ()) -> Backlog:
    """Returns the workers' backlog. `more_inputs` are input topics that no worker may have recorded yet.

    A commit marker takes an offset, so a gap before the end is lag only if a record is found in it.
    """
    counts = cluster.partition_counts()
    topic_partitions = [(cluster.topic(INPUT), number) for number in cluster.partitions(cluster.topic(INPUT))]
    inputs, stateful = input_topics(read_meta(cluster), more_inputs), stateful_topics(cluster, counts)
    topic_partitions += [(name, number) for name in (*inputs, *stateful) for number in range(counts.get(name, 0))]
    # Offsets come first: a record that moves to the next topic meanwhile is then counted twice, and not missed.
    committed = group_offsets(cluster, topic_partitions)
    firsts, ends = first_offsets(cluster, topic_partitions), stable_offsets(cluster, topic_partitions)
    starts = {
        topic_partition: max(committed.get(topic_partition, 0), firsts[topic_partition])
        for topic_partition in topic_partitions
    }
    behind = {topic_partition: start for topic_partition, start in starts.items() if start < ends[topic_partition]}
    waiting = {}
    if behind:
        with closing(cluster.reader(max_partition_fetch_bytes=16384)) as reader, cluster.asking("read the backlog"):
            waiting = first_records(reader, behind)
    records = dict.fromkeys(topic_partitions, 0) | {
        topic_partition: max(1, ends[topic_partition] - m.offset()) for topic_partition, m in waiting.items()
    }
    # A commit shows in the group's offsets a moment before its records show in the next topic.
    internal = [topic_partition for topic_partition in topic_partitions if topic_partition[0] in stateful]
    for topic_partition, end in end_offsets(cluster, internal).items():
        records[topic_partition] = max(records[topic_partition], int(end > ends[topic_partition]))
    timestamps = [message.timestamp()[1] / 1000 for message in waiting.values()]
    missing = tuple(name for name in inputs if name not in counts)
    return Backlog(records, min((stamp for stamp in timestamps if stamp > 0), default=None), missing)


def count_workers(cluster: Cluster) -> int:
    """Returns the number of the group's members. One that has stopped stays a member until its session runs out."""

    def request() -> int:
        answer = cluster.admin.describe_consumer_groups([cluster.group], request_timeout=CONNECT_SECONDS)
        return len(answer[cluster.group].result().members)

    return cluster.ask(f"describe the group {cluster.group}", request)
