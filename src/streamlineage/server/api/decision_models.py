"""The replies of impact, trace, copies, unused and drift. Each is a page of the rows that the decision declares."""

from streamlineage.decisions import results
from streamlineage.health.drift.comparison import DriftedEdge
from streamlineage.records.keys import Change
from streamlineage.records.models import GraphChange, Part


class PagedBlindSpot(Part):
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
    blind_spots: list[PagedBlindSpot]
    """Of the whole answer, on every page."""
    surveyed_time: str | None
    """When coverage was last measured, if it has been. Silent jobs are as they were then."""


class Impact(Decision):
    subject: results.ImpactSubject
    items: list[results.Affected]


class Trace(Decision):
    subject: results.TraceSubject
    items: list[results.TraceStep]


class Copies(Decision):
    subject: results.CopiesSubject
    items: list[results.Copy]


class Unused(Decision):
    subject: results.UnusedSubject
    items: list[results.UnusedDataset]


class DatedChange(GraphChange):
    """A record of the changes topic or, in a diff, several that are joined."""

    time: str
    """From when it counts. That is after the cause's `event_time` only if the event came late."""
    action: Change
    detail: str
    """The difference in a few words."""
    is_undone: bool
    """A run that moved no data made it, or it takes back what such a run did."""


class Changes(Decision):
    subject: results.ChangesSubject
    items: list[DatedChange]


class Drift(Decision):
    items: list[DriftedEdge]
