"""Finds where to resume: the stored positions, checked against the topics as they are now."""

import logging
from collections.abc import Mapping

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.offsets import Partition, end_offsets, first_offsets
from streamlineage.kafka.topics import FoundTopic, describe_topics
from streamlineage.kafka.trust import Staleness, staleness_of
from streamlineage.notify.decider import TOPICS
from streamlineage.notify.store import Bookmark, NotifierStore

log = logging.getLogger(__name__)


def topic_ids(cluster: Cluster) -> dict[Partition, str]:
    """Returns every partition that is to be read, with the id of its topic."""
    return {partition: topic.id for partition, topic in _topics(cluster).items()}


def ends_of(cluster: Cluster, partitions: Mapping[Partition, object]) -> dict[Partition, int]:
    ends = end_offsets(cluster, [(cluster.topic(topic), number) for topic, number in partitions])
    return {(topic, number): ends[cluster.topic(topic), number] for topic, number in partitions}


def resume(cluster: Cluster, store: NotifierStore, now: int) -> dict[Partition, Bookmark]:
    """Returns and stores the bookmark of each partition.

    At first start it records where history ends, before anything is read.
    """
    stored, topics = store.bookmarks(), _topics(cluster)
    ends = ends_of(cluster, topics)
    firsts = first_offsets(cluster, [(cluster.topic(topic), number) for topic, number in topics])
    bookmarks = {}
    for partition, found in topics.items():
        name, end = cluster.topic(partition[0]), ends[partition]
        first = firsts[name, partition[1]]
        # A partition that was added later has no history.
        bookmark = stored.get(partition) or Bookmark(found.id, 0 if stored else end, first, now)
        if _staleness(found, bookmark, now) is Staleness.OTHER_TOPIC or bookmark.position > end:
            raise StreamlineageError(
                f"{name} is not the topic that the state in {store.folder} was read from: check --brokers and "
                "--prefix, or delete that folder to start afresh"
            )
        if bookmark.position < first:
            log.warning("Kafka deleted %d unread offsets of %s[%d]", first - bookmark.position, name, partition[1])
        bookmarks[partition] = bookmark._replace(position=max(bookmark.position, first))
    store.set_bookmarks(bookmarks)
    if not stored:
        log.info("first start in %s: what the topics hold now is history, and notifies nobody", store.folder)
    return bookmarks


def may_have_missed_removals(cluster: Cluster, bookmarks: Mapping[Partition, Bookmark], now: int) -> bool:
    name = cluster.topic("edges")
    edges = describe_topics(cluster, [name])[name]
    return any(_staleness(edges, bookmark, now) for (topic, _), bookmark in bookmarks.items() if topic == "edges")


def _staleness(topic: FoundTopic, bookmark: Bookmark, now: int) -> Staleness | None:
    return staleness_of(topic, bookmark.topic_id, (now - bookmark.saved) / 1e6)


def _topics(cluster: Cluster) -> dict[Partition, FoundTopic]:
    partitions = [(topic, number) for topic in TOPICS for number in cluster.partitions(cluster.topic(topic))]
    found = describe_topics(cluster, [cluster.topic(topic) for topic in TOPICS])
    return {(topic, number): found[cluster.topic(topic)] for topic, number in partitions}
