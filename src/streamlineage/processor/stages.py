"""The steps that an event takes, in a worker and in a replay alike.

READ has no state: an input record becomes an observation, keyed by its job. FOLD applies it to that job's state, and
reports to the datasets that it names. MERGE applies those reports, and dataset events, to each dataset's state.
Any of them may give a dead letter instead. None does any I/O but through the function that reads state.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from streamlineage.processor.failures import Failures
from streamlineage.processor.forwarding import Arrived, Group, Source, by_dataset, by_run, forward
from streamlineage.reading.events import EventReader
from streamlineage.records import codecs
from streamlineage.records.keys import BY_DATASET, BY_JOB, GRAPH, Output, encode_key
from streamlineage.records.structs import DeadLetter
from streamlineage.rules import limits
from streamlineage.rules.datasets import merge
from streamlineage.rules.entries import Entries
from streamlineage.rules.fold import fold
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.observation import Observation
from streamlineage.rules.reports import Report, Reporter
from streamlineage.settings import Settings

ReadState = Callable[[bytes], bytes | None]
Encoded = list[tuple[Output, bytes | None]]


class Step(Struct, gc=False):
    """All that some records cause. It is applied whole or not at all."""

    records: Encoded
    """Each with its encoded value."""
    writes: dict[bytes, tuple[bytes | None, bool]] = {}


class Stateful(Struct):
    """A stage with state. Each step that `apply` gives must be carried out before the next is taken."""

    group: Callable[[Arrived], Iterable[Group[Any]]]
    apply: Callable[[Group[Any], ReadState, int], Iterator[Step]]


@dataclass(slots=True)
class Tally:
    """What happened since it was last taken."""

    outcomes: Counter[str] = field(default_factory=Counter)
    late: int = 0
    edge_changes: list[str | None] = field(default_factory=list)
    harvest_lags: list[int] = field(default_factory=list)
    dead_letters: list[str] = field(default_factory=list)
    skipped_facets: list[str] = field(default_factory=list)

    def count(self, events: int, accepted_times: list[int], now: int) -> None:
        if accepted_times:
            self.outcomes["accepted"] += len(accepted_times)
            self.harvest_lags += [now - time for time in accepted_times]
        if events > len(accepted_times):
            self.outcomes["duplicate"] += events - len(accepted_times)


class Stages:
    def __init__(self, settings: Settings, record_bytes: int = limits.EVENT_BYTES) -> None:
        """`record_bytes` is the size of the largest record that the topics take."""
        self.tally = Tally()
        self.stateful = {BY_JOB: Stateful(by_run, self.fold), BY_DATASET: Stateful(by_dataset, self.merge)}
        """By the topic that feeds each."""
        self._reader = EventReader(settings.names, settings.default_namespace)
        self._reporter = Reporter()
        self._failures = Failures()
        self._kept_micros = settings.kept_micros
        self._record_bytes = record_bytes
        self._encoders = {topic: codecs.encoder(topic, settings.value_format) for topic in (*GRAPH, "dead-letters")}

    def start_over(self) -> None:
        """Forgets what was done since the last commit, which may have been aborted."""
        self.tally = Tally()
        self._reporter.forget()

    def read(self, payload: bytes | None, record_time: int, source: Source, now: int) -> Step:
        try:
            event = self._reader.read(payload, record_time, self.tally.skipped_facets)
            if event is None:
                self.tally.outcomes["ignored"] += 1
                return Step([])
            if isinstance(event, Observation):
                records: Encoded = [self._forwarded(BY_JOB, encode_key(*event.job), event, source)]
            else:
                records = self._reported(event, source)
        except Exception as error:
            self.tally.outcomes["dead_letter"] += 1
            return self._sent(self._failures.dead_letter("read", source, error, source, payload or b"", now))
        self._failures.in_a_row["read"].clear()
        return Step(records)

    def fold(self, group: Group[Observation], read_state: ReadState, now: int) -> Iterator[Step]:
        entries = Entries(read_state)
        try:
            folded = fold(group.items, entries, now, self._kept_micros)
            if folded.applied:
                step = self._checked(group.key, folded.outputs, entries)
                reports = self._reporter.reports(folded.applied, folded.run)
                step.records += self._reported(reports.values(), group.sources[0])
        except Exception as error:
            self._reporter.forget()
            yield from self._failed(BY_JOB, error, group, read_state, now)
            return
        tally = self.tally
        tally.count(len(group.items), [event.time for event in folded.accepted], now)
        if folded.applied:
            self._failures.in_a_row[BY_JOB].clear()
            tally.late += folded.late
            tally.edge_changes += [output.change for output in folded.outputs if output.topic == "edges"]
            yield step

    def merge(self, group: Group[Report], read_state: ReadState, now: int) -> Iterator[Step]:
        entries = Entries(read_state)
        try:
            outputs, accepted_times = merge(group.items, entries)
            step = self._checked(group.key, outputs, entries)
        except Exception as error:
            yield from self._failed(BY_DATASET, error, group, read_state, now)
            return
        self._failures.in_a_row[BY_DATASET].clear()
        if events := sum(report.event_time is not None for report, _ in group.items):
            self.tally.count(events, accepted_times, now)
        yield step

    def _failed(self, topic: str, error: Exception, group: Group[Any], read: ReadState, now: int) -> Iterator[Step]:
        if len(group.items) > 1:
            # One by one, so that only the event at fault becomes a dead letter.
            for single in group.singly():
                yield from self.stateful[topic].apply(single, read, now)
            return
        item, source = group.items[0][0], group.sources[0]
        # The event behind a job's report was counted when it was folded.
        self.tally.outcomes["dead_letter"] += isinstance(item, Observation) or item.event_time is not None
        # A run's events, and a dataset's reports, come side by side. One bad run or dataset counts once to a streak.
        culprit = (group.key, item.run_id or source) if isinstance(item, Observation) else group.key
        yield self._sent(self._failures.dead_letter(topic, culprit, error, source, group.key, now))

    def _reported(self, reports: Iterable[Report], source: Source) -> Encoded:
        return [self._forwarded(BY_DATASET, encode_key(*report.dataset), report, source) for report in reports]

    def _forwarded(self, topic: str, key: bytes, item: Observation | Report, source: Source) -> tuple[Output, bytes]:
        value = forward(item, source)
        if len(key) + len(value) > self._record_bytes:
            raise TooLargeError("bytes in what is read from the event", len(key) + len(value), self._record_bytes)
        return Output(topic, key, None), value

    def _checked(self, key: bytes, outputs: list[Output], entries: Entries) -> Step:
        """A record that Kafka refuses would fail its transaction for ever, so sizes are checked before any is sent."""
        records, limit = [], self._record_bytes
        for output in outputs:
            value = None if output.value is None else self._encoders[output.topic](output.value)
            if value and (size := len(value) + len(output.key)) > limit:
                raise TooLargeError(f"bytes in a record for the {output.topic} topic", size, limit)
            records.append((output, value))
        for name, (value, _) in entries.writes.items():
            if value and (size := len(value) + len(key) + len(name)) > limit:
                raise TooLargeError("bytes in an entry of the state", size, limit)
        return Step(records, entries.writes)

    def _sent(self, letter: Output) -> Step:
        assert isinstance(letter.value, DeadLetter)
        self.tally.dead_letters.append(letter.value.reason)
        return Step([(letter, self._encoders[letter.topic](letter.value))])
