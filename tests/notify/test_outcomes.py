"""An outcome may be learnt after the run's COMPLETE."""

import pytest

from tests.decisions.test_outcomes import run
from tests.notify.deciding import SETTLE, Deciding
from tests.support.records import run_key


def test_a_failure_that_is_learnt_later_is_told_once(store):
    deciding = Deciding(store, history={("runs", 0): 1})
    for time, outcome in enumerate(["succeeded", "failed", "succeeded", "failed"]):
        deciding.record("runs", run_key("r"), run("r", 0, outcome), time)
        deciding.restart()
    [told] = deciding.told(9)
    assert (told["type"], told["data"]["run"]["state"], told["data"]["run"]["outcome"]) == (
        "run.failed",
        "COMPLETE",
        "failed",
    )


@pytest.mark.parametrize("outcome", ["skipped", "moved_nothing"])
def test_an_idle_run_and_the_edge_that_came_and_went_with_it_are_no_news(store, outcome):
    deciding = Deciding(store)
    deciding.record("runs", run_key("r"), run("r", 0), 0)
    deciding.put("a", 0)
    deciding.record("runs", run_key("r"), run("r", 0, outcome), SETTLE - 1)
    deciding.remove("a", SETTLE - 1)
    assert deciding.told(9 * SETTLE) == []
