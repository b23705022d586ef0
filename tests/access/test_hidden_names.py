"""What a role is kept from because the graph knows which tables it hides."""

import pytest

from streamlineage.access.grants import Grants
from streamlineage.access.keys import hash_of
from streamlineage.access.table_names import TableNames
from tests.support.events import complete, described, fail, start
from tests.support.installation import DATA
from tests.support.models import graph_holding, topics_of
from tests.support.serving import Served


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("copied from PAY.", "copied from [hidden]."),
        ("unique_pay_id, not repay", "unique_[hidden]_id, not repay"),
        ("orders and hr_orders", "orders and [hidden]"),
        ("pay_scale and pay_slips", "pay_scale and [hidden]_slips"),
        ("bonus plan.csv is late", "[hidden].csv is late"),
        ("a is too short to tell", "a is too short to tell"),
    ],
)
def test_a_hidden_name_is_masked_unless_a_visible_one_explains_it(text, shown):
    hidden = "shop.hr.pay", "shop.hr.orders", "/lake/bonus plan.csv", "a"
    assert TableNames.of(hidden, ["shop.sales.orders", "shop.sales.pay_scale"]).masked(text) == shown


@pytest.mark.parametrize(
    ("recording", "denial", "word", "gone"),
    [
        ("dbt-structured-logs", "shop.main.stg_customers", "stg_customers", 2),
        ("dbt-postgres", "shop.marts.dim_customers", "dim_customers", 2),
        ("spark-batch", "/data/lake/orders_enriched", "orders_enriched", 1),
        ("spark-failed", "/data/lake/checked_join", "checked_join", 1),
    ],
)
def test_the_jobs_that_engines_name_after_a_hidden_table_are_hidden_and_no_others(recording, denial, word, gone):
    topics = topics_of((DATA / f"engines/{recording}.jsonl").read_bytes().splitlines())
    graph = graph_holding(Grants(details=frozenset("*"), hide=frozenset([denial])), **topics)
    assert word not in str([list(graph.reader.records(topic)) for topic in topics])
    assert len(list(graph.jobs())) == len(topics["jobs"]) - gone


def test_a_job_is_judged_by_its_own_tables_as_they_come(tmp_path):
    access = {"roles": {"r": {"details": "*", "hide": "hr.*"}}, "keys": {"k": {"role": "r", "hash": hash_of("k")}}}
    events = [
        start("r", job="build_pay"),
        complete("r", job="pay_suppliers", inputs=["invoices"], outputs=[described("paid", text="What we pay")]),
        complete("r", job="copy_orders", inputs=["hr.orders"], outputs=["sales.orders"]),
        complete("r", job="model.orders", inputs=["sales.orders"], outputs=["hr.orders"]),
    ]
    with Served(tmp_path, events, **access) as served:

        def jobs():
            return [job["name"] for job in served.get("search", "k", type="job").json()["items"]]

        assert jobs() == ["build_pay", "copy_orders", "pay_suppliers"]
        served.send([fail("r", 1, job="build_pay", outputs=["hr.pay"])])
        assert jobs() == ["copy_orders", "pay_suppliers"]
        assert served.get("job", "k", name="build_pay").status_code == 404
        assert served.get("dataset", "k", name="paid").json()["description"] == "What we [hidden]"
