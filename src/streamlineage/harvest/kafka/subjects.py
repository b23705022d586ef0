"""Fetches the fields of topics from a Schema Registry.

It asks for each topic's subject by name. The list of subjects comes in pages, and may be cut by a login's rights.
"""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from streamlineage.errors import MissingExtraError
from streamlineage.harvest.findings import FoundColumn
from streamlineage.harvest.kafka.fields import UnreadableSchemaError, avro_fields, json_fields
from streamlineage.kafka.registry import NotRegisteredError, Registry

_REQUESTS_AT_ONCE = 4
_MOST_REFERENCES = 200
_NO_SUCH_SUBJECT = (40400, 40401, 40402)
"""The registry's own codes. Any other 404 comes from a wrong address, and must not pass for a missing schema."""


def topic_fields(registry: Registry, topics: Collection[str]) -> dict[str, list[FoundColumn] | str]:
    """Returns the fields of each topic that has a subject, or the reason why they cannot be told."""
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        schemas = dict(zip(topics, pool.map(lambda topic: _latest(registry, f"{topic}-value"), topics), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    found: dict[str, list[FoundColumn] | str] = {}
    for topic, schema in schemas.items():
        try:
            if schema:
                found[topic] = _fields(schema, _references(registry, schema))
        except (UnreadableSchemaError, MissingExtraError, NotRegisteredError) as error:
            found[topic] = f"its schema cannot be read: {error}"
    return found


def _latest(registry: Registry, subject: str) -> Any:
    from confluent_kafka.schema_registry.error import SchemaRegistryError

    def request(client: Any) -> Any:
        try:
            return client.get_latest_version(subject).schema
        except SchemaRegistryError as error:
            if error.http_status_code == 404 and error.error_code in _NO_SUCH_SUBJECT:
                return None
            raise

    return registry.ask(f"read the subject {subject}", request)


def _references(registry: Registry, schema: Any) -> dict[str, str]:
    """Returns the text of each schema that this one needs, by the name that it is referred to."""
    texts: dict[str, str] = {}
    waiting = list(schema.references or ())
    while waiting:
        reference = waiting.pop()
        if reference.name not in texts:
            if len(texts) == _MOST_REFERENCES:
                raise UnreadableSchemaError(f"it refers to more than {_MOST_REFERENCES} others")
            referred = _version(registry, reference.subject, reference.version)
            texts[reference.name] = referred.schema_str
            waiting += referred.references or ()
    return texts


def _version(registry: Registry, subject: str, version: int) -> Any:
    return registry.ask(f"read the subject {subject}", lambda client: client.get_version(subject, version).schema)


def _fields(schema: Any, references: dict[str, str]) -> list[FoundColumn]:
    kind = schema.schema_type or "AVRO"
    if kind == "PROTOBUF":
        try:
            from streamlineage.harvest.kafka.protobuf import protobuf_fields
        except ModuleNotFoundError:
            raise MissingExtraError("a Protobuf schema", "protobuf") from None
        read = protobuf_fields
    elif kind in ("AVRO", "JSON"):
        read = avro_fields if kind == "AVRO" else json_fields
    else:
        raise UnreadableSchemaError("it is neither Avro, JSON Schema nor Protobuf")
    try:
        return read(schema.schema_str, references)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise UnreadableSchemaError(f"it is not a valid {kind} schema") from None
