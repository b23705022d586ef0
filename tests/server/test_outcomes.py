"""The routes go by a run's outcome, which a later record may change."""

from streamlineage.records.times import format_time, now_micros
from tests.decisions.test_outcomes import run
from tests.support.events import complete
from tests.support.records import run_key
from tests.support.serving import Served


def test_a_complete_run_turns_out_to_have_failed(tmp_path):
    def learn(run_id, time, outcome):
        served.write([("runs", run_key(run_id), run(run_id, time, outcome, observed_time=format_time(now_micros())))])

    def with_outcome(outcome):
        return [each["run_id"] for each in served.get("runs", name="b", outcome=outcome).json()["items"]]

    with Served(tmp_path, [complete("first", 0, inputs=["a"], outputs=["b"])]) as served:
        learn("skip", 2, "skipped")
        learn("last", 4, "succeeded")
        assert with_outcome("succeeded") == ["last", "first"]
        learn("last", 4, "failed")
        assert [with_outcome(each) for each in ("succeeded", "failed", "skipped")] == [["first"], ["last"], ["skip"]]
        job = served.get("job", name="load").json()
        assert (job["latest_run_state"], job["latest_run_outcome"]) == ("COMPLETE", "failed")
