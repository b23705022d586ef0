"""Signals: what one job's events reveal about another job, or about a run whose own events do not show it.

They travel on the by-job topic. Some go straight to a job. The others first meet their like under a key of their own,
whose fold sends the jobs what follows. Each merges by maximum, minimum or union, or carries a revision, so their order
does not matter.
"""

from typing import Literal

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.rules.statements import Statements

Ruling = tuple[Literal["failed", "skipped", "moved_nothing"], str]
"""The outcome of a run that moved no data, and the reason, in words for a user."""


class Signal(Struct, array_like=True, tag=True, gc=False):
    """A class's name is its tag on the topic, so it cannot change."""

    def key(self) -> tuple[str, ...]:
        """A job's key has two parts, and every other has more."""
        raise NotImplementedError


class ToJob(Signal):
    job: Name

    def key(self) -> tuple[str, ...]:
        return self.job


class Judgement(ToJob):
    """A parent run says what became of the job's runs that name it in `Hints.judged_by`."""

    parent: str
    reported_job: str
    """The job's name as its events give it, since a rewrite may join several."""
    ruling: Ruling


class Pairing(ToJob):
    """A child run tells its parent which inputs fed each of its outputs."""

    run_id: str
    feeds: dict[Name, list[Name]]


class Scope(ToJob):
    """The job's configuration. Under the newest, an input counts only if its `Hints.listed_as` is included."""

    time: int
    include: tuple[str, ...]
    """Regular expressions, matched against the whole text. None of them includes everything."""
    exclude: tuple[str, ...] = ()


class Unlisted(ToJob):
    """A roster no longer lists the job, so its runs up to `until` do not count. NEVER lists it again."""

    roster: str
    revision: int
    until: int
    site: str = ""
    """If it is given, the runs of other sites still count."""


class Retracted(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a person takes back: runs, unless it names a dataset. The times bound what it bears on."""

    run_id: str | None = None
    producer: str | None = None
    since: int | None = None
    until: int | None = None
    dataset: Name | None = None
    """Wherever the job names it."""
    read: Name | None = None
    write: Name | None = None
    """One of the two is an edge, and both are a pair."""
    column: str | None = None
    source_column: str | None = None
    """Of the write and of the read. With a column, the pair itself stands."""


class Retraction(ToJob):
    subject: Retracted
    time: int
    by: str | None = None
    reason: str | None = None
    is_undone: bool = False


class Denials(ToJob):
    """All that a person now denies of the job. The newest list stands."""

    time: int
    denied: list[Retraction]


class Unretirement(ToJob):
    """Undoes the retirements up to a time."""

    time: int


class JobSummary(ToJob):
    """What a job's record is made from, in a backup or a rebuild."""

    said: list[tuple[str, int, Statements]]
    """Voice, stamp and statements."""
    active: int
    completed: int
    retired: int
    forgotten: int
    gaps: tuple[int, list[str]]


class FirstSeen(ToJob):
    """When any run first saw the version on which this one's output ended."""

    run_id: str
    dataset: Name
    version: str
    time: int


class Verdict(ToJob):
    """What the other runs of its parent show of a run."""

    run_id: str
    parent: str
    revision: int
    failure: str | None
    """Why it must have failed."""
    inferred: dict[Name, str]
    """What it probably read, each with the reason."""


class ToRoster(Signal):
    roster: Name

    def key(self) -> tuple[str, ...]:
        return "roster", *self.roster


class Listing(ToRoster):
    """All the jobs that a roster, such as a DAG, has at this time."""

    time: int
    jobs: list[Name]


class Member(ToRoster):
    """A job of the roster had an event."""

    job: Name
    time: int


class Sighting(Signal):
    """An event shows a dataset at a version."""

    dataset: Name
    version: str
    time: int
    writer: tuple[Name, str] | None = None
    """The job and run, if the run ended on this version and wants to know whether it made it."""

    def key(self) -> tuple[str, ...]:
        return "version", *self.dataset, self.version


class ToWaiting(Signal):
    namespace: str
    run_id: str

    def key(self) -> tuple[str, ...]:
        return "waiting", self.namespace, self.run_id


class Unplaced(ToWaiting):
    """An event that does not show which job its run is."""

    event: bytes
    """An encoded observation."""


class Placement(ToWaiting):
    """Another event of the run shows it."""

    job: Name


class Step(Signal):
    """A run that has ended, as the other runs of its parent need to know it. The roles are those of `Hints`."""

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


Excluding = Scope | Unlisted | Retraction | Denials | Unretirement
AnySignal = (
    Judgement
    | Pairing
    | Excluding
    | JobSummary
    | FirstSeen
    | Verdict
    | Listing
    | Member
    | Sighting
    | Step
    | Unplaced
    | Placement
)
