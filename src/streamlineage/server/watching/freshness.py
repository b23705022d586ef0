"""How old the server's answers are, and why. An event has to pass Kafka, a worker and the feed to show in one."""

import time
from typing import Literal

from streamlineage.records.models import Part
from streamlineage.records.times import format_time
from streamlineage.server.following.live_model import LiveModel
from streamlineage.server.watching.backlog import BacklogWatch

OLD_SECONDS = 20.0
"""The backlog and the feed are each looked at every few seconds, so a sound system stays well within this."""

FreshnessState = Literal["live", "catching_up", "kafka_down", "no_worker", "workers_behind", "server_behind", "unknown"]
_REASONS: dict[FreshnessState, str | None] = {
    "live": None,
    "catching_up": "The server is catching up with Kafka.",
    "kafka_down": "The server cannot reach Kafka.",
    "no_worker": "No worker is running, so new events wait in Kafka.",
    "workers_behind": "The workers are behind, and newer events wait in Kafka.",
    "server_behind": "The server is behind the workers.",
    "unknown": "The workers' lag has not been measured lately.",
}


class Freshness(Part):
    state: FreshnessState
    reason: str | None
    """The state in words. Null while it is `live`."""
    current_time: str | None
    """Every event that Kafka had by then is known to show in the answers."""
    age_seconds: float | None
    """Since `current_time`, by the server's clock."""


def freshness_of(model: LiveModel, backlog: BacklogWatch) -> Freshness:
    now, measured, followed = time.time(), backlog.last(), model.current_at
    processed = measured and min(measured.time, measured.backlog.oldest_seconds or now)
    state: FreshnessState = "live"
    if backlog.is_kafka_down():
        state = "kafka_down"
    elif not model.ready():
        state = "catching_up"
    elif not (measured and processed) or now - measured.time > OLD_SECONDS:
        state = "unknown"
    elif not measured.workers:
        state = "no_worker"
    elif now - processed > OLD_SECONDS:
        state = "workers_behind"
    elif not followed or now - followed > OLD_SECONDS:
        state = "server_behind"
    current = min(processed, followed) if processed and followed else None
    return Freshness(
        state=state,
        reason=_REASONS[state],
        current_time=format_time(int(current * 1e6)) if current else None,
        age_seconds=round(max(0, now - current), 1) if current else None,
    )
