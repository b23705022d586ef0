"""What the decisions return. Each result is declared here once.

The decisions build these, the commands print them as JSON or as a table, and the routes give them as replies. The
docstrings are the API's reference.
"""

from collections.abc import Iterable
from typing import Generic, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict

from streamlineage.elements.qualities import TransformationType
from streamlineage.graph.confidence import Confidence
from streamlineage.graph.descriptions import NameFields, NodeFields, Owned, OwnerFields
from streamlineage.health.status.processor import ProcessorHealth
from streamlineage.records.structs import Outcome

Subject = TypeVar("Subject")
ResultRow = TypeVar("ResultRow")


class BlindSpot(TypedDict):
    """A reason why the rows may not be the whole truth."""

    kind: str
    message: str
    names: list[str]


class Answer(TypedDict, Generic[Subject, ResultRow]):
    subject: Subject
    rows: list[ResultRow]
    blind_spots: list[BlindSpot]


class ImpactSubject(NodeFields):
    column: str | None
    at: NotRequired[str]
    """The time that a request's `at` stood for."""


class AffectedColumn(TypedDict):
    name: str | None
    """Null for the columns of which lineage says nothing."""
    transformation: TransformationType
    may_be_affected: bool


class Affected(Owned):
    depth: int
    may_be_affected: bool
    """Every path to it crosses a job whose column lineage is missing or does not cover the case, or it is a job that
    has read the data only in runs that failed."""
    columns: list[AffectedColumn]
    last_used: str | None
    confidence: Confidence
    reason: str
    path_confidence: Confidence
    """That of the weakest step on a shortest path to it."""


class TraceSubject(NameFields):
    at: str | None
    run_id: str | None
    forward: bool


class TracedRun(TypedDict):
    job: NameFields
    run_id: str
    state: str
    outcome: Outcome | None
    outcome_reason: str | None
    conflicting_outcomes: bool
    first_event_time: str
    last_event_time: str
    code_version: str | None
    error: str | None
    outputs: list[NameFields]


TraceRelation = Literal["wrote", "attempted", "source", "read"]
MatchedBy = Literal["version", "time"]


class StepChange(TypedDict):
    """Something that differs from the job's run before."""

    kind: Literal["code", "inputs", "columns", "schema"]
    """`columns` are the sources of the dataset's columns."""
    detail: str


class TraceStep(NameFields):
    """A dataset, and the run that wrote or read it. Steps come in the order of a tree."""

    depth: int
    relation: TraceRelation
    version: str | None
    row_count: int | None
    operation: str | None
    matched_by: MatchedBy | None
    failed_checks: list[str]
    repeated: bool
    """The run is followed at another step."""
    run: TracedRun | None
    changes: list[StepChange]


class ChangesSubject(TypedDict):
    node: NodeFields | None
    since: str | None
    until: str | None


class CopiesSubject(TypedDict):
    tag: str


class TaggedColumn(NodeFields):
    column: str


CopyRelation = Literal["tagged", "copy", "influenced", "possible"]
"""The surest first."""


class Copy(Owned):
    column: str | None
    relation: CopyRelation
    masked: bool | None
    sources: list[TaggedColumn]


class UnusedSubject(TypedDict):
    since: str
    namespace: str | None


class UnusedDataset(Owned):
    last_written: str | None
    writers: list[str]
    tests: list[str]
    last_read: str | None
    last_reader: str | None
    declared_readers: list[str]


class LateSubject(TypedDict):
    at: str | None
    """The time that was judged. Null if nothing was, because our own processor cannot vouch for the graph."""
    processor: ProcessorHealth | None
    """Null for files of events."""


LateStatus = Literal["failed", "overdue", "waiting", "stale"]


class LateDataset(Owned):
    status: LateStatus
    """`waiting` is held up by another, and not yet overdue. `stale` was rebuilt from an input that was behind."""
    cause_id: str
    depth: int
    """How many jobs lie between it and the dataset that the root cause should have written."""
    because_of: NameFields | None
    """The input that holds it up, or was stale."""
    last_updated: str | None
    expected_at: str | None
    """When the next update was, or is, to be expected."""
    due_at: str | None
    """When it became overdue, or will."""
    judged_by: Literal["expect_every", "rhythm"] | None
    error: str | None
    """Of its own last load, if that failed."""


CauseKind = Literal["failed", "skipped", "moved_nothing", "unfinished", "left_out", "never_came"]


class CauseFields(OwnerFields):
    """The furthest run upstream that should have written a dataset, and did not."""

    id: str
    """The same for as long as that job is the cause."""
    kind: CauseKind
    """`left_out` is a run that succeeded and did not write the dataset."""
    job: NameFields
    dataset: NameFields
    run_id: str | None
    error: str | None
    """Or why the run counts as skipped or as having moved nothing."""
    time: str
    """The run's last event or, for one that never came, when it was expected."""
    since: str
    """From when the dataset was behind."""
    repaired_at: str | None
    """When the dataset was written after all. What is listed has not caught up since."""


class RootCause(CauseFields):
    datasets: list[LateDataset]
    """The nearest first. A dataset is under one cause only."""


def blind_spot(kind: str, message: str) -> list[BlindSpot]:
    return [{"kind": kind, "message": message, "names": []}]


def blind_spot_at(kind: str, message: str, names: Iterable[str]) -> list[BlindSpot]:
    """A blind spot that lists these names, or none if there are no names."""
    found = sorted(set(names))
    return [{"kind": kind, "message": message, "names": found}] if found else []
