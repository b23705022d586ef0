"""One version of a dataset: when it was first seen. The runs that ended on it later are told."""

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.times import LATEST
from streamlineage.rules.entries import Entries
from streamlineage.rules.signals import AnySignal, FirstSeen, Sighting
from streamlineage.rules.tables import Node, Table, save_entry

_KEY = b"version"
_Writers = Node[tuple[int, str, str, str], None]
"""The time at which a run saw the version, its job and its id."""


class _VersionState(Struct, array_like=True, gc=False):
    first_seen: int = LATEST
    writers: _Writers = field(default_factory=Node)


_decoder = Decoder(_VersionState)
_writers_decoder = Decoder(_Writers)


def sightings_of(dataset: Name, version: str, entries: Entries) -> list[AnySignal]:
    """Those that would make this state again."""
    if (state := entries.load(_KEY, _decoder)) is None:
        return []
    writers = Table(state.writers, b"writers", entries, _writers_decoder).scan()
    ended = [Sighting(dataset, version, time, ((namespace, name), run)) for (time, namespace, name, run), _ in writers]
    return [Sighting(dataset, version, state.first_seen), *ended]


def fold_sighting(sighting: Sighting, entries: Entries) -> list[AnySignal]:
    state = entries.load(_KEY, _decoder) or _VersionState()
    writers = Table(state.writers, b"writers", entries, _writers_decoder, expires=True)
    rows = []
    if sighting.writer:
        job, run_id = sighting.writer
        writers.put(row := (sighting.time, *job, run_id), None)
        rows = [row]
    if sighting.time < state.first_seen:
        state.first_seen, rows = sighting.time, [row for row, _ in writers.scan()]
    save_entry(entries, _KEY, state, [writers], expires=True)
    return [
        FirstSeen((namespace, name), run_id, sighting.dataset, sighting.version, state.first_seen)
        for time, namespace, name, run_id in rows
        if time > state.first_seen
    ]
