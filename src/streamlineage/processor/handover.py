"""What is checked each time a worker is given partitions, before the engine restores their state.

The engine trusts the group's offsets, the changelog's stable end and whatever is on disk. Each of those can be wrong,
and then it goes on with part of the state and says nothing.
"""

import logging
import time
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any

import orjson
from confluent_kafka import TopicPartition

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.meta import INPUT_LOSS, write_meta
from streamlineage.kafka.offsets import Place, end_offsets, first_offsets, stable_offsets
from streamlineage.kafka.peek import last_records
from streamlineage.kafka.topics import STATEFUL, changelog_of
from streamlineage.processor.directory import StateDirectory
from streamlineage.processor.layout import REBUILD, Layout, check_unchanged
from streamlineage.records.times import format_time, now_micros
from streamlineage.settings import Settings

_OPEN_TRANSACTION_SECONDS = 60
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

    def take(self, consumer: Any, places: Collection[Place]) -> None:
        recorded = {name: topic._asdict() for name, topic in self._layout.topics.items()}
        check_unchanged(self._settings, recorded)
        sources = [place for place in places if place[0] not in self.changelogs.values()]
        logs = {place: (self.changelogs[place[0]], place[1]) for place in sources if place[0] in self.changelogs}
        # This waits for any offsets that are still inside a transaction.
        answer = consumer.committed([TopicPartition(*place) for place in sources], timeout=_OPEN_TRANSACTION_SECONDS)
        if errors := [partition.error for partition in answer if partition.error]:
            raise KafkaUnavailableError(f"could not read the group's offsets: {errors[0].str()}")
        committed = {(partition.topic, partition.partition): partition.offset for partition in answer}
        self._await_open_transactions(list(logs.values()))
        folded = self._folded_offsets(logs)
        firsts, ends = first_offsets(self._cluster, sources), end_offsets(self._cluster, sources)
        starts = {
            place: self._start(place, committed[place], folded.get(place, 0), firsts[place], ends[place])
            for place in sources
        }
        if moved := [TopicPartition(*place, start) for place, start in starts.items() if start != committed[place]]:
            consumer.commit(offsets=moved, asynchronous=False)
        for place, (changelog, _) in logs.items():
            self._directory.drop_if_stale(place, self._layout.topics[changelog])

    def _await_open_transactions(self, logs: list[Place]) -> None:
        """A restore stops at the first open transaction, and would miss what was committed after it."""
        ends = end_offsets(self._cluster, logs)
        deadline = time.monotonic() + _OPEN_TRANSACTION_SECONDS
        told = False
        while blocked := [place for place, at in stable_offsets(self._cluster, logs).items() if at < ends[place]]:
            if not told:
                log.info("waiting for Kafka to end a transaction that is open on %s[%d]", *blocked[0])
                told = True
            if self._pause(0.25) or time.monotonic() > deadline:
                raise KafkaUnavailableError("a transaction is still open on {}[{}]".format(*blocked[0]))

    def _folded_offsets(self, logs: dict[Place, Place]) -> dict[Place, int]:
        """For each stateful partition, the offset that its changelog has got to."""
        firsts, ends = first_offsets(self._cluster, logs.values()), end_offsets(self._cluster, logs.values())
        with closing(self._cluster.reader()) as reader:
            last = last_records(reader, firsts, ends)
        folded = {}
        for place, changelog in logs.items():
            if changelog in last:
                processed = orjson.loads(dict(last[changelog].headers() or ()).get(_PROCESSED_HEADER, b"null"))
                folded[place] = (processed or {}).get(place[0], -1) + 1
        return folded

    def _start(self, place: Place, committed: int, folded: int, first: int, end: int) -> int:
        if place[0] in self.changelogs and max(committed, folded) > end:
            raise StreamlineageError(f"{place[0]}[{place[1]}] has lost records that were processed: {REBUILD}")
        if committed > end:
            log.error("%s[%d] ends before the group's offset, so it was emptied: reading it from its start", *place)
            return first
        if committed < folded:
            # The engine restores only the changes that lie before the group's offset.
            log.warning("the group's offset for %s[%d] was lost or rewound: resuming where its state is", *place)
            return max(folded, first)
        if 0 <= committed < first:
            self._report_loss(place, committed, first)
        return max(committed, first)

    def _report_loss(self, place: Place, committed: int, first: int) -> None:
        topic, partition = place
        log.error(
            "INPUT LOST: Kafka deleted %s[%d] offsets %d to %d before they were processed. The graph is kept, but "
            "lacks what they said until those jobs run again or the events are sent again. Raise the topic's retention",
            *(topic, partition, committed, first - 1),
        )
        loss = {"topic": topic, "partition": partition, "offset": committed, "records": first - committed}
        key = b"%b %b %d %d" % (INPUT_LOSS, topic.encode(), partition, committed)
        write_meta(self._cluster, key, {**loss, "observed_time": format_time(now_micros())})
        self._on_loss(first - committed)
