"""The three stages that an event goes through, in a worker and in a replay alike.

READ has no state: an input record becomes an observation, keyed by its job. FOLD applies it to that job's state, and
reports to the datasets that it names. MERGE applies those reports, and dataset events, to each dataset's state.
Any of them may give a dead letter instead. None does any I/O but through the function that reads state.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import attrgetter

import orjson
from msgspec import Struct
from msgspec.structs import replace

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.offsets import RecordSource
from streamlineage.processor.failures import Failures
from streamlineage.processor.forwarding import Group, InternalRecord, addressed, items_of
from streamlineage.processor.recording import CauseOf, change_records
from streamlineage.processor.tally import Tally
from streamlineage.reading.events import EventReader
from streamlineage.records import codecs
from streamlineage.records.changes import EXPIRY, Changed
from streamlineage.records.decoded import Name
from streamlineage.records.keys import BY_DATASET, BY_JOB, CHANGES, MODELLED
from streamlineage.records.outputs import Output
from streamlineage.records.structs import Cause, DeadLetter
from streamlineage.records.times import NEVER
from streamlineage.rules import limits
from streamlineage.rules.datasets.merge import merge
from streamlineage.rules.datasets.reports import DatasetReport, Reporter
from streamlineage.rules.dumping import FoldItem
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.events.triggers import UNKNOWN, Trigger
from streamlineage.rules.fold import fold, fold_signal
from streamlineage.rules.forgetting import forget_dataset, forget_job
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.metadata.merging import method_of
from streamlineage.rules.storage.entries import Entries
from streamlineage.settings import Settings

ReadState = Callable[[bytes], bytes | None]
Encoded = list[tuple[Output, bytes | None]]

_GROWTH = 8
"""A dataset's record and state are never this many times the size of the report that they come from."""
_WRAPPING_BYTES = 32 * limits.NAME_CHARACTERS
"""An internal record's key, source and trigger are a few names, and never come to this much."""

log = logging.getLogger(__name__)


class StageResult(Struct, gc=False):
    """The records and state writes that a stage gives for some input. It is applied whole or not at all."""

    records: Encoded
    """The records for the output topics, each with its encoded value."""
    writes: dict[bytes, tuple[bytes | None, bool]] = {}
    forwarded: list[InternalRecord] = []


class Stateful(Struct):
    """A stage with state. Each result must be written before the stage is called again."""

    apply: Callable[[Group, ReadState, int], StageResult]
    """Called with one group, as `grouped` makes them."""
    remind: Callable[[bytes, ReadState, int], StageResult]
    """Called for a key whose reminder is due."""


class Stages:
    """Runs READ, FOLD and MERGE, turns their failures into dead letters, and counts what happens in `tally`."""

    def __init__(
        self,
        settings: Settings,
        record_bytes: int = limits.EVENT_BYTES,
        encoders: Mapping[str, codecs.Encoder] | None = None,
        keeps_history: bool = False,
    ) -> None:
        """`record_bytes` is the size of the largest record that the topics take.

        Without `keeps_history`, no record is made for the changes topic.
        """
        self._keeps_history = keeps_history
        self.tally = Tally()
        forget_silent_job = partial(forget_job, keep_edges_for=settings.kept_micros)
        self.stateful = {
            BY_JOB: Stateful(self.fold, partial(self._forget, forget_silent_job)),
            BY_DATASET: Stateful(self.merge, partial(self._forget, forget_dataset)),
        }
        """The stages with state, by the topic that feeds each."""
        self._reader = EventReader(settings.names, settings.default_namespace, settings.corrections_off)
        self._reporter = Reporter()
        self._failures = Failures()
        self._kept_micros = settings.kept_micros
        self._record_bytes = record_bytes
        self._encoders = encoders or {topic: codecs.encoder(topic, settings.value_format) for topic in MODELLED}

    def start_over(self) -> None:
        """Forgets what was reported to datasets. Call it when the work since the last commit may have been lost."""
        self._reporter.forget()

    def read(self, payload: bytes | None, record_time: int, source: RecordSource, now: int) -> StageResult:
        """READ: turns an input record into records for the internal topics."""
        try:
            event = self._reader.read(payload, record_time, self.tally.skipped_facets)
            if event is None:
                self.tally.outcomes["ignored"] += 1
                return StageResult([])
            if isinstance(event, Observation):
                records = [self._forwarded(event, source)]
                if self._is_large(records[0]):
                    self._try_alone(report for _, report in Reporter().reports([event], None))
            else:
                time, trigger = _origin_of(event)
                records = [self._forwarded(report, source, time, trigger) for report in event]
                self._try_alone(
                    [report for report in event if isinstance(report, DatasetReport)] if len(event) > 1 else ()
                )
                # A dataset counts its own events. Nothing after this knows a line of a backup for one event.
                if not (isinstance(event[0], DatasetReport) and event[0].event_time is not None):
                    self.tally.outcomes["accepted"] += 1
        except Exception as error:
            self.tally.outcomes["dead_letter"] += 1
            return StageResult(
                [self._letter(self._failures.dead_letter("read", source, error, source, payload or b"", now))]
            )
        self._failures.in_a_row["read"].clear()
        return StageResult([], {}, records)

    def fold(self, group: Group, read_state: ReadState, now: int) -> StageResult:
        """FOLD: applies a job event, some events of one run, or a signal."""
        first, time = group[0], group[-1].time
        if first.is_signal:
            return self._fold_signal(group, read_state, now)
        if len(group) > 1:
            # The order of arrival tells the events that were late.
            group = sorted(group, key=attrgetter("turn"))
        entries, items = Entries(read_state), items_of(group)
        events = [event for event, _ in items]
        hints = events[0].hints
        is_derived = hints is not None and hints.is_derived
        try:
            folded = fold(items, entries, now, self._kept_micros)
            if folded.blurs_history and self._keeps_history and time > first.time:
                return _one_by_one(group)
            trigger = folded.trigger
            result = self._checked(
                first.key, folded.outputs, entries, lambda _: _cause(trigger, max(time, folded.counts_from), now)
            )
            # A duplicate reports too, so that sending an event again supplies what a dataset once refused.
            if not (hints and (hints.is_internal or hints.is_expired)):
                again = len(folded.applied) < len({digest for _, digest in items})
                for place, report in self._reporter.reports(events, folded.run, again):
                    result.forwarded.append(self._forwarded(report, group[place].source, group[place].time, trigger))
            for item in folded.forwarded:
                result.forwarded.append(self._forwarded(item, group[0].source, time, trigger))
        except Exception as error:
            self._reporter.forget()
            if len(group) > 1:
                return _one_by_one(group)
            self.tally.outcomes["dead_letter"] += not is_derived
            # A run's events come side by side, so one bad run counts once toward the failures in a row.
            culprit = first.key, events[0].run_id or first.source
            return StageResult(
                [self._letter(self._failures.dead_letter(BY_JOB, culprit, error, first.source, first.key, now))]
            )
        if not is_derived:
            self.tally.count(len(group), [event.time for event in folded.accepted], now)
            self.tally.late += folded.late
        if folded.applied:
            self._failures.in_a_row[BY_JOB].clear()
        return result

    def merge(self, group: Group, read_state: ReadState, now: int) -> StageResult:
        """MERGE: applies reports to one dataset."""
        reports = items_of(group)
        try:
            result, accepted_times = self._merged(group[0].key, reports, read_state, _causes(group, now))
        except Exception as error:
            return _one_by_one(group) if len(group) > 1 else self._refused(group, error, read_state, now)
        self._failures.in_a_row[BY_DATASET].clear()
        if events := sum([report.event_time is not None for report, _ in reports]):
            self.tally.count(events, accepted_times, now)
        return result

    def _fold_signal(self, group: Group, read_state: ReadState, now: int) -> StageResult:
        """Applies a signal. It counts no event, since the one that caused it has been counted."""
        entries, [(signal, _)] = Entries(read_state), items_of(group)
        key, source, time = group[0].key, group[0].source, group[0].time
        try:
            folded = fold_signal(signal, entries, now, self._kept_micros)
            result = self._checked(key, folded.outputs, entries, lambda _: _cause(folded.trigger, time, now))
            result.forwarded = [self._forwarded(item, source, time, folded.trigger) for item in folded.forwarded]
        except Exception as error:
            missing = "the event was applied, except for what it shows of other runs and jobs"
            return StageResult(
                [self._letter(self._failures.dead_letter(BY_JOB, key, error, source, key, now, missing))]
            )
        return result

    def _merged(
        self, key: bytes, reports: list[tuple[DatasetReport, int]], read_state: ReadState, cause_of: CauseOf | None
    ) -> tuple[StageResult, list[int]]:
        entries = Entries(read_state)
        outputs, accepted_times = merge(reports, entries)
        return self._checked(key, outputs, entries, cause_of), accepted_times

    def _refused(self, group: Group, error: Exception, read_state: ReadState, now: int) -> StageResult:
        """Makes the dead letter of a report that a dataset cannot take, and applies what it can of the report."""
        [(report, digest)], key, result, missing = items_of(group), group[0].key, StageResult([]), ""
        if report.event_time is not None:
            self.tally.outcomes["dead_letter"] += 1
        else:
            # The rest of the event has taken effect, and is counted. So as little as possible is left out here.
            facets = sorted({name.partition(" ")[0] for _, _, values in report.metadata for name in values})
            try:
                bare = [(replace(report, metadata=[]), digest)]
                result = self._merged(key, bare, read_state, _causes(group, now))[0]
            except Exception:
                facets.append("lifecycle")
            missing = f"the event was applied, except for the {', '.join(facets)} of {'/'.join(report.dataset)}"
        letter = self._failures.dead_letter(BY_DATASET, key, error, group[0].source, key, now, missing)
        result.records.append(self._letter(letter))
        return result

    def _forget(
        self, forget: Callable[[Name, Entries, int], list[Output]], key: bytes, read_state: ReadState, now: int
    ) -> StageResult:
        entries, (namespace, name) = Entries(read_state), orjson.loads(key)
        try:
            outputs = forget((namespace, name), entries, now)
            return self._checked(key, outputs, entries, lambda _: _cause(Trigger(EXPIRY), now, now))
        except StreamlineageError:
            raise
        except Exception:
            log.exception("keeping %s, which could not be forgotten", key.decode())
            return StageResult([])

    def _try_alone(self, reports: Iterable[DatasetReport]) -> None:
        """Raises if a dataset would refuse a report even as its first, while no part of the event has been applied."""
        for report in reports:
            if self._is_large(record := self._forwarded(report, ("", 0, 0))):
                self._merged(record.key, [(report, 0)], lambda _: None, None)

    def _is_large(self, record: InternalRecord) -> bool:
        return len(record.item) * _GROWTH > self._record_bytes

    def _forwarded(
        self, item: FoldItem, source: RecordSource, time: int = NEVER, trigger: Trigger = UNKNOWN
    ) -> InternalRecord:
        """Addresses an item. One too large for the internal topic is refused, even if it need not leave this worker."""
        record, limit = addressed(item, source, time, trigger), self._record_bytes
        if len(record.item) + _WRAPPING_BYTES > limit and (size := len(record.key) + len(record.packed())) > limit:
            raise TooLargeError("bytes in what is read from the event", size, limit)
        return record

    def _checked(self, key: bytes, outputs: list[Output], entries: Entries, cause_of: CauseOf | None) -> StageResult:
        """Encodes the outputs, and raises TooLargeError if one of them or of the state writes is too large.

        A record that Kafka refuses would fail its transaction for ever.
        """
        records, changes, limit = [], [], self._record_bytes
        for output in outputs:
            if type(output) is Changed:
                changes.append(output)
                continue
            value = None if output.value is None else self._encoders[output.topic](output.value)
            if value and (size := len(value) + len(output.key)) > limit:
                raise TooLargeError(f"bytes in a record for the {output.topic} topic", size, limit)
            records.append((output, value))
        for name, (value, _) in entries.writes.items():
            if value and (size := len(value) + len(key) + len(name)) > limit:
                raise TooLargeError("bytes in an entry of the state", size, limit)
        if changes and cause_of and self._keeps_history:
            records += change_records(changes, cause_of, self._encoders[CHANGES], limit)
        return StageResult(records, entries.writes)

    def _letter(self, letter: Output) -> tuple[Output, bytes]:
        assert isinstance(letter.value, DeadLetter)
        self.tally.dead_letters.append(letter.value.reason)
        return letter, self._encoders[letter.topic](letter.value)


def _origin_of(items: list[FoldItem]) -> tuple[int, Trigger]:
    """Returns the time and the trigger of a dataset event's items, or of those in a line of a backup."""
    first = items[0]
    if not isinstance(first, DatasetReport) or first.event_time is None:
        return NEVER, Trigger("restore")
    if first.erasure:
        return first.event_time, Trigger("correction")
    return first.event_time, Trigger("declaration", method=method_of(first.metadata[-1][0]) if first.metadata else None)


def _cause(trigger: Trigger, time: int, now: int) -> Cause:
    return trigger.cause(now if time == NEVER else time, now)


def _causes(reports: Group, now: int) -> CauseOf:
    return lambda place: _cause(reports[place].trigger or UNKNOWN, reports[place].time, now)


def _one_by_one(group: Group) -> StageResult:
    """Sends the records round again singly, so that each has its own changes, or only one becomes a dead letter."""
    return StageResult([], {}, [replace(record, together=None) for record in group])
