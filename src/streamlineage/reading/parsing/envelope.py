"""Parses an event's envelope: its identity, and the bytes of each facet that we read.

The fields named here are the allow-list. Every other facet, however large, is stepped over without building
a Python object. Facets stay as bytes so that a malformed one can be skipped alone.
"""

from typing import Annotated, Any, TypeVar

from msgspec import DecodeError, Meta, Raw, Struct, ValidationError, field
from msgspec.json import Decoder

from streamlineage.reading.parsing.json_text import as_strict_json
from streamlineage.reading.problems import UnreadableError, invalid
from streamlineage.records.schema_ids import frame_of
from streamlineage.rules import limits
from streamlineage.rules.limits import TooLargeError

NonEmptyText = Annotated[str, Meta(min_length=1)]
_ABSENT = Raw()
T = TypeVar("T")


class RunFacets(Struct, gc=False, rename="camel"):
    parent: Raw = _ABSENT
    parent_run: Raw = _ABSENT
    airflow: Raw = _ABSENT
    airflow_dag_run: Raw = _ABSENT
    nominal_time: Raw = _ABSENT
    error_message: Raw = _ABSENT
    spark_exception: Raw = field(default=_ABSENT, name="spark.exception")
    external_query: Raw = _ABSENT
    extraction_error: Raw = _ABSENT
    checkpoints: Raw = _ABSENT
    debezium_config: Raw = field(default=_ABSENT, name="debezium_config")
    tags: Raw = _ABSENT
    airflow_state: Raw = _ABSENT


class JobFacets(Struct, gc=False, omit_defaults=True, rename="camel"):
    job_type: Raw = _ABSENT
    source_code_location: Raw = _ABSENT
    lineage: Raw = _ABSENT
    parent: Raw = _ABSENT
    documentation: Raw = _ABSENT
    ownership: Raw = _ABSENT
    tags: Raw = _ABSENT
    capture: Raw = field(default=_ABSENT, name="streamlineage_capture")
    governance: Raw = field(default=_ABSENT, name="streamlineage_governance")
    retired: Raw = field(default=_ABSENT, name="streamlineage_retired")
    retraction: Raw = field(default=_ABSENT, name="streamlineage_retraction")
    denied: Raw = field(default=_ABSENT, name="streamlineage_denied")
    settled: Raw = field(default=_ABSENT, name="streamlineage_settled")
    unlisted: Raw = field(default=_ABSENT, name="streamlineage_unlisted")
    sql: Raw = _ABSENT
    airflow: Raw = _ABSENT
    dbt_node: Raw = field(default=_ABSENT, name="dbt_node")


class DatasetFacets(Struct, gc=False, omit_defaults=True, rename="camel"):
    version: Raw = _ABSENT
    lifecycle_state_change: Raw = _ABSENT
    column_lineage: Raw = _ABSENT
    lineage: Raw = _ABSENT
    schema: Raw = _ABSENT
    symlinks: Raw = _ABSENT
    storage: Raw = _ABSENT
    dataset_type: Raw = _ABSENT
    documentation: Raw = _ABSENT
    ownership: Raw = _ABSENT
    tags: Raw = _ABSENT
    data_quality_assertions: Raw = _ABSENT
    retraction: Raw = field(default=_ABSENT, name="streamlineage_retraction")
    settled: Raw = field(default=_ABSENT, name="streamlineage_settled")
    capture: Raw = field(default=_ABSENT, name="streamlineage_capture")
    governance: Raw = field(default=_ABSENT, name="streamlineage_governance")
    dbt_model: Raw = field(default=_ABSENT, name="dbt_model")
    dbt_exposures: Raw = field(default=_ABSENT, name="dbt_exposures")


class UsageFacets(Struct, gc=False, rename="camel"):
    input_statistics: Raw = _ABSENT
    output_statistics: Raw = _ABSENT
    data_quality_assertions: Raw = _ABSENT


class SentRun(Struct, gc=False, rename="camel"):
    run_id: NonEmptyText | int
    facets: RunFacets | None = None


class SentJob(Struct, gc=False):
    namespace: NonEmptyText
    name: NonEmptyText
    facets: JobFacets | None = None


class SentDataset(Struct, gc=False, rename="camel"):
    namespace: NonEmptyText
    name: NonEmptyText
    facets: DatasetFacets | None = None
    input_facets: UsageFacets | None = None
    output_facets: UsageFacets | None = None


class Envelope(Struct, gc=False, rename="camel"):
    """A run, job or dataset event as it was sent, with its facets still as bytes."""

    event_type: str | None = None
    event_time: str | None = None
    run: SentRun | None = None
    job: SentJob | None = None
    dataset: SentDataset | None = None
    inputs: list[SentDataset] | None = None
    outputs: list[SentDataset] | None = None
    producer: str | None = None
    schema_url: str | None = field(default=None, name="schemaURL")


class EnvelopeWithPattern(Envelope, gc=False):
    """An event one of whose inputs had a Kafka cluster and no name, as a subscription to a pattern of topics does."""


class _LooseRun(Struct, gc=False, rename="camel"):
    run_id: NonEmptyText | int
    facets: Raw = _ABSENT


class _LooseNamed(Struct, gc=False, rename="camel"):
    namespace: NonEmptyText
    name: NonEmptyText
    facets: Raw = _ABSENT
    input_facets: Raw = _ABSENT
    output_facets: Raw = _ABSENT


class _LooseInput(_LooseNamed, gc=False):
    name: str | None = None  # type: ignore[assignment]


class _LooseEnvelope(Struct, gc=False, rename="camel"):
    """Keeps as bytes each part that may have the wrong type without spoiling the event."""

    event_type: str | None = None
    event_time: str | None = None
    run: _LooseRun | None = None
    job: _LooseNamed | None = None
    dataset: _LooseNamed | None = None
    inputs: list[_LooseInput] | None = None
    outputs: list[_LooseNamed] | None = None
    producer: Raw = _ABSENT
    schema_url: Raw = field(default=_ABSENT, name="schemaURL")


class ShortFields(Struct, gc=False, omit_defaults=True):
    """The fields of a short event. As in a full event, what sits in a field that we do not read cannot spoil it."""

    job: Raw = _ABSENT
    namespace: Raw = _ABSENT
    run_id: Raw = _ABSENT
    started_at: Raw = _ABSENT
    finished_at: Raw = _ABSENT
    inputs: Raw = _ABSENT
    outputs: Raw = _ABSENT
    rows_written: Raw = _ABSENT


_envelope_decoder = Decoder(Envelope)
_loose_decoder = Decoder(_LooseEnvelope)
_short_decoder = Decoder(ShortFields)
_PARTS: dict[type, Decoder[Any]] = {
    kind: Decoder(kind | None) for kind in (RunFacets, JobFacets, DatasetFacets, UsageFacets, str)
}


def open_envelope(payload: bytes, skipped: list[str]) -> Envelope | ShortFields:
    """Parses an event, or raises UnreadableError.

    `skipped` gains an item for each set of facets that is not an object.
    """
    try:
        try:
            return _open(payload, skipped)
        except DecodeError:
            pass
        return _open(as_strict_json(payload), skipped)
    except RecursionError:
        raise UnreadableError("too-large", "the JSON is nested deeper than the limit of 500 levels") from None
    except (DecodeError, ValueError) as error:
        # JSON in UTF-16 may begin with one zero byte too, and no registry has given out 16 million ids.
        if (framing := frame_of(payload)).startswith(b"\0\0"):
            raise UnreadableError(
                "not-json",
                f"the record has a Schema Registry's framing (schema id {int.from_bytes(framing)}), and events must "
                "be plain JSON: give the producer a string serializer",
            ) from None
        raise UnreadableError("not-json", f"the record is not JSON in UTF-8: {error}") from None


def check_datasets(side: str, count: int) -> None:
    if count > limits.DATASETS_PER_RUN:
        raise TooLargeError(f"datasets in {side}", count, limits.DATASETS_PER_RUN)


def _open(payload: bytes, skipped: list[str]) -> Envelope | ShortFields:
    try:
        return _envelope_decoder.decode(payload)
    except ValidationError as error:
        problem = str(error)
    try:
        short = _short_decoder.decode(payload)
    except ValidationError:
        raise invalid(f"an event is one JSON object: {problem.partition(' - at ')[0].lower()}") from None
    if bytes(short.job).startswith(b'"'):
        return short
    try:
        return _tightened(_loose_decoder.decode(payload), skipped)
    except ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
    raise invalid(f"{path.strip('`').removeprefix('$.')}: {problem[0].lower()}{problem[1:]}")


def _tightened(loose: _LooseEnvelope, skipped: list[str]) -> Envelope:
    def part(raw: Raw, kind: type[T]) -> T | None:
        try:
            return _PARTS[kind].decode(raw) if raw else None
        except ValidationError:
            if kind is not str:
                skipped.append("facets")
            return None

    def dataset(sent: _LooseNamed) -> SentDataset:
        usage = part(sent.input_facets, UsageFacets), part(sent.output_facets, UsageFacets)
        return SentDataset(sent.namespace, sent.name, part(sent.facets, DatasetFacets), *usage)

    def datasets(side: str, sent: list[_LooseNamed]) -> list[SentDataset]:
        check_datasets(side, len(sent))
        return [dataset(each) for each in sent]

    run, job = loose.run, loose.job
    unnamed = [(place, sent) for place, sent in enumerate(loose.inputs or []) if not sent.name]
    for place, sent in unnamed:
        if not sent.namespace.lower().startswith("kafka:"):
            raise invalid(f"inputs[{place}].name: missing or empty")
    return (EnvelopeWithPattern if unnamed else Envelope)(
        loose.event_type,
        loose.event_time,
        SentRun(run.run_id, part(run.facets, RunFacets)) if run else None,
        SentJob(job.namespace, job.name, part(job.facets, JobFacets)) if job else None,
        dataset(loose.dataset) if loose.dataset else None,
        datasets("inputs", [sent for sent in loose.inputs or [] if sent.name]),
        datasets("outputs", loose.outputs or []),
        part(loose.producer, str),
        part(loose.schema_url, str),
    )
