import pytest

from streamlineage.notify.config import Rule
from streamlineage.notify.dependents import LISTED
from streamlineage.notify.formats import slack_message
from streamlineage.records.keys import encode_key
from tests.notify.deciding import SECOND, SETTLE, Deciding
from tests.support.edge_writer import edge_key
from tests.support.events import abort, complete, dataset, fail, retirement, start


@pytest.fixture
def notifier(store):
    return Deciding(store)


def typed(name, **columns):
    fields = [{"name": column} | ({"type": kind} if kind else {}) for column, kind in columns.items()]
    return dataset(name, facets={"schema": {"fields": fields}})


def downstream(body):
    return [(node["name"], node["depth"]) for node in body["data"]["downstream"]["nodes"]]


def test_a_change_is_told_once_when_it_has_outlasted_settle_and_a_restart(notifier):
    notifier.put("a", 0)
    notifier.put("a", 30, "updated")
    notifier.restart()
    assert not notifier.decider.due((SETTLE - 1) * SECOND)
    assert notifier.types(SETTLE - 1) == []
    assert notifier.decider.due(SETTLE * SECOND)
    assert notifier.types(SETTLE) == ["edge.added"]
    notifier.restart()
    notifier.put("a", 100, "updated")
    assert notifier.types(1000) == []


def test_history_is_silent_even_if_it_is_read_in_two_goes(store):
    notifier = Deciding(store, history={("edges", 0): 3})
    notifier.put("a", 0)
    notifier.restart()
    notifier.put("b", 500)
    notifier.remove("a", 1000)
    notifier.put("compacted-out-of-history", 1000, "updated")
    assert notifier.types(2000) == []
    notifier.remove("b", 2000)
    notifier.put("c", 2000)
    notifier.put("c", 2001, "updated")
    assert notifier.types(3000) == ["edge.removed", "edge.added"]


def test_downtime_does_not_settle_a_blip(store):
    notifier = Deciding(store, history={("edges", 0): 1})
    notifier.put("a", 0)
    notifier.remove("a", 10)
    notifier.restart()
    notifier.put("a", 5000, written=11)
    assert notifier.types(9000) == []


def test_a_long_absence_during_downtime_is_told(store):
    notifier = Deciding(store, history={("edges", 0): 1})
    notifier.put("a", 0)
    notifier.remove("a", 5000, written=10)
    notifier.put("a", 5000, written=10 + SETTLE)
    assert notifier.types(4999) == []
    assert notifier.types(9000) == ["edge.removed", "edge.added"]


def test_ids_survive_a_redo_and_differ_between_occasions(store):
    def ids(delay):
        notifier = Deciding(store)
        for time in 0, 200:
            notifier.put("a", time + delay, written=time)
            notifier.remove("a", time + 100 + delay, written=time + 100)
        return [body["id"] for body in notifier.told(9000)]

    assert ids(0) == ids(777)
    assert len(set(ids(0))) == 4


def test_removals_that_compaction_hid_are_found(store):
    notifier = Deciding(store, history={("edges", 0): 2})
    for name in "stays", "goes", "never-told":
        notifier.put(name, 0)
    notifier.decider.remove_all_but({encode_key(*edge_key("stays"))}, 10 * SECOND)
    (body,) = notifier.told(1000)
    assert (body["type"], body["data"]["edge"]["source"]["name"]) == ("edge.removed", "goes")


def test_a_retired_jobs_edges_come_with_what_depended_on_them(notifier):
    notifier.hear(0, complete("r1", inputs=["a"], outputs=["b"]), complete("r2", job="report", inputs=["b"]))
    notifier.told(100)
    notifier.hear(100, retirement(5))
    notifier.restart()
    told = {body["data"]["edge"]["kind"]: downstream(body) for body in notifier.told(200)}
    assert told == {"read": [("load", 1), ("b", 2), ("report", 3)], "write": [("b", 1), ("report", 2)]}
    notifier.hear(200, fail("r3", 9))
    assert [downstream(body) for body in notifier.told(200)] == [[]]


def test_downstream_is_cut_short_but_counted(notifier):
    notifier.hear(0, complete("r1", outputs=[f"t{number}" for number in range(LISTED + 7)]), fail("r2", 1))
    (body,) = notifier.told(0)
    assert (body["data"]["downstream"]["count"], len(downstream(body))) == (LISTED + 7, LISTED)


def test_a_schema_change_names_the_columns(store):
    notifier = Deciding(store, [Rule(on="schema.changed", to="all")])
    notifier.hear(0, complete("r1", 1, outputs=[typed("t", id="int", old="text", size="int")]))
    notifier.hear(100, complete("r2", 2, outputs=[typed("t", size=None, old="text", id="INT")]))
    assert notifier.types(200) == []
    notifier.hear(200, complete("r3", 3, outputs=[typed("t", id="int", size="bigint")]))
    notifier.hear(201, complete("r4", 4, outputs=[typed("t", id="int", size="bigint", new="date")]))
    notifier.restart()
    (body,) = notifier.told(300)
    assert body["data"]["columns"] == {
        "added": [{"name": "new", "type": "date"}],
        "removed": [{"name": "old", "type": "text"}],
        "retyped": [{"name": "size", "from": "int", "to": "bigint"}],
    }


def test_only_a_drop_that_lasts_is_told(store):
    notifier = Deciding(store, [Rule(on="dataset.dropped", to="all")])
    drop = [dataset("t", operation="DROP")]
    notifier.hear(0, complete("r1", 1, outputs=["t"]), complete("r2", 2, job="report", inputs=["t"]))
    notifier.hear(100, complete("r3", 3, job="tidy", outputs=drop))
    notifier.hear(101, complete("r4", 4, outputs=["t"]))
    assert notifier.types(200) == []
    notifier.hear(200, complete("r5", 5, job="tidy", outputs=drop))
    assert [downstream(body) for body in notifier.told(300)] == [[("report", 1)]]


def test_a_run_fails_once_whatever_follows(notifier):
    notifier.hear(0, start("r1", 0), abort("r2", 0))
    assert notifier.types(0) == []
    notifier.hear(1, fail("r1", 1, error="boom"))
    told = {"run_id": "r1", "state": "FAIL", "retried": False, "error": "boom"}
    assert notifier.told(1)[0]["data"]["run"] == told | {"outcome": "failed", "outcome_reason": None}
    notifier.restart()
    for event in start("r1", 2), fail("r1", 3), complete("r1", 4):
        notifier.hear(2, event)
    assert notifier.types(1000) == []


def test_a_failure_is_told_when_only_its_sequel_is_seen(notifier):
    notifier.hear(0, fail("spark", 1), complete("spark", 2), fail("again", 1), start("again", 2))
    runs = [body["data"]["run"] for body in notifier.told(0)]
    assert {run["run_id"]: (run["state"], run["retried"]) for run in runs} == {
        "spark": ("COMPLETE", False),
        "again": ("RUNNING", True),
    }


def test_a_rebuild_is_one_summary_and_hides_no_new_failure(notifier):
    notifier.hear(
        0,
        complete("r1", 1, inputs=["a"], outputs=[typed("t", id="int"), "gone"]),
        fail("r2", 2),
        complete("r3", 3, inputs=["b"], outputs=[typed("t", id="text")]),
        complete("r4", 4, job="tidy", outputs=[dataset("gone", operation="DROP")]),
    )
    assert set(notifier.types(100)) == {"edge.added", "dataset.dropped", "run.failed"}
    renaming = {"job_rewrites": [{"pattern": "^", "replacement": "x."}], "namespace_aliases": {"db://wh": "db://dw"}}
    notifier.hear(200, fail("during the pause", 5), rebuild="1", names=renaming)
    notifier.restart()
    assert notifier.told(199) == []
    failure, summary = notifier.told(1000)
    assert failure["data"]["run"]["run_id"] == "during the pause"
    assert summary["data"]["rebuild"] == {"number": 1} | {
        f"{topic}_{change}": count
        for topic, count in [("edges", 2), ("datasets", 4)]
        for change in ("added", "removed")
    }
    assert slack_message(summary)["text"] == "The graph was rebuilt. Edges: 2 added, 2 removed"
    assert notifier.told(2000) == []


def test_a_rebuilds_summary_goes_to_whoever_asked_or_would_have_heard_of_its_edges(store):
    rules = [Rule(on="graph.rebuilt", to="asked"), Rule(on="run.failed", to="pager")]
    rules += [Rule(on="edge.added", names=name, to=name) for name in ("orders", "other")]
    notifier = Deciding(store, rules)
    notifier.put("orders", 1, rebuild="3")
    assert [each.webhooks for each in notifier.decider.release(1000 * SECOND)] == [["asked", "orders"]]


def test_rules_choose_the_webhooks_by_type_and_by_either_end(store):
    rules = [
        Rule(on="edge.added", names="db/orders*", to=["shop", "all"]),
        Rule(on="edge.added", names="load", to="all"),
        Rule(on="edge.removed", to="other"),
    ]
    notifier = Deciding(store, rules)
    notifier.put("orders", 0)
    notifier.put("visits", 0)
    assert [each.webhooks for each in notifier.decider.release(100 * SECOND)] == [["all", "shop"], ["all"]]
