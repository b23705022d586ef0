"""Record keys. They are compact UTF-8 JSON arrays in every value format, because compaction compares bytes."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import orjson
from msgspec import Struct, to_builtins
from msgspec.json import Encoder

if TYPE_CHECKING:
    from streamlineage.records.structs import Record

FORMAT_VERSION = 1
BY_JOB, BY_DATASET = "by-job", "by-dataset"
"""The internal topics."""
GRAPH = ("edges", "columns", "runs", "datasets", "jobs")
"""The topics that hold the graph, by their names after the prefix."""
OUTPUTS = (*GRAPH, "dead-letters")
"""Every topic whose records have a model."""
META = "meta"
LAYOUT = b"layout"
COLLAPSE = b"collapse"
"""A key of the meta topic. It is apart from the layout, so that a worker's write cannot undo a rebuild's."""
SCHEMAS = "schemas"
"""The topic that holds each Avro schema that a worker has written with."""
REBUILD_HEADER = "rebuild"
"""On the records that a rebuild wrote. Its value counts the rebuilds of the graph."""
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
    value: "Record | None"
    change: Change | None = None

    def decoded(self) -> dict[str, Any] | None:
        """The value as a reader of the topic would get it."""
        return None if self.value is None else dict(to_builtins(self.value))


def encode_key(*parts: str | int) -> bytes:
    return to_json(parts)


def decode_edge_key(key: bytes) -> EdgeKey:
    return EdgeKey(*orjson.loads(key))
