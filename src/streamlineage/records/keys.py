"""Record keys. They are compact UTF-8 JSON arrays in every value format, because compaction compares bytes."""

from typing import Literal, NamedTuple

import orjson
from msgspec.json import Encoder

FORMAT_VERSION = 1
BY_JOB, BY_DATASET = "by-job", "by-dataset"
"""The internal topics."""
GRAPH = ("edges", "columns", "runs", "datasets", "jobs")
"""The topics that hold the graph, by their names after the prefix."""
OUTPUTS = (*GRAPH, "dead-letters")
"""The topics that a worker cannot do without, and that a rebuild brings up to date."""
CHANGES = "changes"
"""The graph's history. It has one partition, so that all its records are in one order."""
MODELLED = (*OUTPUTS, CHANGES)
"""Every topic whose records have a model."""
META = "meta"
LAYOUT = b"layout"
COLLAPSE = b"collapse"
"""A key of the meta topic. It is apart from the layout, so that a worker's write cannot undo a rebuild's."""
HISTORY_OFF = b"history-off"
"""A key of the meta topic, which has a value while changes go unrecorded."""
SCHEMAS = "schemas"
"""The topic that holds each Avro schema that a worker has written with."""
REBUILD_HEADER = "rebuild"
"""The header of the records that a rebuild wrote. Its value counts the rebuilds of the graph."""
to_json = Encoder().encode
"""Encodes a value as JSON. orjson gives the same bytes, but keeps 4 KB of spare room with each result."""

Change = Literal["added", "updated", "removed"]


class EdgeKey(NamedTuple):
    source_type: str
    source_namespace: str
    source_name: str
    target_type: str
    target_namespace: str
    target_name: str


def encode_key(*parts: str | int) -> bytes:
    return to_json(parts)


def decode_edge_key(key: bytes) -> EdgeKey:
    return EdgeKey(*orjson.loads(key))
