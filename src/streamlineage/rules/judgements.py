"""Brings a parent's judgement of a job together with the job's runs under that parent, whichever comes first."""

from msgspec import Struct, field
from msgspec.msgpack import Decoder, decode

from streamlineage.rules.entries import Entries, encode
from streamlineage.rules.hints import graver
from streamlineage.rules.signals import Judgement, Ruling
from streamlineage.rules.tables import Node, Table, save_entry

KEY = b"judged "


class _Waiting(Struct, array_like=True, gc=False):
    ruling: Ruling | None = None
    runs: Node[tuple[str], None] = field(default_factory=Node)


_decoder = Decoder(_Waiting)
_runs_decoder = Decoder(Node[tuple[str], None])


def await_judgement(entries: Entries, parent: str, reported_job: str, run_id: str) -> Ruling | None:
    """Returns the ruling, if there is one already."""
    key, waiting, runs = _open(entries, parent, reported_job)
    runs.put((run_id,), None)
    save_entry(entries, key, waiting, [runs], expires=True)
    return waiting.ruling


def note_judgement(entries: Entries, judgement: Judgement) -> list[str]:
    """Returns the runs to which it is news."""
    key, waiting, runs = _open(entries, judgement.parent, judgement.reported_job)
    before, waiting.ruling = waiting.ruling, graver(waiting.ruling, judgement.ruling)
    save_entry(entries, key, waiting, [runs], expires=True)
    return [run_id for (run_id,), _ in runs.scan()] if waiting.ruling != before else []


def judgement_at(key: bytes, entries: Entries) -> tuple[str, str, Ruling | None, list[str]]:
    """The parent, the reported job, the ruling and the waiting runs of the entry with this name."""
    parent, reported_job = decode(key.removeprefix(KEY))
    _, waiting, runs = _open(entries, parent, reported_job)
    return parent, reported_job, waiting.ruling, [run_id for (run_id,), _ in runs.scan()]


def _open(entries: Entries, parent: str, reported_job: str) -> tuple[bytes, _Waiting, Table[tuple[str], None]]:
    key = KEY + encode((parent, reported_job))
    waiting = entries.load(key, _decoder) or _Waiting()
    return key, waiting, Table(waiting.runs, key, entries, _runs_decoder, expires=True)
