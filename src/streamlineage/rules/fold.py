"""The fold: one job's state and an observation go in, state changes and records come out.

A job's state is a handful of entries:

    run ID       a run, merged from its events                         expires
    parent ID    the facts of the job's evidence runs under a parent   expires
    method NAME  what one capture method declares
    job          what is said of the job, and the run that gives all its edges if one does
    edges        the runs that count on each side, and what is published
    reminder     asks for a retired job to be shrunk                   expires
    N#TABLE      a page of a table that outgrew its entry

An event reads and writes its own run, that run's parents and the job. Nothing walks the job's history.
"""

from collections.abc import Callable

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output, encode_key
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules.declarations import declare, note_job_event
from streamlineage.rules.entries import Entries, pack
from streamlineage.rules.jobs import Job
from streamlineage.rules.mentions import mention_reports
from streamlineage.rules.observation import Observation
from streamlineage.rules.proofs import proof_of
from streamlineage.rules.reports import Report
from streamlineage.rules.runs import Run, load_run, run_key

Digested = list[tuple[Observation, int]]
"""Events, each with a hash of all that it says."""


class Folded(Struct, gc=False):
    outputs: list[Output] = []
    accepted: list[Observation] = []
    """The events that count as new. Past a bound a new one may be missing, so only counters may go by this."""
    late: int = 0
    """How many of those were older than one that their run already had."""
    applied: list[Observation] = []
    """All but the certain duplicates."""
    run: Run | None = None
    forwarded: list[Observation | Report] = []
    """For the folds of other jobs, and for datasets."""


def fold(events: Digested, entries: Entries, now: int, keep_edges_for: Callable[[Name], int]) -> Folded:
    """Takes one job event, or any events of one run: folded together, they cost little more than one.

    Raises TooLargeError, after which the writes in `entries` must be dropped.
    """
    first, digest = events[0]
    observed_time, folded = format_time(now), Folded()
    if first.run_id is not None:
        _fold_run(first.job, first.run_id, events, entries, observed_time, folded)
    elif note_job_event(entries, first, digest):
        folded.accepted = folded.applied = [first]
    if not folded.applied:
        return folded

    job, run = Job(first.job, entries, keep_edges_for(first.job), observed_time, folded.outputs), folded.run
    evidence_time = run.evidence_time() if run else NEVER
    if declaring := [event for event in folded.applied if event.declares]:
        job.declare(*declare(entries, declaring), first.columns if first.run_id is None else {})
    if first.retires:
        job.retire(first.time)
    if run and first.run_id and folded.accepted and evidence_time != NEVER and (run.inputs or run.outputs):
        job.count(proof_of(run, first.run_id, evidence_time))
    job.describe(folded.applied, evidence_time)
    job.publish()
    folded.forwarded += mention_reports(folded.outputs)
    return folded


def _fold_run(job: Name, run_id: str, events: Digested, entries: Entries, now: str, folded: Folded) -> None:
    folded.run = run = load_run(entries, run_id) or Run()
    for event, digest in events:
        if run.knows(event, digest):
            continue
        folded.applied.append(event)
        late = event.time < max(run.newest)
        if run.add(event, digest):
            folded.accepted.append(event)
            folded.late += late
    if folded.accepted:
        entries.save(run_key(run_id), pack(run), expires=True)
        folded.outputs.append(Output("runs", encode_key(*job, run_id), run.record(job, run_id, now)))
