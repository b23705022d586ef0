"""Branches of the recorded examples/dbt, against the graph of its runs and its harvest."""

import json

import pytest

from streamlineage.errors import StreamlineageError
from tests.decisions.check.checking import Checked, copier
from tests.harvest.dbt.conftest import project  # noqa: F401
from tests.harvest.dbt.shop import NAMESPACE
from tests.support.events import complete, dataset
from tests.support.installation import DATA

OTHER_ENGINES = [
    copier("ltv", "shop.main.fct_orders", NAMESPACE, "id", "amount"),
    copier("report", "shop.main.revenue_v1", NAMESPACE, "revenue"),
    copier("regions", "shop.main.dim_customers", NAMESPACE, "country"),
]
LTV = {"ltv", "ltv_out"}


class Branch:
    def __init__(self, project, command):  # noqa: F811
        self.project, self._command, self.nodes = project, command, project.manifest["nodes"]
        self.harvested = project.harvest()
        self.others = list(OTHER_ENGINES)
        self.mode = "default"

    def edit(self, model, old, new):
        node = self.project.model(model)
        assert old in node["compiled_code"]
        node["compiled_code"] = node["compiled_code"].replace(old, new)

    def rename_amount(self):
        self.edit("stg_orders", "as amount", "as euros")
        self.edit("fct_orders", "orders.amount", "orders.euros")
        for version in "revenue.v1", "revenue.v2":
            self.edit(version, "sum(amount)", "sum(euros)")

    def compile_for_ci(self, history="pr_7_history"):
        text = json.dumps(self.project.manifest)
        for old, new in ("main_history", history), ("main", "pr_7"):
            text = text.replace(f'"schema": "{old}', f'"schema": "{new}').replace(f'.\\"{old}\\".', f'.\\"{new}\\".')
        text = text.replace('"database": "shop"', '"database": "ci"').replace('\\"shop\\".', '\\"ci\\".')
        self.project.manifest = json.loads(text)
        self.project.connect(dev={"type": "duckdb", "path": "ci.duckdb"})

    def run(self, *flags):
        (self.project.target / "manifest.json").write_text(json.dumps(self.project.manifest))
        (self.project.target / "catalog.json").unlink(missing_ok=True)
        if self.project.catalog:
            (self.project.target / "catalog.json").write_text(json.dumps(self.project.catalog))
        runs = (DATA / "dbt" / f"{self.mode}.jsonl").read_text() if self.mode else ""
        events = runs + "\n".join(map(json.dumps, [*self.harvested, *self.others]))
        return self._command("check", "dbt", self.project.target, "--from", "-", *flags, input=events)

    def check(self, *flags):
        return Checked(self.run("--format", "json", *flags), ["shop.main.", "shop."])


@pytest.fixture
def branch(project, command):  # noqa: F811
    return Branch(project, command)


@pytest.mark.parametrize("graph", ["default", "structured-logs", "harvest", "both"])
@pytest.mark.parametrize("in_ci", [False, True], ids=["production", "ci-without-catalog"])
def test_an_unchanged_project_changes_nothing_and_a_rename_breaks_only_other_engines(branch, graph, in_ci):
    branch.mode = {"harvest": None, "both": "default"}.get(graph, graph)
    branch.harvested = branch.harvested if graph in ("harvest", "both") else []
    if in_ci:
        branch.compile_for_ci()
        branch.project.catalog = None
    unchanged = branch.check("--fail-on", "possible")
    assert (unchanged.status, unchanged.changes) == (0, {})
    assert unchanged.answer["subject"] == {"tables": 9, "compared": 9}
    assert ("other_target" in unchanged.spots) == in_ci

    branch.rename_amount()
    renamed = branch.check()
    assert renamed.status == 3
    if graph == "structured-logs":
        # Those events have no column lineage, so the graph knows only the columns that other engines name.
        assert renamed.changes == {"removed_column fct_orders amount": LTV}
        assert f"{NAMESPACE}/shop.main.stg_orders" in renamed.spots["unknown_columns"]
    else:
        assert renamed.changes == {
            "renamed_column fct_orders amount euros": LTV,
            "renamed_column stg_orders amount euros": set(),
        }
    assert [each["owners"] for each in renamed.answer["rows"][0]["dependants"]] == [["team:ltv"]] * 2


def test_a_branch_that_adapts_all_that_depends_on_it_passes(branch):
    branch.edit("stg_orders", "as amount", "as euros")
    branch.edit("fct_orders", "orders.amount", "orders.euros as amount")
    checked = branch.check("--fail-on", "possible")
    assert (checked.status, checked.changes) == (0, {"renamed_column stg_orders amount euros": set()})


def test_a_model_or_test_that_the_branch_forgets_breaks_even_behind_a_star(branch):
    branch.edit("stg_orders", "as amount", "as euros")
    branch.edit("dim_customers", "customers.id,", "customers.id as customer_id,")
    unused = 'with all_of as (select id, amount from "shop"."main"."stg_orders") select id from all_of'
    branch.project.add_model("fresh", unused, "model.shop.stg_orders")
    changes = branch.check().changes
    assert changes["renamed_column stg_orders amount euros"] == {"model.shop.fresh!"}
    assert changes["renamed_column paid_orders amount euros"] >= {"fct_orders!", "fct_orders", "ltv", "revenue_v2"}
    assert changes["renamed_column dim_customers id customer_id"] == {
        "test.shop.unique_dim_customers_id.574bf63ca1!",
        "exposure.shop.churn!?",
    }


def test_a_column_that_never_was_is_a_blind_spot(branch):
    branch.edit("revenue.v1", "sum(amount)", "sum(amuont)")
    assert branch.check().spots["missing_columns"] == ["model.shop.revenue.v1 (amuont)"]


def test_a_removed_model_breaks_its_readers_and_a_renamed_one_is_told_apart(branch):
    model = branch.nodes.pop("model.shop.revenue.v1")
    assert branch.check().changes == {"removed_table revenue_v1": {"report", "report_out"}}
    branch.nodes["model.shop.takings"] = model | {"name": "takings", "alias": "takings"}
    assert list(branch.check().changes) == ["renamed_table revenue_v1 takings"]


@pytest.mark.parametrize("in_ci", [False, True])
def test_a_new_alias_is_a_rename_in_any_target(branch, in_ci):
    branch.project.model("revenue.v1")["alias"] = "takings"
    if in_ci:
        branch.compile_for_ci(history="pr_7")
    assert branch.check().changes == {"renamed_table revenue_v1 takings": {"report", "report_out"}}


def test_a_model_that_moves_to_another_schema_or_becomes_ephemeral_leaves_its_table(branch):
    branch.project.model("revenue.v1")["schema"] = "marts"
    branch.project.model("dim_customers")["config"]["materialized"] = "ephemeral"
    assert branch.check().changes == {
        "renamed_table revenue_v1 marts.revenue_v1": {"report", "report_out"},
        "removed_table dim_customers": {"regions", "regions_out"},
    }


def test_a_type_comes_from_a_cast_a_contract_or_the_catalog_and_passes_through_copies(branch):
    branch.edit("stg_orders", "cents / 100 as amount", "cast(cents as varchar) as amount")
    branch.project.catalog["nodes"]["model.shop.fct_orders"]["columns"]["id"]["type"] = "BIGINT"
    columns = {"country": {"name": "country", "data_type": "int"}}
    branch.project.model("dim_customers").update(contract={"enforced": True}, columns=columns)
    checked = branch.check()
    assert checked.changes == {
        "changed_type stg_orders amount text": set(),
        "changed_type fct_orders amount text": LTV,
        "widened_type fct_orders id BIGINT": {"ltv?", "ltv_out?"},
        "changed_type dim_customers country int": {"regions", "regions_out", "exposure.shop.churn!?"},
    }
    assert checked.spots["new_types"] == ["dbt/shop.main.shop.revenue.v1", "dbt/shop.main.shop.revenue.v2"]


def test_without_a_catalog_a_star_loses_only_what_it_excludes(branch):
    branch.project.catalog = None
    branch.others.append(copier("mailer", "shop.main.stg_customers", NAMESPACE, "email"))
    assert branch.check().spots["unknown_columns"] == [f"{NAMESPACE}/shop.main.countries"]
    branch.edit("stg_customers", "select *", "select * exclude (email)")
    changes = branch.check().changes
    assert list(changes) == ["removed_column stg_customers email"]
    assert {"mailer", "dim_customers!", "fct_orders!"} <= changes["removed_column stg_customers email"]
    assert not any("history" in name for name in changes["removed_column stg_customers email"])


def test_a_model_without_compiled_sql_may_break_where_the_graph_says_so(branch):
    branch.edit("fct_orders", "orders.amount, ", "")
    branch.edit("fct_orders", ", customers.email", "")
    branch.others.clear()
    for version in "revenue.v1", "revenue.v2":
        branch.project.model(version)["compiled_code"] = None
    checked = branch.check()
    assert (checked.status, branch.check("--fail-on", "possible").status) == (0, 3)
    assert checked.changes["removed_column fct_orders email"] == set()
    assert {"revenue.v1!?", "revenue_v1?"} <= checked.changes["removed_column fct_orders amount"]
    assert "no compiled SQL" in checked.spots["not_understood"][0]


@pytest.mark.parametrize("has_catalog", [True, False])
def test_only_new_or_unmasked_flows_of_classified_columns_are_reported(branch, has_catalog):
    branch.project.catalog = branch.project.catalog if has_catalog else None
    source = '"shop"."main"."stg_customers"'
    branch.edit("dim_customers", "md5(customers.email)", "lower(customers.email)")
    branch.edit("fct_orders", "customers.email", "customers.email as address")
    for name, sql in [
        ("everything", f"select * from {source}"),
        ("hashes", f"select md5(email) as digest from {source}"),
        ("filtered", f"select id from {source} where email is not null"),
    ]:
        branch.project.add_model(name, sql, "model.shop.stg_customers")
    checked = branch.check()
    assert checked.status == 0
    assert set(checked.changes) == {
        "renamed_column fct_orders email address",
        "classified_flow dim_customers email_hash raw.customers:email",
        "classified_flow everything email raw.customers:email",
        "classified_flow hashes digest raw.customers:email masked",
    }


def test_a_cycle_through_another_engine_is_reported_only_when_it_is_new(branch):
    branch.others.append(
        copier("score", "shop.main.revenue_v2", NAMESPACE, output=dataset("shop.ml.scores", NAMESPACE))
    )
    branch.edit("stg_orders", '"orders"', '"orders" where id in (select id from shop.ml.scores)')
    checked = branch.check()
    assert (checked.status, list(checked.changes)) == (
        0,
        ["cycle stg_orders paid_orders fct_orders revenue_v2 ml.scores"],
    )
    branch.project.manifest["metadata"]["generated_at"] = "2026-02-01T00:00:00Z"
    branch.harvested = branch.project.harvest()
    assert branch.check().changes == {}


def test_a_schedulers_own_report_of_a_model_is_adapted_with_it(branch):
    task = copier("task", "shop.main.stg_orders", NAMESPACE, output=dataset("shop.main.fct_orders", NAMESPACE))
    branch.others.append(task)
    branch.edit("stg_orders", "as amount", "as euros")
    branch.edit("fct_orders", "orders.amount", "orders.euros as amount")
    checked = branch.check("--fail-on", "possible")
    assert (checked.status, checked.spots["taken_as_replaced"]) == (0, ["sched/task"])


def test_with_several_targets_in_the_graph_production_must_be_named(branch):
    dev = json.dumps(branch.harvested).replace("shop.main", "shop.ann")
    branch.others += json.loads(dev)
    branch.project.add_model("ann_only", "select 1 as one")
    branch.others += json.loads(json.dumps(branch.project.harvest()).replace("shop.main", "shop.ann"))
    del branch.nodes["model.shop.ann_only"]
    branch.rename_amount()
    branch.compile_for_ci()
    assert "several targets" in str(branch.run().exception)
    assert "no model of the project shop fits" in str(branch.run("--production", "nothing.*").exception)
    assert branch.check("--production", "shop.main*").changes == {
        "renamed_column fct_orders amount euros": LTV,
        "renamed_column stg_orders amount euros": set(),
    }


def test_another_projects_models_are_not_taken_for_removed_ones(branch):
    of_dbt = {"jobType": {"integration": "DBT", "jobType": "MODEL"}}
    for job in "shop.main.other.x", "dw.shop.other.y":
        branch.others.append(complete("r", job=job, job_facets=of_dbt, outputs=[dataset(job[-1], NAMESPACE)]))
    assert branch.check().changes == {}


def test_a_graph_that_lacks_the_project_is_no_pass(branch):
    branch.mode, branch.harvested = None, []
    assert "no_project" in branch.check().spots
    branch.compile_for_ci()
    refusal = branch.run().exception
    assert isinstance(refusal, StreamlineageError)
    assert "the graph has none of the branch's tables" in str(refusal)
