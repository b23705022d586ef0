"""MERGE: builds a dataset's record from the reports of every job and dataset event that names it."""

import orjson
from msgspec import Struct, field
from msgspec.msgpack import Decoder
from xxhash import xxh3_64_intdigest

from streamlineage.records import structs
from streamlineage.records.changes import changes_between
from streamlineage.records.decoded import Name
from streamlineage.records.outputs import Output
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules import limits
from streamlineage.rules.datasets.provisional_writes import ProvisionalWrites
from streamlineage.rules.datasets.read_schemas import ReadSchemas, SchemaPage
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.datasets.write_state import WriteState, renames_after
from streamlineage.rules.events.duplicates import RecentEvents, note_seen
from streamlineage.rules.metadata.governance import column_notes, columns, governance, owners
from streamlineage.rules.metadata.merging import (
    OF_RUNS,
    READER,
    WRITER,
    CurrentMetadata,
    MetadataValue,
    StoredMetadata,
    keep_newest_items,
    merge_metadata,
    of_facets,
    shrunk,
    without_runs_until,
)
from streamlineage.rules.stamps import time_of
from streamlineage.rules.storage.entries import REMINDER, Entries, encode, pack, unpack
from streamlineage.rules.storage.publishing import republished
from streamlineage.rules.storage.tables import Page

KEY = b"dataset"
_READ_SCHEMA = READER + "schema"
_LASTING = ("symlinks", "tags")
"""The facets that a forgotten dataset keeps. Answers need its other names, and whether it held personal data."""


class DatasetState(Struct, array_like=True, gc=False):
    """What is stored of one dataset."""

    stored_metadata: StoredMetadata = {}
    unpaged_schemas: dict[bytes, int] = {}
    """Where the first release kept `read_schemas`, each with its first stamp."""
    written: int = NEVER
    dropped: int = NEVER
    renamed_from: dict[Name, int] = {}
    renamed_to: tuple[int, Name] | None = None
    seen: RecentEvents = []
    published: int = 0
    """The digest of the record, or 0 while there is none."""
    is_unsettled: bool = False
    read_schemas: SchemaPage = field(default_factory=Page)
    references: int | None = None
    """How many current edges and column records name it. None if some may have gone uncounted."""
    is_linked: bool = False
    """Whether it was ever given as a symlink."""
    forgotten: int = NEVER
    """The time of the drop that outlasted `run_retention`.

    What runs report up to then is ignored, but for `_LASTING`.
    """
    has_provisional: bool = False
    is_unnamed: bool = False
    """Whether only provisional writes named it, and all were taken back."""
    erasure: tuple[int, bool] | None = None
    """The newest `DatasetReport.erasure`."""
    tracked: int = 0
    """The digest of the fields of the record that have a history, or 0 if that is not known."""

    def add(self, report: DatasetReport, schemas: ReadSchemas) -> bool:
        """Merges a report in. Returns whether the record may have changed: False for a repeat at another time."""
        differs = bool(report.renamed_from) or not (self.published or report.is_bookkeeping)
        for author, stamp, values in report.metadata:
            if self.forgotten != NEVER and author in OF_RUNS and time_of(stamp) <= self.forgotten:
                values = of_facets(values, _LASTING)
            if author == READER and "schema" in values:
                differs |= self._read_schema(stamp, values["schema"], schemas)
                values = {name: value for name, value in values.items() if name != "schema"}
            differs |= merge_metadata(self.stored_metadata, author, stamp, values)
        if len(self.stored_metadata) > limits.STATEMENTS_PER_DATASET:
            keep_newest_items(self.stored_metadata, limits.STATEMENTS_PER_DATASET)
        if report.references is not None and self.references is not None:
            self.references += report.references
        elif report.event_time is None:
            self.references = None
        self.is_linked |= report.is_linked
        self.written = max(self.written, report.written)
        self.dropped = max(self.dropped, report.dropped)
        if report.renamed_from or report.renamed_to:
            self.renamed_from, self.renamed_to = renames_after(self.renamed_from, self.renamed_to, report)
        self.is_unnamed &= report.is_bookkeeping
        if report.erasure:
            self.erasure = max(report.erasure, self.erasure or report.erasure)
        if report.forgotten > self.forgotten:
            self.forgotten, differs = report.forgotten, True
            self.stored_metadata = without_runs_until(self.stored_metadata, self.forgotten, _LASTING)
        return differs or self.erasure is not None

    def erased(self) -> int:
        """Returns the time of the erasure in force, or NEVER. Metadata up to that time is not shown."""
        return self.erasure[0] if self.erasure and not self.erasure[1] else NEVER

    def write_state(self) -> WriteState:
        """Returns a copy of the part of the state that writing runs change."""
        stored_metadata = {key: stored for key, stored in self.stored_metadata.items() if key.startswith(WRITER)}
        is_named = not self.is_unnamed and bool(self.published or self.forgotten != NEVER or self.erasure)
        return WriteState(
            stored_metadata, self.written, self.dropped, dict(self.renamed_from), self.renamed_to, is_named
        )

    def go_back_to(self, settled: WriteState) -> None:
        """Resets the part of the state that writing runs change, so as to undo provisional writes."""
        self.stored_metadata = {
            key: stored for key, stored in self.stored_metadata.items() if not key.startswith(WRITER)
        } | settled.stored_metadata
        self.written, self.dropped, self.is_unnamed = settled.written, settled.dropped, not settled.is_named
        self.renamed_from, self.renamed_to = dict(settled.renamed_from), settled.renamed_to

    def lifecycle(self) -> tuple[structs.Lifecycle, int | None]:
        """Returns whether it is active, dropped or renamed, and the time of the end before this incarnation, if any."""
        renamed = self.renamed_to[0] if self.renamed_to else NEVER
        ended = max(self.dropped, renamed)
        if ended == NEVER:
            return "active", None
        if self.written > ended:
            return "active", ended
        # A DROP IF EXISTS after a rename finds nothing to drop, but that cannot be told from one that does.
        return ("dropped" if self.dropped > renamed else "renamed"), None

    def is_needed(self, found: CurrentMetadata) -> bool:
        """Whether the dataset must have a record. Without one, a dropped name that something uses would seem alive."""
        if self.is_unnamed or (self.erased() != NEVER and not found and self.written <= self.erased()):
            return False
        if self.forgotten == NEVER or self.dropped > self.forgotten or self.written > self.dropped:
            return True
        return bool(found or self.references != 0 or self.is_linked or self.renamed_from or self.renamed_to)

    def _read_schema(self, stamp: int, schema: bytes, schemas: ReadSchemas) -> bool:
        """Notes a schema that a reader gave. Returns False if the same one wins, with a stamp that is no older."""
        before = self.stored_metadata.get(_READ_SCHEMA)
        winner = None if self.unpaged_schemas else before
        for value, first in self.unpaged_schemas.items():
            winner = schemas.add((first, value), winner)
        self.unpaged_schemas = {}
        after = self.stored_metadata[_READ_SCHEMA] = schemas.add((stamp, schema), winner)
        return before is None or after[1] != before[1] or after[0] < before[0]


_decoder = Decoder(DatasetState)


def merge(reports: list[tuple[DatasetReport, int]], entries: Entries) -> tuple[list[Output], list[int]]:
    """Applies reports, each given with its digest, to one dataset's state.

    Returns the real changes with the record if that changed, and the times of the dataset events that were new.
    """
    dataset = entries.load(KEY, _decoder) or DatasetState(references=0)
    schemas = ReadSchemas(dataset.read_schemas, entries)
    events, update = [], _RecordUpdate(reports[0][0].dataset, dataset, entries)
    has_provisional = dataset.has_provisional or any(report.provisional for report, _ in reports)
    writes = ProvisionalWrites(entries, dataset.write_state()) if has_provisional else None
    for place, (report, digest) in enumerate(reports):
        differs = _add_with_provisional(dataset, report, schemas, writes) if writes else dataset.add(report, schemas)
        if differs or dataset.is_unsettled or dataset.dropped != NEVER or dataset.renamed_to:
            update.look(place)
        if report.event_time is not None and note_seen(dataset.seen, report.event_time, digest):
            events.append(report.event_time)
    has_ended = dataset.dropped != NEVER or dataset.renamed_to
    outputs = update.outputs()
    schemas.save_pages()
    dataset.has_provisional = bool(writes and writes.save())
    if dataset.published or has_ended or dataset.is_linked or dataset.references != 0 or dataset.erasure:
        entries.save(KEY, pack(dataset), expires=False)
    else:
        # Only column lineage ever named it, and that has gone.
        entries.delete(KEY)
    if has_ended and dataset.lifecycle()[0] == "dropped":
        entries.save(REMINDER, pack(None), expires=True)
    return outputs, events


def _add_with_provisional(
    dataset: DatasetState, report: DatasetReport, schemas: ReadSchemas, writes: ProvisionalWrites
) -> bool:
    """Applies a report to a dataset that has provisional writes. Returns whether the record may have changed."""
    if report.provisional is None:
        writes.settled.add(report)
    elif writes.is_outdated(report.provisional):
        return False
    elif writes.replace(report, report.provisional):
        dataset.go_back_to(writes.settled)
        for pending in writes.pending():
            dataset.add(pending, schemas)
        return True
    return dataset.add(report, schemas)


def load_dataset(entries: Entries) -> DatasetState | None:
    return entries.load(KEY, _decoder)


def is_dropped(stored: bytes) -> bool:
    return unpack(stored, _decoder).lifecycle()[0] == "dropped"


def forget(name: Name, entries: Entries) -> list[Output]:
    """Forgets what runs reported of a dropped dataset, and returns its record if that changed.

    It does nothing while lineage is known to name the dataset, or a capture method describes it.
    """
    dataset = entries.load(KEY, _decoder)
    if dataset and dataset.has_provisional:
        dataset.has_provisional = ProvisionalWrites(entries, dataset.write_state()).save(is_silent=True)
        entries.save(KEY, pack(dataset), expires=False)
    if dataset is None or dataset.lifecycle()[0] != "dropped" or dataset.references or dataset.has_provisional:
        return []
    if (kept := shrunk(dataset.stored_metadata, _LASTING)) is None:
        return []
    ReadSchemas(dataset.read_schemas, entries).clear()
    dataset.stored_metadata, dataset.unpaged_schemas, dataset.seen, dataset.forgotten = kept, {}, [], dataset.dropped
    update = _RecordUpdate(name, dataset, entries)
    update.look()
    outputs = update.outputs()
    entries.save(KEY, pack(dataset), expires=False)
    return outputs


class _RecordUpdate(Struct, gc=False):
    """Follows a dataset's record through some reports. Each may give changes, but only the last record is published."""

    name: Name
    dataset: DatasetState
    entries: Entries
    was_published: int | None = None
    """The digest of the record that is out. It is None until the first `look`."""
    record: structs.Dataset | None = None
    output: Output | None = None
    changes: list[Output] = []

    def look(self, place: int = -1) -> None:
        """Builds the record again. Call it after each report that may have changed it, before the state is saved."""
        dataset, before = self.dataset, self.record
        self.record = record = _current_record(self.name, dataset)
        life = record and (record.lifecycle, record.incarnation, record.dropped_at, record.aliases, record.renamed_to)
        tracked = xxh3_64_intdigest(encode(record and (life, record.columns, record.owners)))
        if self.was_published is None:
            self.was_published = dataset.published
            if tracked != dataset.tracked and dataset.published and (stored := load_dataset(self.entries)):
                before = _current_record(self.name, stored)
        if tracked != dataset.tracked:
            self.changes += changes_between(before, record, place)
        dataset.tracked = tracked
        dataset.published, self.output = republished("datasets", self.name, self.was_published, record)

    def outputs(self) -> list[Output]:
        return [*self.changes, self.output] if self.output else self.changes


def _current_record(name: Name, dataset: DatasetState) -> structs.Dataset | None:
    state, incarnation = dataset.lifecycle()
    stored_metadata, erased = dataset.stored_metadata, dataset.erased()
    if erased != NEVER:
        stored_metadata = {key: stored for key, stored in stored_metadata.items() if time_of(stored[0]) > erased}
    found = CurrentMetadata(stored_metadata, incarnation)
    dataset.is_unsettled = found.is_unsettled
    return _record(name, dataset, state, incarnation, found) if dataset.is_needed(found) else None


def _record(
    name: Name, dataset: DatasetState, state: structs.Lifecycle, incarnation: int | None, found: CurrentMetadata
) -> structs.Dataset:
    symlinks = {given.item: given.value for given in reversed(found.get("symlinks", []))}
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
        checks=[_check(given) for given in sorted(found.get("checks", []))],
        expect_every=found.highest("expect_every"),
    )


def _symlink(value: bytes) -> structs.Alias:
    link = orjson.loads(value)
    return structs.Alias(namespace=link["namespace"], name=link["name"], type=link["type"], renamed_at=None)


def _renamed(name: Name, time: int) -> structs.Alias:
    return structs.Alias(namespace=name[0], name=name[1], type="RENAME", renamed_at=format_time(time))


def _check(given: MetadataValue) -> structs.Check:
    check, time = orjson.loads(given.value), format_time(time_of(given.stamp))
    return structs.Check(
        name=check["name"],
        column=check["column"],
        success=check["success"],
        severity=check.get("severity"),
        event_time=time,
    )
