"""Recognises the topics and groups that are some system's own workings, and so are no part of the lineage."""

import re
from collections.abc import Collection

from streamlineage.harvest.kafka.survey import ConsumerGroup
from streamlineage.kafka.topics import own_topics

_INTERNAL = re.compile(
    r"""__.* | _(?:schemas|confluent|redpanda|dek_registry).* | (?:changelog|repartition)__.*
    | mm2-.*\.internal | .*\.checkpoints\.internal
    | .*-K(?:STREAM|TABLE)-[A-Z-]+-\d{10}.*-(?:changelog|repartition|topic)""",
    re.VERBOSE,
)
_OF_CONNECT = re.compile(r"(?:.*[-_.])?connect[-_.](?:.*[-_.])?(?:configs?|offsets?|status(?:es)?)")
_OF_STREAMS = re.compile(r".+-(?:changelog|repartition|subscription-(?:registration|response)-topic)")
_OUR_CHANGELOG = re.compile(r"changelog__(\w[\w.-]{0,79})\.processor--\1\.by-job(?:-\d+)?--default", re.ASCII)


def is_internal(topic: str) -> bool:
    """Whether its name alone shows that a topic belongs to Kafka, MirrorMaker, a registry or a stream processor."""
    return bool(_INTERNAL.fullmatch(topic))


def our_topics(prefix: str, topics: Collection[str]) -> set[str]:
    """Returns the topics of this installation, and of any other on the cluster."""
    prefixes = {prefix, *(found[1] for found in map(_OUR_CHANGELOG.fullmatch, topics) if found)}
    return {topic for each in prefixes for topic in own_topics(each, [name for name in topics if each in name])}


def is_our_group(prefix: str, group_id: str) -> bool:
    return group_id == f"{prefix}.processor" or group_id.startswith(f"{prefix}.reader.")


def streams_topics(topics: Collection[str], groups: Collection[ConsumerGroup]) -> dict[str, str]:
    """Returns the internal topics of Kafka Streams, each with its application's id, which is also its group's.

    A name is not enough. Streams commits no offset in a changelog, and no other group reads its other topics.
    """
    ids, readers = {group.id for group in groups}, dict[str, set[str]]()
    for group in groups:
        for topic in (*group.offsets, *group.assigned):
            readers.setdefault(topic, set()).add(group.id)
    found = {}
    for topic in filter(_OF_STREAMS.fullmatch, topics):
        # The longest id wins: `orders-eu-totals-changelog` is of `orders-eu` rather than of `orders`.
        starts = [topic[:at] for at in range(topic.rindex("-") - 1, 0, -1) if topic[at] == "-"]
        if topic.endswith("-changelog"):
            owners = [] if topic in readers else [start for start in starts if start in ids]
        else:
            owners = [start for start in starts if start in ids and readers.get(topic, set()) <= {start}]
        if owners:
            found[topic] = owners[0]
    return found


def probably_internal(topics: Collection[str]) -> set[str]:
    """Returns the topics that are named as Connect's storage or MirrorMaker's heartbeats usually are.

    A company's topic may have such a name too, so one that a group reads must be kept.
    """
    has_mirror = any(topic.endswith(".internal") and is_internal(topic) for topic in topics)
    heartbeats = {topic for topic in topics if has_mirror and topic.rpartition(".")[2] == "heartbeats"}
    return heartbeats.union(filter(_OF_CONNECT.fullmatch, topics))
