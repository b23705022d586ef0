"""FOLD: applies an observation or a signal to one key's state, and returns the state changes and the records.

A job's state is a handful of entries:

    run ID       a run, merged from its events                         expires
    internal ID  the same for a run that is only its engine's business expires
    parent ID    whether the job has several runs under a parent       expires
    judged …     the runs that wait for a parent's override            expires
    method NAME  what one capture method declares
    job          the job's metadata, and the run that gives all its edges if one does
    edges        the runs that count on each side, and what is published
    archive      every retained run's lineage, with `shape HASH` for what they share
    reminder     asks for the archive to be pruned, or the job shrunk  expires
    N#TABLE      a page of a table that outgrew its entry

An event reads and writes its own run, that run's parents and the job. Nothing walks the job's history.
"""

from collections.abc import Callable

from msgspec import Struct, field

from streamlineage.records.changes import OUTCOME, OWNERS, RUN, Changed
from streamlineage.records.decoded import Name
from streamlineage.records.outputs import Output
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules.correlation.rosters import fold_roster
from streamlineage.rules.correlation.steps import fold_step
from streamlineage.rules.correlation.versions import fold_version
from streamlineage.rules.correlation.waiting import fold_waiting
from streamlineage.rules.datasets.provisional_reports import provisional_reports
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.edges.declarations import note_job_event
from streamlineage.rules.edges.references import reference_reports
from streamlineage.rules.events.observation import RUNNING, Observation
from streamlineage.rules.events.signals import (
    AnySignal,
    EventWithoutJob,
    ExclusionSignal,
    FinishedStep,
    InputFilter,
    JobOfRun,
    JobSummary,
    JobUnlisted,
    ParentOverride,
    RosterListing,
    RosterMember,
    StepInference,
    VersionSeen,
)
from streamlineage.rules.events.triggers import UNKNOWN, Trigger
from streamlineage.rules.jobs.updating import JobUpdate
from streamlineage.rules.runs.lineage import lineage_of
from streamlineage.rules.runs.merging import MergedRun, load_run, run_key, value_of
from streamlineage.rules.runs.parent_overrides import await_override, note_override
from streamlineage.rules.runs.records import run_record
from streamlineage.rules.runs.signalling import RunSignal, receive, receive_override, steps_of
from streamlineage.rules.storage.entries import Entries, pack

Digested = list[tuple[Observation, int]]
"""Events, each with a hash of its content."""
KeepEdgesFor = Callable[[Name], int]


class Folded(Struct, gc=False):
    """The result of one fold. The state changes are in the `Entries` that it was given."""

    outputs: list[Output] = []
    accepted: list[Observation] = []
    """The events that count as new.

    Once a run's timeline is full a new one may be missing, so use this only to count.
    """
    late: int = 0
    """How many of those were older than one that their run already had."""
    applied: list[Observation] = []
    """The events that were applied: all but those known to be duplicates."""
    run: MergedRun | None = None
    forwarded: list[Observation | AnySignal | DatasetReport] = []
    """What must be sent on, to the folds of other keys and to datasets."""
    trigger: Trigger = field(default_factory=lambda: UNKNOWN)
    counts_from: int = NEVER
    """The run's evidence time. A late event of the run changes the job as of then."""
    blurs_history: bool = False
    """Whether the events, if applied one by one, might have given other changes or given them earlier."""


def fold(events: Digested, entries: Entries, now: int, keep_edges_for: KeepEdgesFor) -> Folded:
    """Applies one job event, or several events of one run, to their job. Together they cost little more than one.

    Raises TooLargeError, after which the writes in `entries` must be dropped.
    """
    first, digest = events[0]
    name, run_id, observed_time, folded = first.job, first.run_id, format_time(now), Folded()
    if run_id and first.hints and first.hints.is_expired:
        job = JobUpdate(name, entries, keep_edges_for(name), observed_time, folded.outputs)
        folded.trigger = Trigger("restore", name, run_id)
        return _restore_run(events, run_id, job, folded)
    run, before, was_under_way = None, NEVER, False
    if run_id is not None:
        folded.run = run = load_run(entries, run_id, first.is_internal) or MergedRun()
        before, was_under_way = run.evidence_time(), max(run.newest[RUNNING:]) != NEVER
        _add_events(run, run_id, events, entries, folded)
        folded.trigger = _trigger_of_run(name, run_id, run, before != NEVER and run.evidence_time() == NEVER)
    else:
        folded.trigger = _trigger_of_job_event(first)
        if note_job_event(entries, first, digest):
            folded.accepted = folded.applied = [first]
    for event in folded.applied:
        if event.hints or event.derived:
            folded.forwarded += [*(event.hints.signals if event.hints else ()), *(event.derived or ())]
    if not folded.applied or first.is_internal:
        return folded

    job = JobUpdate(name, entries, keep_edges_for(name), observed_time, folded.outputs)
    if declaring := [event for event in folded.applied if event.declares]:
        job.declare(declaring)
    if first.retires:
        job.retire(first.time)
    if run and run_id and folded.accepted:
        folded.outputs.append(run_record(run, name, run_id, observed_time))
        if (lineage := lineage_of(run, run_id)) or before != NEVER:
            job.count(run_id, run.parents, before, lineage)
            folded.counts_from = lineage.time if lineage else NEVER
    if (hints := run.hints if run else first.hints) and (hints.gaps or hints.states_gaps):
        job.note_gaps(max(run.newest) if run else first.time, hints.gaps)
    job.publish(folded.applied, run.completed_time() if run else NEVER)
    if run and len(folded.applied) > 1:
        folded.blurs_history = was_under_way or job.is_unlisted or _owners_vary(folded)
    folded.forwarded += reference_reports(folded.outputs)
    return folded


def fold_signal(signal: AnySignal, entries: Entries, now: int, keep_edges_for: KeepEdgesFor) -> Folded:
    """Applies a signal to the state of its key. Raises TooLargeError, as `fold` does."""
    if isinstance(signal, RosterListing | RosterMember):
        return Folded(forwarded=[*fold_roster(signal, entries)])
    if isinstance(signal, VersionSeen):
        return Folded(forwarded=[*fold_version(signal, entries)])
    if isinstance(signal, EventWithoutJob | JobOfRun):
        return Folded(forwarded=[*fold_waiting(signal, entries)])
    if isinstance(signal, FinishedStep):
        return Folded(forwarded=[*fold_step(signal, entries)])
    folded, observed_time, keep = Folded(), format_time(now), keep_edges_for(signal.job)
    if isinstance(signal, ExclusionSignal | JobSummary):
        job = JobUpdate(signal.job, entries, keep, observed_time, folded.outputs)
        if isinstance(signal, JobSummary):
            folded.trigger = Trigger("restore", signal.job)
            job.restore(signal)
        else:
            kind = "roster" if isinstance(signal, JobUnlisted | InputFilter) else "correction"
            folded.trigger = Trigger(kind, signal.job)
            job.exclude(signal)
        job.publish([])
    else:
        for run_id in note_override(entries, signal) if isinstance(signal, ParentOverride) else [signal.run_id]:
            _tell_run(signal, run_id, entries, keep, observed_time, folded)
    folded.forwarded += reference_reports(folded.outputs)
    return folded


def _trigger_of_run(job: Name, run_id: str, run: MergedRun, is_overturned: bool, kind: str = RUN) -> Trigger:
    version = value_of(run.facts, "code_version")
    return Trigger(OUTCOME if is_overturned else kind, job, run_id, None if version is None else str(version))


def _trigger_of_job_event(event: Observation) -> Trigger:
    if event.retires:
        return Trigger("retirement", event.job)
    version, method = event.facts.get("code_version"), event.declares.method if event.declares else None
    return Trigger("declaration", event.job, None, None if version is None else str(version), method)


def _owners_vary(folded: Folded) -> bool:
    """Whether the job's owners changed, or the events disagree about them."""
    named = {event.job_metadata["owners"] for event in folded.applied if "owners" in event.job_metadata}
    if len(named) != 1:
        return bool(named)
    return any(isinstance(output, Changed) and output.aspect.kind == OWNERS for output in folded.outputs)


def _restore_run(events: Digested, run_id: str, job: JobUpdate, folded: Folded) -> Folded:
    """Adds to the job's edges a run that a backup or a rebuild carries, though it is no longer retained."""
    for event, digest in events:
        run = MergedRun()
        run.add(event, digest)
        if lineage := lineage_of(run, run_id):
            job.restore_run(lineage)
    job.publish([])
    folded.forwarded += reference_reports(folded.outputs)
    return folded


def _add_events(run: MergedRun, run_id: str, events: Digested, entries: Entries, folded: Folded) -> None:
    """Merges events into their run, and saves it if any was new."""
    for event, digest in events:
        if run.knows(event, digest):
            continue
        folded.applied.append(event)
        late, is_news = event.time < max(run.newest), run.add(event, digest)
        if event.hints and (parent := event.hints.overridden_by):
            is_news |= receive_override(run, await_override(entries, parent, str(event.facts["reported_job"]), run_id))
        if is_news:
            folded.accepted.append(event)
            folded.late += late
    first = events[0][0]
    if run.hints and not first.is_internal:
        # A duplicate sends its provisional writes again, which supplies what a dataset once refused.
        folded.forwarded += provisional_reports(run, first.job, run_id, again=len(folded.applied) < len(events))
    if folded.accepted:
        if run.hints and run.hints.is_step:
            folded.forwarded += steps_of(run, first.job, run_id)
        entries.save(run_key(run_id, first.is_internal), pack(run), expires=True)


def _tell_run(signal: RunSignal, run_id: str, entries: Entries, keep: int, now: str, folded: Folded) -> None:
    """Applies a signal to a run, and updates the job if the run's lineage changes.

    The signal may come before any event of the run, which is then stored without a record.
    """
    run = load_run(entries, run_id) or MergedRun()
    before, override, earlier = run.evidence_time(), run.override(), lineage_of(run, run_id)
    receive(run, signal)
    if folded.trigger.kind != OUTCOME:
        kind = "inference" if isinstance(signal, StepInference) else RUN
        folded.trigger = _trigger_of_run(
            signal.job, run_id, run, before != NEVER and run.evidence_time() == NEVER, kind
        )
    folded.forwarded += provisional_reports(run, signal.job, run_id)
    entries.save(run_key(run_id), pack(run), expires=True)
    if run.timeline and run.override() != override:
        folded.outputs.append(run_record(run, signal.job, run_id, now))
    if (lineage := lineage_of(run, run_id)) != earlier:
        job = JobUpdate(signal.job, entries, keep, now, folded.outputs)
        job.count(run_id, run.parents, before, lineage)
        job.publish([])
