"""Empties the graph and its state, so that the workers compute it again from the input topic."""

import logging
import time

from confluent_kafka import KafkaError, KafkaException

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import REQUEST_SECONDS, Cluster
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.lag import count_workers
from streamlineage.kafka.meta import LAYOUT, read_meta, write_meta
from streamlineage.kafka.offsets import await_open_transactions, first_offsets
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import INPUT, META, ensure_topics, internal_topics
from streamlineage.processor.layout import record_layout, usual_schemas
from streamlineage.records.keys import GRAPH
from streamlineage.settings import Settings

_LEAVING_SECONDS = 25

log = logging.getLogger(__name__)


def expired_input(cluster: Cluster) -> int:
    """About how many events Kafka no longer holds. What only they said cannot be computed again."""
    topic = cluster.topic(INPUT)
    return sum(first_offsets(cluster, [(topic, number) for number in cluster.partitions(topic)]).values())


def reset_graph(settings: Settings) -> int:
    """Returns the number of records withdrawn. Workers refuse to start until it has run to its end."""
    cluster = settings.cluster
    _await_no_workers(cluster)
    recorded = read_meta(cluster).get(LAYOUT, {})
    earlier = {"topics": recorded.get("topics", {}), "avro_schemas": usual_schemas(recorded)}
    counts = cluster.partition_counts()
    # A killed worker's last transaction hides the records behind it, and may hold offsets of the group.
    graph = [(name, number) for name in map(cluster.topic, GRAPH) for number in range(counts.get(name, 0))]
    await_open_transactions(cluster, graph)
    internal = [name for name in internal_topics(cluster) if name in counts]
    # An interrupted rebuild may have deleted the topics that tell the count, so it leaves a note of it.
    partitions = (
        settings.partitions or recorded.get("partitions") or max(map(counts.__getitem__, internal), default=None)
    )
    ensure_topics(settings, [cluster.topic(META)])
    write_meta(cluster, LAYOUT, {"rebuilding": True, "partitions": partitions, **earlier})
    _forget_offsets(cluster)
    _delete_topics(cluster, internal)
    found = ensure_topics(settings.model_copy(update={"partitions": partitions}))
    withdrawn = _withdraw_everything(cluster)
    record_layout(settings, found, earlier)
    return withdrawn


def _await_no_workers(cluster: Cluster) -> None:
    deadline = time.monotonic() + _LEAVING_SECONDS
    if count_workers(cluster):
        log.info("waiting for the workers to leave the group %s", cluster.group)
    while workers := count_workers(cluster):
        if time.monotonic() > deadline:
            raise StreamlineageError(
                f"the group {cluster.group} still has {workers} worker(s): stop them all first; "
                "one that has stopped counts until its session.timeout.ms has passed"
            )
        time.sleep(0.5)


def _forget_offsets(cluster: Cluster) -> None:
    with cluster.asking(f"delete the group {cluster.group}"):
        try:
            cluster.admin.delete_consumer_groups([cluster.group], request_timeout=REQUEST_SECONDS)[
                cluster.group
            ].result()
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
                raise


def _delete_topics(cluster: Cluster, names: list[str]) -> None:
    if not names:
        return
    with cluster.asking("delete the internal topics"):
        for answer in cluster.admin.delete_topics(names, request_timeout=REQUEST_SECONDS).values():
            answer.result()
    deadline = time.monotonic() + REQUEST_SECONDS
    while not cluster.partition_counts().keys().isdisjoint(names):
        if time.monotonic() > deadline:
            raise KafkaUnavailableError("Kafka has not finished deleting the internal topics: run this again")
        time.sleep(0.2)


def _withdraw_everything(cluster: Cluster) -> int:
    """Tombstones rather than new topics, so that subscribers that are running drop what no longer holds."""
    current: set[tuple[str, int, bytes]] = set()
    with Follower(cluster, GRAPH) as follower:
        for record in follower.until_caught_up():
            (current.discard if record.value is None else current.add)((record.topic, record.partition, record.key))
    with Publisher(cluster) as publisher:
        for topic, partition, key in current:
            name = cluster.topic(topic)
            publisher.send(name, None, name, key=key, partition=partition, headers=[("change", b"removed")])
    return len(current)
