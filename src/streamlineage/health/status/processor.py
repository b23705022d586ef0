"""Whether our own processor keeps up. While it does not, a quiet graph says nothing about the pipelines."""

from datetime import timedelta
from typing import Literal

from typing_extensions import TypedDict

from streamlineage.durations import format_duration
from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.lag import count_workers, measure_backlog


class ProcessorHealth(TypedDict):
    state: Literal["current", "behind", "down", "unknown", "unchecked"]
    """`unknown` while Kafka does not answer, and `unchecked` for a login that may not see the backlog."""
    backlog_age_seconds: float | None


def processor_health(workers: int, backlog_age_seconds: float, max_lag: timedelta) -> ProcessorHealth:
    age = round(backlog_age_seconds, 3)
    if not workers:
        return {"state": "down", "backlog_age_seconds": age}
    return {"state": "behind" if age > max_lag.total_seconds() else "current", "backlog_age_seconds": age}


def measure_processor(cluster: Cluster, max_lag: timedelta) -> ProcessorHealth:
    """Call it before the graph is read, which then holds all that was no longer waiting."""
    try:
        age_seconds = measure_backlog(cluster).age_seconds
        return processor_health(count_workers(cluster), age_seconds, max_lag)
    except KafkaUnavailableError:
        raise
    except StreamlineageError:
        return {"state": "unchecked", "backlog_age_seconds": None}


def describe_processor(health: ProcessorHealth) -> str:
    """What is wrong, as a clause. It is empty while all is well."""
    waited = f"an event has waited {format_duration(health['backlog_age_seconds'] or 0)} to be processed"
    return {
        "current": "",
        "behind": f"the workers are behind: {waited}",
        "down": "no worker is running" + f", and {waited}" * bool(health["backlog_age_seconds"]),
        "unknown": "the workers' backlog cannot be measured just now",
        "unchecked": "this Kafka login cannot see the workers' backlog, as the role `reader` can",
    }[health["state"]]
