"""Tells a run's outcome, also where its record dates from before the field `outcome` or is on the first schema."""

from typing import cast

from streamlineage.records.decoded import Record
from streamlineage.records.structs import Outcome


def outcome_of(run: Record) -> Outcome | None:
    """Returns a run's outcome, or None until it has ended.

    Without the field, a skip cannot be told from another run that moved nothing.
    """
    if outcome := run.get("outcome"):
        return cast(Outcome, outcome)
    state = run.get("state")
    if state != "COMPLETE":
        return "failed" if state in ("FAIL", "ABORT") else None
    if run.get("evidence_time"):
        return "succeeded"
    return "failed" if "FAIL" in run.get("outcomes", ()) else "moved_nothing"
