"""Record values as bytes: JSON, or Avro's single-object encoding. A reader tells them apart by the first two bytes.

fastavro and the models are imported on first use, so that a program that only meets JSON starts quickly.
"""

from collections.abc import Callable
from functools import cache
from io import BytesIO
from typing import Any, Literal

import orjson
from msgspec import Struct, to_builtins

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.records.keys import FORMAT_VERSION, to_json

ValueFormat = Literal["json", "avro"]
Encoder = Callable[[Struct | dict[str, Any]], bytes]

_AVRO_MARKER = b"\xc3\x01"
_AVRO_HEADER_BYTES = len(_AVRO_MARKER) + 8


def encoder(topic: str, value_format: ValueFormat) -> Encoder:
    """Encodes a topic's records, or dictionaries of their shape. `topic` is the name after the prefix."""
    if value_format == "json":
        return to_json
    if value_format == "avro":
        return _avro_encoder(topic)
    raise StreamlineageError(f"there is no value format {value_format!r}: choose json or avro")


def decode(value: bytes) -> dict[str, Any]:
    """The same JSON-shaped dictionary from either format."""
    record = _decode_avro(value) if value.startswith(_AVRO_MARKER) else _decode_json(value)
    version = record.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UnknownFormatError(
            f"the value has format_version {version!r:.40}, and this release reads {FORMAT_VERSION}: "
            "upgrade streamlineage"
        )
    return record


def avro_fingerprint(topic: str) -> bytes:
    """The CRC-64-AVRO of a topic's schema, little-endian, as it stands in each value."""
    from fastavro.schema import fingerprint, to_parsing_canonical_form

    return bytes.fromhex(fingerprint(to_parsing_canonical_form(_parsed_schema(topic)), "CRC-64-AVRO"))


@cache
def _parsed_schema(topic: str) -> Any:
    from fastavro import parse_schema

    from streamlineage.records.models import MODELS
    from streamlineage.records.schemas import avro_schema

    return parse_schema(avro_schema(MODELS[topic]))


@cache
def _readable_schemas() -> dict[bytes, Any]:
    from streamlineage.records.models import MODELS

    return {avro_fingerprint(topic): _parsed_schema(topic) for topic in MODELS}


def _avro_encoder(topic: str) -> Encoder:
    from fastavro import schemaless_writer

    schema = _parsed_schema(topic)
    header = _AVRO_MARKER + avro_fingerprint(topic)

    def encode(record: Struct | dict[str, Any]) -> bytes:
        buffer = BytesIO()
        buffer.write(header)
        # A tuple is an array, as it is in JSON, and not fastavro's way to name a union's branch.
        schemaless_writer(buffer, schema, to_builtins(record), disable_tuple_notation=True)
        return buffer.getvalue()

    return encode


def _decode_json(value: bytes) -> dict[str, Any]:
    try:
        record = orjson.loads(value)
    except orjson.JSONDecodeError as failure:
        raise StreamlineageError(
            f"the value is neither JSON nor Avro ({failure.msg}): check what else writes to this topic"
        ) from None
    if not isinstance(record, dict):
        raise StreamlineageError("the value is JSON but not an object: check what else writes to this topic")
    return record


def _decode_avro(value: bytes) -> dict[str, Any]:
    from fastavro import schemaless_reader

    damaged = "the Avro value is cut short or damaged: check what else writes to this topic"
    if len(value) < _AVRO_HEADER_BYTES:
        raise StreamlineageError(damaged)
    fingerprint = value[len(_AVRO_MARKER) : _AVRO_HEADER_BYTES]
    schema = _readable_schemas().get(fingerprint)
    if schema is None:
        raise UnknownFormatError(
            f"the value has Avro schema fingerprint {fingerprint.hex()}, which this release does not know: "
            "upgrade streamlineage"
        )
    body = BytesIO(value[_AVRO_HEADER_BYTES:])
    try:
        record = schemaless_reader(body, schema)
    except (EOFError, IndexError, OverflowError, ValueError):
        raise StreamlineageError(damaged) from None
    if body.read(1) or not isinstance(record, dict):
        raise StreamlineageError(damaged)
    return record
