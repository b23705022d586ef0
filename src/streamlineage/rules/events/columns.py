"""Encodes column lineage as layers, and combines them.

What one event says of one output's columns is a *layer*. It travels and is stored as bytes, so the usual run,
which repeats the last one's lineage, costs one comparison. A layer begins with its *shape*, a hash of its column
names: of two layers with one shape the newer hides the older whole, so only one need be kept.

A layer of rows that were appended hides nothing. Its shape is a mark and a hash of all that it says.
"""

import zlib
from collections.abc import Iterable
from typing import Any

from msgspec.msgpack import Decoder
from xxhash import xxh3_64_digest

from streamlineage.rules.storage.entries import encode
from streamlineage.rules.storage.work import WorkMeter, size_as_json

WHOLE_DATASET = "*"

MASKING = (None, False, True)
PackedTransformation = tuple[str, str, int]
"""A transformation's type, subtype and index in MASKING. A null is an empty string, so that values can be sorted."""
ColumnInput = tuple[str, str, str, tuple[PackedTransformation, ...]]
"""A dataset's namespace and name, one of its columns, and the transformations."""
Inputs = tuple[ColumnInput, ...]
"""The inputs of one output column, sorted."""

_SHAPE_BYTES = 8
_APPENDED = b"\0add"
_decoder = Decoder(dict[str, Inputs])


def make_layer(columns: dict[str, Inputs]) -> bytes:
    """Encodes the inputs of each output column as a layer. No columns give empty bytes."""
    names = sorted(columns)
    if not names:
        return b""
    # A layer repeats a few dataset names, and is itself stored several times over.
    return xxh3_64_digest(encode(names)) + zlib.compress(encode({name: columns[name] for name in names}), 1)


def as_appended(layer: bytes) -> bytes:
    """Marks a layer as that of appended rows, so that it adds to other layers and hides none."""
    return (_APPENDED + xxh3_64_digest(expanded(layer)))[:_SHAPE_BYTES] + layer[_SHAPE_BYTES:]


def read_layer(layer: bytes, work: WorkMeter | None = None) -> dict[str, Inputs]:
    """Decodes a layer. It may expand a thousandfold, so the expanded size is counted toward `work`."""
    if not layer:
        return {}
    packed = expanded(layer)
    if work is None:
        return _decoder.decode(packed)
    work.count(0, size_as_json(packed))
    columns = _decoder.decode(packed)
    work.count(len(columns) + sum([1 + len(source[3]) for inputs in columns.values() for source in inputs]), 0)
    return columns


def expanded(layer: bytes) -> bytes:
    return zlib.decompress(layer[_SHAPE_BYTES:]) if layer else b""


def shape_of(layer: bytes) -> str:
    return layer[:_SHAPE_BYTES].hex()


def overlay(layers: Iterable[tuple[Any, bytes]], work: WorkMeter | None = None) -> bytes:
    """Combines layers, each given with its recency, into one.

    For each column the newest layer wins, and among equals the greater value. Appended layers add to that.
    """
    winners: dict[str, tuple[Any, Inputs]] = {}
    appended = []
    for recency, layer in layers:
        if layer.startswith(_APPENDED):
            appended.append(read_layer(layer, work))
            continue
        for column, inputs in read_layer(layer, work).items():
            if column not in winners or (recency, inputs) > winners[column]:
                winners[column] = (recency, inputs)
    columns = {column: inputs for column, (_, inputs) in winners.items()}
    return make_layer(joined_columns([columns, *appended]) if appended else columns)


def joined_columns(parts: Iterable[dict[str, Inputs]]) -> dict[str, Inputs]:
    """Returns the union of several column lineages."""
    joined: dict[str, list[ColumnInput]] = {}
    for part in parts:
        for column, inputs in part.items():
            joined.setdefault(column, []).extend(inputs)
    return {column: merged_inputs(inputs) for column, inputs in joined.items() if inputs}


def merged_inputs(inputs: Iterable[ColumnInput]) -> Inputs:
    """Sorts the inputs of one column, and joins the transformations of any that is given more than once."""
    merged: dict[tuple[str, str, str], set[PackedTransformation]] = {}
    for namespace, name, column, steps in inputs:
        merged.setdefault((namespace, name, column), set()).update(steps)
    return tuple((*source, tuple(sorted(steps))) for source, steps in sorted(merged.items()))
