"""Checks a record of an output topic, and works out what the database indexes it by."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec
import orjson
from msgspec import Struct

from streamlineage.elements.decoding import ColumnFields, EdgeFields
from streamlineage.elements.parts import Node
from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.kafka.follow import Received, describe_offset
from streamlineage.records import structs
from streamlineage.records.decoded import Name, Record, name_of
from streamlineage.records.keys import to_json
from streamlineage.records.outcomes import RunProgress
from streamlineage.records.times import micros

_KEY_LENGTHS = {"edges": 6, "columns": 5, "runs": 3, "datasets": 2, "jobs": 2}
_SHAPES = {
    "edges": structs.Edge,
    "columns": structs.ColumnLineage,
    "runs": structs.Run,
    "datasets": structs.Dataset,
    "jobs": structs.Job,
}
_ANY_NODE = Node("job", "", "")


class UseKind(IntEnum):
    """What a run did with a dataset. A WRITE has the time from which its data could be read, the others the start."""

    READ = 0
    WRITE = 1
    ATTEMPT = 2
    """The run names it as an output, and is no evidence of a write."""
    IDLE = 3
    """The run was skipped, or names it as an output and moved nothing."""


class UseFlag(IntEnum):
    """Bits for the rare uses that a trace looks for."""

    STREAMING = 1
    FAILED_CHECK = 2
    RENAME = 4


class IndexedRun(NamedTuple):
    began: int
    ended: int
    observed: int
    progress: int
    state: str
    outcome: str | None
    uses: list[tuple[Name, int, int, int, str | None]]
    """A dataset, the UseKind, the time, the UseFlags and the version."""


class RecordChange(Struct, gc=False):
    """A record that is ready to be written. Without a value it is a tombstone."""

    topic: str
    key: tuple[str, ...]
    value: bytes | None = None
    indexed: Any = None
    """What `indexed_by` gives."""


def change_of(topic: str, key: bytes, record: Record | None) -> RecordChange:
    """From a decoded record. Raises LookupError, TypeError or ValueError if the graph could not use it."""
    parts = orjson.loads(key)
    if type(parts) is not list or len(parts) != _KEY_LENGTHS[topic] or {*map(type, parts)} != {str}:
        raise ValueError(f"its key is not an array of {_KEY_LENGTHS[topic]} strings")
    if topic == "edges" and {parts[0], parts[3]} != {"dataset", "job"}:
        raise ValueError("its key does not join a dataset and a job")
    if record is None:
        return RecordChange(topic, tuple(parts))
    return RecordChange(topic, tuple(parts), to_json(record), indexed_by(topic, record))


def received_change(received: Received) -> RecordChange:
    """From Kafka, where anyone may have written, so the whole record is checked. Raises StreamlineageError."""
    topic, record = received.topic, received.decoded()
    try:
        record = record if record is None else _checked(topic, record)
        change = change_of(topic, received.key, record)
        # Grants are tried on the names in the key and on those in the value, so the two must agree.
        if record is not None and change.key != key_of(topic, record):
            raise ValueError("its key is not that of its value")
    except UnknownFormatError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise foreign_record(received, error) from None
    return change


def foreign_record(received: Received, cause: Exception) -> StreamlineageError:
    return StreamlineageError(
        f"{describe_offset(*received[:3])} is not a record of that topic "
        f"({type(cause).__name__}: {cause}): only the processor may write there"
    )


def key_of(topic: str, record: Record) -> tuple[str, ...]:
    if topic == "edges":
        source, target = record["source"], record["target"]
        return source["type"], source["namespace"], source["name"], target["type"], target["namespace"], target["name"]
    if topic == "columns":
        return *name_of(record["job"]), *name_of(record["dataset"]), record["column"]
    return (*name_of(record["job"]), record["run_id"]) if topic == "runs" else name_of(record)


def indexed_by(topic: str, record: Record) -> Any:
    """Whether an edge is declared; a column's inputs; the names that a dataset is tied to; or an IndexedRun."""
    if topic == "edges":
        # Built as a query would build it, so that a flaw shows now.
        return bool(msgspec.convert(record, EdgeFields).edge(_ANY_NODE, _ANY_NODE).declared)
    if topic == "columns":
        return {((each.namespace, each.name), each.column) for each in msgspec.convert(record, ColumnFields).inputs}
    if topic == "datasets":
        return _tied_names(record)
    return _indexed_run(record) if topic == "runs" else None


def _checked(topic: str, record: dict[str, Any]) -> dict[str, Any]:
    """The struct is quick. The model takes what lacks an optional field, and names what is wrong with the rest."""
    try:
        msgspec.convert(record, _SHAPES[topic])
    except msgspec.ValidationError:
        from pydantic import ValidationError

        from streamlineage.records.models import MODELS

        try:
            return MODELS[topic].model_validate(record).model_dump(mode="json")
        except ValidationError as failure:
            fields = sorted({str(problem["loc"][0]) for problem in failure.errors()})
            raise ValueError(f"missing or malformed: {', '.join(fields)}") from None
    return record


def _tied_names(dataset: Record) -> set[Name] | None:
    """Its symlinks, and its former and later names. None unless it has some, or was dropped."""
    aliases = [*dataset["aliases"], *filter(None, [dataset["renamed_to"]])]
    for time in filter(
        None, [dataset["dropped_at"], dataset["incarnation"], *(each["renamed_at"] for each in aliases)]
    ):
        micros(time)
    return set(map(name_of, aliases)) if aliases or dataset["dropped_at"] else None


def _indexed_run(run: Record) -> IndexedRun:
    began, ended = (
        micros(run["started_at"] or run["timeline"][0]["event_time"]),
        micros(run["timeline"][-1]["event_time"]),
    )
    progress = RunProgress.of(run)
    return IndexedRun(began, ended, progress.time, progress.bits, run["state"], run["outcome"], [*_uses(run, began)])


def _uses(run: Record, began: int) -> Iterator[tuple[Name, int, int, int, str | None]]:
    outcome, streaming = run["outcome"], _STREAMING if run["streaming"] else 0
    kind = _IDLE if outcome == "skipped" else _READ
    for use in run["inputs"]:
        yield (
            name_of(use),
            kind,
            began,
            streaming | (_FAILED_CHECK if use["failed_checks"] else 0),
            use["version"] or None,
        )
    if outcome in ("skipped", "moved_nothing"):
        kind, time = _IDLE, began
    elif evidence := run["evidence_time"]:
        kind, time = _WRITE, began if streaming else micros(evidence)
    else:
        kind, time = _ATTEMPT, began
    for use in run["outputs"]:
        yield name_of(use), kind, time, _RENAME if use["operation"] == "RENAME" else 0, use["version"] or None


# SQLite binds a plain integer several times faster than a member of an enumeration.
_READ, _WRITE, _ATTEMPT, _IDLE = map(int, UseKind)
_STREAMING, _FAILED_CHECK, _RENAME = map(int, UseFlag)
