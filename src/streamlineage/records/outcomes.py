"""Tells a run's outcome, also where its record dates from before the field `outcome` or is on the first schema."""

from typing import NamedTuple, Self, cast

from streamlineage.records.decoded import Record
from streamlineage.records.structs import Outcome, Run
from streamlineage.records.times import micros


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


class RunProgress(NamedTuple):
    """Which of a run's events have been reported, and when the last came. Completeness is judged by this."""

    time: int
    """When a worker last had news of the run."""
    started: bool
    ended: bool
    streaming: bool

    @classmethod
    def of(cls, run: Run) -> Self:
        # A skipped run had no start to report.
        started = run.started_at is not None or run.outcome == "skipped"
        return cls(micros(run.observed_time), started, bool(run.outcomes), run.streaming)

    @classmethod
    def from_bits(cls, time: int, bits: int) -> Self:
        return cls(time, bool(bits & 1), bool(bits & 2), bool(bits & 4))

    @property
    def bits(self) -> int:
        """The three flags as one number."""
        return self.started | self.ended << 1 | self.streaming << 2
