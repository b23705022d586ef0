"""Tells which topics a job's consumer groups use, by comparing their offsets with the last round's. It does no I/O."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from streamlineage.harvest.kafka.survey import ConsumerGroup

_LONG_AGO = 0


class _TopicNote(msgspec.Struct, array_like=True):
    positions: dict[str, int]
    """For each group, the sum of its offsets."""
    active: int
    """When the job last held the topic or moved in it, in microseconds."""


class Usage(NamedTuple):
    topics: set[str]
    moved: set[str]
    """Those in which an offset has changed since the last round."""
    note: bytes


def usage_of(groups: Collection[ConsumerGroup], note: bytes | None, is_first: bool, now: int, idle_since: int) -> Usage:
    """Returns one job's usage. `note` is the last round's, and `is_first` says that there was no such round."""
    before = msgspec.json.decode(note, type=dict[str, _TopicNote]) if note else {}
    after, moved = {}, set()
    for topic in sorted({topic for group in groups for topic in (*group.offsets, *group.assigned)}):
        users = [group for group in groups if topic in group.offsets or topic in group.assigned]
        positions, known = {group.id: sum(group.offsets.get(topic, {}).values()) for group in users}, before.get(topic)
        if known:
            has_moved = any(at != known.positions.get(group, 0) for group, at in positions.items())
        else:
            # Offsets that the last round did not see were committed since, unless it was not allowed to see them.
            has_moved = not is_first and any(positions.values())
        if has_moved:
            moved.add(topic)
        if has_moved or any(topic in group.assigned for group in users):
            active = now
        elif all(group.assigned for group in users):
            # Its members have moved on, and Kafka keeps the offsets for a week more.
            active = _LONG_AGO
        elif known:
            active = known.active
        else:
            active = _LONG_AGO if all(topic in group.abandoned for group in users) else now
        after[topic] = _TopicNote(positions, active)
    used = {topic for topic, noted in after.items() if noted.active > max(idle_since, _LONG_AGO)}
    return Usage(used, moved, msgspec.json.encode(after, order="sorted"))
