"""When a dataset's next update is expected, by its steward's word or by its own rhythm. Doubt means no verdict."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple

from streamlineage.durations import Expectation
from streamlineage.health.jobs.rhythm import WEEKEND, Rhythm, end_of_pause, find_rhythm
from streamlineage.readmodel.lateness import LEAST_OVERDUE
from streamlineage.records.times import HOUR_MICROS

SHORTEST_SPAN = 20 * HOUR_MICROS
"""In less, a burst or a working day cannot be told from a schedule."""
_SECOND = 1_000_000
_DAY = 24 * HOUR_MICROS
_ABOUT_A_WEEK = 13 * _DAY // 2
_SHORTEST_HEARTBEATS = 5 * 60 * _SECOND
_LONGEST_GRACE_SECONDS = 30 * 60


class Deadlines(NamedTuple):
    """What follows one update."""

    expected: int
    slack: int
    """How far an ordinary update strays from that."""
    due: int
    judged_by: Literal["expect_every", "rhythm"]

    @property
    def missed(self) -> int:
        """From then on the update is no longer just a little late."""
        return min(self.expected + self.slack, self.due)


class UpdatePace(NamedTuple):
    rhythm: Rhythm | None
    mean_pause: int
    expectation: Expectation | None

    def after(self, update: int) -> Deadlines | None:
        """None if the dataset cannot be judged."""
        rhythm, last, usual = self.rhythm, update // _SECOND, None
        if rhythm:
            expected, due = (
                end_of_pause(last, pause, rhythm.days_off) * _SECOND
                for pause in (rhythm.usual_pause, rhythm.allowed_pause)
            )
            due = max(due, update + int(self.mean_pause * LEAST_OVERDUE))
            usual = Deadlines(expected, _slack(rhythm.usual_pause), due, "rhythm")
        if not self.expectation:
            return usual
        seconds, on_weekdays = self.expectation
        # A time zone may move the weekend by a day.
        weekend = rhythm.days_off if rhythm and len(rhythm.days_off) == len(WEEKEND) else WEEKEND
        expected, due = (
            end_of_pause(last, pause, weekend if on_weekdays else set()) * _SECOND
            for pause in (seconds, seconds + min(seconds // 10, _LONGEST_GRACE_SECONDS))
        )
        if usual and usual.expected < expected:
            return Deadlines(usual.expected, usual.slack, due, "expect_every")
        return Deadlines(expected, _slack(seconds), due, "expect_every")

    def is_spared_by_unseen_days(self, first: int, last: int, now: int) -> bool:
        """Whether it would be overdue, but for days off that its updates, `first` to `last`, are too young to show."""
        if self.expectation or not self.rhythm or last - first >= 7 * _DAY:
            return False
        seen = {day % 7 for day in range(first // _DAY, last // _DAY)}
        strict = self._replace(rhythm=self.rhythm._replace(days_off=self.rhythm.days_off & seen))
        earliest, lenient = strict.after(last), self.after(last)
        return bool(earliest and lenient and earliest.due < now <= lenient.due)


def batch_rhythm(times: Sequence[int], now: int, has_runs: Callable[[int, int], bool]) -> Rhythm | None:
    """The rhythm of some updates, in order. `has_runs` says whether any job's run is on record between two times.

    The retained runs may hold just one round of a monthly job, which looks daily if it works for a few days in a row.
    So less than a week of updates counts only while all the records are as young, or once a month has passed.
    """
    if not times or (span := times[-1] - times[0]) < SHORTEST_SPAN:
        return None
    quiet = now - times[-1]
    if span < _ABOUT_A_WEEK and quiet < 35 * _DAY:
        # After two weeks, the runs from before its first update are about to expire.
        is_old = quiet > 14 * _DAY
        if is_old or has_runs(times[0] - 21 * _DAY, times[0] - 7 * _DAY):
            return None
    return find_rhythm([time // _SECOND for time in times])


def stream_rhythm(heartbeats: Sequence[int]) -> Rhythm | None:
    """None unless they are steady: some streams report only when a table's shape changes."""
    if not heartbeats or heartbeats[-1] - heartbeats[0] < _SHORTEST_HEARTBEATS:
        return None
    rhythm = find_rhythm([time // _SECOND for time in heartbeats])
    typical = median(after - before for before, after in pairwise(heartbeats))
    return rhythm if rhythm and rhythm.usual_pause * _SECOND <= 3 * typical else None


def mean_pause(times: Sequence[int]) -> int:
    return (times[-1] - times[0]) // (len(times) - 1) if len(times) > 1 else 0


def _slack(pause_seconds: int) -> int:
    return pause_seconds * _SECOND // 20
