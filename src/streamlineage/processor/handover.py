"""Checks a worker's new partitions before Quix restores their state.

Quix trusts the group's offsets, the changelog's stable end and whatever is on disk. Each of those can be wrong,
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
    KafkaPartition,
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
    """Checks the topics, the group's offsets and the files on disk each time that partitions are assigned."""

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

    def take(self, consumer: Any, topic_partitions: Collection[KafkaPartition]) -> dict[KafkaPartition, int]:
        """Checks newly assigned partitions, and returns the offset at which each resumes, changelogs aside."""
        recorded = {name: topic._asdict() for name, topic in self._layout.topics.items()}
        check_unchanged(self._settings, recorded)
        sources = [
            topic_partition
            for topic_partition in topic_partitions
            if topic_partition[0] not in self.changelogs.values()
        ]
        logs = {
            topic_partition: (self.changelogs[topic_partition[0]], topic_partition[1])
            for topic_partition in sources
            if topic_partition[0] in self.changelogs
        }
        # This waits for any offsets that are still inside a transaction.
        answer = consumer.committed(
            [TopicPartition(*topic_partition) for topic_partition in sources], timeout=OPEN_TRANSACTION_SECONDS
        )
        if errors := [partition.error for partition in answer if partition.error]:
            raise KafkaUnavailableError(f"could not read the group's offsets: {errors[0].str()}")
        committed = {(partition.topic, partition.partition): partition.offset for partition in answer}
        # A restore stops at the first open transaction, and would miss what was committed after it.
        await_open_transactions(self._cluster, list(logs.values()), self._pause)
        changes = self._last_changes(logs)
        folded = {
            topic_partition: _folded_offset(topic_partition, change) for topic_partition, change in changes.items()
        }
        firsts, ends = first_offsets(self._cluster, sources), end_offsets(self._cluster, sources)
        uncommitted = {
            topic_partition: firsts[topic_partition]
            for topic_partition in sources
            if topic_partition not in logs and committed[topic_partition] < 0
        }
        if any(uncommitted.values()) and any(committed[topic_partition] < 0 for topic_partition in changes):
            worked_until_ms = max(change.timestamp()[1] for change in changes.values())
            self._report_possible_losses(
                {topic_partition: at for topic_partition, at in uncommitted.items() if at}, worked_until_ms
            )
        starts = {
            topic_partition: self._start(
                topic_partition,
                committed[topic_partition],
                folded.get(topic_partition, 0),
                firsts[topic_partition],
                ends[topic_partition],
            )
            for topic_partition in sources
        }
        if moved := [
            TopicPartition(*topic_partition, start)
            for topic_partition, start in starts.items()
            if start != committed[topic_partition]
        ]:
            consumer.commit(offsets=moved, asynchronous=False)
        for topic_partition, (changelog, _) in logs.items():
            self._directory.drop_if_stale(topic_partition, self._layout.topics[changelog])
        return starts

    def _last_changes(self, logs: dict[KafkaPartition, KafkaPartition]) -> dict[KafkaPartition, Message]:
        """Returns the last record of each stateful partition's changelog."""
        firsts, ends = first_offsets(self._cluster, logs.values()), end_offsets(self._cluster, logs.values())
        with closing(self._cluster.reader()) as reader:
            last = last_records(reader, firsts, ends)
        return {topic_partition: last[changelog] for topic_partition, changelog in logs.items() if changelog in last}

    def _report_possible_losses(self, firsts: dict[KafkaPartition, int], worked_until_ms: int) -> None:
        """Reports the input that may have been deleted unread, when the group has no offsets.

        Kafka forgets an idle group's offsets after a week, so a long outage takes them before it takes input.

        Nothing then says how far the input was read. It is safe only if what is left reaches back to the last work.
        """
        with closing(self._cluster.reader()) as reader:
            oldest = first_records(reader, firsts)
        for topic_partition, first in firsts.items():
            if topic_partition not in oldest or oldest[topic_partition].timestamp()[1] > worked_until_ms:
                self._report_loss(
                    topic_partition, 0, first, "and the group's offsets too, so some may never have been processed"
                )

    def _start(self, topic_partition: KafkaPartition, committed: int, folded: int, first: int, end: int) -> int:
        if topic_partition[0] in self.changelogs and max(committed, folded) > end:
            raise StreamlineageError(
                f"{topic_partition[0]}[{topic_partition[1]}] has lost records that were processed: {REBUILD}"
            )
        if committed > end:
            log.error(
                "%s[%d] ends before the group's offset, so it was emptied: reading it from its start", *topic_partition
            )
            return first
        if max(committed, 0) < folded:
            # Quix restores only the changes that lie before the group's offset.
            log.warning(
                "the group's offset for %s[%d] was lost or rewound: resuming where its state is", *topic_partition
            )
            return max(folded, first)
        if 0 <= committed < first:
            self._report_loss(topic_partition, committed, first, "before they were processed")
        return max(committed, first)

    def _report_loss(self, topic_partition: KafkaPartition, committed: int, first: int, when: str) -> None:
        topic, partition = topic_partition
        log.error(
            "INPUT LOST: Kafka deleted %s[%d] offsets %d to %d %s. The graph is kept, but "
            "lacks what they said until those jobs run again or the events are sent again. Raise the topic's retention",
            *(topic, partition, committed, first - 1, when),
        )
        loss = {"topic": topic, "partition": partition, "offset": committed, "records": first - committed}
        key = b"%b %b %d %d" % (INPUT_LOSS, topic.encode(), partition, committed)
        write_meta(self._cluster, key, {**loss, "observed_time": format_time(now_micros())})
        self._on_loss(first - committed)


def _folded_offset(topic_partition: KafkaPartition, change: Message) -> int:
    """Returns the offset that a stateful partition had reached when this changelog record was written."""
    processed = orjson.loads(dict(change.headers() or ()).get(_PROCESSED_HEADER, b"null"))
    return int((processed or {}).get(topic_partition[0], -1)) + 1
