"""The replies of runs, status, coverage and dead-letters."""

from streamlineage.health.coverage.checks import CoverageFields
from streamlineage.reading.senders import Sender
from streamlineage.records.models import DeadLetter, Part, Run
from streamlineage.server.api.decision_models import PagedBlindSpot
from streamlineage.server.push.refusals import RefusedPush


class Runs(Part):
    items: list[Run]
    next_cursor: str | None


class RunCounts(Part):
    whole: int
    no_start: int
    no_end: int
    open: int


class NamespaceCompleteness(Part):
    namespace: str
    """Of jobs."""
    runs: RunCounts
    event_completeness: float | None


class PartitionLag(Part):
    topic: str
    partition: int
    records: int


class GraphStatus(Part):
    """What cannot be known at present is null."""

    ready: bool
    """Whether the server has caught up with the graph. Until it has, the other routes answer 503."""
    waiting_for: str | None
    """Why it is not ready."""
    empty: bool | None
    """Whether the caller's graph has no dataset and no job."""
    kafka_reachable: bool | None
    lag_records: int | None
    """Records that the workers have yet to process."""
    lag_by_partition: list[PartitionLag] | None
    """Those in which records wait, the fullest first. Null for a restricted role."""
    input_topics_missing: list[str] | None
    """The company's input topics that do not exist. Null for a restricted role."""
    backlog_age_seconds: float | None
    workers: int | None
    backlog_measured_time: str | None
    runs: RunCounts | None
    """The runs that had an event within the completeness window."""
    event_completeness: float | None
    """whole / (whole + no_start + no_end)."""
    namespaces: list[NamespaceCompleteness]
    """The least complete first."""
    more_namespaces: int
    runs_counted_time: str | None
    input_records_lost: int | None
    """Null for a restricted role."""
    better_names_waiting: bool | None
    """Whether the graph has an earlier release's identities of datasets and jobs, as it will until `rebuild`."""
    dead_letters: int | None
    """How many Kafka holds. Null for a restricted role, and while a great many are being counted."""
    refused_pushes: int | None
    """Events that this server has refused since it started. Null for a restricted role."""


class IncompleteRun(Run):
    of_job: int
    """How many runs of its job are listed, on all pages."""


class IncompleteRuns(Part):
    items: list[IncompleteRun]
    total: int
    next_cursor: str | None


class RefusedPushes(Part):
    items: list[RefusedPush]
    """The 200 senders that were refused last."""
    blind_spots: list[PagedBlindSpot]


class PagedCoverageRow(CoverageFields):
    """It has the first of its gaps, and counts the rest."""

    more_gaps: int


class CoveragePage(Part):
    measured_time: str
    items: list[PagedCoverageRow]
    total: int
    next_cursor: str | None
    blind_spots: list[PagedBlindSpot]


class AdvisedDeadLetter(DeadLetter):
    advice: str | None
    """What to do about this reason."""
    sender: Sender


class DeadLetters(Part):
    items: list[AdvisedDeadLetter]
    total: int
    next_cursor: str | None
    truncated: bool
    """Kafka may hold older ones, which `streamlineage dead-letters` lists."""
    blind_spots: list[PagedBlindSpot]
