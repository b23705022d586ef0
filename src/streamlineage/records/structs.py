"""The published records as the rules build them. Times are text, as `format_time` gives it.

Generated from models.py by `make schemas`: do not edit. No field has a default, so a rule cannot forget one.
"""

from typing import Literal

from msgspec import Struct

from streamlineage.records.keys import FORMAT_VERSION

EventType = Literal["START", "OTHER", "RUNNING", "COMPLETE", "ABORT", "FAIL"]
RunState = Literal["UNKNOWN", "RUNNING", "COMPLETE", "ABORT", "FAIL"]
Outcome = Literal["succeeded", "failed", "skipped", "moved_nothing"]
Lifecycle = Literal["active", "dropped", "renamed"]
Status = Literal["certified", "deprecated"]


class Record(Struct, kw_only=True, gc=False):
    format_version: int = FORMAT_VERSION


class Node(Struct, kw_only=True, gc=False):
    type: Literal["dataset", "job"]
    namespace: str
    name: str


class Named(Struct, kw_only=True, gc=False):
    namespace: str
    name: str


class Observed(Struct, kw_only=True, gc=False):
    run_id: str
    event_time: str
    observed_time: str
    producer: str | None
    spec_version: str | None
    code_version: str | None
    job_type: str | None
    conflicting_outcomes: bool
    dataset_version: str | None
    operation: str | None
    fed_by: list[Named] | None


class Declared(Struct, kw_only=True, gc=False):
    method: str
    event_time: str
    fed_by: list[Named] | None
    reason: str | None


class Edge(Record, kw_only=True):
    kind: Literal["read", "write"]
    source: Node
    target: Node
    observed: Observed | None
    declared: list[Declared]


class Transformation(Struct, kw_only=True, gc=False):
    type: str | None
    subtype: str | None
    masking: bool | None


class InputColumn(Struct, kw_only=True, gc=False):
    namespace: str
    name: str
    column: str
    transformations: list[Transformation]
    observed: bool
    declared: list[str]


class ColumnLineage(Record, kw_only=True):
    job: Named
    dataset: Named
    column: str
    inputs: list[InputColumn]


class ParentRun(Struct, kw_only=True, gc=False):
    run_id: str
    job: Named | None


class Tag(Struct, kw_only=True, gc=False):
    key: str
    value: str


class RunDataset(Struct, kw_only=True, gc=False):
    namespace: str
    name: str
    version: str | None
    row_count: int | None
    operation: str | None
    failed_checks: list[str]


class TimelineEntry(Struct, kw_only=True, gc=False):
    event_time: str
    event_type: EventType


class Run(Record, kw_only=True):
    job: Named
    run_id: str
    reported_job: str
    state: RunState
    outcome: Outcome | None
    outcome_reason: str | None
    outcomes: list[EventType]
    conflicting_outcomes: bool
    streaming: bool
    started_at: str | None
    ended_at: str | None
    evidence_time: str | None
    nominal_start_time: str | None
    parent: ParentRun | None
    root: ParentRun | None
    scheduler_run_id: str | None
    tags: list[Tag]
    inputs: list[RunDataset]
    outputs: list[RunDataset]
    external_query_id: str | None
    error: str | None
    producer: str | None
    job_type: str | None
    code_version: str | None
    observed_time: str
    timeline: list[TimelineEntry]


class Alias(Struct, kw_only=True, gc=False):
    namespace: str
    name: str
    type: str
    renamed_at: str | None


class Column(Struct, kw_only=True, gc=False):
    name: str
    type: str | None
    description: str | None


class Owner(Struct, kw_only=True, gc=False):
    name: str
    type: str | None


class DatasetTag(Struct, kw_only=True, gc=False):
    key: str
    value: str
    column: str | None


class ColumnNote(Struct, kw_only=True, gc=False):
    name: str
    description: str | None
    classifications: list[str]
    terms: list[str]


class Check(Struct, kw_only=True, gc=False):
    name: str
    column: str | None
    success: bool
    severity: str | None
    event_time: str


class Dataset(Record, kw_only=True):
    namespace: str
    name: str
    lifecycle: Lifecycle
    incarnation: str | None
    dropped_at: str | None
    aliases: list[Alias]
    renamed_to: Alias | None
    type: str | None
    columns: list[Column]
    description: str | None
    owners: list[Owner]
    tags: list[DatasetTag]
    stewards: list[str]
    classifications: list[str]
    terms: list[str]
    status: Status | None
    status_note: str | None
    access: str | None
    column_notes: list[ColumnNote]
    checks: list[Check]
    expect_every: str | None


class CodeLocation(Struct, kw_only=True, gc=False):
    url: str | None
    path: str | None
    version: str | None


class Retraction(Struct, kw_only=True, gc=False):
    kind: str
    event_time: str
    by: str | None
    reason: str | None
    run_id: str | None
    producer: str | None
    since: str | None
    until: str | None
    dataset: Named | None
    read: Named | None
    write: Named | None
    column: str | None
    source_column: str | None


class Job(Record, kw_only=True):
    namespace: str
    name: str
    type: str | None
    processing_type: str | None
    integration: str | None
    pipeline: Named | None
    description: str | None
    owners: list[Owner]
    tags: list[Tag]
    stewards: list[str]
    classifications: list[str]
    terms: list[str]
    status: Status | None
    status_note: str | None
    access: str | None
    code_location: CodeLocation | None
    retired: bool
    retired_at: str | None
    gaps: list[str]
    retractions: list[Retraction]


class DeadLetter(Record, kw_only=True):
    reason: str
    message: str
    topic: str
    partition: int
    offset: int
    payload: str
    observed_time: str


class DeclaredMethod(Struct, kw_only=True, gc=False):
    method: str
    fed_by: list[Named] | None
    reason: str | None


class EdgeState(Struct, kw_only=True, gc=False):
    observed: bool
    fed_by: list[Named] | None
    declared: list[DeclaredMethod]


class SchemaColumn(Struct, kw_only=True, gc=False):
    name: str
    type: str | None


class LifecycleState(Struct, kw_only=True, gc=False):
    lifecycle: Lifecycle
    incarnation: str | None
    dropped_at: str | None
    aliases: list[Alias]
    renamed_to: Alias | None


class ChangedState(Struct, kw_only=True, gc=False):
    edge: EdgeState | None
    inputs: list[InputColumn] | None
    columns: list[SchemaColumn] | None
    owners: list[Owner] | None
    lifecycle: LifecycleState | None


class Cause(Struct, kw_only=True, gc=False):
    kind: str
    event_time: str
    observed_time: str
    job: Named | None
    run_id: str | None
    method: str | None
    code_version: str | None
    rebuild: int | None


class GraphChange(Record, kw_only=True):
    kind: str
    job: Named | None
    dataset: Named | None
    column: str | None
    before: ChangedState | None
    after: ChangedState | None
    is_cut: bool
    cause: Cause
