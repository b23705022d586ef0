"""Times are in seconds, and each look follows a restart."""

import pytest

from streamlineage.notify.config import Rule
from streamlineage.notify.formats import slack_message
from streamlineage.notify.lateness import LateLook
from tests.decisions.test_late import CHAIN, answer, failed, ran
from tests.notify.deciding import SECOND, SETTLE, Deciding
from tests.support.events import WAREHOUSE, at

FAILED = [*CHAIN, *failed("a", 0, error="<!channel> no rows"), *ran("b", 30, ["a"])]


@pytest.fixture(scope="module")
def causes():
    return answer(FAILED, 40)["rows"]


def look(deciding, time, causes, updated=None):
    deciding.restart()
    return deciding.decider.release_late(LateLook(time * SECOND, causes, {(WAREHOUSE, "a"): updated}))


def test_a_cause_is_told_once_and_so_is_its_end(store, causes):
    deciding = Deciding(store, [Rule(on="late", to="all")])
    assert look(deciding, 0, causes) == look(deciding, SETTLE - 1, causes) == []
    [raised] = look(deciding, SETTLE, causes)
    assert (raised.body["type"], raised.body["data"]["cause"]["run_id"]) == ("late.raised", "a@0")
    assert [node["status"] for node in raised.body["data"]["downstream"]["nodes"]] == ["failed", "stale"]
    text = slack_message(raised.body)["text"]
    assert "Late data: a (sched) failed at" in text
    assert "Error: &lt;!channel&gt; no rows" in text

    again = answer([*FAILED, *failed("a", 50)], 60)["rows"]
    for time, listed in (100, again), (200, []), (230, again), (300, []), (299 + SETTLE, []):
        assert look(deciding, time, listed) == []
    [cleared] = look(deciding, 300 + SETTLE, [], updated=at(70))
    assert (cleared.body["type"], cleared.body["data"]["updated_at"]) == ("late.cleared", at(70))
    assert cleared.body["data"]["cause"] == raised.body["data"]["cause"]
    assert cleared.id != raised.id
    assert look(deciding, 900, []) == []
    assert list(store.entries()) == []


def test_one_that_passes_at_once_tells_nobody(store, causes):
    deciding = Deciding(store)
    assert [look(deciding, time, listed) for time, listed in ((0, causes), (30, []), (70, causes), (200, []))] == [
        []
    ] * 4


def test_an_end_without_a_write_says_so(store, causes):
    deciding = Deciding(store)
    *_, [cleared] = (
        look(deciding, time * SETTLE, each, at(-900)) for time, each in enumerate([causes, causes, [], []])
    )
    assert cleared.body["data"]["updated_at"] is None
    assert "But no write of a" in slack_message(cleared.body)["text"]


def test_a_cause_that_turns_out_to_lie_upstream_has_not_cleared(store):
    deciding = Deciding(store)
    own = answer([*CHAIN, *failed("b", 30, ["a"])], 40)["rows"]
    upstream = answer([*CHAIN, *failed("a", 0), *failed("b", 30, ["a"])], 40)["rows"]
    told = [look(deciding, step * SETTLE, each) for step, each in enumerate([own] * 2 + [upstream] * 3 + [[]] * 2)]
    assert [(each.body["type"], each.body["data"]["cause"]["job"]["name"]) for sent in told for each in sent] == [
        ("late.raised", "b"),
        ("late.raised", "a"),
        ("late.cleared", "b"),
        ("late.cleared", "a"),
    ]
    assert len(told[-1]) == 2


def test_a_webhook_is_told_when_the_trouble_reaches_a_name_of_its_own(store, causes):
    deciding = Deciding(store, [Rule(on="late", to=name, names=name) for name in ("b", "c", "unrelated")])
    wider = answer([*FAILED, *ran("c", 60, ["b"])], 70)["rows"]
    told = [look(deciding, step * SETTLE, each) for step, each in enumerate([causes, causes, wider, wider, [], []])]
    assert [each.webhooks for sent in told for each in sent] == [["b"], ["c"], ["b", "c"]]
