"""The records of the internal topics: an observation or a signal on its way to a fold, or a report to its dataset."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from streamlineage.records.keys import BY_DATASET, BY_JOB, encode_key
from streamlineage.rules.carrying import Item
from streamlineage.rules.entries import pack, unpack
from streamlineage.rules.observation import Observation
from streamlineage.rules.reports import Report
from streamlineage.rules.signals import AnySignal

Source = tuple[str, int, int]
"""An input record's topic, partition and offset."""
Arrived = Iterable[tuple[bytes, bytes]]
"""Keys and values."""
T = TypeVar("T")

_MOST_TOGETHER = 100
"""A batch can end only between two groups."""


class _Envelope(Struct, array_like=True, gc=False):
    source: Source
    together: str | None
    """The records of one key that agree in this may be applied as one. None stands alone."""
    item: Raw
    is_signal: bool = False


_envelope_decoder = Decoder(_Envelope)
_observation_decoder = Decoder(Observation)
_report_decoder = Decoder(Report)
_signal_decoder: Decoder[Any] = Decoder(AnySignal)


class Group(Struct, Generic[T], gc=False):
    """Records of one key that are applied together."""

    key: bytes
    items: list[tuple[T, int]]
    """Each with a hash of all that it says."""
    sources: list[Source]
    values: list[bytes]
    """The records as they came."""


def addressed(item: Item, source: Source) -> tuple[str, bytes, bytes]:
    """The topic, key and value of its record."""
    if isinstance(item, Report):
        return BY_DATASET, encode_key(*item.dataset), forward(item, source)
    return BY_JOB, encode_key(*(item.job if isinstance(item, Observation) else item.key())), forward(item, source)


def forward(item: Item, source: Source) -> bytes:
    if isinstance(item, Report):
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
    """The same record, never to be grouped with another."""
    envelope = unpack(value, _envelope_decoder)
    envelope.together = None
    return pack(envelope)


def by_run(arrived: Arrived) -> Iterator[Group[Observation] | Group[AnySignal]]:
    """Order is free, so a run's later events move up to its first. A job event stands alone, and so does a signal."""
    return _grouped(arrived, _observation_decoder)


def by_dataset(arrived: Arrived) -> Iterator[Group[Report]]:
    return _grouped(arrived, _report_decoder)


def _grouped(arrived: Arrived, decoder: Decoder[T]) -> Iterator[Group[T]]:
    groups: list[tuple[bytes, list[_Envelope], list[bytes]]] = []
    growing: dict[tuple[bytes, str | None], tuple[bytes, list[_Envelope], list[bytes]]] = {}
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
        Group(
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
