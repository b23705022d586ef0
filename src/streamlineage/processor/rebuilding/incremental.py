"""Reads topics repeatedly, each time from where the last read ended."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing

from confluent_kafka import Message

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.offsets import KafkaPartition, first_offsets, stable_offsets
from streamlineage.kafka.peek import records_between

ShowStep = Callable[[str, int], None]
"""A callback that is given what is being done, and about how many records are left of that."""
_RECORDS_PER_REPORT = 2000


class IncrementalReader:
    """Reads the committed records of some topics, and remembers how far it has got."""

    def __init__(self, cluster: Cluster, topics: Collection[str], doing: str, progress: ShowStep) -> None:
        """`topics` are whole names. One that does not exist is empty."""
        self._cluster, self._doing, self._progress = cluster, doing, progress
        self.topics = set(topics)
        self.positions: dict[KafkaPartition, int] = {}

    def topic_partitions(self) -> list[KafkaPartition]:
        counts = self._cluster.partition_counts()
        return [(topic, number) for topic in sorted(self.topics) for number in range(counts.get(topic, 0))]

    def read(self, ends: Mapping[KafkaPartition, int] | None = None) -> Iterator[Message]:
        """Yields the records from the last positions up to `ends`, or else up to all that is committed now."""
        cluster, topic_partitions = self._cluster, self.topic_partitions()
        ends = (
            stable_offsets(cluster, topic_partitions)
            if ends is None
            else {topic_partition: ends.get(topic_partition, 0) for topic_partition in topic_partitions}
        )
        starts = {
            topic_partition: max(first, self.positions.get(topic_partition, 0))
            for topic_partition, first in first_offsets(cluster, topic_partitions).items()
        }
        left = sum(max(0, ends[topic_partition] - starts[topic_partition]) for topic_partition in topic_partitions)
        if left:
            # A fetch is unpacked whole, and large events compress a thousandfold.
            with closing(cluster.reader(max_partition_fetch_bytes=256 * 1024)) as reader, cluster.asking(self._doing):
                for count, message in enumerate(records_between(reader, starts, ends)):
                    if count % _RECORDS_PER_REPORT == 0:
                        self._progress(self._doing, left - count)
                    yield message
        self.positions = {
            topic_partition: max(starts[topic_partition], ends[topic_partition]) for topic_partition in topic_partitions
        }
