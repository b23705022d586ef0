"""Search, dataset, job, lineage and neighbours."""

import pytest

from streamlineage.access.keys import hash_of
from streamlineage.server.api import lineage
from tests.graph.building import dropped, ran, renamed
from tests.support.events import (
    WAREHOUSE,
    at,
    complete,
    dataset,
    described,
    fail,
    input_field,
    job_event,
    retirement,
    transformation,
)
from tests.support.serving import Served

ODD = "päth/to:表 100%+?&#"
ORDERS = described(
    "orders",
    owners=["Team-Shop"],
    tags=[("pii", "true", "email")],
    links=[(WAREHOUSE, "catalog.orders")],
    schema=["id", "email"],
    columns={
        "id": [input_field("raw", "id")],
        "email": [input_field("raw", "mail", transformation("DIRECT", None, True))],
    },
)
EVENTS = [
    ran("load", 1, ["raw"], [ORDERS]),
    ran("test", 2, [described("orders", checks=[("unique", "id", False)])], job_type="TEST"),
    job_event(3, job="report", method="manual", inputs=["catalog.orders"], outputs=[ODD]),
    *(ran(f"reader{number}", 4, ["hub"]) for number in range(7)),
    ran("fill", 5, ["old"], ["new"]),
    renamed("new", "newer", 6),
    ran("twin", 7, [dataset("twin"), dataset("twin", "db://other")]),
    ran("first", 8, ["source"], ["scratch"]),
    dropped("scratch", 9),
    ran("second", 10, [], ["scratch"]),
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("routes"), EVENTS) as served:
        yield served


def names(items):
    return [item["name"] for item in items]


def test_search_ranks_filters_and_says_what_matched(served):
    [row] = served.get("search", q="EMAIL team").json()["items"]
    assert (row["name"], row["owners"], row["updated_at"]) == ("orders", ["Team-Shop"], at(1))
    assert row["failed_checks"] == ["unique(id)"]
    assert row["matches"] == [{"field": "column", "text": "email"}, {"field": "owner", "text": "Team-Shop"}]
    for confined in {"tag": "pii"}, {"owner": "team-shop"}:
        assert names(served.get("search", **confined).json()["items"]) == ["orders"]
    assert names(served.get("search", q="new", type="dataset").json()["items"]) == ["newer"]
    assert names(served.get("search", namespace="db://other").json()["items"]) == ["twin"]


def test_a_job_has_the_state_of_its_run_with_the_newest_event_unless_that_is_withheld(tmp_path):
    events = [
        fail("a", 9, job="broken"),
        complete("b", 1, job="broken", inputs=["bare"]),
        fail("b", 1, job="mended"),
        complete("a", 9, job="mended", inputs=["bare"]),
        complete("a", 1, job="sealed", inputs=["bare"], outputs=["sealed.out"]),
        fail("b", 2, job="sealed"),
        job_event(1, job="unrun", method="manual", inputs=["bare"]),
    ]
    roles = {"all": {"details": "*"}, "some": {"details": "*", "hide_details": "sealed*"}}
    keys = {role: {"role": role, "hash": hash_of(f"slk_{role}")} for role in roles}

    def states(rows):
        return {row["name"]: row["latest_run_state"] for row in rows if row["latest_run_state"]}

    with Served(tmp_path, events, roles=roles, keys=keys) as served:
        for key, sealed in ("slk_all", {"sealed": "FAIL"}), ("slk_some", {}):
            expected, asked = {"broken": "FAIL", "mended": "COMPLETE"} | sealed, {"name": "bare", "run_states": True}
            assert states(served.get("search", key).json()["items"]) == expected
            assert states(served.get("lineage", key, **asked).json()["nodes"]) == expected
            neighbours = served.get("neighbours", key, **asked, direction="downstream").json()["items"]
            assert states(item["node"] for item in neighbours) == expected
            job = served.get("job", key, name="sealed").json()
            assert (states([job]), job["details_withheld"]) == (sealed, not sealed)
            assert served.get("dataset", key, name="sealed.out").json()["details_withheld"] == (not sealed)
            assert served.get("dataset", key, name="bare").json()["details_withheld"] is False


def test_search_marks_a_retired_job(tmp_path):
    events = [ran("old", 1, ["a"]), ran("new", 1, ["a"]), retirement(2, job="old")]
    with Served(tmp_path, events) as served:
        rows = served.get("search").json()["items"]
        assert {row["name"]: row["retired"] for row in rows} == {"a": False, "new": False, "old": True}
        assert served.get("job", name="old").json()["retired"]


def test_a_dataset_has_its_schema_and_other_names(served):
    orders = served.get("dataset", name="catalog.orders").json()
    assert (orders["name"], names(orders["columns"]), orders["downstream_count"]) == ("orders", ["id", "email"], 2)
    assert [(each["name"], each["former"]) for each in orders["other_names"]] == [("catalog.orders", False)]
    [former] = served.get("dataset", name="new").json()["other_names"]
    assert (former["name"], former["former"], former["renamed_at"]) == ("new", True, at(6))
    assert served.get("job", name="test").json()["kind"] == "TEST"


def test_any_name_works(served):
    for name in ODD, f"{WAREHOUSE}/{ODD}":
        assert served.get("dataset", name=name).json()["name"] == ODD
        assert names(served.get("search", q=name).json()["items"]) == [ODD]
        assert served.get("neighbours", name=name, direction="upstream").json()["total"] == 1


def test_lineage_has_evidence_and_says_where_it_stopped(served):
    reply = served.get("lineage", name=ODD, depth=3).json()
    assert [(node["name"], node["depth"]) for node in reply["nodes"]] == [
        (ODD, 0),
        ("report", 1),
        ("orders", 2),
        ("load", 3),
    ]
    assert (reply["start"], reply["truncated"], reply["truncated_by"]) == (reply["nodes"][0]["id"], True, ["depth"])
    assert reply["nodes"][3]["upstream"] == {"total": 1, "more": 1, "cut": "depth"}
    assert reply["nodes"][2]["downstream"] == {"total": 2, "more": 1, "cut": None}
    read, write, _ = reply["edges"]
    assert (read["confidence"], read["dataset"]["name"], read["observed"]) == ("declared", "catalog.orders", None)
    declared = {"method": "manual", "event_time": at(3), "fed_by": None, "reason": None}
    assert (read["source"], read["declared"]) == (reply["nodes"][2]["id"], [declared])
    assert (write["observed"]["run_id"], write["observed"]["event_time"]) == ("load-1", at(1))
    assert served.get("lineage", name=ODD, depth=4).json()["truncated"] is False


@pytest.mark.parametrize("column", ["", "id"])
def test_both_directions_share_the_limit(served, column):
    reply = served.get("lineage", name="orders", limit=3, column=column).json()
    assert ([node["side"] for node in reply["nodes"]], reply["truncated_by"]) == (
        ["start", "upstream", "downstream"],
        ["limit"],
    )


def test_columns_are_listed_and_followed(served, monkeypatch):
    def steps(reply):
        return [(e["source_column"], e["target_column"], e["masked"], e["gap"]) for e in reply["column_edges"]]

    listed = served.get("lineage", name="orders", direction="upstream", columns=True).json()
    assert names(listed["nodes"][0]["columns"]) == ["id", "email"]
    assert steps(listed) == [("mail", "email", True, False), ("id", "id", None, False)]
    followed = served.get("lineage", name="raw", column="MAIL").json()
    assert steps(followed) == [("mail", "email", True, False), ("email", None, None, True)]
    assert [(each["column"], each["may_be_affected"]) for each in followed["followed"]] == [
        ("email", False),
        (None, True),
    ]
    monkeypatch.setattr(lineage, "MOST_STEPS", 1)
    capped = served.get("lineage", name="orders", direction="upstream", columns=True).json()
    assert (len(capped["column_edges"]), capped["truncated_by"]) == (1, ["columns"])


def test_a_hub_is_folded_and_can_be_opened(served):
    [hub] = served.get("lineage", name="hub", fold=6).json()["nodes"]
    assert hub["downstream"] == {"total": 7, "more": 7, "cut": "fold"}
    assert len(served.get("lineage", name="hub", fold=7).json()["nodes"]) == 8
    page = served.get("neighbours", name="hub", direction="downstream", q="ER3").json()
    [item] = page["items"]
    assert (page["total"], item["edge"]["source"], item["edge"]["target"]) == (1, hub["id"], item["node"]["id"])


def test_an_earlier_incarnation_is_a_node_of_its_own(served):
    earlier = served.get("lineage", name="source").json()["nodes"][-1]
    assert (earlier["name"], earlier["dropped"], earlier["until"]) == ("scratch", True, at(9))
    assert names(served.get("lineage", name="scratch", until=at(9)).json()["nodes"]) == ["scratch", "first", "source"]
    assert names(served.get("lineage", name="scratch").json()["nodes"]) == ["scratch", "second"]


@pytest.mark.parametrize(
    ("route", "asked", "status", "said"),
    [
        ("dataset", {"name": "ordres"}, 404, "did you mean dataset db://wh/orders"),
        ("job", {"name": "orders"}, 404, "there is no job"),
        ("dataset", {"name": "twin"}, 409, "ambiguous"),
        ("lineage", {"name": "raw", "direction": "upstream", "column": "nope"}, 404, "no known column 'nope'"),
        ("lineage", {"name": "load", "type": "job", "column": "id"}, 400, "only a dataset has columns"),
        ("lineage", {"name": "load", "column": "id"}, 400, "only a dataset has columns"),
        ("lineage", {"name": "orders", "until": "never"}, 404, "dropped at 'never'"),
        ("lineage", {"name": "orders", "depth": -1}, 422, "depth: "),
        ("search", {"query": "orders"}, 422, "query: no such parameter; this route takes q, type,"),
        ("impact", {"name": "orders", "colum": "id"}, 422, "colum: no such parameter"),
        ("status", {"limit": 1}, 422, "this route takes none"),
        ("search", {"tag": "=x"}, 400, "has no key"),
        ("search", {"cursor": "é"}, 422, "cursor: "),
        ("neighbours", {"name": "hub", "direction": "upstream", "cursor": "WzFd"}, 422, "cursor: "),
    ],
)
def test_a_refusal_names_its_cause(served, route, asked, status, said):
    reply = served.get(route, **asked)
    assert (reply.status_code, said in reply.json()["detail"]) == (status, True), reply.text


def test_pages_neither_repeat_nor_skip_under_change(tmp_path):
    asked = {"search": {"q": "reader"}, "neighbours": {"name": "hub", "direction": "downstream"}}
    with Served(tmp_path, [ran(f"reader{number}", 1, ["hub"]) for number in (2, 4, 6, 8)]) as served:
        cursors = {route: served.get(route, limit=2, **more).json()["next_cursor"] for route, more in asked.items()}
        served.send([ran("reader1", 2, ["hub"]), ran("reader4", 2, ["other"]), ran("reader7", 2, ["hub"])])
        for route, more in asked.items():
            page = served.get(route, limit=3, cursor=cursors[route], **more).json()
            assert names(item.get("node", item) for item in page["items"]) == ["reader6", "reader7", "reader8"]
            assert page["next_cursor"] is None
