"""A compacted topic in memory."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.kafka.follow import Partition, Received
from streamlineage.kafka.topics import Found
from streamlineage.records.codecs import decode

log = logging.getLogger(__name__)


class Table:
    """A consumer of the feed that any thread may read. Values stay encoded, which takes a fraction of the memory."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self._values: dict[bytes, bytes] = {}

    def __len__(self) -> int:
        return len(self._values)

    def records(self, key_prefix: bytes = b"") -> Iterator[dict[str, Any]]:
        return (decode(value) for key, value in self._values.copy().items() if key.startswith(key_prefix))

    def begin(self, topic: Found, ends: Mapping[Partition, int]) -> Mapping[Partition, int]:
        self._values = {}
        return {}

    def apply(self, records: Sequence[Received], positions: Mapping[Partition, int]) -> None:
        for record in records:
            if record.value is not None and _readable(record):
                self._values[record.key] = record.value
            else:
                self._values.pop(record.key, None)

    def mark_current(self, seconds: float) -> None:
        """Nothing outlives the process, so there is nothing to mark."""


def _readable(record: Received) -> bool:
    try:
        record.decoded()
    except UnknownFormatError:
        raise
    except StreamlineageError as failure:
        log.error("skipped %s", failure)
        return False
    return True
