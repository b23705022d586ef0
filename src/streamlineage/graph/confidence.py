"""How far an edge can be trusted, and why."""

from typing import Literal

from streamlineage.graph.parts import Link
from streamlineage.records.times import format_time

Confidence = Literal["observed", "declared", "stale", "conflicting"]


def confidence_of(edge: Link, superseded: bool, stale_before: int) -> Confidence:
    if superseded:
        return "stale"
    if edge.event_time is None:
        return "declared"
    if edge.conflicting_outcomes:
        return "conflicting"
    return "stale" if edge.event_time < stale_before else "observed"


def reason_for(edge: Link, confidence: Confidence, superseded: bool) -> str:
    if edge.event_time is None:
        said = f"declared by {', '.join(method for method, _ in edge.declared)}, and seen in no run"
    else:
        said = f"run {edge.run_id} at {format_time(edge.event_time)[:19]}Z"
    if superseded:
        return f"{said}, before the dataset of that name was replaced"
    if confidence == "conflicting":
        return f"{said} reported both success and failure"
    return f"no evidence since {said}" if confidence == "stale" else said
