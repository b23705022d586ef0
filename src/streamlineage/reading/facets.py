"""The fields that we take from each facet. They ask for less than the official schemas, as real events give less."""

from typing import Annotated, Generic, Literal, NotRequired, TypeVar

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
    field: NotRequired[Text | None]


class Tags(Facet):
    tags: list[Tag]


class JobType(Facet, total=False):
    processingType: Text | None
    jobType: Text | None
    integration: OnErrorOmit[Text]


class SourceCodeLocation(Facet, total=False):
    version: Text | None
    url: OnErrorOmit[str]
    path: OnErrorOmit[Text]


class Capture(Facet, total=False):
    method: Text | None
    complete: bool | None


class Version(Facet):
    datasetVersion: Word


class Lifecycle(Facet):
    lifecycleStateChange: Word
    previousIdentifier: NotRequired[OnErrorOmit[Named]]


class ParentJob(Facet):
    job: Named


class Symlink(Named):
    type: NotRequired[Text | None]


class Symlinks(Facet):
    identifiers: list[Symlink]


class DatasetType(Facet):
    datasetType: Word


class Documentation(Facet):
    description: str | None


class Owner(Facet):
    name: Word
    type: NotRequired[Text | None]


class Ownership(Facet, total=False):
    owners: list[Owner] | None


class ColumnNote(Facet):
    name: Word
    description: NotRequired[str | None]
    terms: NotRequired[list[Word] | None]


class Governance(Facet, total=False):
    terms: list[Word] | None
    status: Literal["certified", "deprecated"] | None
    statusNote: str | None
    access: str | None
    columns: list[ColumnNote] | None


class Assertion(Facet):
    assertion: Word
    success: NotRequired[bool | None]
    status: NotRequired[Text | None]
    name: NotRequired[Text | None]
    column: NotRequired[Text | None]


class Assertions(Facet):
    assertions: list[Assertion]


class Deletion(Facet):
    _deleted: Literal[True]


class Statistics(Facet, total=False):
    rowCount: Annotated[int, Field(gt=-(2**63), lt=2**63)] | None


class SchemaField(Facet):
    name: Text
    type: NotRequired[OnErrorOmit[str]]
    description: NotRequired[OnErrorOmit[str]]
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
        try:
            return self._validate(bytes(raw))  # type: ignore[no-any-return]
        except ValidationError:
            if not is_deleted(raw):
                skipped.append(self.name)
            return None


_validate_deletion = TypeAdapter(Deletion).validate_json


def is_deleted(raw: Raw) -> bool:
    try:
        return b'"_deleted"' in (text := bytes(raw)) and bool(_validate_deletion(text))
    except ValidationError:
        return False


parent_job = Reader("parent", ParentJob)
symlinks = Reader("symlinks", Symlinks)
dataset_type = Reader("datasetType", DatasetType)
documentation = Reader("documentation", Documentation)
ownership = Reader("ownership", Ownership)
governance = Reader("streamlineage_governance", Governance)
assertions = Reader("dataQualityAssertions", Assertions)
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
