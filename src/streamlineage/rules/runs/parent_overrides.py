"""Matches a `ParentOverride` with the job's runs under that parent, whichever of them arrives first."""

from msgspec import Struct, field
from msgspec.msgpack import Decoder, decode

from streamlineage.rules.events.hints import worse_override
from streamlineage.rules.events.signals import OutcomeOverride, ParentOverride
from streamlineage.rules.storage.entries import Entries, encode
from streamlineage.rules.storage.tables import Page, PagedTable, save_entry

KEY = b"judged "


class _Waiting(Struct, array_like=True, gc=False):
    override: OutcomeOverride | None = None
    runs: Page[tuple[str], None] = field(default_factory=Page)


_decoder = Decoder(_Waiting)
_runs_decoder = Decoder(Page[tuple[str], None])


def await_override(entries: Entries, parent: str, reported_job: str, run_id: str) -> OutcomeOverride | None:
    """Registers a run for its parent's override. Returns the override if it has arrived already."""
    key, waiting, runs = _open(entries, parent, reported_job)
    runs.put((run_id,), None)
    save_entry(entries, key, waiting, [runs], expires=True)
    return waiting.override


def note_override(entries: Entries, signal: ParentOverride) -> list[str]:
    """Stores a parent's override. Returns the ids of the runs to which it must now be applied."""
    key, waiting, runs = _open(entries, signal.parent, signal.reported_job)
    before, waiting.override = waiting.override, worse_override(waiting.override, signal.override)
    save_entry(entries, key, waiting, [runs], expires=True)
    return [run_id for (run_id,), _ in runs.scan()] if waiting.override != before else []


def override_at(key: bytes, entries: Entries) -> tuple[str, str, OutcomeOverride | None, list[str]]:
    """Returns the parent, the reported job, the override and the waiting runs that the entry with this name holds."""
    parent, reported_job = decode(key.removeprefix(KEY))
    _, waiting, runs = _open(entries, parent, reported_job)
    return parent, reported_job, waiting.override, [run_id for (run_id,), _ in runs.scan()]


def _open(entries: Entries, parent: str, reported_job: str) -> tuple[bytes, _Waiting, PagedTable[tuple[str], None]]:
    key = KEY + encode((parent, reported_job))
    waiting = entries.load(key, _decoder) or _Waiting()
    return key, waiting, PagedTable(waiting.runs, key, entries, _runs_decoder, expires=True)
