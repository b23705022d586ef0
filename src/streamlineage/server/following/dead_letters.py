"""The newest dead letters. A broken sender can make millions, so only the end of their topic is read."""

import logging
from collections.abc import Mapping, Sequence
from heapq import nlargest
from typing import NamedTuple

from pydantic import ValidationError

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.follow import Received, describe_offset
from streamlineage.kafka.offsets import Partition
from streamlineage.kafka.topics import DEAD_LETTERS, FoundTopic
from streamlineage.records.models import DeadLetter
from streamlineage.records.times import now_micros, to_micros

MOST_KEPT = 1000
_OFFSETS_A_LETTER = 2
"""Each may have a commit marker of its own."""

log = logging.getLogger(__name__)


class KeptDeadLetter(NamedTuple):
    order: tuple[int, str, int, int]
    """The letter's time, and its source."""
    letter: DeadLetter


class RecentDeadLetters:
    """The newest dead letters, in memory. The feed writes it, and any thread may read it."""

    def __init__(self) -> None:
        self._kept: dict[bytes, KeptDeadLetter] = {}
        self._retention_ms = -1
        self.truncated = False

    def newest_first(self) -> list[KeptDeadLetter]:
        since = 0 if self._retention_ms < 0 else now_micros() - self._retention_ms * 1000
        return sorted((kept for kept in self._kept.values() if kept.order[0] >= since), key=_order, reverse=True)

    def begin(self, topic: FoundTopic, ends: Mapping[Partition, int]) -> Mapping[Partition, int]:
        reach = MOST_KEPT * _OFFSETS_A_LETTER
        start = {where: end - reach for where, end in ends.items() if where[0] == DEAD_LETTERS and end > reach}
        self._kept, self.truncated = {}, bool(start)
        # A guess at the retention could hide letters that Kafka still holds.
        self._retention_ms = -1 if "retention.ms" in topic.assumed else int(topic.config.get("retention.ms", -1))
        return start

    def apply(self, records: Sequence[Received]) -> None:
        if not records:
            return
        # A rebuild writes a source record's letter again, under the same key.
        kept = self._kept | {record.key: letter for record in records if (letter := _read(record))}
        self.truncated |= len(kept) > MOST_KEPT
        self._kept = dict(nlargest(MOST_KEPT, kept.items(), key=lambda item: item[1].order))


def _order(kept: KeptDeadLetter) -> tuple[int, str, int, int]:
    return kept.order


def _read(record: Received) -> KeptDeadLetter | None:
    try:
        letter = DeadLetter.model_validate(record.decoded())
    except (StreamlineageError, ValidationError):
        log.error("skipped %s, which is no dead letter that this release can read", describe_offset(*record[:3]))
        return None
    return KeptDeadLetter((to_micros(letter.observed_time), letter.topic, letter.partition, letter.offset), letter)
