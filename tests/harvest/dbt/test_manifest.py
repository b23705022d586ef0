import json

import pytest

from tests.graph.building import graph_from, graph_of, records_of
from tests.harvest.dbt.shop import EMAIL_IS_MASKED, NAMESPACE, STEPS, carried, check_one_graph, steps
from tests.support.events import complete, dataset, input_field
from tests.support.installation import DATA

CUSTOMERS = "source.shop.raw.customers"


def of(topic, records):
    return [record for name, _, record in records if name == topic]


def by_name(topic, events):
    return {record["name"]: record for record in of(topic, records_of(events))}


def email(events, table="shop.raw.customers", column="email"):
    return carried(graph_of(*events).downstream(table, column=column))


def inputs(events, model):
    [event] = [event for event in events if event.get("job", {}).get("name", "").endswith(f".{model}")]
    return [each["name"] for each in event["inputs"]]


@pytest.mark.parametrize("mode", ["default", "structured-logs"])
def test_the_run_and_the_manifest_give_one_graph(project, mode):
    structured_logs = mode == "structured-logs"
    run = (DATA / "dbt" / f"{mode}.jsonl").read_bytes().splitlines()
    records = records_of([*run, *project.harvest("--strict", *["--structured-logs"] * structured_logs)])
    check_one_graph(graph_from(records), of("edges", records), of("columns", records), structured_logs)


def test_what_people_wrote_reaches_the_records(project):
    events = project.harvest()
    datasets, jobs = by_name("datasets", events), by_name("jobs", events)
    customers = datasets["shop.raw.customers"]
    assert customers["description"] == "One row for each account."
    assert customers["columns"][1] == {"name": "email", "type": "VARCHAR", "description": "Where receipts are sent."}
    assert customers["tags"] == [{"key": "pii", "value": "true", "column": "email"}]
    assert customers["owners"] == [{"name": "team:platform", "type": None}]
    assert datasets["shop.main.fct_orders"]["owners"] == [{"name": "team:finance", "type": "group"}]
    types = [datasets[f"shop.main.{name}"]["type"] for name in ("stg_orders", "paid_orders", "fct_orders")]
    assert types == ["VIEW", "EPHEMERAL", "TABLE"]
    assert jobs["shop.main.shop.fct_orders"]["tags"] == [{"key": "nightly", "value": "true"}]
    assert [jobs[f"exposure.shop.{name}"]["type"] for name in ("weekly_revenue", "churn")] == ["DASHBOARD", "ML_MODEL"]
    assert jobs["exposure.shop.churn"]["owners"] == [{"name": "growth@example.com", "type": None}]


def test_a_disabled_model_is_not_declared(project):
    assert "model.shop.mailing_list" in project.manifest["disabled"]
    assert "mailing_list" not in json.dumps(project.harvest())


def test_meta_becomes_tags_without_its_secrets_and_in_the_columns_own_spelling(project):
    meta = {"pii": True, "api_key": "hunter2", "link": "https://app:hunter2@example.com", "long": "x" * 9000, "n": {}}
    project.manifest["sources"][CUSTOMERS]["columns"] = {"EMAIL": {"name": "EMAIL", "config": {"meta": meta}}}
    events = project.harvest()
    assert "hunter2" not in json.dumps(events)
    tags = by_name("datasets", events)["shop.raw.customers"]["tags"]
    assert [(tag["key"], tag["column"]) for tag in tags] == [("link", "email"), ("long", "email"), ("pii", "email")]


def test_without_a_catalog_a_star_is_expanded_from_upstream_models_or_reported(project):
    project.catalog = None
    project.add_model("past", "select * from shop.main_history.customers_history", "snapshot.shop.customers_history")
    events = project.harvest()
    assert ("main.paid_orders", "amount") in email(events, "shop.raw.orders", "cents")
    assert "dbt_valid_to" in [column["name"] for column in by_name("datasets", events)["shop.main.past"]["columns"]]
    [note] = project.notes.splitlines()
    assert note.startswith("unknown: model.shop.stg_customers: ")
    assert "dbt docs generate" in note


def test_a_few_documented_columns_are_notes_and_no_schema(project):
    project.catalog = None
    customers = by_name("datasets", project.harvest())["shop.raw.customers"]
    assert customers["columns"] == []
    assert [(each["name"], each["description"]) for each in customers["column_notes"]] == [
        ("email", "Where receipts are sent.")
    ]


def test_a_models_sql_outranks_an_older_catalog(project):
    project.model("stg_orders")["compiled_code"] = "select *, cents as amount, 1 as fresh from shop.raw.orders"
    assert ("main.paid_orders", "fresh") in email(project.harvest(), "shop.main.stg_orders", "fresh")


def test_a_parsed_manifest_gives_the_edges_and_says_that_it_has_no_columns(project):
    for node in project.manifest["nodes"].values():
        node.pop("compiled_code", None)
    events = project.harvest()
    assert steps(graph_of(*events)) == STEPS
    assert not of("columns", records_of(events))
    [note] = project.notes.splitlines()
    assert "and 5 more: no column lineage" in note
    assert "`dbt parse`" in note


@pytest.mark.parametrize("change", [{"language": "python"}, {"compiled_code": "select from from ("}])
def test_a_model_that_cannot_be_read_keeps_its_edges(project, change):
    project.model("dim_customers").update(change)
    assert steps(graph_of(*project.harvest())) == STEPS
    assert project.notes.startswith("unknown: model.shop.dim_customers: ")


def test_a_table_named_without_ref_is_an_input_and_the_model_itself_is_not(project):
    project.add_model("vip", "select id from crm.vip join main.STG_ORDERS using (id)")
    events = project.harvest()
    assert inputs(events, "vip") == ["shop.crm.vip", "shop.main.stg_orders"]
    assert 'from "shop"."main"."fct_orders"' in project.model("fct_orders")["compiled_code"]
    assert inputs(events, "fct_orders") == ["shop.main.paid_orders", "shop.main.stg_customers"]


def test_a_source_with_an_identifier_has_dbt_ols_name_and_the_tables(project):
    project.manifest["sources"][CUSTOMERS]["name"] = "accounts"
    events = project.harvest()
    assert inputs(events, "stg_customers") == ["shop.raw.accounts"]
    assert email(events, "shop.raw.accounts") == email(events, "shop.raw.customers") == EMAIL_IS_MASKED


def test_a_source_named_like_another_table_is_not_joined_to_it(project):
    project.manifest["sources"][CUSTOMERS]["name"] = "orders"
    assert steps(graph_of(*project.harvest())) == STEPS


def test_an_exposure_reads_the_models_under_its_metrics(project):
    def resource(kind, parent):
        return {f"{kind}.shop.sales": {"name": "sales", "resource_type": kind, "depends_on": {"nodes": [parent]}}}

    project.manifest["semantic_models"] = resource("semantic_model", "model.shop.fct_orders")
    project.manifest["metrics"] = resource("metric", "semantic_model.shop.sales")
    project.manifest["exposures"]["exposure.shop.churn"]["depends_on"]["nodes"] = ["metric.shop.sales"]
    assert inputs(project.harvest(), "churn") == ["shop.main.fct_orders"]


def test_another_projects_model_is_read_and_not_declared(project):
    project.model("stg_orders").update(original_file_path="", compiled_code=None)
    events = project.harvest("--strict")
    assert steps(graph_of(*events)) == STEPS - {("raw.orders", "main.stg_orders")}


@pytest.mark.parametrize(
    ("adapter", "quote", "case"),
    [("snowflake", "", str.upper), ("bigquery", "`", str), ("databricks", "`", str), ("sqlserver", '"', str)],
)
def test_other_warehouses_quote_and_fold_names_in_their_own_ways(project, adapter, quote, case):
    project.manifest = json.loads(json.dumps(project.manifest).replace('\\"', quote.replace('"', '\\"')))
    project.manifest["metadata"]["adapter_type"] = adapter
    for table in (*project.catalog["nodes"].values(), *project.catalog["sources"].values()):
        for column in table["columns"].values():
            column["name"] = case(column["name"])
    events = project.harvest("--strict", "--namespace", NAMESPACE)
    assert steps(graph_of(*events)) == STEPS
    expected = {(table, case(column)): masked for (table, column), masked in EMAIL_IS_MASKED.items()}
    assert email(events, column=case("email")) == expected


def test_a_hash_in_an_ephemeral_model_stays_masked_when_the_run_looks_through_it(project):
    hashed = "select md5(email) as key from shop.raw.customers"
    cte = f" __dbt__cte__keyed as (\n{hashed}\n)"
    project.add_model("keyed", hashed, CUSTOMERS, config={"materialized": "ephemeral"})
    sql = f"with{cte} select key from __dbt__cte__keyed"
    project.add_model("keys", sql, "model.shop.keyed", extra_ctes=[{"sql": cte}])
    columns = {"key": [input_field("shop.raw.customers", "email", namespace=NAMESPACE)]}
    read, written = dataset("shop.main.keyed", NAMESPACE), dataset("shop.main.keys", NAMESPACE, columns=columns)
    run = complete("r1", namespace="dbt", job="shop.main.shop.keys", inputs=[read], outputs=[written])
    events = project.harvest("--strict")
    assert inputs(events, "keys") == ["shop.main.keyed"]
    assert email([run, *events]) == EMAIL_IS_MASKED | {("main.keyed", "key"): True, ("main.keys", "key"): True}


def test_a_snapshots_own_columns_come_from_its_key_and_its_time(project):
    snapshot = project.manifest["nodes"]["snapshot.shop.customers_history"]
    snapshot["compiled_code"] = "select * from shop.raw.orders"
    snapshot["config"] = {
        "unique_key": "ID || '-' || customer_id",
        "updated_at": "day",
        "snapshot_meta_column_names": {"dbt_valid_to": "until"},
    }
    graph = graph_of(*project.harvest("--strict"))

    def sources(column):
        reached = graph.upstream("shop.main_history.customers_history", column=column)
        return {each.column: each.masked for each in reached if each.column and each.name == "shop.raw.orders"}

    assert sources("dbt_scd_id") == {"id": True, "customer_id": True, "day": True}
    assert sources("until") == {"day": False}
