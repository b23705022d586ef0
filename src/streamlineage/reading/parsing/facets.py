"""The fields that we take from each facet. They ask for less than the official schemas, as real events give less."""

from typing import Annotated, Generic, Literal, NotRequired, TypeVar

from msgspec import Raw
from pydantic import AfterValidator, ConfigDict, Field, OnErrorOmit, StringConstraints, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from streamlineage.durations import checked_expectation
from streamlineage.reading.parsing.budget import Budget, check_values
from streamlineage.rules import limits

Text = Annotated[str, StringConstraints(max_length=limits.NAME_CHARACTERS)]
Word = Annotated[str, StringConstraints(min_length=1, max_length=limits.NAME_CHARACTERS)]
T = TypeVar("T")
Items = Annotated[list[T], Field(fail_fast=True)]
"""A list whose validation stops at the first bad item, since an error for each would cost far more than the items."""


class Facet(TypedDict):
    pass


# Set here so that type checkers do not take it for a field. Every facet inherits it.
Facet.__pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)  # type: ignore[attr-defined]


class RunReference(Facet):
    runId: Word


class SentName(Facet):
    namespace: Word
    name: Word


class Ancestor(Facet):
    run: RunReference
    job: NotRequired[OnErrorOmit[SentName]]


class Parent(Ancestor):
    root: NotRequired[OnErrorOmit[Ancestor]]


class SentDagRun(Facet, total=False):
    run_id: Text | None


class AirflowFacet(Facet, total=False):
    dagRun: SentDagRun | None


class NominalTime(Facet):
    nominalStartTime: Word


class ErrorMessage(Facet):
    message: str


class ExternalQuery(Facet):
    externalQueryId: Word


class SentTag(Facet):
    key: Word
    value: NotRequired[Text | bool | None]
    field: NotRequired[Text | None]


class Tags(Facet):
    tags: Items[SentTag]


class EmissionPattern(Facet, total=False):
    eventContentMode: Text | None


class JobType(Facet, total=False):
    processingType: Text | None
    jobType: Text | None
    integration: OnErrorOmit[Text]
    emissionPattern: OnErrorOmit[EmissionPattern]


class ExtractionError(Facet, total=False):
    failedTasks: OnErrorOmit[int]


class SourceCodeLocation(Facet, total=False):
    version: Text | None
    url: OnErrorOmit[str]
    path: OnErrorOmit[Text]


class Capture(Facet, total=False):
    method: Text | None
    complete: bool | None
    gaps: Items[Word] | None
    sighting: bool | None


class Unlisting(Facet):
    source: Word
    namespace: NotRequired[Word | None]


class Version(Facet):
    datasetVersion: Word


class LifecycleFacet(Facet):
    lifecycleStateChange: Word
    previousIdentifier: NotRequired[OnErrorOmit[SentName]]


class ParentJob(Facet):
    job: SentName


class Symlink(SentName):
    type: NotRequired[Text | None]


class Symlinks(Facet):
    identifiers: Items[Symlink]


class DatasetType(Facet):
    datasetType: Word


class Documentation(Facet):
    description: str | None


class SentOwner(Facet):
    name: Word
    type: NotRequired[Text | None]


class OwnershipFacet(Facet, total=False):
    owners: Items[SentOwner] | None


class SentColumnNote(Facet):
    name: Word
    description: NotRequired[str | None]
    terms: NotRequired[Items[Word] | None]


class GovernanceFacet(Facet, total=False):
    terms: Items[Word] | None
    status: Literal["certified", "deprecated"] | None
    statusNote: str | None
    access: str | None
    expectEvery: Annotated[Text, AfterValidator(checked_expectation)] | None
    columns: Items[SentColumnNote] | None


class Assertion(Facet):
    assertion: Word
    success: NotRequired[bool | None]
    status: NotRequired[Text | None]
    name: NotRequired[Text | None]
    column: NotRequired[Text | None]
    severity: NotRequired[OnErrorOmit[Text]]


class Assertions(Facet):
    assertions: Items[Assertion]


class Deletion(Facet):
    _deleted: Literal[True]


class Statistics(Facet, total=False):
    rowCount: Annotated[int, Field(gt=-(2**63), lt=2**63)] | None


class SchemaField(Facet):
    name: Text
    type: NotRequired[OnErrorOmit[str]]
    description: NotRequired[OnErrorOmit[str]]
    fields: NotRequired[Items["SchemaField"] | None]


class SchemaFacet(Facet, total=False):
    fields: Items[SchemaField] | None


class SentTransformation(Facet, total=False):
    type: Text | None
    subtype: Text | None
    masking: bool | None


class InputField(SentName):
    field: Text
    transformations: NotRequired[Items[SentTransformation] | None]


class OutputColumn(Facet, total=False):
    inputFields: Items[InputField] | None
    transformationType: Text | None


class FacetReader(Generic[T]):
    """Reads one kind of facet."""

    def __init__(self, name: str, shape: type[T], is_counted: bool = True) -> None:
        """`is_counted` says that the caller has counted the facet toward the budget, as a memo does."""
        self._is_counted = is_counted
        self.name = name
        self._where = f"the {name} facet"
        self._validate = TypeAdapter(shape).validator.validate_json

    def __call__(self, raw: Raw, budget: Budget) -> T | None:
        """Returns the validated facet. One that is null or malformed gives None, and is listed in `budget.skipped`."""
        text = bytes(raw)
        if not budget.is_small:
            check_values(text, self._where)
            if not self._is_counted:
                budget.count_facet(text)
        try:
            return self._validate(text)  # type: ignore[no-any-return]
        except ValidationError:
            if not is_deleted(raw):
                budget.skipped.append(self.name)
            return None


_validate_deletion = TypeAdapter(Deletion).validate_json


def is_deleted(raw: Raw) -> bool:
    """Whether a facet is OpenLineage's `{"_deleted": true}`."""
    if b'"_deleted"' not in (text := bytes(raw)):
        return False
    check_values(text, "a facet")
    try:
        return bool(_validate_deletion(text))
    except ValidationError:
        return False


parent_job = FacetReader("parent", ParentJob)
symlinks = FacetReader("symlinks", Symlinks)
dataset_type = FacetReader("datasetType", DatasetType)
documentation = FacetReader("documentation", Documentation)
ownership = FacetReader("ownership", OwnershipFacet)
governance = FacetReader("streamlineage_governance", GovernanceFacet)
assertions = FacetReader("dataQualityAssertions", Assertions)
parent = FacetReader("parent", Parent)
airflow = FacetReader("airflow", AirflowFacet, is_counted=False)
nominal_time = FacetReader("nominalTime", NominalTime)
error_message = FacetReader("errorMessage", ErrorMessage, is_counted=False)
external_query = FacetReader("externalQuery", ExternalQuery, is_counted=False)
extraction_error = FacetReader("extractionError", ExtractionError, is_counted=False)
tags = FacetReader("tags", Tags)
job_type = FacetReader("jobType", JobType)
source_code_location = FacetReader("sourceCodeLocation", SourceCodeLocation)
capture = FacetReader("streamlineage_capture", Capture, is_counted=False)
retired = FacetReader("streamlineage_retired", Facet, is_counted=False)
unlisted = FacetReader("streamlineage_unlisted", Unlisting, is_counted=False)
version = FacetReader("version", Version, is_counted=False)
lifecycle = FacetReader("lifecycleStateChange", LifecycleFacet, is_counted=False)
input_statistics = FacetReader("inputStatistics", Statistics, is_counted=False)
output_statistics = FacetReader("outputStatistics", Statistics, is_counted=False)
schema = FacetReader("schema", SchemaFacet)
output_column = FacetReader("columnLineage", OutputColumn)
input_fields = FacetReader("columnLineage", Items[InputField])
