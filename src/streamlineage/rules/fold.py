"""The fold: one job's state and an observation go in, state changes and records come out.

A job's state is a handful of entries:

    run ID       a run, merged from its events                         expires
    parent ID    the facts of the job's evidence runs under a parent   expires
    method NAME  what one capture method declares
    job          the runs that count on each side, and what is published
    N#TABLE      a page of a table that outgrew its entry

An event reads and writes its own run, that run's parents and the job. Nothing walks the job's history.
"""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.msgpack import Decoder

from streamlineage.records.keys import Output, encode_key
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules.declarations import load_method, save_method
from streamlineage.rules.entries import Entries, pack, unpack
from streamlineage.rules.evidence import Evidence, evidence_of
from streamlineage.rules.jobs import Job
from streamlineage.rules.observation import Name, Observation
from streamlineage.rules.runs import Run

_run_decoder = Decoder(Run)


class Folded(NamedTuple):
    outputs: list[Output]
    late: bool
    """The event is older than one that its run already had."""


def fold(
    event: Observation, digest: int, entries: Entries, now: int, keep_edges_for: Callable[[Name], int]
) -> Folded | None:
    """None for a duplicate. Raises TooLargeError, after which the writes in `entries` must be dropped."""
    observed_time = format_time(now)
    outputs: list[Output] = []
    evidence: Evidence | None = None
    late = False
    if event.run_id is not None:
        key = b"run " + event.run_id.encode()
        stored = entries.read(key)
        run = Run() if stored is None else unpack(stored, _run_decoder)
        if run.has_seen(event, digest):
            return None
        late = event.time < max(run.newest)
        run.add(event, digest)
        # The timeline is capped, so a run cannot know each of its events again. One that adds nothing is a repeat.
        if (packed := pack(run)) == stored:
            return None
        entries.save(key, packed, expires=True)
        record = run.record(event.job, event.run_id, observed_time)
        outputs.append(Output("runs", encode_key(*event.job, event.run_id), record))
        if (time := run.evidence_time()) != NEVER and (run.inputs or run.outputs):
            evidence = evidence_of(run, event.run_id, time)
    if evidence is None and event.declares is None:
        return Folded(outputs, late)

    job = Job(event.job, entries, keep_edges_for(event.job), observed_time, outputs)
    if event.declares:
        method = load_method(entries, event.declares.method)
        if event.run_id is None and not method.note(event, digest):
            return None
        job.declare(event.declares.method, method.declare(event, event.declares.complete))
        save_method(entries, event.declares.method, method)
    if event.retires:
        job.retire(event.time)
    if evidence:
        job.count(evidence)
    job.publish()
    return Folded(outputs, late)
