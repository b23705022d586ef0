"""Keeps the roles' patterns spelled by the graph's name rules, so that a denial follows a table through a rebuild."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from streamlineage.access.sight import Sight
from streamlineage.errors import StreamlineageError
from streamlineage.kafka.follow import Received
from streamlineage.kafka.meta import LAYOUT, with_layout
from streamlineage.kafka.offsets import Partition
from streamlineage.kafka.topics import META, FoundTopic
from streamlineage.settings import Settings


class RoleSpelling:
    """A consumer of the feed. It comes before those that filter records by role."""

    topic = META

    def __init__(self, settings: Settings, sights: Collection[Sight]) -> None:
        self._settings = settings
        self._sights = [sight for sight in sights if not sight.is_total]
        self._layout: Mapping[str, Any] | None = None
        """One that the sights have yet to follow."""
        self._end = 0

    def begin(self, topic: FoundTopic, ends: Mapping[Partition, int]) -> Mapping[Partition, int]:
        self._end = ends.get((META, 0), 0)
        return {}

    def apply(self, records: Sequence[Received], positions: Mapping[Partition, int]) -> None:
        for record in records:
            if record.key == LAYOUT:
                self._layout = record.decoded()
        # Earlier layouts are history.
        if self._layout and positions.get((META, 0), 0) >= self._end:
            names, self._layout = with_layout(self._settings, self._layout).names, None
            if sum(sight.spell_by(names) for sight in self._sights):
                raise StreamlineageError("the graph's name rules change what the roles' patterns match")

    def mark_current(self, seconds: float) -> None:
        """Nothing is stored."""
