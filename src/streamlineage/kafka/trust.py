"""Tells whether a copy that was built from a compacted topic can be brought up to date by reading on."""

from enum import StrEnum

from streamlineage.kafka.topics import FoundTopic


class Staleness(StrEnum):
    """Why a copy cannot be brought up to date. Each value ends a sentence about the copy."""

    OTHER_TOPIC = "is of another topic, or of one that was recreated"
    TOO_OLD = "is older than the topic's delete.retention.ms, so it may have missed a deletion"


def staleness_of(topic: FoundTopic, topic_id: str, age_seconds: float) -> Staleness | None:
    """Returns why a copy cannot be brought up to date, or None if it can.

    The copy was read from the topic with `topic_id`, and was last known to be current `age_seconds` ago. Compaction
    drops a tombstone after delete.retention.ms, and a copy that missed it would keep the key for ever.
    """
    if topic_id != topic.id:
        return Staleness.OTHER_TOPIC
    return None if age_seconds < topic.kept_seconds("delete.retention.ms") else Staleness.TOO_OLD
