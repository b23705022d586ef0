"""The feed's consumers that keep a topic's records and pass each change on to the Catalogs."""

from collections.abc import Callable, Collection, Mapping, Sequence

from streamlineage.health.run_index import RunIndex
from streamlineage.kafka.follow import Received
from streamlineage.kafka.offsets import Partition
from streamlineage.kafka.topics import FoundTopic
from streamlineage.server.following.catalog import Catalog, Update
from streamlineage.server.following.table import Table


class Relay:
    def __init__(self, keeper: Table | RunIndex, catalogs: Collection[Catalog], is_live: Callable[[], bool]) -> None:
        self.topic = keeper.topic
        self._keeper = keeper
        self._catalogs = catalogs
        self._is_live = is_live

    def begin(self, topic: FoundTopic, ends: Mapping[Partition, int]) -> Mapping[Partition, int]:
        for catalog in self._catalogs:
            catalog.forget()
        return self._keeper.begin(topic, ends)

    def apply(self, records: Sequence[Received], positions: Mapping[Partition, int]) -> None:
        keeper, is_live, updates = self._keeper, self._is_live(), []
        if isinstance(keeper, Table):
            for record in records:
                before = keeper.at(record.key) if is_live else None
                updates.append(Update(self.topic, record.key, keeper.put(record), before, is_live))
        else:
            # A run is no part of the graph, so only news of one matters.
            known = {record.key: keeper.at(record.key) for record in records} if is_live else {}
            keeper.apply(records, positions)
            updates = [Update(self.topic, key, keeper.at(key), before, True) for key, before in known.items()]
        for catalog in self._catalogs:
            catalog.take(updates)
            if is_live and not records:
                catalog.tidy()

    def mark_current(self, seconds: float) -> None:
        self._keeper.mark_current(seconds)
