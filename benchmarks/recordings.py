"""The real stream: the engines' recordings in tests/data/engines, run by many teams, day after day.

Each team has its own jobs and tables, and each day its own run ids. The teams' pipelines run side by side. A team also
declares its dbt models once a day, as a harvest would.
"""

import re
import uuid
from datetime import date, timedelta
from itertools import count, islice, zip_longest

import orjson

from tests.support.installation import DATA

RECORDED_ON = b"2026-12-25"
FIRST_DAY = date(2026, 1, 5)
_UUID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_OWN_NAMES = re.compile(rb'"namespace":"(?:airflow|dbt|spark)(?=")|shop|clicks|/data(?=/)|s3://\w+')


def recorded_events(total, teams=20):
    """Yields `total` encoded events, in arrival order."""
    recordings = [_read(file) for file in sorted((DATA / "engines").glob("*.jsonl"))]
    return islice((payload for day in count() for payload in _day(recordings, teams, day)), total)


def _day(recordings, teams, day):
    pipelines = [
        _as_run_by(recording, b"%d" % (team * len(recordings) + number), day)
        for team in range(teams)
        for number, recording in enumerate(recordings)
    ]
    return (payload for turn in zip_longest(*pipelines) for payload in turn if payload)


def _as_run_by(recording, team, day):
    def run_id(found):
        return str(uuid.uuid5(uuid.UUID(found[0].decode()), f"{team} {day}")).encode()

    today = (FIRST_DAY + timedelta(day)).isoformat().encode()
    for payload in recording:
        yield _UUID.sub(run_id, _OWN_NAMES.sub(rb"\g<0>" + team, payload)).replace(RECORDED_ON, today)


def _read(file):
    events = [orjson.loads(line) for line in file.read_bytes().splitlines()]
    models = {
        event["job"]["name"]: _declaration(event)
        for event in events
        if event["job"]["namespace"] == "dbt" and event["eventType"] == "COMPLETE" and event.get("outputs")
    }
    return [orjson.dumps(event) for event in (*models.values(), *events)]


def _declaration(event):
    capture = {"_producer": event["producer"], "_schemaURL": event["schemaURL"], "method": "dbt", "complete": True}
    job = {**event["job"], "facets": {"streamlineage_capture": capture}}
    return {name: event[name] for name in ("eventTime", "producer", "inputs", "outputs")} | {"job": job}
