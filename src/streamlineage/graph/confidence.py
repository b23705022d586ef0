"""How far an edge or a path can be trusted, and why."""

from typing import Literal, NamedTuple

from streamlineage.elements.parts import EdgeRecord
from streamlineage.records.times import format_time

Confidence = Literal["observed", "declared", "stale", "conflicting", "inferred"]
_WEAKNESS: dict[Confidence, int] = {"observed": 0, "conflicting": 1, "stale": 2, "declared": 3, "inferred": 4}


class WeakStep(NamedTuple):
    """A step of a path that is less than observed."""

    confidence: Confidence
    edge: EdgeRecord
    superseded: bool = False
    reason: str | None = None
    """Where the doubt is about a column, and not about the edge."""


def weakest(so_far: WeakStep | None, confidence: Confidence, edge: EdgeRecord, superseded: bool) -> WeakStep | None:
    """The weakest step of a path that goes on by one more edge. Of equally weak steps it takes the later."""
    if confidence == "observed" or (so_far and _WEAKNESS[so_far.confidence] > _WEAKNESS[confidence]):
        return so_far
    return WeakStep(confidence, edge, superseded)


def inferred_pair(entry: EdgeRecord, exit: EdgeRecord) -> WeakStep | None:
    """The step through a job, if the read is known otherwise but only an inference joins it to the write."""
    read, write = (entry, exit) if entry.kind == "read" else (exit, entry)
    is_guess = write.declared_feeds and not read.is_inferred and read.feeds_by_inference(write)
    return WeakStep("inferred", write) if is_guess else None


def confidence_of(edge: EdgeRecord, superseded: bool, stale_before: int) -> Confidence:
    if edge.event_time is None:
        return "inferred" if edge.is_inferred else "stale" if superseded else "declared"
    if superseded:
        return "stale"
    if edge.conflicting_outcomes:
        return "conflicting"
    return "stale" if edge.event_time < stale_before else "observed"


def reason_for(edge: EdgeRecord, confidence: Confidence, superseded: bool) -> str:
    if confidence == "inferred":
        said = edge.inference or "no reason was recorded"
    elif edge.event_time is None:
        said = f"declared by {', '.join(method for method, _ in edge.declared)}, and seen in no run"
    else:
        said = f"run {edge.run_id} at {format_time(edge.event_time)[:19]}Z"
    if superseded:
        return f"{said}, before the dataset of that name was replaced"
    if confidence == "conflicting":
        return f"{said} reported both success and failure"
    return f"no evidence since {said}" if confidence == "stale" else said
