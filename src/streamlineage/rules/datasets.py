"""MERGE: a dataset's record, from the reports of every job and dataset event that names it."""

import orjson
from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records import structs
from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules import limits
from streamlineage.rules.claim_book import ClaimBook
from streamlineage.rules.declarations import Seen, note_seen
from streamlineage.rules.entries import REMINDER, Entries, pack, unpack
from streamlineage.rules.governance import column_notes, columns, governance, owners
from streamlineage.rules.publishing import republished
from streamlineage.rules.read_schemas import ReadSchemas, SchemaNode
from streamlineage.rules.reports import Report
from streamlineage.rules.stamps import time_of
from streamlineage.rules.statements import (
    OF_RUNS,
    READER,
    WRITER,
    Heard,
    Said,
    Standing,
    hear,
    keep_newest_items,
    of_facets,
    shrunk,
    without_runs_until,
)
from streamlineage.rules.tables import Node
from streamlineage.rules.writings import Writings, renames_after

KEY = b"dataset"
_READ_SCHEMA = READER + "schema"
_LASTING = ("symlinks", "tags")
"""Answers need these of a dropped dataset: its other names, and whether it held personal data."""


class Dataset(Struct, array_like=True, gc=False):
    heard: Heard = {}
    unpaged_schemas: dict[bytes, int] = {}
    """Where the first release kept `read_schemas`, each with its first stamp."""
    written: int = NEVER
    dropped: int = NEVER
    renamed_from: dict[Name, int] = {}
    renamed_to: tuple[int, Name] | None = None
    seen: Seen = []
    published: int = 0
    """The digest of the record, or 0 while there is none."""
    is_unsettled: bool = False
    read_schemas: SchemaNode = field(default_factory=Node)
    mentions: int | None = None
    """How many current edges and column records name it. None if some may have gone uncounted."""
    is_linked: bool = False
    """Whether it was ever given as a symlink."""
    forgotten: int = NEVER
    """The drop that outlasted `run_retention`. What runs say up to then is ignored, but for `_LASTING`."""
    has_claims: bool = False
    is_unnamed: bool = False
    """All that named it was claims that were taken back."""
    erasure: tuple[int, bool] | None = None
    """The newest, as a report gives it."""

    def add(self, report: Report, schemas: ReadSchemas) -> bool:
        """False if it only repeats, at another time, what was known."""
        differs = bool(report.renamed_from) or not (self.published or report.is_aside)
        for voice, stamp, statements in report.said:
            if self.forgotten != NEVER and voice in OF_RUNS and time_of(stamp) <= self.forgotten:
                statements = of_facets(statements, _LASTING)
            if voice == READER and "schema" in statements:
                self._read_schema(stamp, statements["schema"], schemas)
                statements, differs = {name: value for name, value in statements.items() if name != "schema"}, True
            differs |= hear(self.heard, voice, stamp, statements)
        if len(self.heard) > limits.STATEMENTS_PER_DATASET:
            keep_newest_items(self.heard, limits.STATEMENTS_PER_DATASET)
        if report.mentions is not None and self.mentions is not None:
            self.mentions += report.mentions
        elif report.event_time is None:
            self.mentions = None
        self.is_linked |= report.is_linked
        self.written = max(self.written, report.written)
        self.dropped = max(self.dropped, report.dropped)
        if report.renamed_from or report.renamed_to:
            self.renamed_from, self.renamed_to = renames_after(self.renamed_from, self.renamed_to, report)
        self.is_unnamed &= report.is_aside
        if report.erasure:
            self.erasure = max(report.erasure, self.erasure or report.erasure)
        if report.forgotten > self.forgotten:
            self.forgotten, differs = report.forgotten, True
            self.heard = without_runs_until(self.heard, self.forgotten, _LASTING)
        return differs or self.erasure is not None

    def erased(self) -> int:
        """What was said of it up to this time is not shown."""
        return self.erasure[0] if self.erasure and not self.erasure[1] else NEVER

    def writings(self) -> Writings:
        heard = {key: said for key, said in self.heard.items() if key.startswith(WRITER)}
        is_named = not self.is_unnamed and bool(self.published or self.forgotten != NEVER or self.erasure)
        return Writings(heard, self.written, self.dropped, dict(self.renamed_from), self.renamed_to, is_named)

    def go_back_to(self, settled: Writings) -> None:
        self.heard = {key: said for key, said in self.heard.items() if not key.startswith(WRITER)} | settled.heard
        self.written, self.dropped, self.is_unnamed = settled.written, settled.dropped, not settled.is_named
        self.renamed_from, self.renamed_to = dict(settled.renamed_from), settled.renamed_to

    def lifecycle(self) -> tuple[structs.Lifecycle, int | None]:
        """The state, and the time that names this incarnation if it is not the first."""
        renamed = self.renamed_to[0] if self.renamed_to else NEVER
        ended = max(self.dropped, renamed)
        if ended == NEVER:
            return "active", None
        if self.written > ended:
            return "active", ended
        # A DROP IF EXISTS after a rename finds nothing to drop, but that cannot be told from one that does.
        return ("dropped" if self.dropped > renamed else "renamed"), None

    def is_needed(self, found: Standing) -> bool:
        """Whether an answer may depend on its record. Without one, a name that something uses would seem alive."""
        if self.is_unnamed or (self.erased() != NEVER and not found and self.written <= self.erased()):
            return False
        if self.forgotten == NEVER or self.dropped > self.forgotten or self.written > self.dropped:
            return True
        return bool(found or self.mentions != 0 or self.is_linked or self.renamed_from or self.renamed_to)

    def _read_schema(self, stamp: int, schema: bytes, schemas: ReadSchemas) -> None:
        winner = None if self.unpaged_schemas else self.heard.get(_READ_SCHEMA)
        for value, first in self.unpaged_schemas.items():
            winner = schemas.add((first, value), winner)
        self.unpaged_schemas = {}
        self.heard[_READ_SCHEMA] = schemas.add((stamp, schema), winner)


_decoder = Decoder(Dataset)


def merge(reports: list[tuple[Report, int]], entries: Entries) -> tuple[list[Output], list[int]]:
    """Takes one dataset's reports, each with its digest.

    Returns its record if that changed, and the times of the dataset events that were no duplicates.
    """
    dataset = entries.load(KEY, _decoder) or Dataset(mentions=0)
    schemas = ReadSchemas(dataset.read_schemas, entries)
    events, differs = [], False
    has_claims = dataset.has_claims or any(report.claim for report, _ in reports)
    book = ClaimBook(entries, dataset.writings()) if has_claims else None
    for report, digest in reports:
        differs |= _add_with_claims(dataset, report, schemas, book) if book else dataset.add(report, schemas)
        if report.event_time is not None and note_seen(dataset.seen, report.event_time, digest):
            events.append(report.event_time)
    has_ended = dataset.dropped != NEVER or dataset.renamed_to
    outputs = _publish(reports[0][0].dataset, dataset) if differs or has_ended or dataset.is_unsettled else []
    schemas.save_pages()
    dataset.has_claims = bool(book and book.save())
    if dataset.published or has_ended or dataset.is_linked or dataset.mentions != 0 or dataset.erasure:
        entries.save(KEY, pack(dataset), expires=False)
    else:
        # Only column lineage ever named it, and that has gone.
        entries.delete(KEY)
    if has_ended and dataset.lifecycle()[0] == "dropped":
        entries.save(REMINDER, pack(None), expires=True)
    return outputs, events


def _add_with_claims(dataset: Dataset, report: Report, schemas: ReadSchemas, book: ClaimBook) -> bool:
    if report.claim is None:
        book.settled.add(report)
    elif book.is_outdated(report.claim):
        return False
    elif book.replace(report, report.claim):
        dataset.go_back_to(book.settled)
        for standing in book.standing():
            dataset.add(standing, schemas)
        return True
    return dataset.add(report, schemas)


def load_dataset(entries: Entries) -> Dataset | None:
    return entries.load(KEY, _decoder)


def is_dropped(stored: bytes) -> bool:
    return unpack(stored, _decoder).lifecycle()[0] == "dropped"


def forget(name: Name, entries: Entries) -> list[Output]:
    """Forgets what runs said of a dropped dataset, unless lineage is known to name it, or a capture method spoke."""
    dataset = entries.load(KEY, _decoder)
    if dataset and dataset.has_claims:
        dataset.has_claims = ClaimBook(entries, dataset.writings()).save(is_silent=True)
        entries.save(KEY, pack(dataset), expires=False)
    if dataset is None or dataset.lifecycle()[0] != "dropped" or dataset.mentions or dataset.has_claims:
        return []
    if (kept := shrunk(dataset.heard, _LASTING)) is None:
        return []
    ReadSchemas(dataset.read_schemas, entries).clear()
    dataset.heard, dataset.unpaged_schemas, dataset.seen, dataset.forgotten = kept, {}, [], dataset.dropped
    outputs = _publish(name, dataset)
    entries.save(KEY, pack(dataset), expires=False)
    return outputs


def _publish(name: Name, dataset: Dataset) -> list[Output]:
    state, incarnation = dataset.lifecycle()
    heard, erased = dataset.heard, dataset.erased()
    if erased != NEVER:
        heard = {key: said for key, said in heard.items() if time_of(said[0]) > erased}
    found = Standing(heard, incarnation)
    dataset.is_unsettled = found.is_unsettled
    record = _record(name, dataset, state, incarnation, found) if dataset.is_needed(found) else None
    dataset.published, output = republished("datasets", name, dataset.published, record)
    return [output] if output else []


def _record(
    name: Name, dataset: Dataset, state: structs.Lifecycle, incarnation: int | None, found: Standing
) -> structs.Dataset:
    symlinks = {said.item: said.value for said in reversed(found.get("symlinks", []))}
    tags = found.tags()
    return structs.Dataset(
        namespace=name[0],
        name=name[1],
        lifecycle=state,
        incarnation=None if incarnation is None else format_time(incarnation),
        dropped_at=None if dataset.dropped == NEVER else format_time(dataset.dropped),
        aliases=[
            *(_symlink(symlinks[item]) for item in sorted(symlinks)),
            *(_renamed(former, time) for former, time in sorted(dataset.renamed_from.items())),
        ],
        renamed_to=_renamed(dataset.renamed_to[1], dataset.renamed_to[0]) if dataset.renamed_to else None,
        type=found.highest("type"),
        columns=columns(found),
        description=found.highest("description"),
        owners=owners(found),
        tags=[structs.DatasetTag(key=tag["key"], value=tag["value"], column=tag["column"]) for tag in tags],
        **governance(found, tags),
        column_notes=column_notes(found, tags),
        checks=[_check(said) for said in sorted(found.get("checks", []))],
    )


def _symlink(value: bytes) -> structs.Alias:
    link = orjson.loads(value)
    return structs.Alias(namespace=link["namespace"], name=link["name"], type=link["type"], renamed_at=None)


def _renamed(name: Name, time: int) -> structs.Alias:
    return structs.Alias(namespace=name[0], name=name[1], type="RENAME", renamed_at=format_time(time))


def _check(said: Said) -> structs.Check:
    check, time = orjson.loads(said.value), format_time(time_of(said.stamp))
    return structs.Check(
        name=check["name"],
        column=check["column"],
        success=check["success"],
        severity=check.get("severity"),
        event_time=time,
    )
