"""Avro's single-object encoding, and the writers' schemas that this process knows.

A value is read with the schema that wrote it, which its fingerprint names. The package holds the first release's
schemas and its own. Any other is learnt from the schemas topic, once for the whole process.

fastavro and the models are imported on first use, so that a program that only meets JSON starts quickly.
"""

from collections.abc import Callable, Iterable
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

import orjson
from msgspec import Struct, to_builtins

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.records.keys import FORMAT_VERSION, MODELLED, SCHEMAS, encode_key, to_json

AvroSchemas = Literal["first", "newest"]
"""Which schemas a worker writes with. The first release's subscribers read only the first, so those never change."""
AvroSchema = dict[str, Any]

MARKER = b"\xc3\x01"
_HEADER_BYTES = len(MARKER) + 8

_known: dict[bytes, Any] = {}
"""Parsed schemas, by the header of their values."""


@cache
def schema_of(topic: str, which: AvroSchemas) -> AvroSchema:
    """Returns the Avro schema of a topic, given its name after the prefix."""
    if which == "first":
        return dict(orjson.loads((Path(__file__).with_name("first_schemas") / f"{topic}.avsc").read_bytes()))
    from streamlineage.records.models import MODELS
    from streamlineage.records.schemas import avro_schema

    return avro_schema(MODELS[topic])


def fingerprint(schema: AvroSchema) -> bytes:
    """Returns a schema's CRC-64-AVRO, little-endian, as it stands in each value."""
    from fastavro.schema import fingerprint, to_parsing_canonical_form

    return bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


def header_of(schema: AvroSchema) -> bytes:
    return MARKER + fingerprint(schema)


def encoder(schema: AvroSchema, framing: bytes = b"") -> Callable[[Struct | dict[str, Any]], bytes]:
    """Returns a function that encodes a record with this schema. Fields that the schema lacks are left out.

    A registry's `framing` takes the place of the header.
    """
    from fastavro import parse_schema, schemaless_writer

    parsed, header = parse_schema(schema), framing or header_of(schema)

    def encode(record: Struct | dict[str, Any]) -> bytes:
        buffer = BytesIO()
        buffer.write(header)
        # A tuple is an array, as it is in JSON, and not fastavro's way to name a union's branch.
        schemaless_writer(buffer, parsed, to_builtins(record), disable_tuple_notation=True)
        return buffer.getvalue()

    return encode


def decode(value: bytes) -> dict[str, Any]:
    """Decodes a value with the schema that wrote it. Raises UnknownFormatError if that has not been learnt."""
    from fastavro import schemaless_reader

    damaged = "the Avro value is cut short or damaged: check what else writes to this topic"
    if len(value) < _HEADER_BYTES:
        raise StreamlineageError(damaged)
    if (schema := _find(value[:_HEADER_BYTES])) is None:
        raise UnknownFormatError(
            f"the value has Avro schema fingerprint {value[len(MARKER) : _HEADER_BYTES].hex()}, which was not found in "
            f"the {SCHEMAS} topic: check that this principal may read that topic; if it was deleted, restart a worker"
        )
    body = BytesIO(value[_HEADER_BYTES:])
    try:
        record = schemaless_reader(body, schema)
    except (EOFError, IndexError, OverflowError, ValueError):
        raise StreamlineageError(damaged) from None
    if body.read(1) or not isinstance(record, dict):
        raise StreamlineageError(damaged)
    return record


def unknown_schemas(values: Iterable[bytes | None]) -> set[bytes]:
    """Returns the headers of those values that cannot be read until their schemas are learnt."""
    headers = {value[:_HEADER_BYTES] for value in values if value and value.startswith(MARKER)}
    return {header for header in headers if _find(header) is None}


def schema_record(topic: str, schema: AvroSchema, registry_id: int | None = None) -> tuple[bytes, bytes]:
    """Returns the key and the value that publish a schema in the schemas topic, with a registry's id or without."""
    value = {"format_version": FORMAT_VERSION, "topic": topic, "schema": schema}
    if registry_id is None:
        return encode_key(fingerprint(schema).hex()), to_json(value)
    return encode_key(fingerprint(schema).hex(), registry_id), to_json(value | {"registry_id": registry_id})


def learn(value: bytes | None) -> bytes | None:
    """Learns the schema in a value of the schemas topic, and returns its header. A value without one is ignored."""
    from fastavro.schema import SchemaParseException

    try:
        return _add(orjson.loads(value or b"")["schema"])
    except (AttributeError, LookupError, RecursionError, SchemaParseException, TypeError, ValueError):
        return None


def _find(header: bytes) -> Any:
    if header not in _known:
        _add_own("first")
    if header not in _known:
        _add_own("newest")
    return _known.get(header)


@cache
def _add_own(which: AvroSchemas) -> None:
    for topic in MODELLED:
        _add(schema_of(topic, which))


def _add(schema: AvroSchema) -> bytes:
    from fastavro import parse_schema

    _known.setdefault(header := header_of(schema), parse_schema(schema))
    return header
