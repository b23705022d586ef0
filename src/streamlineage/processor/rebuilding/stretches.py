"""Reads topics in stretches, each from where the last ended."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing

from confluent_kafka import Message

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.offsets import Place, first_offsets, stable_offsets
from streamlineage.kafka.peek import records_between

Progress = Callable[[str, int], None]
"""Hears what is being done, and about how many records are left of that."""
_RECORDS_PER_REPORT = 2000


class Stretches:
    def __init__(self, cluster: Cluster, topics: Collection[str], doing: str, progress: Progress) -> None:
        """`topics` are whole names. One that does not exist is empty."""
        self._cluster, self._topics, self._doing, self._progress = cluster, topics, doing, progress
        self.positions: dict[Place, int] = {}

    def places(self) -> list[Place]:
        counts = self._cluster.partition_counts()
        return [(topic, number) for topic in self._topics for number in range(counts.get(topic, 0))]

    def read(self, ends: Mapping[Place, int] | None = None) -> Iterator[Message]:
        """Up to these offsets, or else all that is committed now."""
        cluster, places = self._cluster, self.places()
        ends = stable_offsets(cluster, places) if ends is None else {place: ends.get(place, 0) for place in places}
        starts = {
            place: max(first, self.positions.get(place, 0)) for place, first in first_offsets(cluster, places).items()
        }
        left = sum(max(0, ends[place] - starts[place]) for place in places)
        if left:
            # A fetch is unpacked whole, and large events compress a thousandfold.
            with closing(cluster.reader(max_partition_fetch_bytes=256 * 1024)) as reader, cluster.asking(self._doing):
                for count, message in enumerate(records_between(reader, starts, ends)):
                    if count % _RECORDS_PER_REPORT == 0:
                        self._progress(self._doing, left - count)
                    yield message
        self.positions = {place: max(starts[place], ends[place]) for place in places}
