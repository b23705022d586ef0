"""Lag and completeness, read from Kafka."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from streamlineage.health.completeness import CLASSES, Class, Heard, classify, completeness
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.lag import count_workers, measure_backlog
from streamlineage.kafka.meta import for_live_graph, input_losses
from streamlineage.reading.naming.names import GENERATION
from streamlineage.records.times import MICROSECOND, format_time, now_micros
from streamlineage.settings import Settings


def read_status(settings: Settings, on_progress: Callable[[int], None] = lambda remaining: None) -> dict[str, Any]:
    cluster = settings.cluster
    # Lag comes first: once it is 0, the runs that are read next hold all that was sent.
    backlog = measure_backlog(cluster)
    age_seconds = backlog.age_seconds
    runs = _heard_runs(settings, on_progress) if cluster.topic("runs") in cluster.partition_counts() else {}
    now = now_micros()
    since = window_start(settings, now)
    counts: Counter[Class] = Counter(
        classify(run, now, settings.run_timeout) for run in runs.values() if run.time >= since
    )
    return {
        "lag_records": backlog.total,
        "backlog_age_seconds": round(age_seconds, 3),
        "workers": count_workers(cluster),
        "runs": {name: counts[name] for name in CLASSES},
        "event_completeness": completeness(counts),
        "input_records_lost": records_lost(input_losses(cluster), since),
        "better_names_waiting": for_live_graph(settings).names.generation < GENERATION,
    }


def window_start(settings: Settings, now: int) -> int:
    """Kafka deletes forgotten runs whenever it gets to them, so a window past `run_retention` would count by chance."""
    return max(0, now - min(settings.completeness_window, settings.run_retention) // MICROSECOND)


def records_lost(losses: Iterable[dict[str, Any]], since: int) -> int:
    return sum(loss["records"] for loss in losses if loss["observed_time"] >= format_time(since))


def _heard_runs(settings: Settings, on_progress: Callable[[int], None]) -> dict[bytes, Heard]:
    runs: dict[bytes, Heard] = {}
    with Follower(settings.cluster, ["runs"]) as follower:
        while not follower.caught_up:
            on_progress(follower.remaining)
            for record in follower.poll():
                if run := record.decoded():
                    runs[record.key] = Heard.of(run)
                else:
                    runs.pop(record.key, None)
    return runs
