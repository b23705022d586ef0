"""Schedules that are kept for half a year, judged from the runs that are retained at each moment."""

import random
from bisect import bisect_left
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from streamlineage.decisions.late.pace import UpdatePace, batch_rhythm, mean_pause
from streamlineage.durations import parse_expectation
from streamlineage.records.times import HOUR_MICROS, to_micros

HOUR, DAY = HOUR_MICROS, 24 * HOUR_MICROS
DAYS = [datetime(2026, 1, 5) + timedelta(days=day) for day in range(200)]
SCHEDULES = {
    "daily": (lambda day: True, [2]),
    "weekdays": (lambda day: day.weekday() < 5, [9]),
    "weekday mornings in Sydney": (lambda day: day.weekday() < 5, [-3]),
    "office hours": (lambda day: day.weekday() < 5, [9, 11, 13, 15, 17]),
    "weekly": (lambda day: day.weekday() == 2, [1]),
    "monthly": (lambda day: day.day == 1, [4]),
    "the first Monday": (lambda day: day.day <= 7 and day.weekday() == 0, [4]),
    "twice a month": (lambda day: day.day in (1, 15), [4]),
    "a monthly burst": (lambda day: day.day == 1, range(12)),
    "the first five days": (lambda day: day.day <= 5, [4]),
    "the first five working days": (lambda day: day.day <= 7 and day.weekday() < 5, [4]),
}


def updates(schedule):
    runs_on, hours, jitter = *SCHEDULES[schedule], random.Random(1)
    days = (to_micros(day) for day in DAYS if runs_on(day))
    return [day + hour * HOUR + jitter.randrange(HOUR // 3) for day in days for hour in hours]


def is_overdue(times, now, retention_days, expectation=None):
    """Other jobs have run all along."""
    oldest = now - retention_days * DAY
    kept = times[bisect_left(times, oldest) : bisect_left(times, now)]
    rhythm = batch_rhythm(kept, now, lambda _, until: until >= oldest)
    deadlines = kept and UpdatePace(rhythm, mean_pause(kept), expectation).after(kept[-1])
    return bool(deadlines) and deadlines.due < now


@pytest.mark.parametrize("retention_days", [30, 400])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_schedule_that_is_kept_raises_no_false_alarm(schedule, retention_days):
    times = updates(schedule)
    moments = [now for before, after in pairwise(times) for now in range(after, before, -DAY // 2)]
    assert [now for now in moments if is_overdue(times, now, retention_days)] == []


@pytest.mark.parametrize(
    ("schedule", "retention_days", "hours"),
    [("daily", 30, 37), ("weekdays", 30, 48 + 37), ("office hours", 30, 48 + 25), ("monthly", 400, 60 * 24)],
)
def test_one_that_stops_is_overdue(schedule, retention_days, hours):
    times = updates(schedule)
    assert is_overdue(times, times[-1] + hours * HOUR, retention_days)


@pytest.mark.parametrize("schedule", ["weekdays", "weekday mornings in Sydney"])
def test_weekdays_are_those_of_the_datasets_own_time_zone(schedule):
    times, expectation = updates(schedule), parse_expectation("1d on weekdays")
    assert not any(is_overdue(times, now, 30, expectation) for now in times[10:])
    assert all(is_overdue(times[:at], times[at] + HOUR, 30, expectation) for at in range(10, 20))


@pytest.mark.parametrize("text", ["", "24", "30s", "daily", "1mo", "1d on mondays", "on weekdays", "-1d", "9999999d"])
def test_what_is_no_expectation_is_refused(text):
    with pytest.raises(ValueError, match="written as 15m"):
        parse_expectation(text)
