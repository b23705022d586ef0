"""A compacted topic in memory."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.kafka.follow import Received, describe_offset
from streamlineage.kafka.offsets import Partition
from streamlineage.kafka.topics import FoundTopic
from streamlineage.records.codecs import decode
from streamlineage.records.models import MODELS

_REQUIRED = {
    topic: {name for name, info in model.model_fields.items() if info.is_required()} for topic, model in MODELS.items()
}

log = logging.getLogger(__name__)


class Table:
    """A consumer of the feed that any thread may read. Values stay encoded, which takes a fraction of the memory."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self._values: dict[bytes, bytes] = {}

    def __len__(self) -> int:
        return len(self._values)

    def records(self, key_prefix: bytes = b"") -> Iterator[dict[str, Any]]:
        return (decode(value, self.topic) for key, value in self._values.copy().items() if key.startswith(key_prefix))

    def at(self, key: bytes) -> dict[str, Any] | None:
        return decode(value, self.topic) if (value := self._values.get(key)) else None

    def begin(self, topic: FoundTopic, ends: Mapping[Partition, int]) -> Mapping[Partition, int]:
        self._values = {}
        return {}

    def apply(self, records: Sequence[Received], positions: Mapping[Partition, int]) -> None:
        for record in records:
            self.put(record)

    def put(self, record: Received) -> dict[str, Any] | None:
        """Returns what the key now holds."""
        value = _readable(record)
        if record.value is None or value is None:
            self._values.pop(record.key, None)
        else:
            self._values[record.key] = record.value
        return value

    def mark_current(self, seconds: float) -> None:
        """Nothing outlives the process, so there is nothing to mark."""


def _readable(record: Received) -> dict[str, Any] | None:
    try:
        value = record.decoded()
        if value is not None and (wrong := _wrong_fields(record.topic, value)):
            raise StreamlineageError(
                f"{describe_offset(*record[:3])}: missing or malformed: {', '.join(sorted(wrong))}"
            )
    except UnknownFormatError:
        raise
    except StreamlineageError as failure:
        log.error("skipped %s", failure)
        return None
    return value


def _wrong_fields(topic: str, value: dict[str, Any]) -> set[str]:
    """A graph keeps these two kinds whole, so a flaw would show only in some later query. The others fail at once."""
    if topic in ("datasets", "jobs"):
        try:
            MODELS[topic].model_validate(value)
        except ValidationError as failure:
            return {str(problem["loc"][0]) for problem in failure.errors()}
    return _REQUIRED.get(topic, set()) - value.keys()
