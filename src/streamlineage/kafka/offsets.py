"""Where partitions begin and end, and where the workers stand in them."""

import time
from collections.abc import Iterable
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from streamlineage.kafka.cluster import CONNECT_SECONDS, Cluster

Place = tuple[str, int]
"""A topic's whole name, and a partition's number."""
_RETRY_SECONDS = 0.2


def first_offsets(cluster: Cluster, places: Iterable[Place]) -> dict[Place, int]:
    return _list(cluster, places, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)


def end_offsets(cluster: Cluster, places: Iterable[Place]) -> dict[Place, int]:
    return _list(cluster, places, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED)


def stable_offsets(cluster: Cluster, places: Iterable[Place]) -> dict[Place, int]:
    """Where the first open transaction begins, or else the end."""
    return _list(cluster, places, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)


def group_offsets(cluster: Cluster) -> dict[Place, int]:
    """What the workers have committed. A partition that they never have is left out."""
    with cluster.asking(f"read the offsets of the group {cluster.group}"):
        request = [ConsumerGroupTopicPartitions(cluster.group)]
        answer = cluster.admin.list_consumer_group_offsets(request, request_timeout=CONNECT_SECONDS)[cluster.group]
        return {(p.topic, p.partition): p.offset for p in answer.result().topic_partitions if p.offset >= 0}


def _list(cluster: Cluster, places: Iterable[Place], spec: Any, isolation: Any) -> dict[Place, int]:
    request = {TopicPartition(*place): spec for place in places}
    if not request:
        return {}
    deadline = time.monotonic() + CONNECT_SECONDS / 2
    with cluster.asking(f"list the offsets of {', '.join(sorted({asked.topic for asked in request}))}"):
        while True:
            answers = cluster.admin.list_offsets(
                request, isolation_level=isolation, request_timeout=CONNECT_SECONDS / 2
            )
            try:
                return {(p.topic, p.partition): _known(answer.result().offset) for p, answer in answers.items()}
            except KafkaException:
                # A partition that is new, or changing its leader, refuses for a moment.
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_RETRY_SECONDS)


def _known(offset: int) -> int:
    """Just after a broker dies, librdkafka answers with offset -1001 and no error."""
    if offset < 0:
        raise KafkaException(KafkaError(KafkaError._TRANSPORT, "the partition's leader did not answer"))
    return offset
