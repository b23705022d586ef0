"""Writes and checks a backup: a line with the graph's rules, lines of dumped items, and a line that counts them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_128

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.reading.settled import BACKUP_FORMAT, settled_item
from streamlineage.records.decoded import Name
from streamlineage.records.times import format_time
from streamlineage.rules.dumping import ItemGroup

_PRODUCER = "urn:streamlineage:backup"
_SPEC = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/"
_FACET = "streamlineage_settled"
_OWN_JOB = "streamlineage", "backup"
_LINE_BYTES = 512 * 1024
"""A line with several items stays under what any cluster takes."""


class BackupRules(NamedTuple):
    """The settings that decided a backed-up graph, and its generation of name rules."""

    settings: dict[str, Any]
    generation: int


def backup_lines(rules: BackupRules, groups: Iterable[ItemGroup], now: int) -> Iterator[bytes]:
    """Yields the lines of a backup, without line ends."""
    time, checksum, count = format_time(now), xxh3_128(), 0

    def lines() -> Iterator[bytes]:
        yield _line(_OWN_JOB, True, time, rules=rules.settings, generation=rules.generation)
        for group in groups:
            for items in _in_lines(group):
                yield _line(group.subject, group.is_job, time, items=items)

    for line in lines():
        checksum.update(line)
        count += 1
        yield line
    yield _line(_OWN_JOB, True, time, lines=count, checksum=checksum.hexdigest())


def is_backup_line(line: bytes) -> bool:
    """Whether a line is from a backup, even if it is cut short."""
    return b'"producer":"%s"' % _PRODUCER.encode() in line[:100].replace(b" ", b"")


def check_backup(lines: Iterable[bytes], name: str) -> BackupRules:
    """Checks that a backup is whole, and returns its rules. Other events may follow its last line."""
    rest = (line for line in map(bytes.strip, lines) if line)
    first = next(rest, b"")
    if "rules" not in (start := _own_facet(first)):
        raise StreamlineageError(f"{name} is a backup whose first line is missing or cut short: use another copy")
    if start.get("format") != BACKUP_FORMAT:
        raise UnknownFormatError(f"{name} is a backup in a newer format than {BACKUP_FORMAT}: upgrade streamlineage")
    checksum, count = xxh3_128(first), 1
    for line in rest:
        if "checksum" in (end := _own_facet(line)):
            if (end.get("lines"), end["checksum"]) != (count, checksum.hexdigest()):
                raise StreamlineageError(f"{name} is a backup that has been damaged or edited: use another copy")
            return BackupRules(start["rules"], start.get("generation", 1))
        checksum.update(line)
        count += 1
    raise StreamlineageError(f"{name} is a backup that was cut short after {count:,} lines: use another copy")


def _own_facet(line: bytes) -> dict[str, Any]:
    """Returns the facet of a backup's first or last line, and an empty one for any other line."""
    if b'"items"' in line[:2000] or _PRODUCER.encode() not in line:
        return {}
    try:
        return dict(orjson.loads(line)["job"]["facets"][_FACET])
    except (ValueError, LookupError, TypeError):
        return {}


def _in_lines(group: ItemGroup) -> Iterator[list[orjson.Fragment]]:
    items: list[orjson.Fragment] = []
    size = 0
    for item in group.items:
        encoded = orjson.dumps(settled_item(item))
        if items and size + len(encoded) > _LINE_BYTES:
            yield items
            items, size = [], 0
        items.append(orjson.Fragment(encoded))
        size += len(encoded)
    if items:
        yield items


def _line(subject: Name, is_job: bool, time: str, **fields: object) -> bytes:
    kind = "Job" if is_job else "Dataset"
    facet = {"_producer": _PRODUCER, "_schemaURL": f"{_SPEC}{kind}Facet", "format": BACKUP_FORMAT, **fields}
    named = {"namespace": subject[0], "name": subject[1], "facets": {_FACET: facet}}
    return orjson.dumps(
        {"eventTime": time, "producer": _PRODUCER, "schemaURL": f"{_SPEC}{kind}Event", kind.lower(): named}
    )
