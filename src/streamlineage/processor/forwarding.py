"""The records of the internal topics: an observation on its way to its job, or a report to its dataset."""

from collections.abc import Iterable
from typing import Generic, TypeVar

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder
from xxhash import xxh3_64_intdigest

from streamlineage.rules.entries import pack, unpack
from streamlineage.rules.observation import Observation
from streamlineage.rules.reports import Report

BY_JOB = "by-job"
BY_DATASET = "by-dataset"

Source = tuple[str, int, int]
"""An input record's topic, partition and offset."""
Arrived = Iterable[tuple[bytes, bytes]]
"""Keys and values."""
T = TypeVar("T")

_envelope_decoder = Decoder(tuple[Source, Raw])
_observation_decoder = Decoder(Observation)
_report_decoder = Decoder(Report)


class Group(Struct, Generic[T], gc=False):
    """Records of one key that are applied together."""

    key: bytes
    items: list[tuple[T, int]]
    """Each with a hash of all that it says."""
    sources: list[Source]

    def singly(self) -> list["Group[T]"]:
        return [Group(self.key, [item], [source]) for item, source in zip(self.items, self.sources, strict=True)]


def forward(item: Observation | Report, source: Source) -> bytes:
    return pack((source, item))


def by_run(arrived: Arrived) -> Iterable[Group[Observation]]:
    """Order is free, so a run's later events move up to its first. A job event stands alone."""
    groups: dict[object, Group[Observation]] = {}
    for key, value in arrived:
        source, raw = unpack(value, _envelope_decoder)
        event = _observation_decoder.decode(raw)
        _join(groups, len(groups) if event.run_id is None else (key, event.run_id), key, event, raw, source)
    return groups.values()


def by_dataset(arrived: Arrived) -> Iterable[Group[Report]]:
    groups: dict[object, Group[Report]] = {}
    for key, value in arrived:
        source, raw = unpack(value, _envelope_decoder)
        _join(groups, key, key, _report_decoder.decode(raw), raw, source)
    return groups.values()


def _join(groups: dict[object, Group[T]], name: object, key: bytes, item: T, raw: Raw, source: Source) -> None:
    digested = (item, xxh3_64_intdigest(raw))
    if (group := groups.get(name)) is None:
        groups[name] = Group(key, [digested], [source])
    else:
        group.items.append(digested)
        group.sources.append(source)
