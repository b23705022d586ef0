"""Record keys. They are compact UTF-8 JSON arrays in every value format, because compaction compares bytes."""

from typing import Any, Literal, NamedTuple

import orjson
from msgspec import Struct
from msgspec.json import Encoder

FORMAT_VERSION = 1
BY_JOB, BY_DATASET = "by-job", "by-dataset"
"""The internal topics."""
GRAPH = ("edges", "columns", "runs", "datasets", "jobs")
"""The topics that hold the graph, by their names after the prefix."""
to_json = Encoder().encode
"""orjson gives the same bytes, but keeps 4 KB of spare room with each result."""

Change = Literal["added", "updated", "removed"]


class EdgeKey(NamedTuple):
    source_type: str
    source_namespace: str
    source_name: str
    target_type: str
    target_namespace: str
    target_name: str


class Output(Struct, gc=False):
    """A record on its way to an output topic. Without a value it is a tombstone."""

    topic: str
    """The topic's name after the prefix."""
    key: bytes
    value: dict[str, Any] | None
    change: Change | None = None


def encode_key(*parts: str | int) -> bytes:
    return to_json(parts)


def decode_edge_key(key: bytes) -> EdgeKey:
    return EdgeKey(*orjson.loads(key))
