"""The records of the internal topics: an observation on its way to its job, or a report to its dataset."""

from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder
from xxhash import xxh3_64_intdigest

from streamlineage.rules.entries import pack, unpack
from streamlineage.rules.observation import Observation
from streamlineage.rules.reports import Report

Source = tuple[str, int, int]
"""An input record's topic, partition and offset."""
Arrived = Iterable[tuple[bytes, bytes]]
"""Keys and values."""
T = TypeVar("T")

_envelope_decoder = Decoder(tuple[Source, str | None, Raw])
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
    return pack((source, item.run_id if isinstance(item, Observation) else "", item))


def by_run(arrived: Arrived) -> Iterator[Group[Observation]]:
    """Order is free, so a run's later events move up to its first. A job event stands alone."""
    return _grouped(arrived, _observation_decoder)


def by_dataset(arrived: Arrived) -> Iterator[Group[Report]]:
    return _grouped(arrived, _report_decoder)


def _grouped(arrived: Arrived, decoder: Decoder[T]) -> Iterator[Group[T]]:
    groups: dict[tuple[bytes, object], list[tuple[Source, Raw]]] = {}
    for key, value in arrived:
        source, run_id, raw = unpack(value, _envelope_decoder)
        groups.setdefault((key, len(groups) if run_id is None else run_id), []).append((source, raw))
    # Each group is decoded only when its turn comes, while it still fits the processor's cache.
    return (
        Group(key, [(decoder.decode(raw), xxh3_64_intdigest(raw)) for _, raw in held], [source for source, _ in held])
        for (key, _), held in groups.items()
    )
