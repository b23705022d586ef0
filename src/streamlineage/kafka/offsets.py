"""Asks Kafka where partitions begin and end, and how far the workers have read them."""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from typing import Any

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from streamlineage.errors import KafkaUnavailableError
from streamlineage.kafka.cluster import CONNECT_SECONDS, Cluster

KafkaPartition = tuple[str, int]
"""A topic's whole name, and a partition's number."""
Partition = tuple[str, int]
"""A topic's name after the prefix, and a partition's number."""
RecordSource = tuple[str, int, int]
"""An input record's topic, partition and offset."""
OPEN_TRANSACTION_SECONDS = 60
_SECONDS = CONNECT_SECONDS / 2
_NO_RECORD = -1

log = logging.getLogger(__name__)


def first_offsets(cluster: Cluster, topic_partitions: Iterable[KafkaPartition]) -> dict[KafkaPartition, int]:
    return _list(cluster, topic_partitions, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)


def end_offsets(cluster: Cluster, topic_partitions: Iterable[KafkaPartition]) -> dict[KafkaPartition, int]:
    return _list(cluster, topic_partitions, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED)


def stable_offsets(cluster: Cluster, topic_partitions: Iterable[KafkaPartition]) -> dict[KafkaPartition, int]:
    """Returns for each partition the offset at which the first open transaction begins, or else its end."""
    return _list(cluster, topic_partitions, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)


def offsets_at(cluster: Cluster, topic_partitions: Iterable[KafkaPartition], time_ms: int) -> dict[KafkaPartition, int]:
    """Returns the first offset whose timestamp is that time or later. A partition without one is left out."""
    spec = OffsetSpec.for_timestamp(time_ms)
    found = _list(cluster, topic_partitions, spec, IsolationLevel.READ_COMMITTED, may_lack=True)
    return {topic_partition: offset for topic_partition, offset in found.items() if offset != _NO_RECORD}


def await_open_transactions(
    cluster: Cluster, topic_partitions: Collection[KafkaPartition], pause: Callable[[float], bool | None] = time.sleep
) -> None:
    """Waits until all that is committed now can be read.

    `pause` waits for some seconds, and returns True to give up.
    """
    ends = end_offsets(cluster, topic_partitions)
    deadline = time.monotonic() + OPEN_TRANSACTION_SECONDS
    told = False
    while blocked := [
        topic_partition
        for topic_partition, at in stable_offsets(cluster, topic_partitions).items()
        if at < ends[topic_partition]
    ]:
        if not told:
            log.info("waiting for Kafka to end a transaction that is open on %s[%d]", *blocked[0])
            told = True
        if pause(0.25) or time.monotonic() > deadline:
            raise KafkaUnavailableError(
                "a transaction is still open on {}[{}]; if that lasts, "
                "look for it with `kafka-transactions.sh find-hanging`".format(*blocked[0])
            )


def group_offsets(cluster: Cluster, topic_partitions: Iterable[KafkaPartition]) -> dict[KafkaPartition, int]:
    """Returns the offsets that the workers have committed. A partition without one is left out."""
    asked = [TopicPartition(*topic_partition) for topic_partition in topic_partitions]

    def request() -> dict[KafkaPartition, int]:
        answer = consumer.committed(asked, timeout=_SECONDS)
        for partition in answer:
            if partition.error:
                raise KafkaException(partition.error)
        return {(p.topic, p.partition): p.offset for p in answer if p.offset >= 0}

    # The admin client's call crashes librdkafka 2.12 if the coordinator moves. This consumer never joins the group,
    # and does not wait for open transactions.
    with closing(cluster.reader(group_id=cluster.group, isolation_level="read_uncommitted")) as consumer:
        return cluster.ask(f"read the offsets of the group {cluster.group}", request)


def _list(
    cluster: Cluster, topic_partitions: Iterable[KafkaPartition], spec: Any, isolation: Any, may_lack: bool = False
) -> dict[KafkaPartition, int]:
    asked = {TopicPartition(*topic_partition): spec for topic_partition in topic_partitions}

    def request() -> dict[KafkaPartition, int]:
        answers = cluster.admin.list_offsets(asked, isolation_level=isolation, request_timeout=_SECONDS)
        return {(p.topic, p.partition): _known(answer.result().offset, may_lack) for p, answer in answers.items()}

    return cluster.ask(f"list the offsets of {', '.join(sorted({p.topic for p in asked}))}", request) if asked else {}


def _known(offset: int, may_lack: bool) -> int:
    """Returns the offset, or raises if it is not one.

    Just after a broker dies, librdkafka answers with -1001 and no error.
    """
    if offset < 0 and not (may_lack and offset == _NO_RECORD):
        raise KafkaException(KafkaError(KafkaError._TRANSPORT, "the partition's leader did not answer"))
    return offset
