"""The two steps that every event takes, in a worker and in a replay alike.

READ has no state: an input record becomes an observation, keyed by its job. FOLD applies it to that job's state.
Either may give a dead letter instead. Neither does any I/O but through the function that reads state.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder
from xxhash import xxh3_64_intdigest

from streamlineage.errors import StreamlineageError
from streamlineage.reading.events import EventReader
from streamlineage.reading.problems import Reason, UnreadableError
from streamlineage.reading.secrets import masked
from streamlineage.records import codecs
from streamlineage.records.keys import FORMAT_VERSION, Output, encode_key
from streamlineage.records.times import format_time
from streamlineage.rules import limits
from streamlineage.rules.entries import Entries, encode, pack, unpack
from streamlineage.rules.fold import fold
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.observation import Observation
from streamlineage.settings import Settings

BY_JOB = "by-job"
FAILURES_IN_A_ROW = 10
_PAYLOAD_CHARACTERS = 1000

log = logging.getLogger(__name__)

Source = tuple[str, int, int]
"""An input record's topic, partition and offset."""
_forwarded_decoder = Decoder(tuple[Source, Raw])
_observation_decoder = Decoder(Observation)


class BrokenBuildError(StreamlineageError):
    """Event after event fails for a reason that is ours."""


class Step(Struct, gc=False):
    """All that some records cause. It is applied whole or not at all."""

    records: list[tuple[Output, bytes | None]]
    """Each with its encoded value."""
    writes: dict[bytes, tuple[bytes | None, bool]]


class Forwarded(Struct, gc=False):
    """An observation, as it arrives at the fold."""

    key: bytes
    source: Source
    event: Observation
    digest: int


NOTHING = Step([], {})
ReadState = Callable[[bytes], bytes | None]


def open_forwarded(key: bytes, value: bytes) -> Forwarded:
    source, raw = unpack(value, _forwarded_decoder)
    return Forwarded(key, source, _observation_decoder.decode(raw), xxh3_64_intdigest(raw))


def by_run(arrived: Iterable[Forwarded]) -> Iterable[list[Forwarded]]:
    """Groups what can be folded together. Order is free, so a run's later events move up to its first."""
    groups: dict[object, list[Forwarded]] = {}
    for number, forwarded in enumerate(arrived):
        run_id = forwarded.event.run_id
        groups.setdefault(number if run_id is None else (forwarded.key, run_id), []).append(forwarded)
    return groups.values()


@dataclass(slots=True)
class Tally:
    """What happened since it was last taken."""

    outcomes: Counter[str] = field(default_factory=Counter)
    late: int = 0
    edge_changes: list[str | None] = field(default_factory=list)
    harvest_lags: list[int] = field(default_factory=list)
    dead_letters: list[str] = field(default_factory=list)
    skipped_facets: list[str] = field(default_factory=list)


class Stages:
    def __init__(self, settings: Settings, record_bytes: int = limits.EVENT_BYTES) -> None:
        """`record_bytes` is the size of the largest record that the topics take."""
        self.tally = Tally()
        self._reader = EventReader(settings.names, settings.default_namespace)
        self._kept_micros = settings.kept_micros
        self._record_bytes = record_bytes
        self._encoders = {
            topic: codecs.encoder(topic, settings.value_format)
            for topic in ("edges", "columns", "runs", "dead-letters")
        }
        self._failures: dict[str, set[object]] = {"read": set(), "fold": set()}

    def read(self, payload: bytes | None, record_time: int, source: Source, now: int) -> Step:
        try:
            event = self._reader.read(payload, record_time, self.tally.skipped_facets)
            if event is None:
                self.tally.outcomes["ignored"] += 1
                return NOTHING
            key, value = encode_key(*event.job), pack((source, Raw(encode(event))))
            self._check_size("what is read from the event", len(key) + len(value))
        except Exception as error:
            return self._dead_letter("read", source, error, source, payload or b"", now)
        self._failures["read"].clear()
        return Step([(Output(BY_JOB, key, None), value)], {})

    def fold(self, group: list[Forwarded], read_state: ReadState, now: int) -> Iterator[Step]:
        """Folds a group from `by_run`. Each step must be applied before the next is taken."""
        tally, entries, first = self.tally, Entries(read_state), group[0]
        try:
            folded = fold([(one.event, one.digest) for one in group], entries, now, self._kept_micros)
            step = self._checked(first.key, folded.outputs, entries)
        except Exception as error:
            if len(group) == 1:
                # A run's events are folded side by side, so one bad run counts once towards a streak.
                culprit = (first.key, first.event.run_id or first.source)
                yield self._dead_letter("fold", culprit, error, first.source, first.key, now)
            else:
                # One by one, so that only the event at fault becomes a dead letter.
                for one in group:
                    yield from self.fold([one], read_state, now)
            return
        if duplicates := len(group) - len(folded.accepted):
            tally.outcomes["duplicate"] += duplicates
        if folded.accepted:
            tally.outcomes["accepted"] += len(folded.accepted)
            self._failures["fold"].clear()
            tally.late += folded.late
            tally.harvest_lags += [now - event.time for event in folded.accepted]
            tally.edge_changes += [output.change for output in folded.outputs if output.topic == "edges"]
            yield step

    def _checked(self, key: bytes, outputs: list[Output], entries: Entries) -> Step:
        """A record that Kafka refuses would fail its transaction for ever, so sizes are checked before any is sent."""
        records, limit = [], self._record_bytes
        for output in outputs:
            value = None if output.value is None else self._encoders[output.topic](output.value)
            if value and len(value) + len(output.key) > limit:
                self._check_size(f"a record for the {output.topic} topic", len(value) + len(output.key))
            records.append((output, value))
        for name, (value, _) in entries.writes.items():
            if value and len(value) + len(key) + len(name) > limit:
                self._check_size("an entry of the job's state", len(value) + len(key) + len(name))
        return Step(records, entries.writes)

    def _check_size(self, what: str, size: int) -> None:
        if size > self._record_bytes:
            raise TooLargeError(f"bytes in {what}", size, self._record_bytes)

    def _dead_letter(
        self, stage: str, culprit: object, error: Exception, source: Source, payload: bytes, now: int
    ) -> Step:
        reason, message = self._judge(stage, culprit, error, source)
        self.tally.outcomes["dead_letter"] += 1
        self.tally.dead_letters.append(reason)
        record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "reason": reason,
            "message": masked(message, _PAYLOAD_CHARACTERS),
            "topic": source[0],
            "partition": source[1],
            "offset": source[2],
            "payload": masked(payload[:_PAYLOAD_CHARACTERS].decode(errors="replace"), _PAYLOAD_CHARACTERS),
            "observed_time": format_time(now),
        }
        output = Output("dead-letters", encode_key(*source), record)
        return Step([(output, self._encoders["dead-letters"](record))], {})

    def _judge(self, stage: str, culprit: object, error: Exception, source: Source) -> tuple[Reason, str]:
        if isinstance(error, UnreadableError):
            return error.reason, str(error)
        if isinstance(error, TooLargeError):
            return "too-large", str(error)
        if isinstance(error, StreamlineageError):
            # Damaged or unreadable state is no fault of the event's.
            raise error
        where = "{}[{}] at offset {}".format(*source)
        log.error("unexpected failure on the event from %s", where, exc_info=error)
        self._failures[stage].add(culprit)
        if len(self._failures[stage]) >= FAILURES_IN_A_ROW:
            raise BrokenBuildError(
                f"{FAILURES_IN_A_ROW} events in a row failed unexpectedly, the last from {where}: stopping rather than "
                "making dead letters of them all; roll back the last change, and report the traceback above"
            ) from error
        return "internal-error", f"streamlineage failed on this event with {type(error).__name__}; see the worker's log"
