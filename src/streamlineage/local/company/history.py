"""What has happened at the company, counted back from now, and what goes on happening."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from zlib import crc32

from streamlineage.local.company import jobs, tables
from streamlineage.local.company.events import CompanyRun, annotation, declaration
from streamlineage.local.company.parts import CompanyJob, CompanyTable
from streamlineage.records.openlineage import EventJson
from streamlineage.records.times import EPOCH, MICROSECOND, now_micros

_NIGHTS = 5
_KILLED_NIGHT = 3
"""The night on which training was killed, and never said so."""
_HOURLY_RUNS = 6
_VERSIONED = (tables.RATES, tables.SESSIONS_TMP, tables.SESSIONS, tables.SESSIONS_IN_HIVE, tables.CHURN_MODEL)
_RENAME = {
    "lifecycleStateChange": {"lifecycleStateChange": "RENAME", "previousIdentifier": tables.SESSIONS_TMP.named()},
    "symlinks": {"identifiers": [tables.SESSIONS_IN_HIVE.named() | {"type": "TABLE"}]},
}
_STREAM = CompanyRun(jobs.ARCHIVE_CLICKS, 1)


def company_events() -> list[EventJson]:
    """Returns the company's past events, oldest first. Last night began three hours ago."""
    now = _now().replace(microsecond=0)
    last_night = now - timedelta(hours=3)
    last_week = last_night - timedelta(days=7)
    described = [table for table in vars(tables).values() if isinstance(table, CompanyTable) and table.description]
    events = [
        *_completed(CompanyRun(jobs.FORGOTTEN, 1), now - timedelta(days=120)),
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
        events += _completed(
            CompanyRun(jobs.COUNT_SALES, number), now - timedelta(hours=_HOURLY_RUNS - number, minutes=10)
        )
    return sorted(events, key=lambda event: event["eventTime"])


def live_events() -> Iterator[tuple[list[EventJson], float]]:
    """Yields without end some events, dated when they are asked for, and the seconds to wait after sending them.

    Every other run reads the refunds, so that edge comes and goes.
    """
    for number in count(_HOURLY_RUNS + 1):
        run = CompanyRun(jobs.COUNT_SALES_LESS_REFUNDS if (number - _HOURLY_RUNS) % 2 else jobs.COUNT_SALES, number)
        yield [run.event("START", _now()), _STREAM.event("RUNNING", _now())], 2
        yield [run.event("COMPLETE", _now())], 13


def unusable_event() -> EventJson:
    """Returns a script's event that becomes a dead letter, as its time is written the way its author would write it."""
    now = _now()
    return CompanyRun(jobs.FORGOTTEN, 2).event("START", now) | {"eventTime": f"{now:%d/%m/%Y %H:%M}"}


def _nightly(job: CompanyJob, night: int, dusk: datetime) -> list[EventJson]:
    began, is_last = dusk + timedelta(minutes=job.minute), night == _NIGHTS
    run = CompanyRun(
        jobs.BUILD_ACTIVITY_FROM_THE_SHOP if job is jobs.BUILD_ACTIVITY and not is_last else job,
        night,
        commit="9d41f07" if is_last and job in (jobs.STAGE_ORDERS, jobs.BUILD_ACTIVITY) else CompanyRun.commit,
        failed_check="unique" if is_last and job is jobs.TEST_ORDERS else "",
        versions=_versions(job, night),
        output_facets=_RENAME if job is jobs.SWAP_SESSIONS else {},
    )
    if job is jobs.LOAD_RATES and is_last:
        error = "EmptyDataError: rates.csv has no rows"
        return [run.event("START", began), run.event("FAIL", began + timedelta(seconds=9), error)]
    if job.writes is tables.CONTACTS and is_last:
        return []
    if job is jobs.TRAIN and night == _KILLED_NIGHT:
        return [run.event("START", began)]
    return _completed(run, began)


def _versions(job: CompanyJob, night: int) -> dict[CompanyTable, str]:
    """Returns the datasets' versions on one night.

    Only the lake, the vendor's bucket and the model registry keep any.
    """
    versions = dict.fromkeys(_VERSIONED, f"v{40 + night}")
    if night == _KILLED_NIGHT and job is not jobs.TRAIN:
        versions[tables.CHURN_MODEL] = f"v{39 + night}"
    return versions


def _completed(run: CompanyRun, began: datetime) -> list[EventJson]:
    """Returns a run's START and COMPLETE.

    Each job has its usual length, of under five minutes, and each run strays from it.
    """
    seconds = 30 + crc32(run.job.name.encode()) % 200 + crc32(f"{run.number}{run.job.name}".encode()) % 40
    return [run.event("START", began), run.event("COMPLETE", began + timedelta(seconds=seconds))]


def _now() -> datetime:
    return EPOCH + now_micros() * MICROSECOND
