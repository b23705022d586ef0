"""The demo's story: a shop's nightly jobs, whose events arrive as badly as real ones do."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from streamlineage.records.openlineage import EventJson


class DemoScene(NamedTuple):
    title: str
    events: list[EventJson]
    moral: str


def clearing_away(played: list[DemoScene]) -> list[EventJson]:
    """Returns the events that retire the story's jobs and drop its datasets."""
    events = [event for scene in played for event in scene.events]
    jobs = {event["job"]["name"]: event["job"] for event in events}
    datasets = {each["name"]: each for event in events for each in event["inputs"] + event["outputs"]}
    sent = {"eventTime": datetime.now(UTC).isoformat(), "producer": "streamlineage-demo"}
    dropped = {"lifecycleStateChange": {"lifecycleStateChange": "DROP"}}
    return [
        *(sent | {"job": job | {"facets": {"streamlineage_retired": {}}}} for job in jobs.values()),
        *(sent | {"dataset": dataset | {"facets": dropped}} for dataset in datasets.values()),
    ]


def scenes() -> list[DemoScene]:
    now = datetime.now(UTC).replace(microsecond=0)

    def event(kind: str, job: str, run: str, minutes_ago: int, reads: str = "", writes: str = "") -> EventJson:
        return {
            "eventType": kind,
            "eventTime": (now - timedelta(minutes=minutes_ago)).isoformat(),
            "run": {"runId": run},
            "job": {"namespace": "shop", "name": job},
            "inputs": [{"namespace": "postgres://db:5432", "name": name} for name in reads.split()],
            "outputs": [{"namespace": "postgres://db:5432", "name": name} for name in writes.split()],
            "producer": "streamlineage-demo",
        }

    first_run = [
        event("START", "clean", "clean-1", 60, reads="landing.orders"),
        event("COMPLETE", "clean", "clean-1", 55, writes="orders"),
    ]
    return [
        DemoScene(
            "A job runs: a START names its input, and a COMPLETE its output", first_run, "A completed run is evidence."
        ),
        DemoScene("Both events arrive again", first_run, "Duplicates publish nothing."),
        DemoScene(
            "Another job's COMPLETE overtakes its START",
            [event("COMPLETE", "report", "report-1", 45, writes="revenue")],
            "Nothing waits for the missing event.",
        ),
        DemoScene(
            "The late START arrives",
            [event("START", "report", "report-1", 50, reads="orders")],
            "It adds the input that only it knew, and the run stays COMPLETE.",
        ),
        DemoScene(
            "A FAIL arrives for that run, older than its COMPLETE",
            [event("FAIL", "report", "report-1", 48)],
            "The run stays COMPLETE and keeps its edges, which now show the conflict.",
        ),
        DemoScene(
            "The first job runs again, on another input",
            [
                event("START", "clean", "clean-2", 10, reads="landing.orders_v2"),
                event("COMPLETE", "clean", "clean-2", 5, writes="orders"),
            ],
            "The newest run decides, so the old input gets a tombstone.",
        ),
    ]
