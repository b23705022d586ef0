"""Who sent an event that could not be used, as far as its bytes tell."""

from contextlib import suppress
from typing import Any

import msgspec
from pydantic_core import from_json
from typing_extensions import TypedDict

from streamlineage.reading.secrets import masked

_CHARACTERS = 200
_BROKEN_BYTES = 16_384


class Sender(TypedDict):
    key: str | None
    """The name of the key with which it was pushed."""
    producer: str | None
    job: str | None
    """As it was sent."""


class _OriginFields(msgspec.Struct):
    producer: msgspec.Raw = msgspec.Raw(b"null")
    job: msgspec.Raw = msgspec.Raw(b"null")


def sender_of(payload: bytes, key: str | None = None) -> Sender:
    """The payload may be cut short, or be anything at all."""
    try:
        origin = msgspec.json.decode(payload, type=_OriginFields)
        event = {"producer": _start_of(origin.producer), "job": _start_of(origin.job)}
    except (ValueError, msgspec.DecodeError, RecursionError):
        event = found if isinstance(found := _start_of(payload), dict) else {}
    if isinstance(job := event.get("job"), dict):
        job = "/".join(part for part in (job.get("namespace"), job.get("name")) if isinstance(part, str))
    return {"key": _text(key), "producer": _text(event.get("producer")), "job": _text(job)}


def _start_of(json: bytes | msgspec.Raw) -> Any:
    with suppress(ValueError):
        return from_json(bytes(memoryview(json)[:_BROKEN_BYTES]), allow_partial=True)
    return None


def _text(value: object) -> str | None:
    return masked(value, _CHARACTERS) if value and isinstance(value, str) else None
