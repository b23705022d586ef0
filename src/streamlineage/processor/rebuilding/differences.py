"""Compares the records of the live graph with those of the new one, to find what a rebuild must publish."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from confluent_kafka import Message

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.topics import DEAD_LETTERS
from streamlineage.processor.backends.interface import Outgoing
from streamlineage.processor.rebuilding.scratch import DiskTable, Scratch
from streamlineage.records import codecs
from streamlineage.records.changes import Changed, as_struct, changes_between
from streamlineage.records.keys import OUTPUTS, Change
from streamlineage.records.schema_ids import frame_of, is_avro

_PARTITION_BYTES = 4


class Difference(NamedTuple):
    topic: str
    partition: int
    key: bytes
    value: bytes | None
    change: Change


class Differences:
    """Both graphs' records, kept on disk, and the keys at which they differ."""

    def __init__(self, cluster: Cluster, scratch: Scratch) -> None:
        self._schema_ids = cluster.schema_ids
        self._topics = {cluster.topic(topic): topic for topic in OUTPUTS}
        self._live, self._new, self._differing = (
            {topic: scratch.table(f"{role} {topic}") for topic in OUTPUTS} for role in ("before", "after", "differing")
        )

    def take_live(self, message: Message) -> None:
        _keep(self._live[self._topics[message.topic()]], message.key() or b"", message.partition(), message.value())

    def take_new(self, record: Outgoing) -> None:
        _keep(self._new[record[0]], record[2], record[1], record[3])

    def before(self, topic: str) -> Iterator[dict[str, Any]]:
        return (self._decoded(topic, held) for _, held in self._live[topic].under())

    def after(self, topic: str) -> Iterator[dict[str, Any]]:
        return (self._decoded(topic, held) for _, held in self._new[topic].under())

    def compare(self) -> None:
        """Finds the keys that differ.

        The first call goes through every record, and later ones through those that have changed since.
        """
        for topic in OUTPUTS:
            live, new, differing = self._live[topic], self._new[topic], self._differing[topic]
            keys = (
                (key for table in (new, live) for key, _ in table.under() if table is new or new.get(key) is None)
                if live.changed is None or new.changed is None
                else iter(live.changed | new.changed)
            )
            is_first = live.changed is None
            for key in keys:
                if self._differs(topic, live.get(key), new.get(key)):
                    differing[key] = b""
                elif not is_first:
                    differing.pop(key)
            live.changed, new.changed = set(), set()

    def found(self, encoders: Mapping[str, codecs.Encoder]) -> Iterator[Difference]:
        """Yields the records to publish, as of the last comparison.

        Removals come last, so that a subscriber never has a path cut in between.
        """
        for removing in False, True:
            for topic in OUTPUTS:
                for key, _ in self._differing[topic].under():
                    live, new = self._live[topic].get(key), self._new[topic].get(key)
                    if live and removing and (new is None or _partition(live) != _partition(new)):
                        yield Difference(topic, _partition(live), key, None, "removed")
                    if new and not removing:
                        value = new[_PARTITION_BYTES:]
                        if live and topic == "runs":
                            # Completeness goes by a run's observed_time, and a rebuild is no news of the run.
                            observed_time = self._decoded(topic, live)["observed_time"]
                            value = encoders[topic](self._decoded(topic, new) | {"observed_time": observed_time})
                        yield Difference(topic, _partition(new), key, value, "updated" if live else "added")

    def real_changes(self) -> Iterator[list[Changed]]:
        """Yields the changes for the graph's history, a record's at a time, as of the last comparison."""
        for topic in "edges", "columns", "datasets", "jobs":
            for key, _ in self._differing[topic].under():
                held = self._live[topic].get(key), self._new[topic].get(key)
                before, after = (self._decoded(topic, each) if each else None for each in held)
                yield changes_between(as_struct(topic, before), as_struct(topic, after))

    def _differs(self, topic: str, live: bytes | None, new: bytes | None) -> bool:
        if topic == DEAD_LETTERS:
            return live is None and new is not None
        if live is None or new is None:
            return live is not new
        if _partition_and_format(live) != _partition_and_format(new):
            return True
        return self._timeless(topic, live) != self._timeless(topic, new)

    def _timeless(self, topic: str, held: bytes) -> dict[str, Any]:
        record = self._decoded(topic, held)
        (record.get("observed") or record).pop("observed_time", None)
        return record

    def _decoded(self, topic: str, held: bytes) -> dict[str, Any]:
        return codecs.decode(self._schema_ids.unframed(topic, held[_PARTITION_BYTES:]), topic)


def _keep(table: DiskTable, key: bytes, partition: int, value: bytes | None) -> None:
    if value is None:
        table.pop(key)
    else:
        table[key] = partition.to_bytes(_PARTITION_BYTES) + value


def _partition(held: bytes) -> int:
    return int.from_bytes(held[:_PARTITION_BYTES])


def _partition_and_format(held: bytes) -> tuple[int, bool, bytes]:
    value = held[_PARTITION_BYTES:]
    return _partition(held), is_avro(value), frame_of(value)
