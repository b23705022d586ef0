"""examples/dbt on a real dbt-ol, Kafka and worker. `make e2e ENGINES=dbt` runs it."""

import json
import re

import pytest

from streamlineage.kafka.topics import INPUT
from tests.decisions.check.checking import copier
from tests.e2e.dbt import Shop
from tests.e2e.receiving import Received, open_destination
from tests.e2e.workflow import run_workflow
from tests.harvest.dbt.shop import (
    NAMESPACE,
    PROFILES,
    STEPS,
    THROUGH_EPHEMERAL,
    UNREPORTED,
    carried,
    check_one_graph,
    short,
    steps,
)
from tests.support.documented import python_transport

CONTENTS = """
import duckdb, json
database = duckdb.connect("shop.duckdb", read_only=True)
columns = database.sql("select table_schema || '.' || table_name, column_name from information_schema.columns")
print(json.dumps([
    [table, column, [row[0] for row in database.sql(f"select {column}::text from {table}").fetchall()]]
    for table, column in columns.fetchall()
]))
"""
NAMESPACES = """
import json, sys
from openlineage.common.provider.dbt.processor import Adapter, DbtArtifactProcessor
processor, namespaces = DbtArtifactProcessor("test", "dbt"), []
for profile in json.load(sys.stdin):
    processor.extract_adapter_type(profile)
    namespaces.append(processor.extract_namespace(profile))
print(json.dumps([namespaces, [adapter.value for adapter in Adapter]]))
"""


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def connect(shop, lineage, transport):
    to = open_destination(lineage, transport)
    if transport == "kafka":
        shop.send_to(**python_transport("docs/send/engines/dbt.md", to.brokers, to.topic))
    else:
        shop.send_to(type="http", url=to.url, compression="gzip", auth={"type": "api_key", "apiKey": to.key})


def settled_graph(lineage):
    received = Received(lineage)
    assert not received.dead_letters
    return received.graph


@pytest.mark.parametrize("transport", ["kafka", "http"])
@pytest.mark.parametrize("structured_logs", [False, True], ids=["default", "structured-logs"])
def test_the_run_and_the_manifest_give_one_true_graph(shop, lineage, transport, structured_logs):
    connect(shop, lineage, transport)
    shop.build(structured_logs)
    assert steps(settled_graph(lineage)) == (STEPS if structured_logs else STEPS - UNREPORTED | THROUGH_EPHEMERAL)

    shop.run("dbt", "docs", "generate")
    harvest = ["harvest", "dbt", shop.folder, "--strict", *(["--structured-logs"] if structured_logs else [])]
    lineage.command(*harvest)
    graph = settled_graph(lineage)
    check_one_graph(graph, lineage.records("edges").values(), lineage.records("columns").values(), structured_logs)

    contents = shop.python(CONTENTS)
    described = {
        (record["name"].removeprefix("shop."), column["name"])
        for record in lineage.records("datasets").values()
        if record["type"] != "EPHEMERAL"
        for column in record["columns"]
    }
    assert described == {(table, column) for table, column, _ in contents}
    with_addresses = {(table, column) for table, column, values in contents if "one@example.com" in values}
    email = carried(graph.downstream("shop.raw.customers", column="email"))
    assert {place for place, masked in email.items() if not masked} == with_addresses - {("raw.customers", "email")}

    copies = lineage.command("copies", "--tag", "pii").stdout
    assert re.search(r"copy +\S+/shop.main.fct_orders +email +no ", copies)
    assert re.search(r"copy +\S+/shop.main.dim_customers +email_hash +yes ", copies)

    before = lineage.history(INPUT)
    lineage.command(*harvest)
    assert lineage.history(INPUT) == before


def test_awkward_names_meet_and_a_deleted_model_goes(shop, lineage):
    files = {
        "more.yml": json.dumps(
            {"sources": [{"name": "crm", "schema": "raw", "tables": [{"name": "accounts", "identifier": "people"}]}]}
        ),
        "inner.sql": "{{ config(materialized='ephemeral') }} select * from {{ source('crm', 'accounts') }}",
        "hashed.sql": "{{ config(materialized='ephemeral', alias='safe') }}"
        " select id, md5(email) as digest from {{ ref('inner') }}",
        "outer.sql": "{{ config(alias='contacts') }} with own as (select * from {{ ref('hashed') }})"
        " select id, digest from own",
        "keyed.sql": "{{ config(materialized='ephemeral') }} select md5(email) as key from {{ ref('plain') }}",
        "keys.sql": "select key from {{ ref('keyed') }}",
        "plain.sql": "select email from {{ source('crm', 'accounts') }}",
        "never_run.sql": "select id from {{ ref('stg_orders') }}",
    }
    for name, text in files.items():
        (shop.folder / "models" / name).write_text(text)
    macro = shop.folder / "macros" / "load_raw.sql"
    people = "create or replace table raw.people as from raw.customers;"
    macro.write_text(macro.read_text().replace("{% endmacro %}", people + "{% endmacro %}"))
    connect(shop, lineage, "kafka")
    shop.run("dbt-ol", "build", "--exclude", "never_run")
    shop.run("dbt-ol", "snapshot")
    shop.run("dbt", "docs", "generate")
    lineage.command("harvest", "dbt", shop.folder, "--strict")

    graph = settled_graph(lineage)
    assert carried(graph.downstream("shop.raw.people", column="email")) == {
        ("main.inner", "email"): False,
        ("main.plain", "email"): False,
        ("main.keyed", "key"): True,
        ("main.keys", "key"): True,
        ("main.safe", "digest"): True,
        ("main.contacts", "digest"): True,
    }
    assert graph.downstream("shop.raw.accounts")[0].node == graph.downstream("shop.raw.people")[0].node
    written = [edge["target"]["name"] for edge in lineage.records("edges").values() if edge["kind"] == "write"]
    assert len(written) == len(set(written))
    assert not [node for node in graph.datasets() if "__dbt__cte__" in short(node)]

    for name in "never_run.sql", "keys.sql":
        (shop.folder / "models" / name).unlink()
    columns = {key for key in lineage.records("columns") if b"never_run" not in key and b".keys" not in key}
    shop.run("dbt", "parse")
    assert "no compiled SQL" in lineage.command("harvest", "dbt", shop.folder).stderr
    assert steps(graph) - steps(settled_graph(lineage)) == {
        ("main.stg_orders", "main.never_run"),
        ("main.keyed", "main.keys"),
        ("main.plain", "main.keys"),
    }
    assert set(lineage.records("columns")) == columns


def test_the_workflow_fails_a_pull_request_that_breaks_another_engines_job(shop, lineage):
    connect(shop, lineage, "kafka")
    shop.build(structured_logs=False)
    lineage.process(
        [
            copier("ltv", "shop.main.fct_orders", NAMESPACE, "amount"),
            copier("report", "shop.main.revenue_v1", NAMESPACE, "revenue"),
        ]
    )
    made = json.loads(lineage.command("keys", "new", "ci", "--format", "json").stdout)
    settings = lineage.directory / "serve.toml"
    settings.write_text(f'[keys.ci]\nrole = "reader"\nhash = "{made["hash"]}"\n[roles.reader]\ndetails = "*"')
    url = f"http://127.0.0.1:{lineage.server('serve', 'serve', '--config', settings).ready().port}"
    published = lineage.history(INPUT)

    (shop.folder / "models" / "revenue_v1.sql").unlink()
    for name, old, new in [
        ("shop.yml", "      - v: 1\n", ""),
        ("stg_orders.sql", "as amount", "as euros"),
        ("fct_orders.sql", "orders.amount", "orders.euros"),
        ("revenue_v2.sql", "amount", "euros"),
    ]:
        model = shop.folder / "models" / name
        model.write_text(model.read_text().replace(old, new))
    context = {"secrets.LINEAGE_KEY": made["key"], "vars.LINEAGE_URL": url}
    statuses, posted = run_workflow(shop, context | {"github.token": "none", "github.event.pull_request.number": "7"})

    assert statuses == {"Compile": 0, "Check": 3, "Comment": 0}
    assert posted.startswith("pr comment 7 --body-file lineage.md")
    assert f"The column `amount` of `{NAMESPACE}/shop.main.fct_orders` is renamed to `euros`." in posted
    assert f"The table `{NAMESPACE}/shop.main.revenue_v1` is removed." in posted
    assert re.findall(r"  - (.*): job `(.*)`, owned by `(.*)`", posted) == [
        ("**breaks**", "sched/report", "team:report"),
        ("**breaks**", "sched/ltv", "team:ltv"),
    ]
    assert "ci.pull_request stands for duckdb://shop.duckdb/shop.main" in posted
    assert lineage.history(INPUT) == published


def test_every_adapter_of_dbt_ol_has_the_namespace_that_the_quick_tests_expect(shop):
    namespaces, adapters = shop.python(NAMESPACES, [profile for profile, _ in PROFILES])
    assert namespaces == [namespace for _, namespace in PROFILES]
    assert set(adapters) == {profile["type"] for profile, _ in PROFILES}
