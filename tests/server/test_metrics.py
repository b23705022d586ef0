import re
from datetime import timedelta
from pathlib import Path

from streamlineage.health.coverage.checks import Coverage, CoverageRow
from streamlineage.health.reconciliation.matching import Terms
from streamlineage.health.reconciliation.source import ScheduleSource
from streamlineage.server.metrics import MAX_NAMESPACES, MAX_PRODUCERS, LabelCap
from streamlineage.server.service import ServeOptions, Service
from streamlineage.server.watching.coverage import coverage_samples
from streamlineage.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


def test_the_reference_lists_what_serve_registers(tmp_path):
    options = ServeOptions(*[timedelta(hours=1)] * 4, source=ScheduleSource(None, Terms(), "default"))
    names = Service(Settings(), options, tmp_path).registry._names_to_collectors
    section = (DOCS / "reference/metrics.md").read_text().partition("## Metrics of serve")[2]
    listed = {f"streamlineage_{name}" for name in re.findall(r"^\| `(\w+)", section, re.MULTILINE)}
    # The registry also reserves a counter's name without its suffix, and with another.
    stems = {re.sub(r"_(total|created|info)$", "", name) for name in names if name.startswith("streamlineage_")}
    assert stems <= {re.sub(r"_(total|info)$", "", name) for name in listed}
    assert len(stems) > 20


def test_the_docs_give_the_caps_on_labels():
    caps = f"{MAX_NAMESPACES} values of `namespace` and {MAX_PRODUCERS} of `producer`"
    assert caps in (DOCS / "operate/monitoring.md").read_text()


def test_a_value_keeps_its_label_while_it_exists():
    cap = LabelCap(2)
    assert cap.labels({"a": 1, "b": 5, "c": 9, "other": 99}) == {"a": "other", "b": "b", "c": "c", "other": "other"}
    assert cap.labels({"a": 50, "b": 0, "c": 9}) == {"a": "other", "b": "b", "c": "c"}
    assert cap.labels({"a": 50, "c": 9, "d": 1}) == {"a": "a", "c": "c", "d": "other"}


def test_coverage_past_the_cap_is_summed_under_other():
    rows = [
        CoverageRow("check", namespace, "dbt", 4, missing, {})
        for namespace, missing in {"a": 0, "b": 1, "c": 3}.items()
    ]
    silent = {("a", "dbt"): False, ("b", "dbt"): True, ("c", "dbt"): True}
    samples = coverage_samples(Coverage(rows, silent), LabelCap(1), LabelCap(1))
    assert {name: value for name, labels, value in samples if "other" in labels} == {
        "coverage_checked": 8,
        "coverage_missing": 4,
        "coverage_ratio": 0.5,
        "producer_silent": 1,
    }
