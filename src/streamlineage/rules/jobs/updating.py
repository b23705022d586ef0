"""Applies one event to a job. The job's edges are opened only if the event may change which they are.

Most runs are *reruns*: one run gives all of the job's edges, and the next has the same datasets and column lineage.
A rerun only publishes the edges again in its own name. It is counted when the edges are next opened, if it is still
the newest. Reruns reach the archive several at a time.
"""

from functools import partial

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from streamlineage.records.decoded import Name
from streamlineage.records.outputs import Output
from streamlineage.records.times import NEVER
from streamlineage.rules.edges.archive import Archive
from streamlineage.rules.edges.declarations import KEY as METHOD
from streamlineage.rules.edges.declarations import MethodState, Redeclared, load_method, save_method
from streamlineage.rules.edges.job_edges import JobEdges
from streamlineage.rules.edges.published import UNDECLARED, UNFED, edge_key, edge_record
from streamlineage.rules.edges.rows import READS, WRITES, RunRows, rows_of
from streamlineage.rules.edges.siblings import SiblingGroup
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.events.signals import ExclusionSignal, InputFilter, JobSummary, JobUnlisted
from streamlineage.rules.jobs.exclusions import Exclusions
from streamlineage.rules.jobs.profiles import JobProfile, with_change
from streamlineage.rules.metadata.merging import methods_in
from streamlineage.rules.runs.lineage import RunLineage
from streamlineage.rules.storage.entries import REMINDER, Entries, encode, pack, unpack

KEY = b"job"
_LINEAGE_BYTES = 8192
"""A larger lineage is not kept as `only_run`, since the job's entry has no pages."""
_RERUNS_HELD = 12
_NO_EXCLUSIONS = Exclusions()


class Rerun(Struct, array_like=True, gc=False):
    """A rerun that waits to be archived, stored as its differences from the next run."""

    time: int
    run_id: str
    parents: tuple[str, ...]
    citations: tuple[list[bytes], list[bytes]] | None
    """The citations of its inputs and of its outputs. None if they are the next run's."""


class JobState(Struct, array_like=True, gc=False):
    """The entry `job`: what every event of the job needs, kept small."""

    retired: int = NEVER
    profile: JobProfile = field(default_factory=JobProfile)
    only_run: RunLineage | None = None
    """The lineage of the one run that gives all of the published edges, if one does."""
    is_uncounted: bool = False
    """Whether `only_run` is a rerun, which the archive lacks while the stored edges still have an earlier run."""
    methods: tuple[str, ...] = ()
    """The capture methods that have an entry, since entries cannot be listed."""
    reruns: list[Rerun] = []
    """The reruns before `only_run` that the archive lacks too."""
    exclusions: Exclusions | None = None
    has_edges: bool = True


_decoder = Decoder(JobState)


class JobUpdate:
    """A job, opened for one event or signal. Make the changes, then call `publish` once."""

    __slots__ = (
        "_archive",
        "_counted",
        "_edges",
        "_entries",
        "_keep",
        "_metadata_before",
        "_name",
        "_now",
        "_outputs",
        "_rerun",
        "_state",
    )

    def __init__(self, name: Name, entries: Entries, keep: int, now: str, outputs: list[Output]) -> None:
        self._name, self._entries, self._keep, self._now, self._outputs = name, entries, keep, now, outputs
        self._state = entries.load(KEY, _decoder) or JobState()
        self._metadata_before = self._state.profile.stored_metadata.copy()
        self._edges: JobEdges | None = None
        self._archive: Archive | None = None
        self._counted: tuple[RunLineage, RunRows] | None = None
        self._rerun: RunLineage | None = None

    @property
    def is_unlisted(self) -> bool:
        return self._state.exclusions is not None and self._state.exclusions.unlisted != NEVER

    def note_gaps(self, time: int, gaps: list[str]) -> None:
        self._state.profile.note_gaps(time, gaps)

    def declare(self, events: list[Observation]) -> None:
        """Applies declaring events, all of one capture method."""
        assert events[0].declares is not None
        name, edges = events[0].declares.method, self._opened()
        if name not in self._state.methods:
            self._state.methods = tuple(sorted((*self._state.methods, name)))
        method = self.method(name)
        changed: tuple[Redeclared, Redeclared] = {}, {}
        for event in events:
            for side, more in zip(changed, method.declare(event, edges.work), strict=True):
                side.update(more)
        save_method(self._entries, name, method)
        exclusions = self._state.exclusions
        if exclusions and exclusions.in_force():
            edges.declare(name, method.allowed(changed, partial(exclusions.at, method=name)))
        else:
            edges.declare(name, method.redeclaration(changed))

    def method(self, name: str) -> MethodState:
        """Loads what one capture method declares of the job."""
        method = load_method(self._entries, name) or MethodState()
        if method.layers is None:
            method.layers = self._opened().declared_layers(name, method.writes.datasets)
        return method

    def retire(self, time: int) -> None:
        """Drops the runs and declarations up to that time, unless a person has undone that retirement."""
        if time > max(self._state.retired, (self._state.exclusions or _NO_EXCLUSIONS).unretired):
            self._opened().retire(time)
            self._state.retired = self._archived().retired = time

    def exclude(self, signal: ExclusionSignal) -> None:
        """Applies an exclusion or the undoing of one, and counts the edges again if that changes anything."""
        state = self._state
        exclusions = state.exclusions = state.exclusions or Exclusions()
        if not exclusions.add(signal):
            return
        edges = self._opened()
        if state.retired <= exclusions.unretired:
            state.retired = edges.retired = self._archived().retired = state.profile.forgotten
        edges.recount()
        if not isinstance(signal, InputFilter | JobUnlisted):
            # State format 1 did not list the methods.
            state.methods = tuple(sorted(edges.declared_methods().union(state.methods)))
            for name in state.methods:
                save_method(self._entries, name, method := self.method(name))
                edges.declare(name, method.allowed(({}, {}), partial(exclusions.at, method=name)))

    def restore(self, summary: JobSummary) -> None:
        """Merges in the job's metadata and times from a backup or a rebuild."""
        self.retire(summary.retired)
        self._state.profile.restore(summary)

    def restore_run(self, lineage: RunLineage) -> None:
        """Counts a run from a backup or a rebuild that is no longer retained."""
        edges = self._opened()
        self._archived().adopt(lineage)
        if self._archived().has_sites:
            edges.recount()
        elif viewed := self._view(lineage):
            edges.count(rows_of(viewed))

    def archive(self) -> Archive:
        """Returns the archive with the waiting reruns in it. Use it only on state that will not be saved."""
        self._opened()
        return self._archived()

    def count(self, run_id: str, parents: tuple[str, ...], before: int, lineage: RunLineage | None) -> None:
        """Updates the edges for a run's new lineage, which is None if the run is no longer evidence.

        `before` is the evidence time that it had.
        """
        state = self._state
        if max(before, lineage.time if lineage else NEVER) <= state.profile.forgotten:
            return
        groups = {parent: SiblingGroup(self._entries, parent, run_id) for parent in parents}
        if lineage and self._changes_no_edge(lineage, before, groups):
            if lineage != state.only_run:
                self._note_rerun(lineage)
        else:
            self._count_in_full(run_id, before, lineage, groups)
        for group in groups.values():
            group.save()

    def publish(self, events: list[Observation], completed: int = NEVER) -> None:
        """Adds the records that changed to the outputs, and saves the job.

        `completed` is the time at which the run of `events` completed.
        """
        state = self._state
        if self._edges:
            self._edges.publish()
            state.has_edges = not self._edges.is_empty
            if self._counted and self._edges.rest_on(self._counted[1]) and _can_repeat(self._counted[0]):
                state.only_run = self._counted[0]
        elif self._rerun:
            self._publish_again(self._rerun)
        if self._archive:
            self._archive.save()
        if state.exclusions:
            state.profile.note_exclusions(state.exclusions, state.has_edges, completed)
        if record := state.profile.update(self._name, events, completed, state.retired):
            self._outputs += with_change(self._name, self._metadata_before, record)
        self._entries.save(KEY, pack(state), expires=False)
        if state.profile.is_retired(state.retired):
            self._entries.save(REMINDER, pack(None), expires=True)

    def _changes_no_edge(self, lineage: RunLineage, before: int, groups: dict[str, SiblingGroup]) -> bool:
        """Whether the run is a rerun, or is `only_run` unchanged, so that the job keeps the same edges."""
        last = self._state.only_run
        if last is None or self._keep or any(group.has_others for group in groups.values()):
            return False
        if self._state.exclusions and self._view(lineage) is not lineage:
            return False
        if before == NEVER and lineage.repeats(last):
            # What has the last run's citations is no larger than that, but for its id.
            return lineage.is_plain() if _cite_alike(lineage, last) else _can_repeat(lineage)
        return lineage == last

    def _note_rerun(self, lineage: RunLineage) -> None:
        state, last = self._state, self._state.only_run
        if last and state.is_uncounted:
            is_same = _cite_alike(lineage, last)
            citations = None if is_same else (list(last.inputs.values()), list(last.outputs.values()))
            state.reruns.append(Rerun(last.time, last.run_id, last.parents, citations))
        self._rerun, state.only_run, state.is_uncounted = lineage, lineage, True
        if len(state.reruns) >= _RERUNS_HELD:
            self._archived()

    def _count_in_full(
        self, run_id: str, before: int, lineage: RunLineage | None, groups: dict[str, SiblingGroup]
    ) -> None:
        edges, archive = self._opened(), self._archived()
        for parent, group in groups.items():
            group.gather(archive, edges.deciders_under(parent))
        earlier = archive.remove(before, run_id) if before != NEVER else None
        if lineage:
            archive.add(lineage)
            for parent, group in groups.items():
                if group.has_others:
                    archive.index_by_parent(parent, lineage.time, run_id)
        earlier, viewed = earlier and self._view(earlier), lineage and self._view(lineage)
        if archive.has_sites or (earlier and not (viewed and viewed.extends(earlier)) and edges.may_hold(earlier)):
            edges.recount()
        elif viewed:
            edges.count(run_rows := rows_of(viewed))
            self._counted = (viewed, run_rows) if viewed is lineage else None

    def _view(self, lineage: RunLineage) -> RunLineage | None:
        return (self._state.exclusions or _NO_EXCLUSIONS).view(lineage) if lineage.time > self._state.retired else None

    def _publish_again(self, lineage: RunLineage) -> None:
        """Publishes a rerun's edges. One run names every read, so no write has `fed_by`."""
        job, now = self._name, self._now
        for kind, citations in (READS, lineage.inputs), (WRITES, lineage.outputs):
            for dataset, citation in citations.items():
                record = edge_record(
                    kind, job, dataset, now, (lineage.time, lineage.run_id, 0, citation), UNDECLARED, UNFED
                )
                self._outputs.append(Output("edges", edge_key(kind, job, dataset), record, "updated"))

    def _archived(self) -> Archive:
        if self._archive is None:
            self._archive = Archive(self._entries, self._state.retired, self._keep, self._view)
            _archive_reruns(self._state, self._archive)
        return self._archive

    def _opened(self) -> JobEdges:
        """Opens the job's edges, after bringing them up to date with the last rerun."""
        if self._edges is None:
            state, name, entries, archive = self._state, self._name, self._entries, self._archived()
            if state.only_run and state.is_uncounted:
                # Its records are out already, and it had neither siblings nor a window.
                behind = JobEdges(name, entries, archive, state.retired, 0, self._now, outputs=[])
                archive.add(state.only_run)
                behind.count(rows_of(state.only_run))
                behind.publish()
            state.only_run, state.is_uncounted = None, False
            self._edges = JobEdges(name, entries, archive, state.retired, self._keep, self._now, self._outputs)
        return self._edges


def load_job(entries: Entries) -> JobState | None:
    return entries.load(KEY, _decoder)


def is_retired(stored: bytes) -> bool:
    state = unpack(stored, _decoder)
    return state.profile.is_retired(state.retired)


def forget(name: Name, entries: Entries, keep: int) -> list[Output]:
    """Prunes the archive of a job that has had no event for `run_retention`, and returns the records that change.

    A retired job loses all but its own entry and any withdrawal that is newer than the retirement.
    """
    if (state := load_job(entries)) is None:
        return []
    archive = Archive(entries, state.retired, keep, (state.exclusions or _NO_EXCLUSIONS).view)
    if not state.profile.is_retired(state.retired):
        archive.save(is_silent=True)
        return []
    retired, kept = max(state.retired, state.profile.unlisted), []
    # State from before `methods` existed names a method only if that gave metadata of the job.
    for method in sorted({*state.methods, *methods_in(state.profile.stored_metadata), "job-event", "start", "manual"}):
        if declared := load_method(entries, method):
            if max(declared.reads.newest, declared.writes.time) > retired:
                kept.append(method)
            else:
                entries.delete(METHOD + method.encode())
    # It has no edges, so its tables have no pages.
    entries.delete(b"edges")
    archive.clear()
    metadata = state.profile.stored_metadata
    output = state.profile.forget(name, retired)
    marker = JobState(retired, state.profile, methods=tuple(kept), exclusions=state.exclusions, has_edges=False)
    entries.save(KEY, pack(marker), expires=False)
    return with_change(name, metadata, output) if output else []


def _archive_reruns(state: JobState, archive: Archive) -> None:
    lineage = state.only_run
    while lineage and state.reruns:
        rerun = state.reruns.pop()
        lineage = replace(lineage, time=rerun.time, run_id=rerun.run_id, parents=rerun.parents)
        if rerun.citations:
            lineage.inputs = dict(zip(lineage.inputs, rerun.citations[0], strict=True))
            lineage.outputs = dict(zip(lineage.outputs, rerun.citations[1], strict=True))
        archive.add(lineage)


def _cite_alike(first: RunLineage, second: RunLineage) -> bool:
    return first.inputs == second.inputs and first.outputs == second.outputs


def _can_repeat(lineage: RunLineage) -> bool:
    return lineage.is_plain() and len(encode(lineage)) <= _LINEAGE_BYTES
