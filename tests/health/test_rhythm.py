import random
from datetime import UTC, datetime

import pytest

from streamlineage.health.jobs.rhythm import find_rhythm

HOUR, DAY = 3600, 86_400
MONDAY = int(datetime(2026, 1, 5, tzinfo=UTC).timestamp())
WEEKDAYS = [day for day in range(28) if day % 7 < 5]
SCHEDULES = {
    "hourly": [hour * HOUR for hour in range(28 * 24)],
    "daily": [day * DAY + 2 * HOUR for day in range(28)],
    "weekdays": [day * DAY + 9 * HOUR for day in WEEKDAYS],
    "weekday mornings in Sydney": [day * DAY - 3 * HOUR for day in WEEKDAYS],
    "office hours": [day * DAY + hour * HOUR for day in WEEKDAYS for hour in range(9, 18)],
    "a daily burst": [day * DAY + second for day in range(28) for second in range(0, 600, 30)],
    "weekly": [week * 7 * DAY + HOUR for week in range(10)],
    "monthly": [day * DAY for day in (0, 31, 59, 90, 120, 151, 181, 212)],
}


def times(schedule):
    jitter = random.Random(1)
    return sorted(MONDAY + time + jitter.randrange(120) for time in SCHEDULES[schedule])


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_schedule_that_is_kept_is_never_overdue(schedule):
    kept = times(schedule)
    # Within its first day nothing tells a burst or a working day from the whole schedule.
    judged = [(find_rhythm(kept[:at]), kept[at]) for at in range(1, len(kept)) if kept[at - 1] > kept[0] + DAY / 2]
    assert judged[-1][0]
    assert not [upcoming for rhythm, upcoming in judged if rhythm and rhythm.is_overdue(upcoming)]


@pytest.mark.parametrize(
    ("schedule", "hours"),
    [("hourly", 2), ("daily", 37), ("a daily burst", 37), ("weekdays", 48 + 37), ("weekly", 8 * 24)],
)
def test_a_schedule_that_stops_is_overdue_soon_after_a_missed_run(schedule, hours):
    kept = times(schedule)
    assert find_rhythm(kept).is_overdue(kept[-1] + hours * HOUR)


def test_the_weekend_does_not_blunt_a_weekday_job_in_midweek():
    until_monday = times("weekdays")[:-4]
    assert find_rhythm(until_monday).is_overdue(until_monday[-1] + 37 * HOUR)


def test_one_past_outage_is_not_the_usual_pause():
    kept = times("hourly")
    del kept[100:172]
    assert find_rhythm(kept).is_overdue(kept[-1] + 2 * HOUR)


@pytest.mark.parametrize("few", [[], [0], [0, DAY, 2 * DAY], [5] * 50, [0, 1, 2, DAY, DAY + 1, DAY + 2]])
def test_few_samples_show_no_rhythm(few):
    assert find_rhythm(few) is None
