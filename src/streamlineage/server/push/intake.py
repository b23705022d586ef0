"""Turns pushed bytes into records for the input topic. It does no I/O, and is handed the time."""

import json
from functools import cache
from threading import Lock
from typing import Any

import msgspec

from streamlineage.kafka.sender import PushedEvent
from streamlineage.reading.events import EventReader
from streamlineage.reading.problems import CorrectionError, UnreadableError
from streamlineage.reading.secrets import masked
from streamlineage.reading.senders import sender_of
from streamlineage.records.keys import encode_key
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.events.signals import Signal
from streamlineage.rules.limits import TooLargeError
from streamlineage.server.push.refusals import RefusalKind, RefusedError
from streamlineage.settings import Settings

BATCH_EVENTS = 10_000
_LEAD_MS = 60_000
_MESSAGE_CHARACTERS = 1000
_NO_ARRAY = (
    "a batch is a JSON array: send a single event to /api/v1/lineage, "
    "and give JSON Lines or a Marquez export to `streamlineage publish`"
)


class StandInTimes:
    """Gives rising timestamps to the records of events without an eventTime, for which they stand in."""

    def __init__(self) -> None:
        self._last_ms = 0
        self._lock = Lock()

    def take(self, now_ms: int) -> int:
        with self._lock:
            # Kafka refuses timestamps far ahead of its clock, and they would outrank newer events.
            if self._last_ms >= now_ms + _LEAD_MS:
                raise RefusedError("unavailable", "eventTime: missing, and only 1,000 such events fit in a second")
            self._last_ms = max(now_ms, self._last_ms + 1)
            return self._last_ms


class Intake:
    """Checks a pushed event as a worker would read it. Use each from one thread."""

    def __init__(self, settings: Settings, times: StandInTimes) -> None:
        self._reader = EventReader(settings.names, settings.default_namespace, settings.corrections_off)
        self._times = times

    def one(self, body: bytes, now: int, may_correct: bool = False) -> list[PushedEvent | RefusedError]:
        if body[:100].lstrip().startswith(b"["):
            raise RefusedError("invalid", "an event is one JSON object: send an array to /api/v1/lineage/batch")
        return [self._judged(body, now, may_correct)]

    def batch(self, body: bytes, now: int, may_correct: bool = False) -> list[PushedEvent | RefusedError]:
        return [self._judged(payload, now, may_correct) for payload in _split(body)]

    def _judged(self, payload: bytes, now: int, may_correct: bool) -> PushedEvent | RefusedError:
        if isinstance(judged := self._record_or_refusal(payload, now, may_correct), RefusedError):
            judged.sender = sender_of(payload)
        return judged

    def _record_or_refusal(self, payload: bytes, now: int, may_correct: bool) -> PushedEvent | RefusedError:
        try:
            return self._record(payload, now, may_correct)
        except CorrectionError:
            return RefusedError("forbidden", "to take lineage back or restore a backup, a role needs correct = true")
        except UnreadableError as problem:
            outcome: RefusalKind = "too_large" if problem.reason == "too-large" else "invalid"
            return RefusedError(outcome, masked(str(problem), _MESSAGE_CHARACTERS))
        except TooLargeError as problem:
            return RefusedError("too_large", str(problem))
        except RefusedError as refusal:
            return refusal.with_traceback(None)

    def _record(self, payload: bytes, now: int, may_correct: bool) -> PushedEvent:
        if not payload:
            raise RefusedError("invalid", "the body is empty: send one event as JSON")
        event = self._reader.read(payload, now, [], may_correct)
        if not event:
            # The name rules ignore it. It is kept all the same, for a rebuild under other rules.
            return PushedEvent(payload, None, now // 1000)
        own = event if isinstance(event, Observation) else event[0]
        if isinstance(own, Signal):
            return PushedEvent(payload, encode_key(*own.key()), now // 1000)
        name, time = (own.job, own.time) if isinstance(own, Observation) else (own.dataset, own.event_time)
        return PushedEvent(payload, encode_key(*name), self._times.take(now // 1000) if time == now else now // 1000)


def _split(body: bytes) -> list[bytes]:
    try:
        payloads = [bytes(raw) for raw in msgspec.structs.astuple(_batch_decoder().decode(body)) if raw]
    except msgspec.ValidationError:
        raise RefusedError("invalid", _NO_ARRAY) from None
    except (msgspec.DecodeError, RecursionError):
        payloads = _split_leniently(body)
    if len(payloads) > BATCH_EVENTS:
        raise RefusedError("too_large", f"the batch is past the limit of {BATCH_EVENTS:,} events")
    return payloads


def _split_leniently(body: bytes) -> list[bytes]:
    """Splits a batch that has NaN or a byte-order mark, which a worker forgives in a single event too."""
    try:
        events = json.loads(body.decode("utf-8-sig"))
        if isinstance(events, list):
            return [json.dumps(event).encode() for event in events[: BATCH_EVENTS + 1]]
    except (ValueError, RecursionError) as error:
        raise RefusedError("invalid", f"the body is not a JSON array in UTF-8: {error}") from None
    raise RefusedError("invalid", _NO_ARRAY)


@cache
def _batch_decoder() -> msgspec.json.Decoder[Any]:
    """A decoder of a batch's first items. It skips the rest, so a list of millions is refused and never built."""
    fields = [(f"event{index}", msgspec.Raw, msgspec.Raw()) for index in range(BATCH_EVENTS + 1)]
    return msgspec.json.Decoder(msgspec.defstruct("Batch", fields, array_like=True))
