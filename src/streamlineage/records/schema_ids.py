"""Confluent's framing of a value: a zero byte, the id of its schema in a Schema Registry, and then JSON or Avro.

An id means something only to one registry. So a reader takes the framing off as a value arrives, by what the workers
wrote to that installation's schemas topic. It needs no access to the registry, and what it stores does not either.
"""

from collections.abc import Iterable
from contextlib import suppress

import orjson

from streamlineage.records import avro

FRAME_BYTES = 5


def frame(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(FRAME_BYTES - 1)


def frame_of(value: bytes) -> bytes:
    """Returns the framing of a value, which is empty if it has none."""
    return value[:FRAME_BYTES] if len(value) > FRAME_BYTES and not value[0] else b""


def is_avro(value: bytes) -> bool:
    # No record's Avro begins with this byte, which would be a negative format_version.
    return not value.startswith(b"{", FRAME_BYTES) if frame_of(value) else value.startswith(avro.MARKER)


class SchemaIds:
    """The Avro schemas that one installation's values name by an id. A topic is given by its name after the prefix."""

    def __init__(self) -> None:
        self._headers: dict[tuple[str, bytes], bytes] = {}
        """The header of the single-object encoding that says the same as a topic's framing."""

    def learn(self, value: bytes | None) -> None:
        """Learns a value of the schemas topic: its schema, and its id if it has one."""
        if header := avro.learn(value):
            record = orjson.loads(value or b"")
            with suppress(AttributeError, KeyError, OverflowError, TypeError):
                self._headers[record["topic"], frame(record["registry_id"])] = header

    def names_another(self, topic: str, schema_id: int, schema: avro.AvroSchema) -> bool:
        return self._headers.get((topic, frame(schema_id))) not in (None, avro.header_of(schema))

    def unframed(self, topic: str, value: bytes) -> bytes:
        """Returns the value as it is written without a registry, or unchanged if its id has not been learnt."""
        if not (framing := frame_of(value)):
            return value
        header = self._headers.get((topic, framing)) if is_avro(value) else b""
        return value if header is None else header + value[FRAME_BYTES:]

    def lacks_any(self, values: Iterable[tuple[str, bytes | None]]) -> bool:
        """Whether the schemas topic must be read before these values, each with its topic, can be."""
        plain = [self.unframed(topic, value) for topic, value in values if value]
        return any(map(frame_of, plain)) or bool(avro.unknown_schemas(plain))
