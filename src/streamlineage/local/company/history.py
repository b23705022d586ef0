"""What has happened at the company, counted back from now, and what goes on happening."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from zlib import crc32

from streamlineage.local.company import jobs, tables
from streamlineage.local.company.events import Run, annotation, declaration
from streamlineage.local.company.parts import Job, Table
from streamlineage.local.sample import Event
from streamlineage.records.times import EPOCH, MICROSECOND, now_micros

_NIGHTS = 5
_KILLED_NIGHT = 3
"""Training was killed then, and never said so."""
_HOURLY_RUNS = 6
_VERSIONED = (tables.RATES, tables.SESSIONS_TMP, tables.SESSIONS, tables.SESSIONS_IN_HIVE, tables.CHURN_MODEL)
_RENAME = {
    "lifecycleStateChange": {"lifecycleStateChange": "RENAME", "previousIdentifier": tables.SESSIONS_TMP.named()},
    "symlinks": {"identifiers": [tables.SESSIONS_IN_HIVE.named() | {"type": "TABLE"}]},
}
_STREAM = Run(jobs.ARCHIVE_CLICKS, 1)


def company_events() -> list[Event]:
    """Oldest first. Last night began three hours ago."""
    now = _now().replace(microsecond=0)
    last_night = now - timedelta(hours=3)
    last_week = last_night - timedelta(days=7)
    described = [table for table in vars(tables).values() if isinstance(table, Table) and table.description]
    events = [
        *_completed(Run(jobs.FORGOTTEN, 1), now - timedelta(days=120)),
        *(annotation(table, last_week) for table in described),
        *(declaration(job, "manual", last_week) for job in [*jobs.PIPELINES, *jobs.BY_HAND]),
        *(declaration(job, "manifest", last_week) for job in jobs.MANIFEST),
        _STREAM.event("START", last_week),
        *(_STREAM.event("RUNNING", now - timedelta(hours=hours, minutes=1)) for hours in range(_HOURLY_RUNS)),
    ]
    for night in range(1, _NIGHTS + 1):
        dusk = last_night - timedelta(days=_NIGHTS - night)
        events += [event for job in jobs.NIGHTLY for event in _nightly(job, night, dusk)]
    for number in range(1, _HOURLY_RUNS + 1):
        events += _completed(Run(jobs.COUNT_SALES, number), now - timedelta(hours=_HOURLY_RUNS - number, minutes=10))
    return sorted(events, key=lambda event: event["eventTime"])


def live_events() -> Iterator[tuple[list[Event], float]]:
    """Endless beats: events that are dated when they are asked for, and the seconds to wait after sending them.

    Every other run reads the refunds, so that edge comes and goes.
    """
    for number in count(_HOURLY_RUNS + 1):
        run = Run(jobs.COUNT_SALES_LESS_REFUNDS if (number - _HOURLY_RUNS) % 2 else jobs.COUNT_SALES, number)
        yield [run.event("START", _now()), _STREAM.event("RUNNING", _now())], 2
        yield [run.event("COMPLETE", _now())], 13


def unusable_event() -> Event:
    """A script's, with the time written as its author would write it."""
    now = _now()
    return Run(jobs.FORGOTTEN, 2).event("START", now) | {"eventTime": f"{now:%d/%m/%Y %H:%M}"}


def _nightly(job: Job, night: int, dusk: datetime) -> list[Event]:
    began, is_last = dusk + timedelta(minutes=job.minute), night == _NIGHTS
    run = Run(
        job,
        night,
        commit="9d41f07" if is_last and job is jobs.STAGE_ORDERS else Run.commit,
        failed_check="unique" if is_last and job is jobs.TEST_ORDERS else "",
        versions=_versions(job, night),
        output_facets=_RENAME if job is jobs.SWAP_SESSIONS else {},
    )
    if job is jobs.LOAD_RATES and is_last:
        error = "EmptyDataError: rates.csv has no rows"
        return [run.event("START", began), run.event("FAIL", began + timedelta(seconds=9), error)]
    if job is jobs.TRAIN and night == _KILLED_NIGHT:
        return [run.event("START", began)]
    return _completed(run, began)


def _versions(job: Job, night: int) -> dict[Table, str]:
    """Only the lake, the vendor's bucket and the model registry keep versions."""
    versions = dict.fromkeys(_VERSIONED, f"v{40 + night}")
    if night == _KILLED_NIGHT and job is not jobs.TRAIN:
        versions[tables.CHURN_MODEL] = f"v{39 + night}"
    return versions


def _completed(run: Run, began: datetime) -> list[Event]:
    """Each job has its usual length, of under five minutes, and each run strays from it."""
    seconds = 30 + crc32(run.job.name.encode()) % 200 + crc32(f"{run.number}{run.job.name}".encode()) % 40
    return [run.event("START", began), run.event("COMPLETE", began + timedelta(seconds=seconds))]


def _now() -> datetime:
    return EPOCH + now_micros() * MICROSECOND
