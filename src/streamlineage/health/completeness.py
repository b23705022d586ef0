"""Whether each run was reported whole. It is free of I/O: the time arrives as an argument."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, get_args

from streamlineage.records.times import MICROSECOND, to_micros

Class = Literal["whole", "no_start", "no_end", "open"]
CLASSES: tuple[Class, ...] = get_args(Class)


class Heard(NamedTuple):
    """What a run's class depends on."""

    time: int
    """When the processor last had news of the run."""
    started: bool
    ended: bool
    streaming: bool

    @classmethod
    def of(cls, run: Mapping[str, Any]) -> "Heard":
        time = to_micros(datetime.fromisoformat(run["observed_time"]))
        return cls(time, run["started_at"] is not None, bool(run["outcomes"]), run["streaming"])


def classify(run: Heard, now: int, run_timeout: timedelta) -> Class:
    if run.ended:
        return "whole" if run.started else "no_start"
    return "open" if run.streaming or now - run.time <= run_timeout // MICROSECOND else "no_end"


def completeness(counts: Mapping[Class, int]) -> float | None:
    """None while no run can be judged."""
    judged = counts["whole"] + counts["no_start"] + counts["no_end"]
    return counts["whole"] / judged if judged else None
