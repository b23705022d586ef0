"""Whether each run was reported whole. The time arrives as an argument."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import timedelta
from typing import Literal, get_args

from streamlineage.readmodel.reader import Reader
from streamlineage.records.decoded import Name
from streamlineage.records.outcomes import RunProgress
from streamlineage.records.times import MICROSECOND

RunClass = Literal["whole", "no_start", "no_end", "open"]
CLASSES: tuple[RunClass, ...] = get_args(RunClass)


def classify(run: RunProgress, now: int, run_timeout: timedelta) -> RunClass:
    if run.ended:
        return "whole" if run.started else "no_start"
    return "open" if run.streaming or now - run.time <= run_timeout // MICROSECOND else "no_end"


def completeness(counts: Mapping[RunClass, int]) -> float | None:
    """The share of the judged runs that were reported whole. None while no run can be judged."""
    judged = counts["whole"] + counts["no_start"] + counts["no_end"]
    return counts["whole"] / judged if judged else None


def runs_of_class(
    reader: Reader, wanted: RunClass, now: int, since: int, run_timeout: timedelta
) -> list[tuple[Name, int]]:
    """The job and number of each run that `count_runs` counts in a class other than `whole`, by job, newest first."""
    runs = [each for each in reader.partial_runs(since) if classify(each[1], now, run_timeout) == wanted]
    return [(job, number) for job, _, number in sorted(runs, key=lambda each: (each[0], -each[1].time))]


def count_runs(reader: Reader, now: int, since: int, run_timeout: timedelta) -> dict[str, Counter[RunClass]]:
    """By their jobs' namespaces and by class, the runs of which a worker has had news since then."""
    timely = max(since, now - run_timeout // MICROSECOND)
    recent, counts = reader.run_counts(timely), defaultdict[str, Counter[RunClass]](Counter)
    for time, found in (timely, recent), (timely - 1, reader.run_counts(since) - recent):
        for (namespace, bits), runs in found.items():
            counts[namespace][classify(RunProgress.from_bits(time, bits), now, run_timeout)] += runs
    return dict(counts)
