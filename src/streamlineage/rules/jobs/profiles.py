"""Builds a job's own record: what kind of job it is, who owns it, and whether it is retired."""

from msgspec import Struct, field

from streamlineage.records import structs
from streamlineage.records.changes import OWNERS, Aspect, changed, state
from streamlineage.records.decoded import Name
from streamlineage.records.outputs import Output
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules.events.observation import Observation, author_of
from streamlineage.rules.events.signals import JobSummary
from streamlineage.rules.jobs.exclusions import Exclusions
from streamlineage.rules.metadata.governance import governance, owners
from streamlineage.rules.metadata.merging import (
    NOTHING_ELSE,
    WRITER,
    CurrentMetadata,
    StoredMetadata,
    merge_metadata,
    shrunk,
    without_runs_until,
)
from streamlineage.rules.stamps import stamp_of
from streamlineage.rules.storage.publishing import republished

_NO_TYPE = {"type": None, "processing_type": None, "integration": None}


def with_change(job: Name, before: StoredMetadata, output: Output) -> list[Output]:
    """Returns a job's new record, and after it the change of its owners if there is one.

    `before` is the metadata behind the record that it replaces.
    """
    old = [] if output.change == "added" else owners(CurrentMetadata(before))
    new = output.value.owners if isinstance(output.value, structs.Job) else []
    if old == new:
        return [output]
    was, now = (state(owners=each) if each else None for each in (old, new))
    return [output, changed(Aspect(OWNERS, job), was, now)]


class JobProfile(Struct, array_like=True, gc=False):
    """The part of a job's state from which its record is made."""

    stored_metadata: StoredMetadata = {}
    active: int = NEVER
    """The time of the newest evidence or declaration."""
    published: int = 0
    """The digest of the record, or 0 while there is none."""
    is_unsettled: bool = False
    forgotten: int = NEVER
    """The time of the retirement that outlasted `run_retention`. What runs report up to then is ignored."""
    completed: int = NEVER
    """The time of the newest run that completed or, if streaming, ran."""
    gaps: tuple[int, list[str]] = field(default_factory=lambda: (NEVER, []))
    """The newest `Hints.gaps` of any run or job event, with their time. They are shown until a newer run completes."""
    unlisted: int = NEVER
    """Set while a roster leaves the job without edges: the time up to which its runs do not count."""
    is_voided: bool = False
    """Whether it has no edges and some runs were voided.

    Those then cannot keep it from retiring, whatever their times.
    """
    retractions: list[structs.Retraction] = []
    is_known: bool = False
    """Whether it has had an event. Signals alone give a job no record."""

    def note_gaps(self, time: int, gaps: list[str]) -> None:
        if time >= self.gaps[0]:
            self.gaps = time, sorted({*gaps, *(self.gaps[1] if time == self.gaps[0] else ())})

    def note_exclusions(self, exclusions: Exclusions, has_edges: bool, completed: int) -> None:
        is_unlisted = not has_edges and max(self.completed, completed) <= exclusions.unlisted
        self.unlisted = exclusions.unlisted if is_unlisted else NEVER
        self.is_voided = not has_edges and exclusions.voids_runs()
        self.retractions, self.is_unsettled = exclusions.records(), True

    def restore(self, summary: JobSummary) -> None:
        for author, stamp, values in summary.metadata:
            merge_metadata(self.stored_metadata, author, stamp, values)
        self.active, self.completed = max(self.active, summary.active), max(self.completed, summary.completed)
        self.note_gaps(*summary.gaps)
        self.forgotten = max(self.forgotten, summary.forgotten)
        self.stored_metadata = without_runs_until(self.stored_metadata, self.forgotten)
        self.is_unsettled = self.is_known = True

    def update(self, job: Name, events: list[Observation], completed: int, retired: int) -> Output | None:
        """Merges in the events' metadata and times. Returns the job's record if that changed."""
        differs = not self.published or self.is_unsettled or retired != NEVER or self.gaps[0] != NEVER
        if completed > self.completed:
            self.active, self.completed = max(self.active, completed), completed
        if events:
            self.is_known = True
        elif not (self.is_known or self.published):
            return None
        for event in events:
            author, metadata = WRITER, event.job_metadata
            if event.declares:
                author = author_of(event, WRITER)
                if event.declares.complete and author != WRITER:
                    metadata = metadata | NOTHING_ELSE
                if event.inputs or event.outputs:
                    self.active = max(self.active, event.time)
            if event.time > self.forgotten or author != WRITER:
                differs |= merge_metadata(self.stored_metadata, author, stamp_of(event.time, event.rank), metadata)
        return self._publish(job, retired) if differs else None

    def is_retired(self, retired: int) -> bool:
        return self.unlisted != NEVER or (retired != NEVER and (self.active <= retired or self.is_voided))

    def forget(self, job: Name, retired: int) -> Output | None:
        """Forgets what runs reported of a retired job. Returns the record or its tombstone if that changed."""
        if (kept := shrunk(self.stored_metadata)) is None:
            return None
        self.stored_metadata, self.forgotten = kept, retired
        return self._publish(job, retired)

    def _publish(self, job: Name, retired: int) -> Output | None:
        found = CurrentMetadata(self.stored_metadata)
        self.is_unsettled = found.is_unsettled
        is_forgotten = max(retired, self.unlisted) == self.forgotten and self.is_retired(retired)
        is_needed = found or self.retractions or not is_forgotten
        record = self._record(job, found, retired) if is_needed else None
        self.published, output = republished("jobs", job, self.published, record)
        return output

    def _record(self, job: Name, found: CurrentMetadata, retired: int) -> structs.Job:
        tags, kind = found.tags(), found.highest("type", _NO_TYPE)
        ended = max(retired, self.unlisted)
        pipeline, code = found.highest("pipeline"), found.highest("code_location")
        return structs.Job(
            namespace=job[0],
            name=job[1],
            type=kind["type"],
            processing_type=kind["processing_type"],
            integration=kind["integration"],
            pipeline=pipeline and structs.Named(namespace=pipeline["namespace"], name=pipeline["name"]),
            description=found.highest("description"),
            owners=owners(found),
            tags=[structs.Tag(key=tag["key"], value=tag["value"]) for tag in tags],
            **governance(found, tags),
            code_location=code and structs.CodeLocation(url=code["url"], path=code["path"], version=code["version"]),
            retired=self.is_retired(retired),
            retired_at=None if ended == NEVER else format_time(ended),
            gaps=self.gaps[1] if self.gaps[0] >= self.completed else [],
            retractions=self.retractions,
        )
