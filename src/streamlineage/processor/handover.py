"""What is checked each time a worker is given partitions, before the engine restores their state.

The engine trusts the group's offsets, the changelog's stable end and whatever is on disk. Each of those can be wrong,
and then it goes on with part of the state and says nothing.
"""

import logging
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any

import orjson
from confluent_kafka import Message, TopicPartition

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.meta import INPUT_LOSS, write_meta
from streamlineage.kafka.offsets import (
    OPEN_TRANSACTION_SECONDS,
    Place,
    await_open_transactions,
    end_offsets,
    first_offsets,
)
from streamlineage.kafka.peek import first_records, last_records
from streamlineage.kafka.topics import STATEFUL, changelog_of
from streamlineage.processor.directory import StateDirectory
from streamlineage.processor.layout import REBUILD, Layout, check_unchanged
from streamlineage.records.times import format_time, now_micros
from streamlineage.settings import Settings

_PROCESSED_HEADER = "__processed_tp_offsets__"

log = logging.getLogger(__name__)


class Handover:
    def __init__(
        self,
        settings: Settings,
        layout: Layout,
        directory: StateDirectory,
        on_loss: Callable[[int], None],
        pause: Callable[[float], bool],
    ) -> None:
        """`pause` waits for some seconds, and says whether the worker is stopping."""
        self._settings = settings
        self._cluster = cluster = settings.cluster
        self._layout = layout
        self._directory = directory
        self._on_loss = on_loss
        self._pause = pause
        self.changelogs = {cluster.topic(topic): changelog_of(cluster, topic) for topic in STATEFUL}

    def take(self, consumer: Any, places: Collection[Place]) -> dict[Place, int]:
        """Returns where each partition, changelogs aside, resumes."""
        recorded = {name: topic._asdict() for name, topic in self._layout.topics.items()}
        check_unchanged(self._settings, recorded)
        sources = [place for place in places if place[0] not in self.changelogs.values()]
        logs = {place: (self.changelogs[place[0]], place[1]) for place in sources if place[0] in self.changelogs}
        # This waits for any offsets that are still inside a transaction.
        answer = consumer.committed([TopicPartition(*place) for place in sources], timeout=OPEN_TRANSACTION_SECONDS)
        if errors := [partition.error for partition in answer if partition.error]:
            raise KafkaUnavailableError(f"could not read the group's offsets: {errors[0].str()}")
        committed = {(partition.topic, partition.partition): partition.offset for partition in answer}
        # A restore stops at the first open transaction, and would miss what was committed after it.
        await_open_transactions(self._cluster, list(logs.values()), self._pause)
        changes = self._last_changes(logs)
        folded = {place: _folded_offset(place, change) for place, change in changes.items()}
        firsts, ends = first_offsets(self._cluster, sources), end_offsets(self._cluster, sources)
        unplaced = {place: firsts[place] for place in sources if place not in logs and committed[place] < 0}
        if any(unplaced.values()) and any(committed[place] < 0 for place in changes):
            worked_until_ms = max(change.timestamp()[1] for change in changes.values())
            self._report_possible_losses({place: at for place, at in unplaced.items() if at}, worked_until_ms)
        starts = {
            place: self._start(place, committed[place], folded.get(place, 0), firsts[place], ends[place])
            for place in sources
        }
        if moved := [TopicPartition(*place, start) for place, start in starts.items() if start != committed[place]]:
            consumer.commit(offsets=moved, asynchronous=False)
        for place, (changelog, _) in logs.items():
            self._directory.drop_if_stale(place, self._layout.topics[changelog])
        return starts

    def _last_changes(self, logs: dict[Place, Place]) -> dict[Place, Message]:
        """For each stateful partition, the last record of its changelog."""
        firsts, ends = first_offsets(self._cluster, logs.values()), end_offsets(self._cluster, logs.values())
        with closing(self._cluster.reader()) as reader:
            last = last_records(reader, firsts, ends)
        return {place: last[changelog] for place, changelog in logs.items() if changelog in last}

    def _report_possible_losses(self, firsts: dict[Place, int], worked_until_ms: int) -> None:
        """Kafka forgets an idle group's offsets after a week, so a long outage takes them before it takes input.

        Nothing then says how far the input was read. It is safe only if what is left reaches back to the last work.
        """
        with closing(self._cluster.reader()) as reader:
            oldest = first_records(reader, firsts)
        for place, first in firsts.items():
            if place not in oldest or oldest[place].timestamp()[1] > worked_until_ms:
                self._report_loss(place, 0, first, "and the group's offsets too, so some may never have been processed")

    def _start(self, place: Place, committed: int, folded: int, first: int, end: int) -> int:
        if place[0] in self.changelogs and max(committed, folded) > end:
            raise StreamlineageError(f"{place[0]}[{place[1]}] has lost records that were processed: {REBUILD}")
        if committed > end:
            log.error("%s[%d] ends before the group's offset, so it was emptied: reading it from its start", *place)
            return first
        if max(committed, 0) < folded:
            # The engine restores only the changes that lie before the group's offset.
            log.warning("the group's offset for %s[%d] was lost or rewound: resuming where its state is", *place)
            return max(folded, first)
        if 0 <= committed < first:
            self._report_loss(place, committed, first, "before they were processed")
        return max(committed, first)

    def _report_loss(self, place: Place, committed: int, first: int, when: str) -> None:
        topic, partition = place
        log.error(
            "INPUT LOST: Kafka deleted %s[%d] offsets %d to %d %s. The graph is kept, but "
            "lacks what they said until those jobs run again or the events are sent again. Raise the topic's retention",
            *(topic, partition, committed, first - 1, when),
        )
        loss = {"topic": topic, "partition": partition, "offset": committed, "records": first - committed}
        key = b"%b %b %d %d" % (INPUT_LOSS, topic.encode(), partition, committed)
        write_meta(self._cluster, key, {**loss, "observed_time": format_time(now_micros())})
        self._on_loss(first - committed)


def _folded_offset(place: Place, change: Message) -> int:
    """The offset that a stateful partition had got to when this change was written."""
    processed = orjson.loads(dict(change.headers() or ()).get(_PROCESSED_HEADER, b"null"))
    return int((processed or {}).get(place[0], -1)) + 1
