"""Applies signals to a run, and makes those that it sends once it has ended."""

from xxhash import xxh3_64_intdigest

from streamlineage.records.decoded import Name
from streamlineage.records.times import LATEST, NEVER
from streamlineage.rules import limits
from streamlineage.rules.events.hints import Hints, add_feeds, worse_override
from streamlineage.rules.events.observation import ABORT, COMPLETE, FAIL
from streamlineage.rules.events.signals import (
    ChildPairs,
    FinishedStep,
    OutcomeOverride,
    ParentOverride,
    StepInference,
    VersionFirstSeen,
)
from streamlineage.rules.runs.merging import MergedRun, SignalState
from streamlineage.rules.stamps import time_of
from streamlineage.rules.storage.entries import encode

RunSignal = ParentOverride | ChildPairs | VersionFirstSeen | StepInference


def receive(run: MergedRun, signal: RunSignal) -> None:
    """Merges a signal into the run."""
    received = run.signals()
    if isinstance(signal, ParentOverride):
        receive_override(run, signal.override)
    elif isinstance(signal, ChildPairs):
        _add_pairs(received, signal)
    elif isinstance(signal, VersionFirstSeen):
        version = signal.dataset, signal.version
        received.first_seen[version] = min(signal.time, received.first_seen.get(version, LATEST))
    elif signal.parent not in received.inferences or signal.revision > received.inferences[signal.parent].revision:
        received.inferences[signal.parent] = signal


def _add_pairs(received: SignalState, signal: ChildPairs) -> None:
    """Adds a child's pairs. Past the limit all are dropped, since keeping some would depend on their order."""
    if received.has_too_many_pairs:
        return
    add_feeds(received.child_feeds, signal.feeds)
    if sum(len(inputs) or 1 for inputs in received.child_feeds.values()) > limits.PAIRS_OF_CHILDREN:
        received.child_feeds, received.has_too_many_pairs = {}, True


def receive_override(run: MergedRun, override: OutcomeOverride | None) -> bool:
    """Merges in the override from the run's parent. Returns True if that changed anything."""
    if override is None:
        return False
    received = run.signals()
    before, received.parent_override = received.parent_override, worse_override(received.parent_override, override)
    return received.parent_override != before


def steps_of(run: MergedRun, job: Name, run_id: str) -> list[FinishedStep]:
    """Returns a signal for each parent, if the run has ended and differs from what it last sent."""
    ends = [run.newest[rank] for rank in (FAIL, ABORT, COMPLETE) if run.newest[rank] != NEVER]
    if not (ends and run.hints):
        return []
    steps = [_step(run, run.hints, parent, job, run_id, ends[0]) for parent in run.parents]
    received, digest = run.signals(), xxh3_64_intdigest(encode(steps))
    if digest == received.step[1]:
        return []
    received.step = received.step[0] + 1, digest
    for step in steps:
        step.revision = received.step[0]
    return steps


def _step(run: MergedRun, hints: Hints, parent: str, job: Name, run_id: str, end: int) -> FinishedStep:
    override, inputs, outputs = run.own_override(), sorted(run.inputs), sorted(run.outputs)
    return FinishedStep(
        parent=parent,
        job=job,
        run_id=run_id,
        revision=0,
        start=time_of(min(run.timeline)),
        end=end,
        inputs=inputs,
        outputs=outputs,
        temporary=hints.temporary,
        has_failed=override[0] == "failed" if override else run.newest[COMPLETE] == NEVER,
        is_wrapper=hints.is_wrapper,
        is_lender=hints.is_lender and bool(inputs) and not outputs,
        is_borrower=hints.is_borrower and bool(outputs) and not inputs,
    )
