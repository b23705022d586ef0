"""The replies of search, dataset, job, lineage and neighbours."""

from typing import Literal

from streamlineage.decisions.failures import StandingFailure
from streamlineage.elements.parts import NodeType
from streamlineage.elements.qualities import TransformationType
from streamlineage.graph.confidence import Confidence
from streamlineage.graph.masking import Masking
from streamlineage.graph.neighbourhood import Cut
from streamlineage.records.models import CodeLocation, DatasetTag, Named, Outcome, Part, RunState, Status
from streamlineage.server.api.decision_models import PagedBlindSpot


class Identified(Part):
    """A dataset or a job."""

    id: str
    """Opaque, and the same in every reply and event."""
    type: NodeType
    namespace: str
    name: str


class Summary(Identified):
    """What a list shows of a dataset or job."""

    owners: list[str]
    owners_from: Literal["own", "writer", "pipeline"] | None
    stewards: list[str]
    classifications: list[str]
    terms: list[str]
    status: Status | None
    status_note: str | None
    description: str | None
    updated_at: str | None
    """Freshness: the newest run that is proved to have written the dataset or, of a job, to have read or written."""
    failed_checks: list[str]
    """Those whose latest result is a failure, as `name` or `name(column)`."""
    dropped: bool
    retired: bool
    latest_run_state: RunState | None
    """Of a job: the state of the retained run with the newest event."""
    latest_run_outcome: Outcome | None
    """What happened in that run. Null until it has ended."""
    failure: StandingFailure | None
    """Of a job, one among its last runs. Of a dataset, a run that should have replaced its last write."""


class Match(Part):
    """Where a word was found, other than in the name."""

    field: Literal["alias", "column", "owner", "steward", "term", "tag", "status", "description"]
    text: str


class SearchRow(Summary):
    matches: list[Match]


class SearchPage(Part):
    items: list[SearchRow]
    next_cursor: str | None


class Details(Summary):
    details_withheld: bool
    """The key may only know that it exists, so an empty field says nothing."""
    kind: str | None
    """Such as TABLE or VIEW, or a job's TASK or MODEL."""
    access: str | None
    """How to get access."""
    tags: list[DatasetTag]
    upstream_count: int
    """Direct neighbours, which /neighbours lists."""
    downstream_count: int


class OtherName(Part):
    namespace: str
    name: str
    former: bool
    """It was renamed from this. Otherwise this is a symlink."""
    renamed_at: str | None


class DescribedColumn(Part):
    name: str
    type: str | None
    description: str | None
    classifications: list[str]
    terms: list[str]


class CheckResult(Part):
    name: str
    column: str | None
    success: bool
    event_time: str


class DatasetDetails(Details):
    other_names: list[OtherName]
    incarnation: str | None
    """The DROP or rename after which the name was written again."""
    expect_every: str | None
    """The longest that it may go without an update, as its steward gave it."""
    columns: list[DescribedColumn]
    checks: list[CheckResult]


class JobDetails(Details):
    integration: str | None
    pipeline: Named | None
    code_location: CodeLocation | None
    gaps: list[str]
    """What its newest events leave unknown of its lineage."""
    member_count: int
    """How many jobs it is the pipeline of."""


class Side(Part):
    """A node's direct neighbours, upstream or downstream."""

    total: int
    more: int
    """Those that are not in the reply."""
    cut: Cut | None
    """Why the walk stopped here with more to find. Null where it did not, as on a side that was not asked for."""


class NodeColumn(Part):
    name: str
    type: str | None


class GraphNode(Identified):
    until: str | None
    """On an earlier incarnation of a dataset, the time of the DROP that ended it. Pass it on to ask about this node."""
    side: Literal["start", "upstream", "downstream", "both"]
    depth: int
    """Edges from the start."""
    kind: str | None
    status: Status | None
    failed_checks: list[str]
    dropped: bool
    latest_run_state: RunState | None
    """Of a job, with `run_states=true`: the state of the retained run with the newest event."""
    latest_run_outcome: Outcome | None
    """What happened in that run. Null until it has ended."""
    failure: StandingFailure | None
    """With `run_states=true`: as in a search's result."""
    upstream: Side
    downstream: Side
    columns: list[NodeColumn] | None
    """Of a dataset, with `columns=true`."""
    change_since: Literal["added", "removed"] | None = None
    """With `at`: it had no edge then, or has none now."""


class Evidence(Part):
    """The run that an edge cites."""

    run_id: str
    event_time: str
    producer: str | None
    operation: str | None
    dataset_version: str | None
    code_version: str | None
    conflicting_outcomes: bool
    fed_by: list[Named] | None
    """On a write, the job's reads that feed it. Empty if nothing does, and null if its runs gave no pairs."""


class Declaration(Part):
    method: str
    event_time: str
    fed_by: list[Named] | None
    """On a write, the datasets that feed it by this method. Null where the method gave no pairs."""
    reason: str | None
    """Why it was inferred."""


class GraphEdge(Part):
    """Of several edges between two nodes, under a dataset's several names, the one with the best evidence."""

    source: str
    """A node's id."""
    target: str
    kind: Literal["read", "write"]
    bridged: bool
    """It leads through collapsed or excluded nodes, and the other fields are those of its last step."""
    confidence: Confidence
    reason: str
    """The evidence in words."""
    dataset: Named
    """As the edge names it, which may be an alias or a former name."""
    observed: Evidence | None
    declared: list[Declaration]
    change_since: Literal["added", "removed"] | None = None
    """With `at`: it did not exist then, or does not now."""


class ColumnEdge(Part):
    """A step through a job. A column is `*` for a filter, join or sort, and null where it is not known."""

    source: str
    source_column: str | None
    job: str
    target: str
    target_column: str | None
    transformation: TransformationType | None
    masked: bool | None
    gap: bool
    """The job's column lineage does not say, so the step is only possible."""
    inferred: bool
    """The columns were matched only by their names."""


class Followed(Part):
    """A column that the one asked about leads to, or comes from, as `--column` lists it."""

    node: str
    column: str | None
    side: Literal["upstream", "downstream"]
    depth: int
    transformation: TransformationType | None
    masked: bool | None
    """Whether the way between the two columns masks the value."""
    masking: Masking
    """How this column holds the value. Upstream of a step that masks, it is `clear`."""
    may_be_affected: bool
    confidence: Confidence


class Lineage(Part):
    start: str
    """The id of the first node."""
    nodes: list[GraphNode]
    """Nearest first."""
    edges: list[GraphEdge]
    """Every edge among the nodes."""
    column_edges: list[ColumnEdge]
    """With `column`, the steps that were followed. Otherwise, with `columns=true`, all among the nodes."""
    followed: list[Followed]
    """With `column`."""
    masking: Masking | None
    """With `column`: how that column itself holds the value, by the upstream steps that were followed."""
    warning: str | None
    """Says so if `column` is none of the dataset's known columns, and was followed all the same."""
    member_count: int
    """With `members=true`: how many jobs the start is the pipeline of. Those that fit have the `side` `start`."""
    truncated: bool
    """False if no greater depth, limit or fold would give more."""
    truncated_by: list[Cut | Literal["columns"]]
    """`columns` says that column edges were left out. For the others, each node's `cut` says where."""
    at: str | None = None
    """With `at`: the time that it stands for."""
    blind_spots: tuple[PagedBlindSpot, ...] = ()
    """With `at`: where history begins, and what it cannot tell."""


class NeighbourRow(Part):
    node: GraphNode
    edge: GraphEdge


class NeighbourPage(Part):
    items: list[NeighbourRow]
    next_cursor: str | None
    total: int
    """Of those that match `q`."""
