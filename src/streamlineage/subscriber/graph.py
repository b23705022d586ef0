"""A live `Graph`."""

from collections import deque
from collections.abc import Mapping
from typing import Self

from streamlineage.graph.model import STALE_AFTER, TOPICS, DurationOrText, Graph
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower, Received
from streamlineage.kafka.meta import read_meta_if_allowed
from streamlineage.readmodel.records import foreign_record
from streamlineage.records.keys import COLLAPSE, META


class GraphSubscriber:
    """Keeps a Graph current from the edges, columns, datasets and jobs topics. Use it in `with`, on one thread.

        with GraphSubscriber("localhost:9092") as lineage:
            graph = lineage.catch_up()
            while True:
                if lineage.poll():
                    print(len(graph.downstream("orders")))

    The graph changes only inside `catch_up` and `poll`. `kafka` and failures are as for EdgeSubscriber.
    """

    def __init__(
        self,
        brokers: str = "localhost:9092",
        *,
        prefix: str = "lineage",
        kafka: Mapping[str, str] | None = None,
        stale_after: DurationOrText = STALE_AFTER,
    ) -> None:
        self._cluster = Cluster(brokers, prefix, dict(kafka or {}))
        self._follower = Follower(self._cluster, TOPICS)
        self._stale_after = stale_after
        self._unapplied: deque[Received] = deque()
        self.graph = Graph(stale_after=stale_after)
        """Entering `with` starts a new one. It can still be asked after the block ends."""

    def __enter__(self) -> Self:
        self.graph = Graph(stale_after=self._stale_after)
        self._unapplied.clear()
        # The meta topic says what is collapsed. A login that may not read it still gets the graph.
        has_meta = read_meta_if_allowed(self._cluster)
        self._follower = Follower(self._cluster, [*TOPICS, META] if has_meta else TOPICS)
        self._follower.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._follower.__exit__()

    def catch_up(self) -> Graph:
        """Blocks until `graph` holds everything that was committed when the subscription opened, and returns it."""
        while self._unapplied or not self._follower.caught_up:
            self.poll()
        return self.graph

    def poll(self, timeout: float = 1.0) -> int:
        """Applies the next batch of records, waiting at most `timeout` seconds for one. Returns how many there were."""
        if not self._unapplied:
            self._unapplied.extend(self._follower.poll(timeout))
        count = sum(record.topic != META or record.key == COLLAPSE for record in self._unapplied)
        while self._unapplied:
            _apply(self.graph, self._unapplied[0])
            self._unapplied.popleft()
        return count


def _apply(graph: Graph, record: Received) -> None:
    value = record.decoded()
    try:
        graph.apply(record.topic, record.key, value)
    except (LookupError, TypeError, ValueError) as error:
        raise foreign_record(record, error) from None
