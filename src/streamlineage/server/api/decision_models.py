"""The replies of impact, trace, copies, unused and drift. Their items are the rows that the commands print as JSON."""

from typing import Literal

from streamlineage.graph.confidence import Confidence
from streamlineage.graph.qualities import Transformation
from streamlineage.health.drift import Kind
from streamlineage.records.models import Named, Node, Outcome, Part


class BlindSpot(Part):
    """A reason why the items may not be the whole truth."""

    kind: str
    message: str
    names: list[str]
    """The first of those that it concerns."""
    more_names: int
    """How many are left out of `names`."""


class Decision(Part):
    total: int
    next_cursor: str | None
    blind_spots: list[BlindSpot]
    """Of the whole answer, on every page."""
    surveyed_time: str | None
    """When the runs were last surveyed as a whole, if they have been."""


class Owned(Node):
    owners: list[str]
    owners_from: Literal["own", "writer", "pipeline"] | None


class AffectedColumn(Part):
    name: str | None
    """Null for the columns of which lineage says nothing."""
    transformation: Transformation
    may_be_affected: bool


class Affected(Owned):
    depth: int
    may_be_affected: bool
    """Every path to it crosses a job whose column lineage is missing or does not cover the case."""
    columns: list[AffectedColumn]
    last_used: str | None
    confidence: Confidence
    reason: str
    path_confidence: Confidence
    """That of the weakest step on a shortest path to it."""


class ImpactSubject(Node):
    column: str | None


class Impact(Decision):
    subject: ImpactSubject
    items: list[Affected]


class TracedRun(Part):
    job: Named
    run_id: str
    state: str
    outcome: Outcome | None
    outcome_reason: str | None
    conflicting_outcomes: bool
    first_event_time: str
    last_event_time: str
    code_version: str | None
    error: str | None
    outputs: list[Named]


class TraceStep(Named):
    """A dataset, and the run that wrote or read it. Steps come in the order of a tree."""

    depth: int
    relation: Literal["wrote", "attempted", "source", "read"]
    version: str | None
    row_count: int | None
    operation: str | None
    matched_by: Literal["version", "time"] | None
    failed_checks: list[str]
    repeated: bool
    """The run is followed at another step."""
    run: TracedRun | None


class TraceSubject(Named):
    at: str | None
    run_id: str | None
    forward: bool


class Trace(Decision):
    subject: TraceSubject
    items: list[TraceStep]


class TaggedColumn(Node):
    column: str


class Copy(Owned):
    column: str | None
    relation: Literal["tagged", "copy", "influenced", "possible"]
    masked: bool | None
    sources: list[TaggedColumn]


class CopiesSubject(Part):
    tag: str


class Copies(Decision):
    subject: CopiesSubject
    items: list[Copy]


class UnusedDataset(Owned):
    last_written: str | None
    writers: list[str]
    tests: list[str]
    last_read: str | None
    last_reader: str | None
    declared_readers: list[str]


class UnusedSubject(Part):
    since: str
    namespace: str | None


class Unused(Decision):
    subject: UnusedSubject
    items: list[UnusedDataset]


class DriftedEdge(Part):
    kind: Kind
    job: Named
    side: Literal["read", "write"]
    dataset: Named
    methods: list[str]
    last_ran: str | None
    run_id: str | None
    detail: str


class Drift(Decision):
    items: list[DriftedEdge]
