"""The fold: one key's state and an observation or a signal go in, state changes and records come out.

A job's state is a handful of entries:

    run ID       a run, merged from its events                         expires
    internal ID  the same for a run that is only its engine's business expires
    parent ID    whether the job has several runs under a parent       expires
    judged …     the runs that wait for a parent's judgement           expires
    method NAME  what one capture method declares
    job          what is said of the job, and the run that gives all its edges if one does
    edges        the runs that count on each side, and what is published
    archive      every retained run's proof, with `shape HASH` for what they share
    reminder     asks for the archive to be pruned, or the job shrunk  expires
    N#TABLE      a page of a table that outgrew its entry

An event reads and writes its own run, that run's parents and the job. Nothing walks the job's history.
"""

from collections.abc import Callable

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules.claims import claims_of
from streamlineage.rules.declarations import note_job_event
from streamlineage.rules.entries import Entries, pack
from streamlineage.rules.jobs import Job
from streamlineage.rules.judgements import await_judgement, note_judgement
from streamlineage.rules.mentions import mention_reports
from streamlineage.rules.observation import Observation
from streamlineage.rules.proofs import proof_of
from streamlineage.rules.reports import Report
from streamlineage.rules.rosters import fold_roster
from streamlineage.rules.run_records import run_record
from streamlineage.rules.run_signals import ToRun, receive, receive_ruling, steps_of
from streamlineage.rules.runs import Run, load_run, run_key
from streamlineage.rules.signals import (
    AnySignal,
    Excluding,
    JobSummary,
    Judgement,
    Listing,
    Member,
    Placement,
    Sighting,
    Step,
    Unplaced,
)
from streamlineage.rules.steps import fold_step
from streamlineage.rules.versions import fold_sighting
from streamlineage.rules.waiting import fold_waiting

Digested = list[tuple[Observation, int]]
"""Events, each with a hash of all that it says."""
KeepEdgesFor = Callable[[Name], int]


class Folded(Struct, gc=False):
    outputs: list[Output] = []
    accepted: list[Observation] = []
    """The events that count as new. Past a bound a new one may be missing, so only counters may go by this."""
    late: int = 0
    """How many of those were older than one that their run already had."""
    applied: list[Observation] = []
    """All but the certain duplicates."""
    run: Run | None = None
    forwarded: list[Observation | AnySignal | Report] = []
    """For the folds of other keys, and for datasets."""


def fold(events: Digested, entries: Entries, now: int, keep_edges_for: KeepEdgesFor) -> Folded:
    """Takes one job event, or any events of one run: folded together, they cost little more than one.

    Raises TooLargeError, after which the writes in `entries` must be dropped.
    """
    first, digest = events[0]
    name, run_id, observed_time, folded = first.job, first.run_id, format_time(now), Folded()
    if run_id and first.hints and first.hints.is_expired:
        job = Job(name, entries, keep_edges_for(name), observed_time, folded.outputs)
        return _restore_run(events, run_id, job, folded)
    run, before = None, NEVER
    if run_id is not None:
        folded.run = run = load_run(entries, run_id, first.is_internal) or Run()
        before = run.evidence_time()
        _add_events(run, run_id, events, entries, folded)
    elif note_job_event(entries, first, digest):
        folded.accepted = folded.applied = [first]
    for event in folded.applied:
        if event.hints or event.derived:
            folded.forwarded += [*(event.hints.signals if event.hints else ()), *(event.derived or ())]
    if not folded.applied or first.is_internal:
        return folded

    job = Job(name, entries, keep_edges_for(name), observed_time, folded.outputs)
    if declaring := [event for event in folded.applied if event.declares]:
        job.declare(declaring)
    if first.retires:
        job.retire(first.time)
    if run and run_id and folded.accepted:
        folded.outputs.append(run_record(run, name, run_id, observed_time))
        if (proof := proof_of(run, run_id)) or before != NEVER:
            job.count(run_id, run.parents, before, proof)
    if (hints := run.hints if run else first.hints) and hints.gaps:
        job.note_gaps(max(run.newest) if run else first.time, hints.gaps)
    job.publish(folded.applied, run.completed_time() if run else NEVER)
    folded.forwarded += mention_reports(folded.outputs)
    return folded


def fold_signal(signal: AnySignal, entries: Entries, now: int, keep_edges_for: KeepEdgesFor) -> Folded:
    """Raises as `fold` does."""
    if isinstance(signal, Listing | Member):
        return Folded(forwarded=[*fold_roster(signal, entries)])
    if isinstance(signal, Sighting):
        return Folded(forwarded=[*fold_sighting(signal, entries)])
    if isinstance(signal, Unplaced | Placement):
        return Folded(forwarded=[*fold_waiting(signal, entries)])
    if isinstance(signal, Step):
        return Folded(forwarded=[*fold_step(signal, entries)])
    folded, observed_time, keep = Folded(), format_time(now), keep_edges_for(signal.job)
    if isinstance(signal, Excluding | JobSummary):
        job = Job(signal.job, entries, keep, observed_time, folded.outputs)
        if isinstance(signal, JobSummary):
            job.restore(signal)
        else:
            job.exclude(signal)
        job.publish([])
    else:
        for run_id in note_judgement(entries, signal) if isinstance(signal, Judgement) else [signal.run_id]:
            _tell_run(signal, run_id, entries, keep, observed_time, folded)
    folded.forwarded += mention_reports(folded.outputs)
    return folded


def _restore_run(events: Digested, run_id: str, job: Job, folded: Folded) -> Folded:
    for event, digest in events:
        run = Run()
        run.add(event, digest)
        if proof := proof_of(run, run_id):
            job.restore_run(proof)
    job.publish([])
    folded.forwarded += mention_reports(folded.outputs)
    return folded


def _add_events(run: Run, run_id: str, events: Digested, entries: Entries, folded: Folded) -> None:
    for event, digest in events:
        if run.knows(event, digest):
            continue
        folded.applied.append(event)
        late, is_news = event.time < max(run.newest), run.add(event, digest)
        if event.hints and (parent := event.hints.judged_by):
            is_news |= receive_ruling(run, await_judgement(entries, parent, str(event.facts["reported_job"]), run_id))
        if is_news:
            folded.accepted.append(event)
            folded.late += late
    first = events[0][0]
    if run.hints and not first.is_internal:
        # A duplicate claims again, so that sending an event again supplies what a dataset once refused.
        folded.forwarded += claims_of(run, first.job, run_id, again=len(folded.applied) < len(events))
    if folded.accepted:
        if run.hints and run.hints.is_step:
            folded.forwarded += steps_of(run, first.job, run_id)
        entries.save(run_key(run_id, first.is_internal), pack(run), expires=True)


def _tell_run(signal: ToRun, run_id: str, entries: Entries, keep: int, now: str, folded: Folded) -> None:
    """The signal may come before any event of the run, which then waits without a record."""
    run = load_run(entries, run_id) or Run()
    before, ruling, earlier = run.evidence_time(), run.ruling(), proof_of(run, run_id)
    receive(run, signal)
    folded.forwarded += claims_of(run, signal.job, run_id)
    entries.save(run_key(run_id), pack(run), expires=True)
    if run.timeline and run.ruling() != ruling:
        folded.outputs.append(run_record(run, signal.job, run_id, now))
    if (proof := proof_of(run, run_id)) != earlier:
        job = Job(signal.job, entries, keep, now, folded.outputs)
        job.count(run_id, run.parents, before, proof)
        job.publish([])
