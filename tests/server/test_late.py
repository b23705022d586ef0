import pytest

from streamlineage.local.company import company_events
from tests.support.events import at, complete, fail
from tests.support.serving import Served


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("company"), company_events()) as served:
        yield served


def marks(served, **asked):
    return {row["name"]: row["status"] for row in served.get("late/datasets", **asked).json()["items"]}


def test_a_cause_lists_its_nearest_datasets_and_the_other_route_all(company):
    reply = company.get("late", names=1, limit=1).json()
    [cause] = reply["items"]
    assert (reply["total"], cause["run_id"], cause["more_datasets"]) == (2, "ingest-rates-5", 2)
    assert marks(company, cause_id=cause["id"]) == {
        "raw.rates": "failed",
        "marts.revenue": "stale",
        "ledger.csv": "stale",
    }
    assert company.get("late", cursor=reply["next_cursor"]).json()["items"][0]["kind"] == "never_came"


def test_a_drawing_can_ask_for_its_own_datasets(company):
    drawn = ["raw.orders", "raw.rates", "s3://partner/contacts.csv", "unknown"]
    assert marks(company, name=drawn) == {"raw.rates": "failed", "contacts.csv": "overdue"}
    assert marks(company, name=drawn, status="overdue") == {"contacts.csv": "overdue"}
    assert marks(company, at="12h") == {}
    assert company.get("late", at="soon").status_code == 400
    assert company.get("dataset", name="contacts.csv").json()["expect_every"] == "1d"


def test_the_kept_answer_follows_the_graph_and_the_processor(tmp_path):
    with Served(tmp_path, [complete("r1", 0, outputs=["a"])]) as served:
        assert marks(served) == {}
        served.send([fail("r2", 5)])
        assert marks(served) == {"a": "failed"}
        assert 'streamlineage_late_datasets{status="failed"} 1.0' in served.client.get("/metrics").text
        served.processor = {"state": "behind", "backlog_age_seconds": 900.0}
        assert marks(served) == {}
        assert marks(served, at=at(6)) == {"a": "failed"}
        assert "streamlineage_late_" not in served.client.get("/metrics").text
        assert [spot["kind"] for spot in served.get("late").json()["blind_spots"]] == ["processor_behind"]
