"""Checks a record of an output topic, and works out what the database indexes it by."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec
import orjson
from msgspec import Struct
from msgspec.json import Decoder

from streamlineage.elements.decoding import ColumnFields, EdgeFields, SchemaFields, details_of
from streamlineage.elements.qualities import ReportedTransformation
from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.kafka.follow import Received, describe_offset
from streamlineage.readmodel.changes import IndexedChange
from streamlineage.records import structs
from streamlineage.records.changes import Aspect
from streamlineage.records.decoded import Record, name_of
from streamlineage.records.keys import CHANGES, FORMAT_VERSION, to_json
from streamlineage.records.outcomes import RunProgress
from streamlineage.records.times import micros
from streamlineage.rules.events.columns import WHOLE_DATASET

NodeKey = tuple[str, ...]
"""A node's type, namespace and name."""


class UseKind(IntEnum):
    """What a run did with a dataset. A WRITE has the time from which its data could be read, the others the start."""

    READ = 0
    WRITE = 1
    ATTEMPT = 2
    """The run names it as an output, and is no evidence of a write."""
    IDLE = 3
    """The run was skipped, or names it as an output and moved nothing."""


class UseFlag(IntEnum):
    """Bits for the rare uses that `trace`, `late` and `impact` look for."""

    STREAMING = 1
    FAILED_CHECK = 2
    RENAME = 4
    FAILED = 8
    """An output of a run that failed."""
    FAILED_RUN = 16
    """An input of a run that failed."""


# SQLite binds a plain integer several times faster than a member of an enumeration, a bool or None.
_READ, _WRITE, _ATTEMPT, _IDLE = map(int, UseKind)
_STREAMING, _FAILED_CHECK, _RENAME, _FAILED, _FAILED_RUN = map(int, UseFlag)


class IndexedRun(NamedTuple):
    began: int
    ended: int
    observed: int
    progress: int
    state: str
    outcome: str | None
    uses: list[tuple[NodeKey, int, int, int, str]]
    """A dataset, the UseKind, the time, the UseFlags, and the version or an empty text."""
    written: list[NodeKey]
    written_at: int
    """Its evidence time, if it has written anything."""
    is_stream: int


class RecordChange(Struct, gc=False):
    """A record that is ready to be written. Without a value it is a tombstone."""

    topic: str
    key: tuple[str, ...]
    value: bytes | None = None
    indexed: Any = None
    """What `indexed_by` gives."""
    offset: int = 0
    """Needed only on the changes topic, where every record of a key counts."""


def change_of(topic: str, key: bytes, record: Record | None, offset: int = 0) -> RecordChange:
    """The change for a decoded record. Raises LookupError, TypeError or ValueError if the graph could not use it."""
    parts, length = orjson.loads(key), _TOPICS[topic].key_length
    if type(parts) is not list or len(parts) != length or {*map(type, parts)} != {str}:
        raise ValueError(f"its key is not an array of {length} strings")
    if topic == "edges" and {parts[0], parts[3]} != {"dataset", "job"}:
        raise ValueError("its key does not join a dataset and a job")
    if record is None:
        return RecordChange(topic, tuple(parts))
    return RecordChange(topic, tuple(parts), value := to_json(record), indexed_by(topic, value), offset)


def received_change(received: Received) -> RecordChange:
    """The change for a record from Kafka. Anyone may have written it, so it is checked: raises StreamlineageError."""
    if change := _as_this_release_writes(received):
        return change
    topic, record = received.topic, received.decoded()
    try:
        record = record if record is None else _checked(topic, record)
        change = change_of(topic, received.key, record, received.offset)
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
    """The parts of a decoded record's key."""
    if topic == "edges":
        source, target = record["source"], record["target"]
        return source["type"], source["namespace"], source["name"], target["type"], target["namespace"], target["name"]
    if topic == CHANGES:
        return Aspect.of(record).parts()
    if topic == "columns":
        return *name_of(record["job"]), *name_of(record["dataset"]), record["column"]
    return (*name_of(record["job"]), record["run_id"]) if topic == "runs" else name_of(record)


def indexed_by(topic: str, value: bytes) -> Any:
    """What a record's JSON is indexed by, as the `_index_*` functions say. Raises LookupError or ValueError."""
    shape = _TOPICS[topic]
    try:
        return shape.indexed(shape.indexed_fields.decode(value))
    except msgspec.DecodeError as failure:
        raise ValueError(str(failure)) from None


def _as_this_release_writes(received: Received) -> RecordChange | None:
    """The change for JSON with exactly this release's fields, as nearly all is. That takes no dictionary."""
    shape, given = _TOPICS[received.topic], received.value or b""
    try:
        record = shape.whole.decode(given)
        key, value, indexed = shape.key(record), to_json(record), shape.indexed(record)
    except (msgspec.DecodeError, LookupError, ValueError, RecursionError):
        return None
    if record.format_version != FORMAT_VERSION or len(value) != len(given) or to_json(key) != received.key:
        return None
    if received.topic == "edges" and key[0] == key[3]:
        return None
    # The first Avro schemas have no outcome, nor has a record that was copied from them.
    if received.topic == "runs" and not record.outcome and record.state in ("COMPLETE", "ABORT", "FAIL"):
        return None
    return RecordChange(received.topic, key, value, indexed, received.offset)


def _checked(topic: str, record: dict[str, Any]) -> dict[str, Any]:
    """Checks with the struct, which is quick, and else with the model, which has defaults and names what is wrong."""
    try:
        msgspec.convert(record, _TOPICS[topic].whole.type)
    except msgspec.ValidationError:
        from pydantic import ValidationError

        from streamlineage.records.models import MODELS

        try:
            return MODELS[topic].model_validate(record).model_dump(mode="json")
        except ValidationError as failure:
            fields = sorted({str(problem["loc"][0]) for problem in failure.errors()})
            raise ValueError(f"missing or malformed: {', '.join(fields)}") from None
    return record


def _index_edge(edge: EdgeFields) -> tuple[int, bytes]:
    """Returns 1 if an edge is declared, and its details as JSON."""
    return 1 if edge.declared else 0, to_json(details_of(edge))


def _index_column(lineage: ColumnFields) -> list[tuple[NodeKey, str, tuple[ReportedTransformation, ...]]]:
    """Returns the dataset, column and transformations of each input of a column record."""
    return [
        (
            ("dataset", each.namespace, each.name),
            each.column,
            tuple([(step.type, step.subtype, step.masking) for step in each.transformations]),
        )
        for each in lineage.inputs
    ]


class _DatasetFields(SchemaFields, kw_only=True, gc=False):
    aliases: list[structs.Alias]
    renamed_to: structs.Alias | None
    dropped_at: str | None
    incarnation: str | None


class IndexedDataset(NamedTuple):
    other_names: set[NodeKey] | None
    """Its symlinks, and former and later names. None if it has none and was never dropped."""
    has_end: int
    """1 if it tells of a rename or a DROP."""
    schema: str
    """The names of its columns as JSON, each once. Empty if it has none."""


def _index_dataset(dataset: _DatasetFields) -> IndexedDataset:
    aliases = [*dataset.aliases, dataset.renamed_to] if dataset.renamed_to else dataset.aliases
    for time in filter(None, [dataset.dropped_at, dataset.incarnation, *[each.renamed_at for each in aliases]]):
        micros(time)
    names: set[NodeKey] = {("dataset", each.namespace, each.name) for each in aliases}
    has_end = dataset.dropped_at or dataset.renamed_to or any(each.renamed_at for each in aliases)
    columns = {column.name for column in dataset.columns or ()} - {WHOLE_DATASET}
    schema = to_json(sorted(columns)).decode() if columns else ""
    return IndexedDataset(names if names or has_end else None, 1 if has_end else 0, schema)


def _index_run(run: structs.Run) -> IndexedRun:
    last, outcome, streaming = run.timeline[-1].event_time, run.outcome, _STREAMING if run.streaming else 0
    began, ended = micros(run.started_at or run.timeline[0].event_time), micros(last)
    kind = _IDLE if outcome == "skipped" else _READ
    of_run = streaming | _FAILED_RUN if outcome == "failed" else streaming
    uses: list[tuple[NodeKey, int, int, int, str]] = []
    for use in run.inputs:
        flags = of_run | _FAILED_CHECK if use.failed_checks else of_run
        uses.append((("dataset", use.namespace, use.name), kind, began, flags, use.version or ""))
    if outcome in ("skipped", "moved_nothing"):
        kind, time = _IDLE, began
    elif evidence := run.evidence_time:
        kind, time = _WRITE, began if streaming else ended if evidence == last else micros(evidence)
    else:
        kind, time = _ATTEMPT, began
    for use in run.outputs:
        flags = (_RENAME if use.operation == "RENAME" else 0) | (_FAILED if outcome == "failed" else 0)
        uses.append((("dataset", use.namespace, use.name), kind, time, flags, use.version or ""))
    progress = RunProgress.of(run)
    written = [use[0] for use in uses[len(run.inputs) :]] if kind == _WRITE else []
    time = micros(run.evidence_time) if streaming and run.evidence_time else time
    return IndexedRun(began, ended, progress.time, progress.bits, run.state, outcome, uses, written, time, streaming)


def _edge_key(edge: structs.Edge) -> tuple[str, ...]:
    source, target = edge.source, edge.target
    return source.type, source.namespace, source.name, target.type, target.namespace, target.name


def _column_key(lineage: structs.ColumnLineage) -> tuple[str, ...]:
    job, dataset = lineage.job, lineage.dataset
    return job.namespace, job.name, dataset.namespace, dataset.name, lineage.column


def _run_key(run: structs.Run) -> tuple[str, ...]:
    return run.job.namespace, run.job.name, run.run_id


def _name_key(record: structs.Dataset | structs.Job) -> tuple[str, ...]:
    return record.namespace, record.name


def _change_key(change: structs.GraphChange) -> tuple[str, ...]:
    return Aspect.of_struct(change).parts()


class _TopicShape(NamedTuple):
    whole: Decoder[Any]
    key_length: int
    key: Callable[[Any], tuple[str, ...]]
    indexed_fields: Decoder[Any]
    """It takes no more than `indexed` needs, since a program may give `Graph.apply` only what a graph uses."""
    indexed: Callable[[Any], Any]


_TOPICS = {
    "edges": _TopicShape(Decoder(structs.Edge), 6, _edge_key, Decoder(EdgeFields), _index_edge),
    "columns": _TopicShape(Decoder(structs.ColumnLineage), 5, _column_key, Decoder(ColumnFields), _index_column),
    "runs": _TopicShape(Decoder(structs.Run), 3, _run_key, Decoder(structs.Run), _index_run),
    "datasets": _TopicShape(Decoder(structs.Dataset), 2, _name_key, Decoder(_DatasetFields), _index_dataset),
    "jobs": _TopicShape(Decoder(structs.Job), 2, _name_key, Decoder(msgspec.Raw), lambda _: None),
    CHANGES: _TopicShape(Decoder(structs.GraphChange), 6, _change_key, Decoder(structs.GraphChange), IndexedChange.of),
}
