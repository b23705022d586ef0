"""What leaves the manifest leaves the graph. The ledger is in memory, and the runs are recorded ones."""

import json
from datetime import datetime

import orjson
import pytest

from streamlineage.harvest.dbt.artifacts import Arguments
from streamlineage.harvest.dbt.manifest import harvest_dbt
from streamlineage.harvest.plan import DAY
from streamlineage.reading.naming.names import NameSettings
from streamlineage.records.times import to_micros
from tests.harvest.dbt.shop import NAMESPACE
from tests.harvest.test_plan import Estate
from tests.rules.folding import Graph
from tests.support.events import dataset, job_event
from tests.support.installation import DATA

V1 = "shop.main.shop.revenue.v1"
TEST = "test.shop.unique_dim_customers_id.574bf63ca1"


def runs(mode="default"):
    return [json.loads(line) for line in (DATA / "dbt" / f"{mode}.jsonl").read_text().splitlines()]


class Harvests(Estate):
    def __init__(self, project):
        super().__init__()
        self.project, self.now = project, to_micros(datetime.fromisoformat("2026-01-07T00:00:00Z"))
        project.manifest["metadata"]["generated_at"] = "2026-01-06T00:00:00Z"

    def again(self, *without, structured_logs=False, generation=2, allow=False, target="prod", steps=3):
        for unique_id in without:
            del self.project.manifest["nodes"][unique_id]
        path = self.project.target / "manifest.json"
        path.write_text(json.dumps(self.project.manifest))
        names = NameSettings(generation=generation)
        found = harvest_dbt(path, Arguments(target), NAMESPACE, "dbt", structured_logs, None, names, allow)
        return self.harvest(found, steps=steps)

    def jobs(self, *others):
        """Those that have an edge."""
        graph = Graph([*reversed(self.events), *others])
        assert graph.records("dead-letters") == {}
        return {
            edge["source" if edge["kind"] == "write" else "target"]["name"] for edge in graph.records("edges").values()
        }


@pytest.fixture
def harvests(project):
    return Harvests(project)


def test_a_test_is_declared_with_its_column_and_severity(project):
    project.manifest["nodes"][TEST]["config"]["severity"] = "WARN"
    jobs = {job["name"]: job for job in Graph(project.harvest()).records("jobs").values()}
    tags = {tag["key"]: tag["value"] for tag in jobs[f"shop.main.{TEST}"]["tags"]}
    assert tags == {"test": "unique", "column": "id", "severity": "warn"}


@pytest.mark.parametrize(
    ("mode", "node", "gone"),
    [
        ("default", "model.shop.revenue.v1", {V1}),
        ("structured-logs", "model.shop.revenue.v1", {V1}),
        ("default", TEST, {f"shop.main.{TEST}", "shop.main.shop.dim_customers.test"}),
        ("structured-logs", TEST, {f"shop.main.{TEST}"}),
    ],
)
def test_what_has_left_goes_with_its_observed_edges_and_once(harvests, mode, node, gone):
    flags = {"structured_logs": mode != "default"}
    harvests.again(**flags)
    before = harvests.jobs(*runs(mode))
    assert harvests.again(node, **flags)["removed"] == len(gone)
    assert before - harvests.jobs(*runs(mode)) == gone
    assert harvests.again(**flags).keys() == {"unchanged"}


def test_newer_runs_other_servers_and_manual_declarations_stay(harvests):
    harvests.again()
    harvests.again("model.shop.revenue.v1")
    newer = json.loads(json.dumps(runs()).replace("2026-01-05T", "2026-01-06T"))
    elsewhere = json.loads(json.dumps(runs()).replace(NAMESPACE, "duckdb://dev/shop.duckdb"))
    manual = [job_event(job=V1, namespace="dbt", method="manual", inputs=[dataset("a")])]
    assert V1 not in harvests.jobs(*runs())
    assert all(V1 in harvests.jobs(*events) for events in (newer, elsewhere, runs() + manual))


def test_what_this_source_never_harvested_stays(harvests):
    harvests.again(target="dev")
    harvests.again("model.shop.revenue.v1")
    assert not [event for event in harvests.events if "streamlineage_unlisted" in str(event)]


def test_more_than_a_fifth_waits_for_the_flag_however_long(harvests):
    harvests.again()
    before = harvests.jobs(*runs())
    assert "removed" not in harvests.again("model.shop.revenue.v1", "snapshot.shop.customers_history", TEST)
    harvests.now += 30 * DAY
    harvests.again()
    assert list(harvests.plan.not_removed.values()) == [(4, len(before))]
    assert before - harvests.jobs(*runs()) == {f"shop.main.{TEST}"}
    assert harvests.again(allow=True)["removed"] == 4
    assert len(before - harvests.jobs(*runs())) == 4


@pytest.mark.parametrize("steps", [1, 2])
def test_a_round_that_dies_is_made_good(harvests, steps):
    harvests.again()
    harvests.again("model.shop.revenue.v1", steps=steps)
    assert harvests.again()["removed"] == 1
    assert V1 not in harvests.jobs(*runs())


def test_the_first_releases_ledger_opens_and_new_names_are_no_removal(harvests):
    for line in (DATA / "a8a7b31" / "dbt-ledger.jsonl").read_text().splitlines():
        key, value = json.loads(line)
        harvests.records[key.encode()] = orjson.dumps(value)
    outcomes = harvests.again(structured_logs=True)
    assert (outcomes["withdrawn"], outcomes.get("removed"), harvests.plan.not_removed) == (9, None, {})
