"""Column lineage.

What one event says of one output's columns is a *layer*. It travels and is stored as bytes, so the usual run,
which repeats the last one's lineage, costs one comparison. A layer begins with its *shape*, a hash of its column
names: of two layers with one shape the newer hides the older whole, so only one need be kept.
"""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.msgpack import Decoder
from xxhash import xxh3_64_digest

from streamlineage.records.keys import FORMAT_VERSION, Change, Output, encode_key
from streamlineage.rules.entries import encode
from streamlineage.rules.observation import Name

WHOLE_DATASET = "*"

MASKING = (None, False, True)
Transformation = tuple[str, str, int]
"""Type, subtype and the place in MASKING. Nulls are spelled so that values can be ordered."""
Inputs = tuple[tuple[str, str, str, tuple[Transformation, ...]], ...]
"""Namespace, name, column and transformations, sorted."""

_SHAPE_BYTES = 8
_decoder = Decoder(dict[str, Inputs])


def make_layer(columns: dict[str, Inputs]) -> bytes:
    names = sorted(columns)
    if not names:
        return b""
    # A layer repeats a few dataset names, and is itself stored several times over.
    return xxh3_64_digest(encode(names)) + zlib.compress(encode({name: columns[name] for name in names}), 1)


def read_layer(layer: bytes) -> dict[str, Inputs]:
    return _decoder.decode(zlib.decompress(layer[_SHAPE_BYTES:])) if layer else {}


def shape_of(layer: bytes) -> str:
    return layer[:_SHAPE_BYTES].hex()


def overlay(layers: Iterable[tuple[Any, bytes]]) -> bytes:
    """For each column, the newest layer wins, and among equals the greater value."""
    winners: dict[str, tuple[Any, Inputs]] = {}
    for recency, layer in layers:
        for column, inputs in read_layer(layer).items():
            if column not in winners or (recency, inputs) > winners[column]:
                winners[column] = (recency, inputs)
    return make_layer({column: inputs for column, (_, inputs) in winners.items()})


def column_changes(job: Name, dataset: Name, published: bytes, current: bytes) -> Iterator[Output]:
    before, after = read_layer(published), read_layer(current)
    for column in before:
        if column not in after:
            yield Output("columns", encode_key(*job, *dataset, column), None, "removed")
    named = {
        "format_version": FORMAT_VERSION,
        "job": {"namespace": job[0], "name": job[1]},
        "dataset": {"namespace": dataset[0], "name": dataset[1]},
    }
    for column, inputs in after.items():
        if before.get(column) != inputs:
            record = {**named, "column": column, "inputs": _described(inputs)}
            change: Change = "updated" if column in before else "added"
            yield Output("columns", encode_key(*job, *dataset, column), record, change)


def _described(inputs: Inputs) -> list[dict[str, Any]]:
    return [
        {
            "namespace": namespace,
            "name": name,
            "column": column,
            "transformations": [
                {"type": kind or None, "subtype": subtype or None, "masking": MASKING[masking]}
                for kind, subtype, masking in transformations
            ],
        }
        for namespace, name, column, transformations in inputs
    ]
