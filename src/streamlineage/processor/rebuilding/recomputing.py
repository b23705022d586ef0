"""Computes a graph again under new rules, beside the live one, which it only reads."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.kafka.follow import fetch_schemas
from streamlineage.kafka.input_topics import (
    given_input_topics,
    incomplete_input_topics,
    input_topics,
    require_input_topics,
)
from streamlineage.kafka.meta import read_meta, with_layout
from streamlineage.kafka.offsets import KafkaPartition, first_offsets
from streamlineage.kafka.topics import INPUT, describe_topics
from streamlineage.processor.layout import rules_of
from streamlineage.processor.rebuilding.carrying_over import CarryOver
from streamlineage.processor.rebuilding.differences import Differences
from streamlineage.processor.rebuilding.incremental import IncrementalReader, ShowStep
from streamlineage.processor.rebuilding.renaming import Renaming
from streamlineage.processor.rebuilding.scratch import LocalProcessor, Scratch, dump_state
from streamlineage.processor.rebuilding.snapshot import has_state, take_snapshot
from streamlineage.reading.settled import has_graph_names, has_settled_names
from streamlineage.records.keys import OUTPUTS
from streamlineage.settings import Settings

_CARRIED_SOURCE = "the state before a rebuild", 0

log = logging.getLogger(__name__)


class Recomputation:
    """The new graph of a rebuild: the input replayed, and what only the old state knows carried over."""

    def __init__(self, settings: Settings, recorded: Mapping[str, Any], scratch: Scratch, progress: ShowStep) -> None:
        """`settings` has the new rules, and `recorded` is the live graph's layout record."""
        self._recorded, self._scratch, self._progress = recorded, scratch, progress
        self._cluster = cluster = with_layout(settings, recorded).cluster
        self.old = rules_of(settings, recorded)
        """The settings with the live graph's rules. None if nothing says what those are."""
        self.carry_over = CarryOver(Renaming(self.old, settings), scratch.table("input")) if self.old else None
        self.has_carried = False
        self.records = Differences(cluster, scratch)
        inputs = [cluster.topic(INPUT), *given_input_topics(settings)]
        self._input = IncrementalReader(cluster, inputs, "replay the input", progress)
        self._find_inputs()
        self._outputs = IncrementalReader(cluster, list(map(cluster.topic, OUTPUTS)), "read the live graph", progress)
        self._settled: list[tuple[KafkaPartition, int, bytes, int]] | None = []
        """The events whose names are an earlier graph's, held until the state has been carried over.

        Then it is None.
        """
        self._settled_payloads = scratch.table("settled")

    @property
    def offsets(self) -> dict[KafkaPartition, int]:
        """How far the input has been applied."""
        return self._input.positions

    def compute(self, make: Callable[[Differences], LocalProcessor], accept_loss: bool) -> LocalProcessor:
        """Computes the new graph in the processor that `make` gives, and returns that."""
        self._local = make(self.records)
        if self._lacking_input():
            self._check_state(accept_loss)
        self._replay()
        if (self._lacking_input() or self._misses_names()) and self._check_state(accept_loss):
            try:
                self._carry()
            except UnknownFormatError as error:
                if not accept_loss:
                    raise StreamlineageError(f"{error}; with --accept-loss, only the input counts") from None
        self._apply_settled({})
        self.catch_up()
        return self._local

    def catch_up(self) -> int:
        """Applies the events that have come since the last call, and compares the graphs.

        Returns the number of events.
        """
        count = self._replay()
        for message in self._outputs.read():
            self.records.take_live(message)
        fetch_schemas(self._cluster)
        self._progress("compare the graphs", 0)
        self.records.compare()
        return count

    def _find_inputs(self) -> None:
        """Adds the company's input topics to those that are replayed.

        Workers may begin on one during the rebuild, and the new graph would lack whatever they read of it.
        """
        self._input.topics.update(input_topics(read_meta(self._cluster)))
        require_input_topics(self._cluster, self._input.topics - {self._cluster.topic(INPUT)})

    def _lacking_input(self) -> str | None:
        """Returns an input topic that may lack some events of the live graph, if one does."""
        if not self._recorded:
            return None
        cluster, events = self._cluster, self._cluster.topic(INPUT)
        is_replaced = self._recorded.get("input") not in (None, describe_topics(cluster, [events])[events].id)
        if is_replaced or self._recorded.get("has_carried"):
            return events
        expired = [topic for (topic, _), at in first_offsets(cluster, self._input.topic_partitions()).items() if at]
        return min(expired or incomplete_input_topics(cluster, read_meta(cluster)), default=None)

    def _misses_names(self) -> bool:
        """Whether the input has events whose names only the state can relate to the new ones."""
        if not (carry_over := self.carry_over):
            return False
        held = ((self._settled_payloads.get(key) or b"", time) for _, _, key, time in self._settled or ())
        return carry_over.parts_corrected_names() or any(carry_over.would_miss(*each) for each in held)

    def _check_state(self, accept_loss: bool) -> bool:
        """Whether there is old state to carry over. Raises if it is missing, unless the loss is accepted."""
        ids = {name: topic["id"] for name, topic in self._recorded.get("topics", {}).items()}
        if self.old is None:
            problem = (
                "Kafka does not have the rules that built this graph, so its state cannot be carried over: "
                "start a worker once with those settings"
            )
        elif not has_state(self._cluster, ids):
            problem = "part of the state is gone too: restore a backup under another prefix"
        else:
            return True
        if self._recorded and not accept_loss:
            topic = self._lacking_input() or self._cluster.topic(INPUT)
            raise StreamlineageError(
                f"{topic} no longer holds every event, and {problem}, or pass --accept-loss, "
                "and edges that only those events gave stay away until their jobs run again"
            )
        return self.old is not None

    def _replay(self, ends: Mapping[KafkaPartition, int] | None = None) -> int:
        count = 0
        self._find_inputs()
        for message in self._input.read(ends):
            count, payload, time = count + 1, message.value(), message.timestamp()[1] * 1000
            source = topic, number, offset = message.topic(), message.partition(), message.offset()
            if self.carry_over and payload and has_graph_names(payload):
                self._settled_payloads[key := b"%b %d %d" % (topic.encode(), number, offset)] = payload
                if self._settled is None:
                    self._apply_one(key, time, source)
                else:
                    self._settled.append(((topic, number), offset, key, time))
                continue
            if self.carry_over and self._settled is not None:
                self.carry_over.note(payload, time)
            self._local.take_event(payload, time, source)
        self._local.finish()
        return count

    def _carry(self) -> None:
        assert self.old is not None
        assert self.carry_over is not None
        snapshot = take_snapshot(self.old, self._scratch, self._progress, self._input.topic_partitions())
        # All that the state has from the input must be known as such, or it would be carried under its old names too.
        self._replay()
        for count, group in enumerate(dump_state(snapshot.processor.states, self.old.kept_micros, all_runs=True)):
            if count % 2000 == 0:
                self._progress("carry over what only the state knows", 0)
            for item in self.carry_over.of_group(group):
                self._local.take_item(item, (*_CARRIED_SOURCE, count))
        self.has_carried = True
        self._apply_settled(snapshot.offsets)

    def _apply_settled(self, applied: Mapping[KafkaPartition, int]) -> None:
        """Applies the held events, but for those before the `applied` offsets.

        Those are in the state already, which has followed every change of rules since.
        """
        waiting, self._settled = self._settled or [], None
        for topic_partition, offset, key, time in waiting:
            if offset >= applied.get(topic_partition, 0) or self._was_ignored(key, time):
                self._apply_one(key, time, (*topic_partition, offset))

    def _was_ignored(self, key: bytes, time: int) -> bool:
        """Whether the old rules left out what the retraction is about, so that the state does not have it."""
        assert self.carry_over is not None
        payload = self._settled_payloads.get(key) or b""
        return not (has_settled_names(payload) or self.carry_over.as_it_was_read(payload, time))

    def _apply_one(self, key: bytes, time: int, source: tuple[str, int, int]) -> None:
        assert self.carry_over is not None
        if not self.carry_over.would_miss(payload := self._settled_payloads.get(key) or b"", time):
            self._local.take_event(payload, time, source)
            return
        self.has_carried = True
        for item in self.carry_over.of_settled(payload, time):
            self._local.take_item(item, source)
