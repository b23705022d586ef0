"""Asks Kafka for its topics and consumer groups. It reads no record, so Describe is the only right that it needs."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import ConsumerGroupState, ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import REQUEST_SECONDS, Cluster
from streamlineage.kafka.offsets import KafkaPartition

_GROUPS_AT_ONCE = 100
_TRIES = 3
_DESCRIBER = f"from {__name__} import _describe_for_parent; _describe_for_parent()"


@dataclass
class ConsumerGroup:
    id: str
    offsets: dict[str, dict[int, int]] = field(default_factory=dict)
    """The committed offsets, by topic and partition."""
    assigned: set[str] = field(default_factory=set)
    """The topics that its members hold. It is empty during a rebalance, when that would be only a part."""
    has_members: bool = False
    abandoned: set[str] = field(default_factory=set)
    """The topics in which it has left a record unread since the idle time began, and has read none that is newer."""


class Survey(NamedTuple):
    cluster_id: str | None
    addresses: set[str]
    """The brokers, each as HOST:PORT."""
    topics: set[str]
    groups: list[ConsumerGroup]


def survey(cluster: Cluster, is_wanted: Callable[[str], bool], idle_since: int) -> Survey:
    """Returns the topics and the wanted groups. It raises if a part is missing, which would look like a removal."""
    cluster.partition_counts()
    ids = sorted(filter(is_wanted, cluster.ask("list the consumer groups", partial(_group_ids, cluster))))
    groups = _describe_apart(cluster, ids) if ids else []
    found = cluster.ask("list the topics", lambda: cluster.admin.list_topics(timeout=REQUEST_SECONDS))
    topics = set(found.topics)
    _find_abandoned(cluster, [group for group in groups if not group.has_members], topics, idle_since // 1000)
    return Survey(found.cluster_id, {f"{each.host}:{each.port}" for each in found.brokers.values()}, topics, groups)


def _group_ids(cluster: Cluster) -> set[str]:
    listing = cluster.admin.list_consumer_groups(request_timeout=REQUEST_SECONDS).result()
    # Each broker lists its own groups, and one that fails is only noted beside the others' answers.
    for error in listing.errors or ():
        raise KafkaException(error)
    return {group.group_id for group in listing.valid}


def _describe_apart(cluster: Cluster, ids: list[str]) -> list[ConsumerGroup]:
    """Describes the groups in a process of its own, as librdkafka 2.12 can crash when their coordinator moves.

    A consumer's `committed` is safe, but takes a client for each group, and must name every partition of the cluster.
    """
    command = [sys.executable, "-P", "-c", _DESCRIBER]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    # The settings may hold passwords, so they go through the pipe.
    task = pickle.dumps((cluster.brokers, cluster.prefix, dict(cluster.settings), ids))
    for _ in range(_TRIES):
        # In a process group of its own, it does not get the harvest's Ctrl-C.
        done = subprocess.run(
            command, input=task, stdout=subprocess.PIPE, env=environment, process_group=0, check=False
        )
        if done.returncode == 0:
            answer: list[ConsumerGroup] | StreamlineageError = pickle.loads(done.stdout)
            if isinstance(answer, StreamlineageError):
                raise answer
            return answer
    raise KafkaUnavailableError(
        f"could not describe the consumer groups at {cluster.brokers}: the Kafka client crashed {_TRIES} times "
        f"(status {done.returncode}), as it may while brokers restart; try again"
    )


def _describe_for_parent() -> None:
    brokers, prefix, settings, ids = pickle.load(sys.stdin.buffer)
    cluster, groups = Cluster(brokers, prefix, settings), list[ConsumerGroup]()
    try:
        cluster.partition_counts()
        for start in range(0, len(ids), _GROUPS_AT_ONCE):
            some = ids[start : start + _GROUPS_AT_ONCE]
            groups += cluster.ask("describe the consumer groups", partial(_describe, cluster, some))
    except StreamlineageError as failure:
        pickle.dump(failure, sys.stdout.buffer)
    else:
        pickle.dump(groups, sys.stdout.buffer)


def _describe(cluster: Cluster, ids: list[str]) -> list[ConsumerGroup]:
    admin, groups = cluster.admin, []
    for group_id, answer in admin.describe_consumer_groups(ids, request_timeout=REQUEST_SECONDS).items():
        if described := _unless_deleted(answer):
            group = ConsumerGroup(group_id, has_members=bool(described.members))
            if described.state == ConsumerGroupState.STABLE:
                shares = [member.assignment.topic_partitions for member in described.members if member.assignment]
                group.assigned = {partition.topic for share in shares for partition in share}
            groups.append(group)
    # The client takes one group in a request, but the requests need not wait for each other.
    answers = [
        admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group.id)], request_timeout=REQUEST_SECONDS)
        for group in groups
    ]
    for group, answered in zip(groups, answers, strict=True):
        committed = _unless_deleted(answered[group.id])
        for partition in committed.topic_partitions if committed else ():
            if partition.offset >= 0 and not partition.error:
                group.offsets.setdefault(partition.topic, {})[partition.partition] = partition.offset
    return groups


def _unless_deleted(answer: Future[Any]) -> Any:
    try:
        return answer.result()
    except KafkaException as failure:
        if failure.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
            return None
        raise


def _find_abandoned(cluster: Cluster, groups: list[ConsumerGroup], topics: set[str], since_ms: int) -> None:
    """Kafka does not tell when an offset was committed, but the age of the records after it tells as much."""
    asked = {
        (topic, number)
        for group in groups
        for topic in group.offsets.keys() & topics
        for number in group.offsets[topic]
    }
    firsts, recents, ends = (
        _offsets(cluster, asked, spec)
        for spec in (OffsetSpec.earliest(), OffsetSpec.for_timestamp(max(0, since_ms)), OffsetSpec.latest())
    )

    def is_abandoned(topic: str, offsets: dict[int, int]) -> bool:
        has_unread = False
        for number, at in offsets.items():
            if not all((topic, number) in known for known in (firsts, recents, ends)):
                return False
            first, recent, end = firsts[topic, number], recents[topic, number], ends[topic, number]
            if at > (old_until := end if recent < 0 else recent):
                return False
            # The last offset may be a transaction's marker, which many clients never commit past.
            has_unread |= max(at, first) < min(old_until, end - 1)
        return has_unread

    for group in groups:
        group.abandoned = {topic for topic, offsets in group.offsets.items() if is_abandoned(topic, offsets)}


def _offsets(cluster: Cluster, partitions: Collection[KafkaPartition], spec: Any) -> dict[KafkaPartition, int]:
    """Leaves out a partition that does not answer: it only makes a group count as live."""
    found, asked = {}, {TopicPartition(*partition): spec for partition in partitions}
    answers = cluster.admin.list_offsets(asked, request_timeout=REQUEST_SECONDS) if asked else {}
    for partition, answer in answers.items():
        with suppress(KafkaException):
            if (offset := answer.result().offset) >= -1:
                found[partition.topic, partition.partition] = offset
    return found
