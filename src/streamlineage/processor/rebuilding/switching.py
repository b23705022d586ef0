"""`rebuild`: computes the new graph beside the live one, and then switches in one transaction.

1. New internal topics are made, and the new state is written to their changelogs. Nothing reads those yet.
2. The workers pause, and the events that came meanwhile are applied.
3. One transaction holds the last changes of state, the records that differ, the input's offsets and the new layout.
4. The workers resume on the new topics, and the old ones are deleted.

Until 3 commits, the old graph stands untouched.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

from confluent_kafka import TopicPartition

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import REQUEST_SECONDS, Cluster
from streamlineage.kafka.history import writable_history
from streamlineage.kafka.input_topics import add_input_topics
from streamlineage.kafka.meta import LAYOUT, encode_meta, publish_collapse_patterns, read_meta, with_layout
from streamlineage.kafka.offsets import await_open_transactions, end_offsets, first_offsets, stable_offsets
from streamlineage.kafka.peek import records_between
from streamlineage.kafka.topics import (
    DEFAULT_PARTITIONS,
    META,
    STATEFUL,
    changelog_of,
    ensure_topics,
    internal_topics,
    stateful_topics,
)
from streamlineage.processor.layout import Layout, layout_of, layout_record
from streamlineage.processor.pausing import rebuild_producer, workers_paused
from streamlineage.processor.rebuilding.incremental import ShowStep
from streamlineage.processor.rebuilding.recomputing import Recomputation
from streamlineage.processor.rebuilding.scratch import LocalProcessor, Scratch
from streamlineage.processor.recording import change_records
from streamlineage.processor.stages import Stages
from streamlineage.reading.naming.names import GENERATION
from streamlineage.records.keys import CHANGES, GRAPH, OUTPUTS, REBUILD_HEADER
from streamlineage.records.schema_ids import frame_of, is_avro
from streamlineage.records.times import format_time, now_micros
from streamlineage.rules.events.triggers import Trigger
from streamlineage.settings import Settings

_CHANGELOG_HEADERS = [("__column_family__", b"default")]
"""The headers that Quix Streams needs on a changelog record to restore it."""
_TRANSACTION_MS = 15 * 60 * 1000
_RECORDS_PER_TRANSACTION = 100_000
_LAST_ROUND_SECONDS = 5
_MOST_ROUNDS = 30

log = logging.getLogger(__name__)


class Rebuilt(NamedTuple):
    """What a rebuild did."""

    changes: Counter[tuple[str, str]]
    """How many records it wrote, by topic and kind of change."""
    carried: Counter[str]
    paused_seconds: float


def rebuild(given: Settings, accept_loss: bool, progress: ShowStep, generation: int = GENERATION) -> Rebuilt:
    """Recomputes the graph under the given rules and switches to it, by the steps above."""
    ensure_topics(given, [given.cluster.topic(META)])
    # This comes first, so that an earlier rebuild has either switched by now or never will.
    rebuild_producer(given.cluster)
    add_input_topics(given)
    recorded = read_meta(given.cluster).get(LAYOUT, {})
    live = with_layout(given, recorded).cluster
    settings = _next_settings(given, live, recorded).at_generation(generation).at_epoch(live.epoch + 1)
    _delete_unused(live, spared=internal_topics(settings.cluster) if _is_prepared(settings) else ())
    try:
        found = writable_history(settings) | ensure_topics(settings)
    except StreamlineageError as error:
        raise type(error)(f"{error}. For this rebuild, give `topics` --rebuilds {live.epoch + 1}") from None
    record = layout_record(settings, found, recorded or {"avro_schemas": "newest"})
    layout = layout_of(settings, found, record)
    with Scratch() as scratch:
        writer, work = _RebuildWriter(layout), Recomputation(settings, recorded, scratch, progress)
        try:
            local = work.compute(lambda records: _processor(scratch, layout, records.take_new), accept_loss)
            _catch_up(work, local, writer, progress)
            progress("pause the workers", 0)
            began = time.monotonic()
            with workers_paused(live, settings.cluster.epoch):
                changes = _switch(work, local, writer, record)
        except StreamlineageError as error:
            raise type(error)(f"{error}. Run `streamlineage rebuild` again to finish") from None
    paused_seconds = time.monotonic() - began
    publish_collapse_patterns(settings)
    try:
        _delete_unused(settings.cluster)
    except StreamlineageError as error:
        log.warning("the new graph stands, but the old one's internal topics remain: %s", error)
    return Rebuilt(changes, work.carry_over.carried if work.carry_over else Counter(), paused_seconds)


def _next_settings(given: Settings, live: Cluster, recorded: Mapping[str, Any]) -> Settings:
    counts = live.partition_counts()
    own = max((counts[name] for name in internal_topics(live) if name in counts), default=None)
    update = {"partitions": given.partitions or recorded.get("partitions") or own}
    if "value_format" not in given.model_fields_set:
        newest = _newest_value(live, counts)
        if frame_of(newest) and not given.schema_registry:
            raise StreamlineageError(
                "the graph's values are framed for a Schema Registry: give --schema-registry, "
                "or give --value-format to write them all without"
            )
        if frame_of(newest) or is_avro(newest):
            update["value_format"] = "avro" if is_avro(newest) else "json"
    return given.model_copy(update=update)


def _is_prepared(settings: Settings) -> bool:
    """Whether the new internal topics exist and were never written, as when an administrator has made them."""
    cluster, counts = settings.cluster, settings.cluster.partition_counts()
    if any(counts.get(name, 0) != (settings.partitions or DEFAULT_PARTITIONS) for name in internal_topics(cluster)):
        return False
    topic_partitions = [(name, number) for name in internal_topics(cluster) for number in range(counts[name])]
    return not any(end_offsets(cluster, topic_partitions).values())


def _newest_value(cluster: Cluster, counts: Mapping[str, int]) -> bytes:
    """Returns the value that was written last, which shows the workers' format. It is empty if there is none."""
    topic_partitions = [(name, number) for name in map(cluster.topic, GRAPH) for number in range(counts.get(name, 0))]
    firsts, ends = first_offsets(cluster, topic_partitions), stable_offsets(cluster, topic_partitions)
    # A tombstone has no format, and a rebuild ends with all of its tombstones. So it looks ever further back.
    starts, reach = ends, 16
    while starts != firsts:
        starts, reach = (
            {
                topic_partition: max(firsts[topic_partition], ends[topic_partition] - reach)
                for topic_partition in topic_partitions
            },
            reach * 16,
        )
        with closing(cluster.reader()) as reader, cluster.asking("read the graph's newest records"):
            valued = (each for each in records_between(reader, starts, ends) if each.value())
            if (newest := max(valued, key=lambda each: each.timestamp()[1], default=None)) is not None:
                return bytes(newest.value())
    return b""


def _processor(scratch: Scratch, layout: Layout, subscriber: Any) -> LocalProcessor:
    settings = layout.settings
    partitions = {topic: layout.partitions[settings.cluster.topic(topic)] for topic in (*STATEFUL, *OUTPUTS)}
    stages = Stages(settings, layout.record_bytes, layout.encoders)
    return LocalProcessor(
        scratch, "new", stages, partitions, settings.run_retention // timedelta(milliseconds=1), subscriber
    )


def _catch_up(work: Recomputation, local: LocalProcessor, writer: "_RebuildWriter", progress: ShowStep) -> None:
    """Writes the new state and applies new events, in rounds, until a round is short.

    The last one is made while the workers wait.
    """
    for _ in range(_MOST_ROUNDS):
        progress("write the new state", 0)
        began, records = time.monotonic(), writer.state_changes(local)
        while writer.commit_some(records):
            pass
        if work.catch_up() < 1000 or time.monotonic() - began < _LAST_ROUND_SECONDS:
            return
    raise StreamlineageError("events arrive faster than one process can apply them: try at a quieter time")


def _switch(
    work: Recomputation, local: LocalProcessor, writer: "_RebuildWriter", record: dict[str, Any]
) -> Counter[tuple[str, str]]:
    """Commits the switch in one transaction. Returns how many records it wrote, by topic and kind of change."""
    cluster, changes = writer.cluster, Counter[tuple[str, str]]()
    counts = cluster.partition_counts()
    # A killed worker's last transaction hides the records behind it, and may hold offsets of the group.
    outputs = [(name, number) for name in map(cluster.topic, OUTPUTS) for number in range(counts[name])]
    await_open_transactions(cluster, outputs)
    work.catch_up()
    cause = [(REBUILD_HEADER, b"%d" % cluster.epoch)]
    with writer.transaction():
        for change in writer.state_changes(local):
            writer.send(*change)
        for topic, partition, key, value, kind in work.records.found(writer.encoders):
            changes[topic, kind] += 1
            headers = cause if topic in ("runs", "dead-letters") and value else [("change", kind.encode()), *cause]
            writer.send(cluster.topic(topic), partition, key, value, headers)
        if writer.layout.keeps_history:
            _send_history(work, writer, cause)
        writer.send_offsets(work.offsets)
        edges = {f"edges_{kind}": changes["edges", kind] for kind in ("added", "updated", "removed")}
        record |= {"epoch": cluster.epoch, "rebuilding": True, "has_carried": work.has_carried}
        record["rebuilt"] = {"observed_time": format_time(now_micros()), **edges}
        writer.flush()
        # An open transaction hides what follows it in the meta topic, the pause's renewals too. So this comes last.
        writer.send(cluster.topic(META), 0, LAYOUT, encode_meta(record), [])
    return changes


_KafkaRecord = tuple[str, int, bytes, bytes | None, list[tuple[str, bytes]]]


def _send_history(work: Recomputation, writer: "_RebuildWriter", headers: list[tuple[str, bytes]]) -> None:
    cluster, now = writer.cluster, now_micros()
    cause, encode = Trigger("rebuild").cause(now, now, cluster.epoch), writer.encoders[CHANGES]
    for changes in work.records.real_changes():
        for output, value in change_records(changes, lambda _: cause, encode, writer.layout.record_bytes):
            writer.send(
                cluster.topic(CHANGES), 0, output.key, value, [("change", str(output.change).encode()), *headers]
            )


class _RebuildWriter:
    """Writes a rebuild to Kafka.

    It uses only transactions, so that a rebuild that has been fenced can write nothing more.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.cluster, self.encoders = layout.settings.cluster, layout.encoders
        sizes = {"message_max_bytes": layout.batch_bytes, "batch_size": min(layout.batch_bytes // 2, 1_000_000)}
        self._producer = rebuild_producer(self.cluster, transaction_timeout_ms=_TRANSACTION_MS, **sizes)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.cluster.asking("write the rebuilt graph, perhaps because another rebuild has begun"):
            self._producer.begin_transaction()
            yield
            self._producer.commit_transaction(_TRANSACTION_MS / 1000)

    def send(self, topic: str, partition: int, key: bytes, value: bytes | None, headers: Any) -> None:
        try:
            self._producer.produce(topic, value, key, partition, headers=headers)
        except BufferError:
            self.flush()
            self._producer.produce(topic, value, key, partition, headers=headers)

    def flush(self) -> None:
        if self._producer.flush(10 * REQUEST_SECONDS):
            raise KafkaUnavailableError(f"Kafka at {self.cluster.brokers} does not take the rebuilt graph")

    def send_offsets(self, offsets: Mapping[tuple[str, int], int]) -> None:
        """Adds the workers' offsets to the transaction.

        Kafka takes them from outside a group only while that is empty.
        """
        with closing(self.cluster.reader(group_id=self.cluster.group)) as outsider:
            positions = [TopicPartition(*topic_partition, offset) for topic_partition, offset in offsets.items()]
            self._producer.send_offsets_to_transaction(positions, outsider.consumer_group_metadata(), REQUEST_SECONDS)

    def commit_some(self, records: Iterator[_KafkaRecord]) -> bool:
        """Sends some of the records in one transaction. Returns False once there are none left."""
        count = 0
        with self.transaction():
            for count, record in enumerate(records, 1):
                self.send(*record)
                if count == _RECORDS_PER_TRANSACTION:
                    break
        return count == _RECORDS_PER_TRANSACTION

    def state_changes(self, local: LocalProcessor) -> Iterator[_KafkaRecord]:
        """Yields changelog records: all of the state at the first call, and after that what has changed."""
        for (topic, number), state in local.states.items():
            changed, state.changed = state.changed, set()
            entries: Iterable[tuple[bytes, bytes | None]]
            entries = state.under() if changed is None else ((key, state.get(key)) for key in changed)
            for key, value in entries:
                yield changelog_of(self.cluster, topic), number, key, value, _CHANGELOG_HEADERS


def _delete_unused(cluster: Cluster, spared: Iterable[str] = ()) -> None:
    """Deletes the internal topics of the graph before, and of any rebuild that did not finish."""
    counts, own = cluster.partition_counts(), {*internal_topics(cluster), *spared}
    start = f"changelog__{cluster.group}--"
    sources = {name: name.removeprefix(start).removesuffix("--default") for name in counts}
    names = [name for name in counts if name not in own and stateful_topics(cluster, [sources[name]])]
    if not names:
        return
    with cluster.asking("delete internal topics that are no longer used"):
        for answer in cluster.admin.delete_topics(names, request_timeout=REQUEST_SECONDS).values():
            answer.result()
    deadline = time.monotonic() + REQUEST_SECONDS
    while not cluster.partition_counts().keys().isdisjoint(names):
        if time.monotonic() > deadline:
            raise KafkaUnavailableError(f"Kafka has not finished deleting {names[0]}: run this again")
        time.sleep(0.2)
