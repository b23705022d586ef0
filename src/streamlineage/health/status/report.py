"""Lag and completeness, read from Kafka."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from streamlineage.errors import StreamlineageError
from streamlineage.health.status.completeness import CLASSES, RunClass, completeness, count_runs
from streamlineage.health.status.senders import find_senders
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.input_topics import given_input_topics
from streamlineage.kafka.lag import Backlog, count_workers, measure_backlog
from streamlineage.kafka.meta import for_live_graph, input_losses, read_meta
from streamlineage.reading.naming.names import GENERATION
from streamlineage.readmodel.cache import read_from_kafka
from streamlineage.readmodel.reader import Reader
from streamlineage.records.times import MICROSECOND, format_time, now_micros
from streamlineage.settings import Settings

log = logging.getLogger(__name__)


def read_status(settings: Settings, on_progress: Callable[[int], None] = lambda remaining: None) -> dict[str, Any]:
    cluster = settings.cluster
    # Lag comes first: once it is 0, the runs that are read next hold all that was sent.
    backlog = measure_backlog(cluster, given_input_topics(settings))
    age_seconds = backlog.age_seconds
    counts: Counter[RunClass] = Counter()
    if has_runs := cluster.topic("runs") in cluster.partition_counts():
        database = read_from_kafka(cluster, ["runs"], settings.cache_dir, on_progress)
    since = window_start(settings, now := now_micros())
    if has_runs:
        counts = sum(count_runs(Reader(database, database.writing), now, since, settings.run_timeout).values(), counts)
    return {
        "lag_records": backlog.total,
        "lag_by_partition": backlog.by_partition(),
        "backlog_age_seconds": round(age_seconds, 3),
        "workers": count_workers(cluster),
        "runs": {name: counts[name] for name in CLASSES},
        "event_completeness": completeness(counts),
        "input_records_lost": records_lost(input_losses(read_meta(cluster)), since),
        "input_topics_missing": list(backlog.missing_topics),
        "better_names_waiting": for_live_graph(settings).names.generation < GENERATION,
        "senders": _senders(cluster, backlog),
    }


def _senders(cluster: Cluster, backlog: Backlog) -> dict[str, Any] | None:
    """None where the input cannot be read, which must not cost the rest of the status."""
    try:
        return find_senders(cluster, backlog)
    except StreamlineageError as failure:
        log.warning("cannot tell who sends the most: %s", failure)
        return None


def window_start(settings: Settings, now: int) -> int:
    """When the completeness window begins. It is at most `run_retention` long, as older runs may be gone."""
    return max(0, now - min(settings.completeness_window, settings.run_retention) // MICROSECOND)


def records_lost(losses: Iterable[dict[str, Any]], since: int) -> int:
    return sum(loss["records"] for loss in losses if loss["observed_time"] >= format_time(since))
