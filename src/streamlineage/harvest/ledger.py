"""The ledger: what each source has had published, as the records of a compacted topic."""

import zlib
from typing import Any, Literal, NamedTuple

import msgspec
import orjson

from streamlineage.errors import UnknownFormatError
from streamlineage.harvest.findings import EarlierRounds, FoundJob, SqlTransformation
from streamlineage.records.decoded import Name
from streamlineage.records.keys import FORMAT_VERSION, to_json

SubjectKind = Literal["dataset", "job"]


class LedgerKey(NamedTuple):
    method: str
    source: str
    kind: SubjectKind
    namespace: str
    name: str
    """The name as it was sent, since the name rules may change."""


class Receipt(msgspec.Struct, frozen=True):
    """Where Kafka took an event."""

    topic_id: str
    partition: int
    offset: int


class LedgerEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one source last published of one job or dataset."""

    time: int
    """The time of the last event, in microseconds."""
    seen: int
    """When the source was last known to hold it. Kept fresh only while another source holds it too."""
    digest: str | None = None
    receipt: Receipt | None = None
    """None, like the digest, until Kafka has acknowledged the event."""
    gone: bool = False
    shared: bool = False
    """Whether the event was sent as not complete, so as to spare what another source says."""
    lineage: bytes = b""
    """A job's edges and columns, packed: they are declared again if it is later understood only in part."""
    is_unlisted: bool = False
    """Whether the graph has been told that the job left its source's roster."""
    note: bytes = b""
    """One of `Findings.notes`. An entry that has one has nothing else, and stands under `notes_method`."""


Ledger = dict[LedgerKey, LedgerEntry]
LedgerChanges = dict[LedgerKey, LedgerEntry | None]
_Packed = tuple[list[Name], list[tuple[Name, list[tuple[str, Name, str, set[SqlTransformation]]]]]]


def notes_method(method: str) -> str:
    """Returns the method under which notes are kept. No round declares under it, so none withdraws them."""
    return f"{method} notes"


def remembered(ledger: Ledger, method: str, source: str) -> EarlierRounds:
    notes = {key[3:]: entry.note for key, entry in ledger.items() if key[:2] == (notes_method(method), source)}
    return EarlierRounds(notes, not notes and all(key[:2] != (method, source) for key in ledger))


def pack_lineage(job: FoundJob) -> bytes:
    outputs = [
        (name, [(column, *source, steps) for column, inputs in lineage.items() for source, steps in inputs.items()])
        for name, lineage in job.outputs.items()
    ]
    return zlib.compress(msgspec.json.encode((job.inputs, outputs)))


def unpack_lineage(packed: bytes) -> FoundJob:
    if not packed:
        return FoundJob()
    inputs, outputs = msgspec.json.decode(zlib.decompress(packed), type=_Packed)
    job = FoundJob(set(inputs), {name: {} for name, _ in outputs})
    for name, rows in outputs:
        for column, dataset, source, steps in rows:
            job.outputs[name].setdefault(column, {})[dataset, source] = steps
    return job


def encode(key: LedgerKey, entry: LedgerEntry | None) -> tuple[bytes, bytes | None]:
    value = None if entry is None else to_json({"format_version": FORMAT_VERSION, **msgspec.to_builtins(entry)})
    return to_json(tuple(key)), value


def decode(key: bytes, value: dict[str, Any], topic: str) -> tuple[LedgerKey, LedgerEntry]:
    try:
        return msgspec.convert(orjson.loads(key), LedgerKey), msgspec.convert(value, LedgerEntry)
    except (orjson.JSONDecodeError, msgspec.ValidationError) as error:
        raise UnknownFormatError(
            f"{topic} holds a record that no harvest wrote ({error}): write a tombstone for its key, {key[:200]!r}"
        ) from None
