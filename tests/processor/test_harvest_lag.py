from prometheus_client import CollectorRegistry, Histogram

from streamlineage.processor.metrics import _LAG_BUCKETS, WorkerMetrics
from streamlineage.processor.tally import Tally

NAME = "streamlineage_harvest_lag_seconds"


def samples(registry):
    return [sample for family in registry.collect() if family.name == NAME for sample in family.samples]


def test_lags_counted_by_the_commit_give_the_librarys_own_histogram():
    metrics, registry = WorkerMetrics(), CollectorRegistry()
    plain = Histogram(NAME, "", buckets=_LAG_BUCKETS, registry=registry)
    for seconds in [], [3, -60, 0.25, 0], [0.5, 10**7, 0.375, 3600]:
        metrics.committed(Tally(harvest_lags=[int(each * 1_000_000) for each in seconds]), 0.1)
        for each in seconds:
            plain.observe(max(0, each))
        assert samples(metrics.registry) == samples(registry)
