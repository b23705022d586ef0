"""Tracks when one version of a dataset was first seen, and tells the runs that ended on it later."""

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.times import LATEST
from streamlineage.rules.events.signals import AnySignal, VersionFirstSeen, VersionSeen
from streamlineage.rules.storage.entries import Entries
from streamlineage.rules.storage.tables import Page, PagedTable, save_entry

_KEY = b"version"
_Writers = Page[tuple[int, str, str, str], None]
"""The runs that ended on the version, each as the time at which it did, its job and its id."""


class _VersionState(Struct, array_like=True, gc=False):
    first_seen: int = LATEST
    writers: _Writers = field(default_factory=Page)


_decoder = Decoder(_VersionState)
_writers_decoder = Decoder(_Writers)


def version_signals(dataset: Name, version: str, entries: Entries) -> list[AnySignal]:
    """Returns the signals that would make this version's state again."""
    if (state := entries.load(_KEY, _decoder)) is None:
        return []
    writers = PagedTable(state.writers, b"writers", entries, _writers_decoder).scan()
    ended = [
        VersionSeen(dataset, version, time, ((namespace, name), run)) for (time, namespace, name, run), _ in writers
    ]
    return [VersionSeen(dataset, version, state.first_seen), *ended]


def fold_version(seen: VersionSeen, entries: Entries) -> list[AnySignal]:
    """Notes that a version was seen. Returns a signal for each run that ended on it after it was first seen."""
    state = entries.load(_KEY, _decoder) or _VersionState()
    writers = PagedTable(state.writers, b"writers", entries, _writers_decoder, expires=True)
    rows = []
    if seen.writer:
        job, run_id = seen.writer
        writers.put(row := (seen.time, *job, run_id), None)
        rows = [row]
    if seen.time < state.first_seen:
        state.first_seen, rows = seen.time, [row for row, _ in writers.scan()]
    save_entry(entries, _KEY, state, [writers], expires=True)
    return [
        VersionFirstSeen((namespace, name), run_id, seen.dataset, seen.version, state.first_seen)
        for time, namespace, name, run_id in rows
        if time > state.first_seen
    ]
