"""The processor's stages over a dictionary. It needs no broker, and forgets nothing."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from streamlineage.processor.forwarding import Source
from streamlineage.processor.stages import Encoded, Stages, Tally
from streamlineage.records import codecs
from streamlineage.records.keys import Output
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings


class Replay:
    def __init__(self, settings: Settings, topics: Collection[str] | None = None) -> None:
        """Only the records of `topics` are kept, if it is given."""
        self._stages = Stages(settings)
        self._topics = topics
        self._states: dict[tuple[str, bytes], dict[bytes, bytes]] = {}
        self._records: dict[str, dict[bytes, bytes]] = {}
        self._count = 0
        self._now = 0
        self.outcomes: Counter[str] = Counter()
        self.late = 0

    def apply(self, payload: bytes, source: Source | None = None) -> list[Output]:
        """Takes one event, and returns what it would publish."""
        self._count += 1
        self._now = now = max(now_micros(), self._now + 1)
        pending = list(self._stages.read(payload, now, source or ("", 0, self._count), now).records)
        published = []
        for output, value in pending:
            if output.topic in self._stages.stateful:
                assert value is not None
                pending += self._apply_stateful(output.topic, output.key, value)
                continue
            published.append(output)
            if self._topics is None or output.topic in self._topics:
                _write(self._records.setdefault(output.topic, {}), output.key, value)
        tally, self._stages.tally = self._stages.tally, Tally()
        self.outcomes.update(tally.outcomes)
        self.late += tally.late
        return published

    def records(self, topic: str) -> dict[bytes, dict[str, Any]]:
        """What the topic would hold after compaction."""
        return {key: codecs.decode(value) for key, value in self._records.get(topic, {}).items()}

    def _apply_stateful(self, topic: str, key: bytes, value: bytes) -> Encoded:
        stage, state, records = self._stages.stateful[topic], self._states.setdefault((topic, key), {}), []
        [group] = stage.group([(key, value)])
        for step in stage.apply(group, state.get, self._now):
            for name, (stored, _) in step.writes.items():
                _write(state, name, stored)
            records += step.records
        return records


def _write(table: dict[bytes, bytes], key: bytes, value: bytes | None) -> None:
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value
