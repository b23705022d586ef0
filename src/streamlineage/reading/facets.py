"""The fields that we take from each facet. They ask for less than the official schemas, as real events give less."""

from typing import Annotated, Generic, NotRequired, TypeVar

from msgspec import Raw
from pydantic import ConfigDict, Field, OnErrorOmit, StringConstraints, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from streamlineage.rules import limits

Text = Annotated[str, StringConstraints(max_length=limits.NAME_CHARACTERS)]
Word = Annotated[str, StringConstraints(min_length=1, max_length=limits.NAME_CHARACTERS)]
T = TypeVar("T")


class Facet(TypedDict):
    pass


# Set here so that type checkers do not take it for a field. Every facet inherits it.
Facet.__pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)  # type: ignore[attr-defined]


class RunReference(Facet):
    runId: Word


class Named(Facet):
    namespace: Word
    name: Word


class Ancestor(Facet):
    run: RunReference
    job: NotRequired[OnErrorOmit[Named]]


class Parent(Ancestor):
    root: NotRequired[OnErrorOmit[Ancestor]]


class DagRun(Facet, total=False):
    run_id: Text | None


class Airflow(Facet, total=False):
    dagRun: DagRun | None


class NominalTime(Facet):
    nominalStartTime: Word


class ErrorMessage(Facet):
    message: str


class ExternalQuery(Facet):
    externalQueryId: Word


class Tag(Facet):
    key: Word
    value: NotRequired[Text | bool | None]


class Tags(Facet):
    tags: list[Tag]


class JobType(Facet, total=False):
    processingType: Text | None
    jobType: Text | None


class SourceCodeLocation(Facet, total=False):
    version: Text | None


class Capture(Facet, total=False):
    method: Text | None
    complete: bool | None


class Version(Facet):
    datasetVersion: Word


class Lifecycle(Facet):
    lifecycleStateChange: Word


class Statistics(Facet, total=False):
    rowCount: Annotated[int, Field(gt=-(2**63), lt=2**63)] | None


class SchemaField(Facet):
    name: Text
    fields: NotRequired[list["SchemaField"] | None]


class Schema(Facet, total=False):
    fields: list[SchemaField] | None


class Transformation(Facet, total=False):
    type: Text | None
    subtype: Text | None
    masking: bool | None


class InputField(Named):
    field: Text
    transformations: NotRequired[list[Transformation] | None]


class OutputColumn(Facet, total=False):
    inputFields: list[InputField] | None
    transformationType: Text | None


class Reader(Generic[T]):
    """Reads one kind of facet."""

    def __init__(self, name: str, shape: type[T]) -> None:
        self.name = name
        self._validate = TypeAdapter(shape).validator.validate_json

    def __call__(self, raw: Raw, skipped: list[str]) -> T | None:
        """None for a facet that is null or malformed, whose name then joins `skipped`."""
        text = bytes(raw)
        try:
            return self._validate(text)  # type: ignore[no-any-return]
        except ValidationError:
            if b'"_deleted"' not in text:
                skipped.append(self.name)
            return None


parent = Reader("parent", Parent)
airflow = Reader("airflow", Airflow)
nominal_time = Reader("nominalTime", NominalTime)
error_message = Reader("errorMessage", ErrorMessage)
external_query = Reader("externalQuery", ExternalQuery)
tags = Reader("tags", Tags)
job_type = Reader("jobType", JobType)
source_code_location = Reader("sourceCodeLocation", SourceCodeLocation)
capture = Reader("streamlineage_capture", Capture)
retired = Reader("streamlineage_retired", Facet)
version = Reader("version", Version)
lifecycle = Reader("lifecycleStateChange", Lifecycle)
input_statistics = Reader("inputStatistics", Statistics)
output_statistics = Reader("outputStatistics", Statistics)
schema = Reader("schema", Schema)
output_column = Reader("columnLineage", OutputColumn)
input_fields = Reader("columnLineage", list[InputField])
