"""Whether each run was reported whole. It is free of I/O: the time arrives as an argument."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, get_args

from sortedcontainers import SortedList

from streamlineage.records.outcomes import outcome_of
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
        # A skipped run had no start to report.
        started = run["started_at"] is not None or outcome_of(run) == "skipped"
        return cls(time, started, bool(run["outcomes"]), run["streaming"])


def classify(run: Heard, now: int, run_timeout: timedelta) -> Class:
    if run.ended:
        return "whole" if run.started else "no_start"
    return "open" if run.streaming or now - run.time <= run_timeout // MICROSECOND else "no_end"


def completeness(counts: Mapping[Class, int]) -> float | None:
    """None while no run can be judged."""
    judged = counts["whole"] + counts["no_start"] + counts["no_end"]
    return counts["whole"] / judged if judged else None


class RunTally:
    """Runs per namespace and class, for any time and window, without a scan.

    A run's class changes with the clock, so plain counters cannot be exact. Runs that differ only in their time share a
    sorted list of times, in which two bisections find the window's start and the timeout.
    """

    def __init__(self) -> None:
        self._times: defaultdict[tuple[str, bool, bool, bool], SortedList] = defaultdict(SortedList)

    def __len__(self) -> int:
        return sum(map(len, self._times.values()))

    def add(self, namespace: str, run: Heard) -> None:
        self._times[namespace, run.started, run.ended, run.streaming].add(run.time)

    def remove(self, namespace: str, run: Heard) -> None:
        alike = namespace, run.started, run.ended, run.streaming
        self._times[alike].remove(run.time)
        if not self._times[alike]:
            del self._times[alike]

    def counts(self, now: int, since: int, run_timeout: timedelta) -> dict[str, Counter[Class]]:
        """Of the runs heard from at `since` or later."""
        timely = max(since, now - run_timeout // MICROSECOND)
        counts: defaultdict[str, Counter[Class]] = defaultdict(Counter)
        for (namespace, *flags), times in self._times.items():
            first, split = times.bisect_left(since), times.bisect_left(timely)
            counts[namespace][classify(Heard(timely - 1, *flags), now, run_timeout)] += split - first
            counts[namespace][classify(Heard(timely, *flags), now, run_timeout)] += len(times) - split
        return dict(counts)
