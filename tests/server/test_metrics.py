import re
from datetime import timedelta
from pathlib import Path

from streamlineage.health.coverage.checks import Coverage, Row
from streamlineage.health.reconciliation.matching import Terms
from streamlineage.health.reconciliation.source import Source
from streamlineage.processor.metrics import WorkerMetrics
from streamlineage.server.metrics import MAX_NAMESPACES, MAX_PRODUCERS, LabelCap, Metrics
from streamlineage.server.service import ServeOptions, Service
from streamlineage.server.watching.coverage import coverage_samples
from streamlineage.settings import Settings

PAGE = (Path(__file__).parents[2] / "docs/reference/metrics.md").read_text()
SUFFIXES = {"counter": "_total", "info": "_info"}


def documented(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return set(re.findall(r"^\| `([a-z_{},]+)` \| (\w+) \|", section, re.MULTILINE))


def registered(registry):
    for collector in registry._collector_to_names:
        for family in collector.describe() if hasattr(collector, "describe") else ():
            name = family.name.removeprefix("streamlineage_") + SUFFIXES.get(family.type, "")
            own = isinstance(collector, Metrics)
            labels = collector.declared[name][1:] if own else getattr(collector, "_labelnames", ())
            yield name + (f"{{{','.join(labels)}}}" if labels else ""), family.type


def test_the_page_lists_the_metrics_of_run():
    assert documented("Metrics of run") == set(registered(WorkerMetrics().registry))


def test_the_page_lists_the_metrics_of_serve(tmp_path):
    options = ServeOptions(*[timedelta(hours=1)] * 4, source=Source(None, Terms(), "default"))
    assert documented("Metrics of serve") == set(registered(Service(Settings(), options, tmp_path).registry))
    assert f"{MAX_NAMESPACES} values of `namespace` and {MAX_PRODUCERS} of `producer`" in PAGE


def test_a_value_keeps_its_label_while_it_exists():
    cap = LabelCap(2)
    assert cap.labels({"a": 1, "b": 5, "c": 9, "other": 99}) == {"a": "other", "b": "b", "c": "c", "other": "other"}
    assert cap.labels({"a": 50, "b": 0, "c": 9}) == {"a": "other", "b": "b", "c": "c"}
    assert cap.labels({"a": 50, "c": 9, "d": 1}) == {"a": "a", "c": "c", "d": "other"}


def test_coverage_past_the_cap_is_summed_under_other():
    rows = [Row("check", namespace, "dbt", 4, missing, {}) for namespace, missing in {"a": 0, "b": 1, "c": 3}.items()]
    silent = {("a", "dbt"): False, ("b", "dbt"): True, ("c", "dbt"): True}
    samples = coverage_samples(Coverage(rows, silent), LabelCap(1), LabelCap(1))
    assert {name: value for name, labels, value in samples if "other" in labels} == {
        "coverage_checked": 8,
        "coverage_missing": 4,
        "coverage_ratio": 0.5,
        "producer_silent": 1,
    }
