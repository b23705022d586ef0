"""The published records, as subscribers get them.

Each field is declared here alone. `make schemas` derives the structs that the rules build, JSON Schema and Avro.
A new field needs a default, which readers give to the records of older writers.
Unknown fields are ignored, so that a subscriber keeps working when a later release adds some.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from streamlineage.records.keys import FORMAT_VERSION, EdgeKey
from streamlineage.records.times import format_time, to_micros

Time = Annotated[datetime, PlainSerializer(lambda moment: format_time(to_micros(moment)), when_used="json")]
EventType = Literal["START", "OTHER", "RUNNING", "COMPLETE", "ABORT", "FAIL"]
RunState = Literal["UNKNOWN", "RUNNING", "COMPLETE", "ABORT", "FAIL"]
Outcome = Literal["succeeded", "failed", "skipped", "moved_nothing"]
Lifecycle = Literal["active", "dropped", "renamed"]
Status = Literal["certified", "deprecated"]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Record(Part):
    format_version: int = Field(default=FORMAT_VERSION)
    """Rises only when a field changes its meaning. A reader must refuse a version that it does not know."""


class Named(Part):
    """A job or a dataset."""

    namespace: str
    name: str


class Node(Part):
    """One end of an edge."""

    type: Literal["dataset", "job"]
    namespace: str
    name: str


class Observed(Part):
    """The run that an edge cites."""

    run_id: str
    event_time: Time
    """The run's evidence time: its newest COMPLETE or, if it is streaming, RUNNING."""
    observed_time: Time
    """When the processor wrote this record."""
    producer: str | None
    spec_version: str | None
    dataset_version: str | None
    code_version: str | None
    operation: str | None
    """An output's lifecycleStateChange."""
    job_type: str | None
    conflicting_outcomes: bool
    fed_by: list[Named] | None
    """On a write, the job's reads that feed it. Null where that is none or all of them, unless a run gave pairs."""


class Declared(Part):
    """A statement that an edge exists, made without a run to prove it."""

    method: str
    event_time: Time
    fed_by: list[Named] | None = None
    """On a write, the datasets that feed it by this method. Null where the method gave no pairs."""
    reason: str | None = None
    """Why the processor inferred it."""


class Edge(Record):
    """A job reads or writes a dataset."""

    kind: Literal["read", "write"]
    source: Node
    target: Node
    observed: Observed | None
    declared: list[Declared]

    @property
    def key(self) -> EdgeKey:
        source, target = self.source, self.target
        return EdgeKey(source.type, source.namespace, source.name, target.type, target.namespace, target.name)


class Transformation(Part):
    """How an input column reaches an output column. What the producer did not report is null."""

    type: str | None
    subtype: str | None
    masking: bool | None


class InputColumn(Part):
    """A column that another is made from."""

    namespace: str
    name: str
    column: str
    transformations: list[Transformation]
    """The run's or, where it reported none, those that were declared."""
    observed: bool
    """A run reported this input."""
    declared: list[str]
    """The methods that declare it."""


class ColumnLineage(Record):
    """Where a job takes one output column from."""

    job: Named
    dataset: Named
    column: str
    """`*` stands for the whole dataset: filters, joins and sorts that bear on every column."""
    inputs: list[InputColumn]


class ParentRun(Part):
    """A run that started another."""

    run_id: str
    job: Named | None


class Tag(Part):
    """A label."""

    key: str
    value: str


class RunDataset(Part):
    """A dataset as one run saw it."""

    namespace: str
    name: str
    version: str | None
    row_count: int | None
    operation: str | None
    failed_checks: list[str]


class TimelineEntry(Part):
    """An event of a run."""

    event_time: Time
    event_type: EventType


class Run(Record):
    """One run of a job, from all its events."""

    job: Named
    run_id: str
    reported_job: str
    """The job's name as it was sent."""
    state: RunState
    """What its events say."""
    outcome: Outcome | None = None
    """What happened, which may be learnt later or from another job's events. Null until the run has ended."""
    outcome_reason: str | None = None
    """How that is known, where the state does not show it."""
    outcomes: list[EventType]
    """The types of the terminal events seen."""
    conflicting_outcomes: bool
    streaming: bool
    started_at: Time | None
    """The earliest START."""
    ended_at: Time | None
    """The terminal event that gives the state."""
    evidence_time: Time | None
    """Null while the run proves nothing, and once it is known to have moved no data."""
    nominal_start_time: Time | None
    parent: ParentRun | None
    root: ParentRun | None
    scheduler_run_id: str | None
    """Airflow's id of the DAG run."""
    tags: list[Tag]
    inputs: list[RunDataset]
    outputs: list[RunDataset]
    external_query_id: str | None
    error: str | None
    producer: str | None
    job_type: str | None
    code_version: str | None
    observed_time: Time
    """When the processor last had news of the run."""
    timeline: list[TimelineEntry]
    """In event-time order: the earliest 10 and the newest 40."""


class Alias(Part):
    """Another name of a dataset."""

    namespace: str
    name: str
    type: str
    """RENAME, or a symlink's type as it was reported, such as TABLE or LOCATION."""
    renamed_at: Time | None
    """Null on a symlink."""


class Column(Part):
    """A column of a dataset's schema. A nested field is named by its path, with dots."""

    name: str
    type: str | None
    description: str | None


class ColumnNote(Part):
    """What people say of a column, whether or not a schema lists it."""

    name: str
    description: str | None
    classifications: list[str]
    terms: list[str]


class Owner(Part):
    """Whom to ask."""

    name: str
    type: str | None


class DatasetTag(Part):
    """A label on a dataset, or on one of its columns."""

    key: str
    value: str
    column: str | None


class Check(Part):
    """The latest result of a quality check."""

    name: str
    column: str | None
    success: bool
    severity: str | None = None
    """As reported, in lower case. A check that fails with `warn` is not among any `failed_checks`."""
    event_time: Time


class Dataset(Record):
    """What is known of a dataset, under one of its names."""

    namespace: str
    name: str
    lifecycle: Lifecycle
    incarnation: Time | None
    """The DROP or rename after which this name was written again. Null if there was none, and while not active."""
    dropped_at: Time | None
    """The newest DROP, also where a write has followed it."""
    aliases: list[Alias]
    """Its symlinks, and the names that were renamed to it."""
    renamed_to: Alias | None
    """The newest rename away from this name, also where a write has followed it."""
    type: str | None
    columns: list[Column]
    description: str | None
    owners: list[Owner]
    tags: list[DatasetTag]
    stewards: list[str] = []
    """Who looks after its meaning and quality: the owners of the type STEWARD, which `owners` leaves out."""
    classifications: list[str] = []
    """The values of its own tags with the key `classification`."""
    terms: list[str] = []
    """Glossary terms."""
    status: Status | None = None
    status_note: str | None = None
    """Why it has that status, or what to use instead."""
    access: str | None = None
    """How to get access."""
    column_notes: list[ColumnNote] = []
    """By name. They add no column to `columns`."""
    checks: list[Check]
    expect_every: str | None = None
    """The longest that it may go without an update, such as `26h` or `1d on weekdays`."""


class CodeLocation(Part):
    """Where a job's code is."""

    url: str | None
    path: str | None
    version: str | None


class Retraction(Part):
    """Something that a person has taken back of a job's lineage. The fields that do not apply are null."""

    kind: str
    """`void` for runs, `forget` for a dataset, or `deny` for an edge, a pair or a column's source."""
    event_time: Time
    by: str | None
    reason: str | None
    run_id: str | None
    producer: str | None
    since: Time | None
    until: Time | None
    dataset: Named | None
    read: Named | None
    write: Named | None
    """One of `read` and `write` is an edge, and both are a pair."""
    column: str | None
    source_column: str | None


class Job(Record):
    """What is known of a job."""

    namespace: str
    name: str
    type: str | None
    processing_type: str | None
    integration: str | None
    pipeline: Named | None
    """The job of its newest parent run."""
    description: str | None
    owners: list[Owner]
    tags: list[Tag]
    stewards: list[str] = []
    """Who looks after its meaning and quality: the owners of the type STEWARD, which `owners` leaves out."""
    classifications: list[str] = []
    """The values of its own tags with the key `classification`."""
    terms: list[str] = []
    """Glossary terms."""
    status: Status | None = None
    status_note: str | None = None
    """Why it has that status, or what to use instead."""
    access: str | None = None
    """How to get access."""
    code_location: CodeLocation | None
    retired: bool
    retired_at: Time | None
    """The newest retirement, also where newer evidence has brought the job back. Or the last time that counted for a
    job that its DAG or project no longer lists."""
    gaps: list[str] = []
    """What its newest events leave unknown of its lineage."""
    retractions: list[Retraction] = []
    """Those that stand."""


class DeadLetter(Record):
    """An input record that could not be used."""

    reason: str
    message: str
    topic: str
    """In a replay, the file."""
    partition: int
    offset: int
    """In a replay, the line."""
    payload: str
    """The start of the record, with secrets masked."""
    observed_time: Time


class DeclaredMethod(Part):
    """One method's declaration of an edge, without its time."""

    method: str
    fed_by: list[Named] | None
    reason: str | None


class EdgeState(Part):
    """An edge, without the run and the times that it cites."""

    observed: bool
    """A run shows it."""
    fed_by: list[Named] | None
    declared: list[DeclaredMethod]


class SchemaColumn(Part):
    """A column of a schema, without its description."""

    name: str
    type: str | None


class LifecycleState(Part):
    """A dataset's drops, renames and other names, as its record gives them."""

    lifecycle: Lifecycle
    incarnation: Time | None
    dropped_at: Time | None
    aliases: list[Alias]
    renamed_to: Alias | None


class ChangedState(Part):
    """Something before or after it changed. One field is set, by the kind of the change."""

    edge: EdgeState | None
    """For `read` and `write`."""
    inputs: list[InputColumn] | None
    """For `column`."""
    columns: list[SchemaColumn] | None
    """For `schema`."""
    owners: list[Owner] | None
    lifecycle: LifecycleState | None


class Cause(Part):
    """What brought a change about. The fields that do not apply are null."""

    kind: str
    """`run`, `declaration`, `outcome` (a run turned out to have moved no data), `inference`, `roster`, `retirement`,
    `correction`, `restore`, `rebuild`, `expiry` or `unknown`. Expect others."""
    event_time: Time
    """That of the event that caused it. A rebuild, an expiry and some lines of a backup have the processor's time."""
    observed_time: Time
    """When the processor wrote this record."""
    job: Named | None
    run_id: str | None
    method: str | None
    """A declaration's capture method."""
    code_version: str | None
    rebuild: int | None
    """The number of the rebuild."""


class GraphChange(Record):
    """A real change of the graph. A run that only shows again what was known gives none."""

    kind: str
    """`read` or `write` for an edge, `column` for a column's sources, `schema`, `owners` or `lifecycle`. `start` is no
    change: it says that earlier ones may be missing. Pass over a kind that you do not know."""
    job: Named | None
    dataset: Named | None
    column: str | None
    before: ChangedState | None
    """Null where there was nothing: no edge, no sources, no schema, no owner, or no drop, rename or symlink."""
    after: ChangedState | None
    is_cut: bool
    """The record would have been too large, so its states lack their lists."""
    cause: Cause


MODELS: dict[str, type[Record]] = {
    "edges": Edge,
    "columns": ColumnLineage,
    "runs": Run,
    "datasets": Dataset,
    "jobs": Job,
    "dead-letters": DeadLetter,
    "changes": GraphChange,
}
"""The model of each output topic, by the topic's name after the prefix."""
