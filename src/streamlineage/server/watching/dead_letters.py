"""What the newest dead letters do not tell: how many there are in all, and who sent each one's event."""

from collections import defaultdict

import orjson

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.dead_letters import senders_at
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.offsets import KafkaPartition, Partition, RecordSource, end_offsets, first_offsets
from streamlineage.kafka.topics import DEAD_LETTERS
from streamlineage.reading.senders import Sender, sender_of
from streamlineage.records.models import DeadLetter
from streamlineage.server.following.live_model import LiveModel

_BLOCK = 1024


class DeadLetterWatch:
    """One thread calls `look`, and any may call the rest."""

    def __init__(self, model: LiveModel, cluster: Cluster) -> None:
        self._model, self._cluster = model, cluster
        self._senders: dict[RecordSource, Sender | None] = {}
        self._count: _LetterCount | None = None

    def total(self) -> int | None:
        """None while they are being counted."""
        recent = self._model.dead_letters
        if not recent.truncated:
            return len(recent.newest_first())
        return count.total if (count := self._count) else None

    def sender(self, letter: DeadLetter) -> Sender:
        """Until its source has been read, and once that has expired, the letter's own payload has to do."""
        return self._senders.get((letter.topic, letter.partition, letter.offset)) or sender_of(letter.payload.encode())

    def look(self) -> None:
        if self._model.dead_letters.truncated:
            self._count_on()
        sources = [kept.order[1:] for kept in self._model.dead_letters.newest_first()]
        found = self._senders | senders_at(self._cluster, [each for each in sources if each not in self._senders])
        self._senders = {source: found.get(source) for source in sources}

    def _count_on(self) -> None:
        topic = self._cluster.topic(DEAD_LETTERS)
        partitions = [(topic, number) for number in self._cluster.partitions(topic)]
        basis = self._model.restarts, first_offsets(self._cluster, partitions)
        # Once Kafka has deleted some, all are counted again.
        count = self._count if self._count and self._count.basis == basis else _LetterCount(basis)
        ends = end_offsets(self._cluster, partitions)
        if any(count.positions.get((DEAD_LETTERS, number), 0) < end for (_, number), end in ends.items()):
            with Follower(self._cluster, [DEAD_LETTERS], count.positions) as follower:
                for record in follower.until_caught_up():
                    count.add(record.key)
                count.positions = follower.positions
        self._count = count


class _LetterCount:
    """Counts each source record once, since a rebuild writes its letter again. In a flood a letter costs one bit."""

    def __init__(self, basis: tuple[int, dict[KafkaPartition, int]]) -> None:
        self.basis, self.total = basis, 0
        self.positions: dict[Partition, int] = {}
        self._seen: defaultdict[tuple[str, int, int], int] = defaultdict(int)

    def add(self, key: bytes) -> None:
        try:
            topic, partition, offset = orjson.loads(key)
            block, bit = (str(topic), int(partition), int(offset) // _BLOCK), 1 << int(offset) % _BLOCK
        except (TypeError, ValueError):
            return  # It is someone else's record, which the feed has logged.
        self.total += not self._seen[block] & bit
        self._seen[block] |= bit
