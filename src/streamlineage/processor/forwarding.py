"""The records of the internal topics: an observation or a signal on its way to a fold, or a report to its dataset.

The records of a batch are applied in order of event time, and together only where that hides no change. The graph
would be the same in any order, but its history would depend on where the batches were cut.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from streamlineage.kafka.offsets import RecordSource
from streamlineage.records.keys import BY_DATASET, BY_JOB, encode_key
from streamlineage.records.times import NEVER
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.dumping import FoldItem
from streamlineage.rules.events.observation import RUNNING, Observation
from streamlineage.rules.events.signals import AnySignal, RosterMember
from streamlineage.rules.events.triggers import UNKNOWN, Trigger
from streamlineage.rules.storage.entries import encode, pack, unpack

Arrived = Iterable[tuple[bytes, bytes]]
"""The keys and values of records from an internal topic."""
T = TypeVar("T")

_MOST_TOGETHER = 100
"""The most records in a group. It is small because a batch can end only between two groups."""
_NO_TRIGGER = Raw(encode(UNKNOWN))


class _InternalValue(Struct, array_like=True, gc=False):
    source: RecordSource
    together: str | None
    """Records of one key that agree in this may be applied as one group. With None, a record is applied alone."""
    item: Raw
    is_signal: bool = False
    time: int = NEVER
    """That of the event that it came from, if that has one."""
    may_wait: bool = True
    """Whether it may be held back, to be applied with a later record of its group."""
    trigger: Raw = _NO_TRIGGER
    """Of a report. It is decoded only if the report changes something."""


_envelope_decoder = Decoder(_InternalValue)
_observation_decoder = Decoder(Observation)
_report_decoder = Decoder(DatasetReport)
_trigger_decoder = Decoder(Trigger)
_signal_decoder: Decoder[Any] = Decoder(AnySignal)


class RecordGroup(Struct, Generic[T], gc=False):
    """Records of one key that are applied together."""

    key: bytes
    items: list[tuple[T, int]]
    """The decoded items, each with a hash of its content."""
    sources: list[RecordSource]
    values: list[bytes]
    """The records as they came."""
    envelopes: list[_InternalValue]

    def time(self, place: int) -> int:
        """Returns the event time of one record, or with -1 the newest."""
        return self.envelopes[place].time if place >= 0 else max([each.time for each in self.envelopes])

    def trigger(self, place: int) -> Trigger:
        """Returns the trigger of a report."""
        return _trigger_decoder.decode(self.envelopes[place].trigger)


def addressed(
    item: FoldItem, source: RecordSource, time: int = NEVER, trigger: Trigger = UNKNOWN
) -> tuple[str, bytes, bytes]:
    """Returns the topic, key and value of the internal record that carries an item.

    `source` and `time` are those of the input record that it came from.
    """
    if isinstance(item, DatasetReport):
        return BY_DATASET, encode_key(*item.dataset), pack((source, "", item, False, time, True, trigger))
    if not isinstance(item, Observation):
        return BY_JOB, encode_key(*item.key()), pack((source, None, item, True, time))
    together, hints = item.run_id, item.hints
    if together and hints and (hints.is_internal or hints.is_derived):
        together = f"\0{hints.is_internal, hints.is_derived, hints.is_expired}{together}"
    # As state format 1 encoded it, so that an event from before an upgrade is still known for a duplicate.
    encoded = item if hints or item.derived else astuple(item)[:-2]
    value = source, together, encoded, False, max(time, item.time), _may_wait(item)
    return BY_JOB, encode_key(*item.job), pack(value)


def _may_wait(event: Observation) -> bool:
    """Whether an event can change no edge of any job, unless its run is under way. A batch job's START is such."""
    if event.rank >= RUNNING or event.declares or event.derived:
        return False
    return event.hints is None or all(isinstance(signal, RosterMember) for signal in event.hints.signals)


def alone(value: bytes) -> bytes:
    """Returns the same record, marked never to be grouped with another."""
    envelope = unpack(value, _envelope_decoder)
    envelope.together = None
    return pack(envelope)


def time_in(value: bytes) -> int:
    """Returns the event time of an internal record, or NEVER."""
    return unpack(value, _envelope_decoder).time


def by_run(arrived: Arrived) -> Iterator[RecordGroup[Observation] | RecordGroup[AnySignal]]:
    """Groups by-job records, in order of time.

    An event that may wait joins the next record of its job, if that is of the same run. Within a group the events stay
    as they arrived, which tells those that were late. A job event is a group of its own, and so is a signal.
    """
    return _grouped(arrived, _observation_decoder, as_arrived=True)


def by_dataset(arrived: Arrived) -> Iterator[RecordGroup[DatasetReport]]:
    """Groups by-dataset records by dataset, each dataset's in order of time."""
    return _grouped(arrived, _report_decoder, as_arrived=False)


def _grouped(arrived: Arrived, decoder: Decoder[T], as_arrived: bool) -> Iterator[RecordGroup[T]]:
    records = list(arrived)
    envelopes = [unpack(value, _envelope_decoder) for _, value in records]
    times = [envelope.time for envelope in envelopes]
    groups: list[list[int]] = []
    newest: dict[bytes, list[int]] = {}
    for number in sorted(range(len(records)), key=times.__getitem__):
        key, envelope = records[number][0], envelopes[number]
        if (group := newest.get(key)) and envelope.together is not None and len(group) < _MOST_TOGETHER:
            last = envelopes[group[-1]]
            if last.together == envelope.together and (last.may_wait or last.time == envelope.time):
                envelope.may_wait &= last.may_wait
                group.append(number)
                continue
        groups.append(group := [number])
        newest[key] = group
    groups.sort(key=lambda group: times[group[-1]])

    def decoded(group: list[int]) -> RecordGroup[T]:
        if as_arrived:
            group.sort()
        own = [envelopes[number] for number in group]
        reader = _signal_decoder if own[0].is_signal else decoder
        items = [(reader.decode(each.item), xxh3_64_intdigest(each.item)) for each in own]
        values = [records[number][1] for number in group]
        return RecordGroup(records[group[0]][0], items, [each.source for each in own], values, own)

    # Each group is decoded only when its turn comes, while it still fits the processor's cache.
    return map(decoded, groups)
