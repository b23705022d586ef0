"""How long something usually stays quiet, and whether it has now been quiet for longer. Times are seconds since 1970.

The usual pause is the longest one, not the mean or the median: bursts, nights and irregular schedules make most pauses
far shorter than the one that must not raise an alarm. Days of the week on which it never runs do not count as quiet,
so a weekday job is judged as sharply on Wednesday as a daily one.
"""

from collections.abc import Iterable, Set
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

FEWEST_SAMPLES = 4
_TOLERANCE = 1.5
_GRACE_SECONDS = 15 * 60
_DAYS_OFF: dict[frozenset[int], frozenset[int]] = {}
"""One copy of each set, since coverage holds a rhythm for every job."""
_DAY = 86_400
_NIGHT = 8 * 3600
_WORKING_DAYS = 5
_WEEK = set(range(7))
WEEKEND = {2, 3}
"""Days of the week count from 1970-01-01, a Thursday."""


class Rhythm(NamedTuple):
    """How often a job usually reports."""

    last: int
    usual_pause: int
    days_off: Set[int]

    @property
    def allowed_pause(self) -> int:
        return int(self.usual_pause * _TOLERANCE) + _GRACE_SECONDS

    def is_overdue(self, now: int) -> bool:
        return _pause(self.last, now, self.days_off) > self.allowed_pause


def find_rhythm(times: Iterable[int]) -> Rhythm | None:
    """The rhythm of these times, or None where they are too few to show one."""
    ordered = sorted(times)
    days = {time // _DAY for time in ordered}
    if sum(before < after for before, after in pairwise(ordered)) < FEWEST_SAMPLES - 1:
        return None
    days_on = {day % 7 for day in days}
    days_off = {day % 7 for day in range(min(days), max(days))[:7]} - days_on
    longest, second = nlargest(2, (_pause(before, after, days_off) for before, after in pairwise(ordered)))
    span = _pause(ordered[0], ordered[-1], days_off)
    # A pause that had time to recur and did not was an outage.
    usual = second if span >= 3 * longest else longest
    if span < 2 * usual + second / 2:
        return None
    if usual >= _NIGHT:
        # What rests at night may rest at the weekend too, even if it has not yet lived through one.
        # After five working days it is the other two, wherever the time zone puts them.
        days_off |= (_WEEK if len(days_on) >= _WORKING_DAYS else WEEKEND) - days_on
    return Rhythm(ordered[-1], usual, _DAYS_OFF.setdefault(key := frozenset(days_off), key))


def end_of_pause(start: int, pause: int, days_off: Set[int]) -> int:
    """When a pause of that length ends, where days off do not count."""
    if not days_off:
        return start + pause
    days_on = sorted(_WEEK - days_off)
    days, seconds = divmod(_clock(start, days_off) + pause, _DAY)
    weeks, today = divmod(days, len(days_on))
    return (weeks * 7 + days_on[today]) * _DAY + seconds


def _pause(start: int, end: int, days_off: Set[int]) -> int:
    return _clock(end, days_off) - _clock(start, days_off) if days_off else end - start


def _clock(time: int, days_off: Set[int]) -> int:
    """A clock that stands still on days off."""
    days, seconds = divmod(time, _DAY)
    weeks, today = divmod(days, 7)
    skipped = weeks * len(days_off) + sum(day < today for day in days_off)
    return (days - skipped) * _DAY + (0 if today in days_off else seconds)
