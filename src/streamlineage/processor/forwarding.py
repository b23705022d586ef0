"""The records of the internal topics: an observation or a signal on its way to a fold, or a report to its dataset."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from streamlineage.kafka.offsets import RecordSource
from streamlineage.records.keys import BY_DATASET, BY_JOB, encode_key
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.dumping import FoldItem
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.events.signals import AnySignal
from streamlineage.rules.storage.entries import pack, unpack

Arrived = Iterable[tuple[bytes, bytes]]
"""The keys and values of records from an internal topic."""
T = TypeVar("T")

_MOST_TOGETHER = 100
"""The most records in a group. It is small because a batch can end only between two groups."""


class _InternalValue(Struct, array_like=True, gc=False):
    source: RecordSource
    together: str | None
    """Records of one key that agree in this may be applied as one group. With None, a record is applied alone."""
    item: Raw
    is_signal: bool = False


_envelope_decoder = Decoder(_InternalValue)
_observation_decoder = Decoder(Observation)
_report_decoder = Decoder(DatasetReport)
_signal_decoder: Decoder[Any] = Decoder(AnySignal)


class RecordGroup(Struct, Generic[T], gc=False):
    """Records of one key that are applied together."""

    key: bytes
    items: list[tuple[T, int]]
    """The decoded items, each with a hash of its content."""
    sources: list[RecordSource]
    values: list[bytes]
    """The records as they came."""


def addressed(item: FoldItem, source: RecordSource) -> tuple[str, bytes, bytes]:
    """Returns the topic, key and value of the internal record that carries an item."""
    if isinstance(item, DatasetReport):
        return BY_DATASET, encode_key(*item.dataset), forward(item, source)
    return BY_JOB, encode_key(*(item.job if isinstance(item, Observation) else item.key())), forward(item, source)


def forward(item: FoldItem, source: RecordSource) -> bytes:
    """Encodes an item, with the input record that it came from, as an internal record's value."""
    if isinstance(item, DatasetReport):
        return pack((source, "", item))
    if not isinstance(item, Observation):
        return pack((source, None, item, True))
    if not (item.hints or item.derived):
        # As state format 1 encoded it, so that an event from before an upgrade is still known for a duplicate.
        return pack((source, item.run_id, astuple(item)[:-2]))
    if item.run_id and item.hints and (item.hints.is_internal or item.hints.is_derived):
        kind = item.hints.is_internal, item.hints.is_derived, item.hints.is_expired
        return pack((source, f"\0{kind}{item.run_id}", item))
    return pack((source, item.run_id, item))


def alone(value: bytes) -> bytes:
    """Returns the same record, marked never to be grouped with another."""
    envelope = unpack(value, _envelope_decoder)
    envelope.together = None
    return pack(envelope)


def by_run(arrived: Arrived) -> Iterator[RecordGroup[Observation] | RecordGroup[AnySignal]]:
    """Groups by-job records by run.

    Order does not matter, so a run's later events move up to its first. A job event is a group of its own, and so is a
    signal.
    """
    return _grouped(arrived, _observation_decoder)


def by_dataset(arrived: Arrived) -> Iterator[RecordGroup[DatasetReport]]:
    """Groups by-dataset records by dataset."""
    return _grouped(arrived, _report_decoder)


def _grouped(arrived: Arrived, decoder: Decoder[T]) -> Iterator[RecordGroup[T]]:
    groups: list[tuple[bytes, list[_InternalValue], list[bytes]]] = []
    growing: dict[tuple[bytes, str | None], tuple[bytes, list[_InternalValue], list[bytes]]] = {}
    for key, value in arrived:
        envelope = unpack(value, _envelope_decoder)
        group = growing.get(identity := (key, envelope.together))
        if group is None or envelope.together is None or len(group[1]) == _MOST_TOGETHER:
            groups.append(group := (key, [], []))
            growing[identity] = group
        group[1].append(envelope)
        group[2].append(value)
    # Each group is decoded only when its turn comes, while it still fits the processor's cache.
    return (
        RecordGroup(
            key,
            [
                ((_signal_decoder if each.is_signal else decoder).decode(each.item), xxh3_64_intdigest(each.item))
                for each in envelopes
            ],
            [each.source for each in envelopes],
            values,
        )
        for key, envelopes, values in groups
    )
