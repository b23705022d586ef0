"""MERGE: a dataset's record, from the reports of every job and dataset event that names it."""

import orjson
from msgspec import Struct
from msgspec.msgpack import Decoder
from xxhash import xxh3_64_intdigest

from streamlineage.records import structs
from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output, encode_key
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules import limits
from streamlineage.rules.declarations import Seen, note_seen
from streamlineage.rules.entries import Entries, encode, pack
from streamlineage.rules.governance import column_notes, columns, governance, owners
from streamlineage.rules.reports import Report
from streamlineage.rules.stamps import day_of, time_of
from streamlineage.rules.statements import READER, Heard, Said, Standing, hear

_KEY = b"dataset"
_SCHEMAS_IN_A_DAY = 50


class Dataset(Struct, array_like=True, gc=False):
    heard: Heard = {}
    read_schemas: dict[bytes, int] = {}
    """The schemas that readers gave on the newest day, each with its first stamp on that day."""
    written: int = NEVER
    dropped: int = NEVER
    renamed_from: dict[Name, int] = {}
    renamed_to: tuple[int, Name] | None = None
    seen: Seen = []
    published: int = 0
    """The digest of the record."""
    is_unsettled: bool = False

    def add(self, report: Report) -> bool:
        """False if it only repeats, at another time, what was known."""
        differs = bool(report.renamed_from)
        for voice, stamp, statements in report.said:
            if voice == READER and "schema" in statements:
                self._read_schema(stamp, statements["schema"])
                statements, differs = {name: value for name, value in statements.items() if name != "schema"}, True
            differs |= hear(self.heard, voice, stamp, statements)
        if len(self.heard) > limits.STATEMENTS_PER_DATASET:
            items = sorted((stamp, key) for key, (stamp, _) in self.heard.items() if " " in key)
            for _, key in items[: len(self.heard) - limits.STATEMENTS_PER_DATASET]:
                del self.heard[key]
        self.written = max(self.written, report.written)
        self.dropped = max(self.dropped, report.dropped)
        for name in report.renamed_from:
            self.renamed_from[name] = max(report.written, self.renamed_from.get(name, NEVER))
        if len(self.renamed_from) > limits.FORMER_NAMES:
            newest = sorted((time, name) for name, time in self.renamed_from.items())[-limits.FORMER_NAMES :]
            self.renamed_from = {name: time for time, name in newest}
        if report.renamed_to and (self.renamed_to is None or report.renamed_to > self.renamed_to):
            self.renamed_to = report.renamed_to
        return differs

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

    def _read_schema(self, stamp: int, schema: bytes) -> None:
        """Of the newest day's schemas, the last to appear wins. So a reader need only report once a day."""
        day = max(map(day_of, self.read_schemas.values()), default=day_of(stamp))
        if day_of(stamp) < day:
            return
        schemas = self.read_schemas if day_of(stamp) == day else {}
        schemas[schema] = min(stamp, schemas.get(schema, stamp))
        newest = sorted((first, value) for value, first in schemas.items())[-_SCHEMAS_IN_A_DAY:]
        self.read_schemas = {value: first for first, value in newest}
        self.heard[READER + "schema"] = newest[-1]


_decoder = Decoder(Dataset)


def merge(reports: list[tuple[Report, int]], entries: Entries) -> tuple[list[Output], list[int]]:
    """Takes one dataset's reports, each with its digest.

    Returns its record if that changed, and the times of the dataset events that were no duplicates.
    """
    dataset = entries.load(_KEY, _decoder) or Dataset()
    events, differs = [], not dataset.published
    for report, digest in reports:
        differs |= dataset.add(report)
        if report.event_time is not None and note_seen(dataset.seen, report.event_time, digest):
            events.append(report.event_time)
    has_ended = dataset.dropped != NEVER or dataset.renamed_to
    outputs = _publish(reports[0][0].dataset, dataset) if differs or has_ended or dataset.is_unsettled else []
    entries.save(_KEY, pack(dataset), expires=False)
    return outputs, events


def _publish(name: Name, dataset: Dataset) -> list[Output]:
    state, incarnation = dataset.lifecycle()
    found = Standing(dataset.heard, incarnation)
    dataset.is_unsettled = found.is_unsettled
    record = _record(name, dataset, state, incarnation, found)
    before, dataset.published = dataset.published, xxh3_64_intdigest(encode(record))
    if dataset.published == before:
        return []
    return [Output("datasets", encode_key(*name), record, "updated" if before else "added")]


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
    return structs.Check(name=check["name"], column=check["column"], success=check["success"], event_time=time)
