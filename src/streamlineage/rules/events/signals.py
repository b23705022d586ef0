"""Signals: what one job's events reveal about another job, or about a run whose own events do not show it.

They travel on the by-job topic. Some go straight to a job. The others are first gathered under a key of their own,
whose fold, in `correlation/`, signals the jobs. Each merges by maximum, minimum or union, or carries a revision, so
their order does not matter.
"""

from typing import Literal

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.rules.metadata.merging import Metadata

OutcomeOverride = tuple[Literal["failed", "skipped", "moved_nothing"], str]
"""The outcome of a run that moved no data, and the reason, in words for a user."""


class Signal(Struct, array_like=True, tag=True, gc=False):
    """The base of all signals. A class's tag is stored and sent, so a class that is renamed must keep its tag."""

    def key(self) -> tuple[str, ...]:
        """Returns the key under which the signal is folded. A job's key has two parts, and every other has more."""
        raise NotImplementedError


class JobSignal(Signal):
    """A signal that goes straight to a job."""

    job: Name

    def key(self) -> tuple[str, ...]:
        return self.job


class ParentOverride(JobSignal):
    """A parent run overrides the outcome of the job's runs that name it in `Hints.overridden_by`."""

    parent: str
    reported_job: str
    """The job's name as its events give it, since a rewrite may join several."""
    override: OutcomeOverride


class ChildPairs(JobSignal):
    """A child run tells its parent which inputs fed each of its outputs."""

    run_id: str
    feeds: dict[Name, list[Name]]


class InputFilter(JobSignal):
    """The job's configured lists of inputs. Under the newest, an input counts only if its `Hints.listed_as` passes."""

    time: int
    include: tuple[str, ...]
    """Regular expressions, matched against the whole text. If there are none, everything is included."""
    exclude: tuple[str, ...] = ()


class JobUnlisted(JobSignal):
    """A roster no longer lists the job, so its runs up to `until` do not count. NEVER lists it again."""

    roster: str
    revision: int
    until: int
    site: str = ""
    """If it is given, the runs of other sites still count."""


class RetractionSubject(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a person retracts: runs, unless it names a dataset.

    `since` and `until` bound the times that it applies to.
    """

    run_id: str | None = None
    producer: str | None = None
    since: int | None = None
    until: int | None = None
    dataset: Name | None = None
    """A dataset to leave out wherever the job names it."""
    read: Name | None = None
    write: Name | None = None
    """`read` or `write` alone names an edge, and both together a pair."""
    column: str | None = None
    source_column: str | None = None
    """A column of `write` and one of `read`. With a column, only that link is retracted, and the pair still counts."""


class RetractionSignal(JobSignal):
    """A person retracts part of the job's lineage, or undoes that."""

    subject: RetractionSubject
    time: int
    by: str | None = None
    reason: str | None = None
    is_undone: bool = False


class Denials(JobSignal):
    """All that a person now denies of the job. The newest list replaces the others."""

    time: int
    denied: list[RetractionSignal]


class Unretirement(JobSignal):
    """Undoes the retirements up to a time."""

    time: int


class JobSummary(JobSignal):
    """What a job's record is made from, in a backup or a rebuild."""

    metadata: list[tuple[str, int, Metadata]]
    """Each item is an author, a stamp, and the metadata given then."""
    active: int
    completed: int
    retired: int
    forgotten: int
    gaps: tuple[int, list[str]]


class VersionFirstSeen(JobSignal):
    """Tells a run when the version on which its output ended was first seen, by any run."""

    run_id: str
    dataset: Name
    version: str
    time: int


class StepInference(JobSignal):
    """What comparing a run with the other steps of its parent shows of it."""

    run_id: str
    parent: str
    revision: int
    failure: str | None
    """Why the run must have failed, if it must."""
    inferred: dict[Name, str]
    """The datasets that it probably read, each with the reason."""


class RosterSignal(Signal):
    """A signal that is folded under a roster's key."""

    roster: Name

    def key(self) -> tuple[str, ...]:
        return "roster", *self.roster


class RosterListing(RosterSignal):
    """All the jobs that a roster, such as a DAG, has at this time."""

    time: int
    jobs: list[Name]


class RosterMember(RosterSignal):
    """A job of the roster had an event."""

    job: Name
    time: int


class VersionSeen(Signal):
    """An event shows a dataset at a version."""

    dataset: Name
    version: str
    time: int
    writer: tuple[Name, str] | None = None
    """The job and run, if the run ended on this version and wants to know whether it made it."""

    def key(self) -> tuple[str, ...]:
        return "version", *self.dataset, self.version


class WaitingSignal(Signal):
    """A signal that is folded under a run's id, where events wait to learn their job."""

    namespace: str
    run_id: str

    def key(self) -> tuple[str, ...]:
        return "waiting", self.namespace, self.run_id


class EventWithoutJob(WaitingSignal):
    """An event that does not show which job its run is."""

    event: bytes
    """An encoded observation."""


class JobOfRun(WaitingSignal):
    """Another event of the run shows which job it is."""

    job: Name


class FinishedStep(Signal):
    """A run that has ended, for comparison with the other runs of its parent. `Hints` defines the three roles."""

    parent: str
    job: Name
    run_id: str
    revision: int
    start: int
    end: int
    inputs: list[Name]
    outputs: list[Name]
    temporary: list[Name]
    has_failed: bool
    is_wrapper: bool
    is_lender: bool
    is_borrower: bool

    def key(self) -> tuple[str, ...]:
        return "steps", "", self.parent


ExclusionSignal = InputFilter | JobUnlisted | RetractionSignal | Denials | Unretirement
AnySignal = (
    ParentOverride
    | ChildPairs
    | ExclusionSignal
    | JobSummary
    | VersionFirstSeen
    | StepInference
    | RosterListing
    | RosterMember
    | VersionSeen
    | FinishedStep
    | EventWithoutJob
    | JobOfRun
)
