"""Whether something that was built by reading a compacted topic can be brought up to date by reading on."""

from enum import StrEnum

from streamlineage.kafka.topics import Found


class Doubt(StrEnum):
    """Why it cannot. Each value ends a sentence about the copy."""

    OTHER_TOPIC = "is of another topic, or of one that was recreated"
    TOO_OLD = "is older than the topic's delete.retention.ms, so it may have missed a deletion"


def doubt_about(topic: Found, topic_id: str, age_seconds: float) -> Doubt | None:
    """The copy was read from the topic with `topic_id`, and was last known to be current `age_seconds` ago.

    Compaction drops a tombstone after delete.retention.ms, and a copy that missed it would keep the key for ever.
    """
    if topic_id != topic.id:
        return Doubt.OTHER_TOPIC
    return None if age_seconds < topic.kept_seconds("delete.retention.ms") else Doubt.TOO_OLD
