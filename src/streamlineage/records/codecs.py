"""Record values as bytes: JSON, or Avro's single-object encoding. A reader tells them apart by the first two bytes."""

from collections.abc import Callable
from typing import Any, Literal

import orjson
from msgspec import Struct

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.records import avro
from streamlineage.records.defaults import fill_defaults
from streamlineage.records.keys import FORMAT_VERSION, SCHEMAS, to_json
from streamlineage.records.outcomes import outcome_of
from streamlineage.records.schema_ids import frame_of

ValueFormat = Literal["json", "avro"]
Encoder = Callable[[Struct | dict[str, Any]], bytes]


def encoder(topic: str, value_format: ValueFormat, schemas: avro.AvroSchemas = "newest") -> Encoder:
    """Returns an encoder of a topic's records, or of dictionaries of their shape.

    `topic` is the name after the prefix.
    """
    if value_format == "json":
        return to_json
    if value_format == "avro":
        return avro.encoder(avro.schema_of(topic, schemas))
    raise StreamlineageError(f"there is no value format {value_format!r}: choose json or avro")


def decode(value: bytes, topic: str | None = None) -> dict[str, Any]:
    """Decodes a value in either format to the same JSON-shaped dictionary.

    Given the topic's name after the prefix, it has every field of that topic's model, whichever release wrote it.
    """
    record = avro.decode(value) if value.startswith(avro.MARKER) else _decode_json(value)
    version = record.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UnknownFormatError(
            f"the value has format_version {version!r:.40}, and this release reads {FORMAT_VERSION}: "
            "upgrade streamlineage"
        )
    if topic:
        fill_defaults(topic, record)
    if topic == "runs":
        record["outcome"] = outcome_of(record)
    return record


def _decode_json(value: bytes) -> dict[str, Any]:
    try:
        record = orjson.loads(value)
    except orjson.JSONDecodeError as failure:
        if framing := frame_of(value):
            raise UnknownFormatError(
                f"the value has Schema Registry id {int.from_bytes(framing)}, which was not found in the {SCHEMAS} "
                "topic: check that this principal may read that topic; if it was deleted, restart a worker"
            ) from None
        raise StreamlineageError(
            f"the value is neither JSON nor Avro ({failure.msg}): check what else writes to this topic"
        ) from None
    if not isinstance(record, dict):
        raise StreamlineageError("the value is JSON but not an object: check what else writes to this topic")
    return record
