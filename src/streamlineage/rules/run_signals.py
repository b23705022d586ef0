"""What a run takes from signals, and the signals that it sends once it has ended."""

from xxhash import xxh3_64_intdigest

from streamlineage.records.decoded import Name
from streamlineage.records.times import LATEST, NEVER
from streamlineage.rules import limits
from streamlineage.rules.entries import encode
from streamlineage.rules.hints import Hints, add_feeds, graver
from streamlineage.rules.observation import ABORT, COMPLETE, FAIL
from streamlineage.rules.runs import Run, Signalled
from streamlineage.rules.signals import FirstSeen, Judgement, Pairing, Ruling, Step, Verdict
from streamlineage.rules.stamps import time_of

ToRun = Judgement | Pairing | FirstSeen | Verdict


def receive(run: Run, signal: ToRun) -> None:
    told = run.signals()
    if isinstance(signal, Judgement):
        receive_ruling(run, signal.ruling)
    elif isinstance(signal, Pairing):
        _add_pairs(told, signal)
    elif isinstance(signal, FirstSeen):
        version = signal.dataset, signal.version
        told.first_seen[version] = min(signal.time, told.first_seen.get(version, LATEST))
    elif signal.parent not in told.verdicts or signal.revision > told.verdicts[signal.parent].revision:
        told.verdicts[signal.parent] = signal


def _add_pairs(told: Signalled, signal: Pairing) -> None:
    """Past the limit all are dropped, since keeping some would depend on their order."""
    if told.has_too_many_pairs:
        return
    add_feeds(told.child_feeds, signal.feeds)
    if sum(len(inputs) or 1 for inputs in told.child_feeds.values()) > limits.PAIRS_OF_CHILDREN:
        told.child_feeds, told.has_too_many_pairs = {}, True


def receive_ruling(run: Run, ruling: Ruling | None) -> bool:
    """True if it is news."""
    if ruling is None:
        return False
    told = run.signals()
    before, told.judged = told.judged, graver(told.judged, ruling)
    return told.judged != before


def steps_of(run: Run, job: Name, run_id: str) -> list[Step]:
    """One for each parent, if the run has ended and differs from what it last sent."""
    ends = [run.newest[rank] for rank in (FAIL, ABORT, COMPLETE) if run.newest[rank] != NEVER]
    if not (ends and run.hints):
        return []
    steps = [_step(run, run.hints, parent, job, run_id, ends[0]) for parent in run.parents]
    told, digest = run.signals(), xxh3_64_intdigest(encode(steps))
    if digest == told.step[1]:
        return []
    told.step = told.step[0] + 1, digest
    for step in steps:
        step.revision = told.step[0]
    return steps


def _step(run: Run, hints: Hints, parent: str, job: Name, run_id: str, end: int) -> Step:
    ruling, inputs, outputs = run.own_ruling(), sorted(run.inputs), sorted(run.outputs)
    return Step(
        parent=parent,
        job=job,
        run_id=run_id,
        revision=0,
        start=time_of(min(run.timeline)),
        end=end,
        inputs=inputs,
        outputs=outputs,
        temporary=hints.temporary,
        has_failed=ruling[0] == "failed" if ruling else run.newest[COMPLETE] == NEVER,
        is_wrapper=hints.is_wrapper,
        is_lender=hints.is_lender and bool(inputs) and not outputs,
        is_borrower=hints.is_borrower and bool(outputs) and not inputs,
    )
