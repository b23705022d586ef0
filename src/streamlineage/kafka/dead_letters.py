"""Reads the dead letters, and sends their source records to the events topic, whichever input topic they came from.

The meta topic notes how far the letters of each reason have been retried, so each is sent once. A record that fails
again gets a new letter, which the next retry takes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from typing import Any, Literal, NamedTuple

from confluent_kafka import Message
from xxhash import xxh3_128_digest

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower, header
from streamlineage.kafka.input_topics import input_topics, require_input_topics
from streamlineage.kafka.meta import RETRIED, read_meta, write_meta
from streamlineage.kafka.offsets import KafkaPartition, RecordSource, first_offsets
from streamlineage.kafka.peek import records_at
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.sender import PUSHED_BY
from streamlineage.kafka.topics import DEAD_LETTERS, INPUT, describe_topics
from streamlineage.reading.senders import Sender, sender_of


class Letter(NamedTuple):
    """A dead letter, with where it is in its topic."""

    record: dict[str, Any]
    mark: str
    """The key under which its retry is noted: its reason, and its partition of the dead-letters topic."""
    offset: int
    """Its offset in the dead-letters topic."""

    @property
    def source(self) -> RecordSource:
        return self.record["topic"], self.record["partition"], self.record["offset"]


class Retried(NamedTuple):
    sent: int
    expired: list[Letter]


class DeadLetterQueue:
    """The dead letters that Kafka holds, oldest first, in `letters`."""

    def __init__(self, cluster: Cluster, reasons: Collection[str] = ()) -> None:
        """Reads the letters of these reasons, or of all."""
        self._cluster = cluster
        # A rebuild writes a source record's letter again, under the same key.
        newest: dict[bytes, Letter] = {}
        with Follower(cluster, [DEAD_LETTERS]) as follower:
            for received in follower.until_caught_up():
                newest.pop(received.key, None)
                if (record := received.decoded()) and (not reasons or record["reason"] in reasons):
                    newest[received.key] = Letter(record, f"{record['reason']} {received.partition}", received.offset)
        self.letters = sorted(newest.values(), key=lambda letter: (letter.record["observed_time"], letter.source))
        topic, events = cluster.topic(DEAD_LETTERS), cluster.topic(INPUT)
        self._topic_id = describe_topics(cluster, [topic])[topic].id
        meta = read_meta(cluster)
        noted = meta.get(RETRIED, {})
        self._marks: dict[str, int] = noted["offsets"] if noted.get("topic_id") == self._topic_id else {}
        others, counts = {letter.source[0] for letter in self.letters} - {events}, cluster.partition_counts()
        sources = [(events, number) for number in cluster.partitions(events)]
        sources += [(name, number) for name in others for number in range(counts.get(name, 0))]
        self._firsts = first_offsets(cluster, sources)
        self._hidden = set(input_topics(meta)) - counts.keys()
        """The input topics that this login may only be unable to see, so their records are not known to be gone."""

    def retry_state(self, letter: Letter) -> Literal["possible", "sent", "expired"]:
        topic, partition, offset = letter.source
        if topic not in self._hidden and offset < self._firsts.get((topic, partition), offset + 1):
            return "expired"
        return "sent" if self._is_marked(letter) else "possible"

    def retry(self) -> Retried:
        """Sends the source record of each letter that has not been retried.

        Returns how many, and the letters whose records have expired.
        """
        due = [letter for letter in self.letters if not self._is_marked(letter)]
        require_input_topics(self._cluster, self._hidden.intersection(letter.source[0] for letter in due))
        events = self._cluster.topic(INPUT)
        unsent = {letter.source: letter for letter in due}
        seen: set[tuple[bytes, int]] = set()
        with Publisher(self._cluster) as publisher:
            possible = [letter.source for letter in due if self.retry_state(letter) == "possible"]
            for source, message in _source_records(self._cluster, possible):
                # The timestamp stands in for a missing eventTime. It is also what made a future event one.
                is_future = unsent.pop(source).record["reason"] == "future-event"
                timestamp_ms = 0 if is_future else max(0, message.timestamp()[1])
                # After a rebuild, a record and each of its earlier copies has a letter.
                if (identity := (xxh3_128_digest(message.value() or b""), timestamp_ms)) not in seen:
                    seen.add(identity)
                    fields = {"key": message.key(), "timestamp": timestamp_ms, "headers": message.headers() or []}
                    fields |= {"partition": source[1]} if source[0] == events else {}
                    publisher.send(events, message.value(), "{}[{}] offset {}".format(*source), **fields)
        if due:
            for letter in due:
                self._marks[letter.mark] = max(self._marks.get(letter.mark, -1), letter.offset)
            write_meta(self._cluster, RETRIED, {"topic_id": self._topic_id, "offsets": self._marks})
        return Retried(publisher.acknowledged, list(unsent.values()))

    def _is_marked(self, letter: Letter) -> bool:
        return letter.offset <= self._marks.get(letter.mark, -1)


def senders_at(cluster: Cluster, sources: Collection[RecordSource]) -> dict[RecordSource, Sender]:
    """Who sent each of these input records, for those that Kafka still holds."""
    if not sources:
        return {}
    topic = cluster.topic(INPUT)
    firsts = first_offsets(cluster, [(topic, number) for number in cluster.partitions(topic)])
    held = [source for source in sources if source[2] >= firsts.get(source[:2], source[2] + 1)]
    return {
        source: sender_of(message.value() or b"", header(message.headers(), PUSHED_BY))
        for source, message in _source_records(cluster, held)
    }


def _source_records(cluster: Cluster, sources: list[RecordSource]) -> Iterator[tuple[RecordSource, Message]]:
    offsets: dict[KafkaPartition, list[int]] = defaultdict(list)
    for topic, partition, offset in sources:
        offsets[topic, partition].append(offset)
    # A fetch is unpacked whole, and large events compress a thousandfold.
    reader = cluster.reader(max_partition_fetch_bytes=64 * 1024)
    with closing(reader), cluster.asking("read the dead letters' source records"):
        for topic_partition, wanted in offsets.items():
            for message in records_at(reader, topic_partition, wanted):
                yield (*topic_partition, message.offset()), message
