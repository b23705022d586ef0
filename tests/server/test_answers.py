"""The routes for decisions, runs and health, against the commands."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event, Semaphore

import httpx
import pytest
from click.testing import CliRunner

from streamlineage.access.grants import UNRESTRICTED
from streamlineage.cli.main import streamlineage
from streamlineage.kafka.topics import FoundTopic
from streamlineage.local.company import company_events
from streamlineage.records.times import now_micros
from streamlineage.server.api import decisions, paging
from streamlineage.server.following import dead_letters
from streamlineage.server.service import ServeOptions
from streamlineage.server.watching import coverage
from tests.access.worlds import ACCESS, JOB, RESTRICTED, SECRET, history
from tests.support.events import SCHEDULER, WAREHOUSE, complete, described, fail, start
from tests.support.serving import Served
from tests.support.waiting import wait_for

LOAD = {"inputs": ["a"], "outputs": ["b"]}


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("company"), company_events()) as served:
        yield served


@pytest.fixture
def command(company, monkeypatch, tmp_path):
    """It reads the records that the server was given, which spares it a replay."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)
    monkeypatch.setattr("streamlineage.cli.sources.replay", lambda *_: company.replay)
    monkeypatch.setattr("streamlineage.cli.sources.EventsInOrder.replay", lambda *_: company.replay)

    def lines(words, format):
        done = CliRunner().invoke(streamlineage, [*words.split(), "--from", "-", "--format", format])
        assert done.exit_code == 0, done.exception
        return [json.loads(line) for line in done.stdout.splitlines()]

    return lines


def every_item(served, route, limit=7, **parameters):
    items, cursor = [], {}
    while True:
        reply = served.get(route, limit=limit, **cursor, **parameters)
        assert reply.status_code == 200, reply.text
        page = reply.json()
        assert len(page["items"]) <= limit
        items += page["items"]
        if not page["next_cursor"]:
            assert page.get("total", len(items)) == len(items)
            return items, page
        cursor = {"cursor": page["next_cursor"]}


def spots(reply):
    return {spot["kind"]: spot for spot in reply.json()["blind_spots"]}


@pytest.mark.parametrize(
    ("words", "parameters"),
    [
        ("impact shop.orders", {"name": "shop.orders"}),
        ("impact shop.orders --column amount", {"name": "shop.orders", "column": "amount"}),
        ("impact raw.orders --active-within 2d", {"name": "raw.orders", "active_within": "2d"}),
        ("trace marts.revenue", {"name": "marts.revenue"}),
        ("trace marts.revenue --at 2d --depth 2", {"name": "marts.revenue", "at": "2d", "depth": 2}),
        ("trace shop.orders --forward", {"name": "shop.orders", "forward": True}),
        ("trace staging.orders --run staging_orders-5", {"name": "staging.orders", "run_id": "staging_orders-5"}),
        ("copies", {}),
        ("unused --for 3d", {"for": "3d"}),
    ],
)
def test_a_decision_is_that_of_its_command(company, command, words, parameters):
    [answer] = command(words, "json")
    items, page = every_item(company, words.split()[0], **parameters)
    assert items == answer["rows"] != []
    assert page["blind_spots"] == [spot | {"more_names": 0} for spot in answer["blind_spots"]]
    of_the_clock = dict.fromkeys(("since", "at"))
    assert page["subject"] | of_the_clock == answer["subject"] | of_the_clock


@pytest.mark.parametrize(
    ("words", "parameters"),
    [
        ("drift", {}),
        ("drift *orders* --kind agreed --kind dormant", {"job": "*orders*", "kind": ["agreed", "dormant"]}),
        ("coverage", {}),
        ("coverage --check column_lineage", {"check": "column_lineage"}),
        ("runs raw.rates", {"name": "raw.rates"}),
        ("runs shop.orders", {"name": "shop.orders"}),
        ("runs ingest.rates --state FAIL", {"name": "ingest.rates", "state": "FAIL"}),
    ],
)
def test_a_list_is_that_of_its_command(company, command, words, parameters):
    items, _ = every_item(company, words.split()[0], **parameters)
    assert all(item.pop("more_gaps", 0) == 0 for item in items)
    assert items == command(words, "jsonl") != []


def test_long_lists_of_names_say_what_is_left_out(company):
    whole, cut = (spots(company.get("impact", name="shop.orders", names=most)) for most in (100, 1))
    assert any(spot["more_names"] for spot in cut.values())
    for kind, spot in cut.items():
        assert (spot["names"], spot["more_names"]) == (whole[kind]["names"][:1], len(whole[kind]["names"][1:]))
    whole, cut = (company.get("coverage", names=most).json()["items"] for most in (100, 0))
    assert [(row["gaps"], row["more_gaps"]) for row in cut] == [([], len(row["gaps"])) for row in whole]


@pytest.mark.parametrize(
    ("route", "parameters", "status", "words"),
    [
        ("impact", {"name": "shop.order"}, 404, "did you mean"),
        ("impact", {"name": "shop.orders", "active_within": "9" * 400}, 422, "active_within: "),
        ("trace", {"name": "shop.orders", "at": "1700000000"}, 422, "neither a time"),
        ("trace", {"name": "shop.orders", "at": "1h", "run_id": "r"}, 422, "not both"),
        ("trace", {"name": "marts.revenue", "run_id": "r"}, 400, "no retained run r"),
        ("unused", {"for": "soon"}, 422, "for: 'soon'"),
        ("unused", {"namespace": "postgres://dw:5432"}, 400, "did you mean postgres://dwh:5432"),
        ("copies", {"tag": "=x"}, 400, "has no key"),
        ("copies", {"cursor": "LTE="}, 422, "cursor"),
        ("drift", {"method": "guess"}, 400, "declare nothing by the method guess"),
        ("drift", {"job": "x" * 5000}, 400, "at most 4,096 characters"),
        ("coverage", {"check": "all"}, 422, "column_lineage"),
    ],
)
def test_a_slip_is_refused_with_its_cause(company, route, parameters, status, words):
    reply = company.get(route, **parameters)
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.text


def test_runs_come_in_event_time_order_under_any_name(tmp_path):
    job, uuid = "a/b:ü\0", "0190e2c5-1111-7000-8000-00000000abcd"
    linked = described("b", links=[(WAREHOUSE, "link")])
    events = [
        complete(uuid, 30, job=job, inputs=["b"], outputs=[linked]),
        fail("early", 10, job=job, outputs=["b"]),
        complete("late", 40, job=job),
        complete("other", 20, inputs=["link"]),
    ]
    with Served(tmp_path, events) as served:

        def ids(name, **more):
            return [run["run_id"] for run in every_item(served, "runs", 1, name=name, **more)[0]]

        assert ids(job) == ["late", uuid, "early"]
        assert ids(job, state=["FAIL", "ABORT"]) == ["early"]
        assert ids("b") == ids("link") == [uuid, "other", "early"]
        served.send([start("late", 5, job=job), complete("early", 50, job=job)])
        assert ids(job) == ["early", "late", uuid]
        served.send([complete("moved", 60, outputs=[described("new", renamed_from="old")])])
        served.send([complete("before", 55, outputs=["old"]), complete("after", 65, outputs=["old"])])
        assert ids("new") == ["moved", "before"]
        run = served.get("run", job=job, run_id=uuid.upper()).json()
        assert run in served.replay.records("runs").values()
        assert run["run_id"] == uuid
        assert served.get("run", job=job, run_id="other").status_code == 404


def test_status_answers_before_the_graph_does(tmp_path):
    with Served(tmp_path) as served:
        assert [served.get("status").json()[field] for field in ("ready", "empty", "dead_letters")] == [True, True, 0]
        served.send([start("r1"), complete("r1", 1), complete("r2", namespace="cron"), b"?"])
        status = served.get("status").json()
        assert (status["empty"], status["dead_letters"], status["event_completeness"]) == (False, 1, 0.5)
        by_namespace = [(row["namespace"], row["event_completeness"]) for row in status["namespaces"]]
        assert by_namespace == [("cron", 0), (SCHEDULER, 1)]
        served.read_again()
        status = served.get("status").json()
        assert (status["ready"], status["waiting_for"], status["runs"]) == (False, "catching up", None)
        assert {served.get(route).status_code for route in ("coverage", "dead-letters", "unused", "drift")} == {503}


def test_only_the_newest_dead_letters_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(dead_letters, "MOST_KEPT", 3)
    with Served(tmp_path, [b"{0", b"{1"]) as served:
        assert served.get("dead-letters").json()["truncated"] is False
        served.send([b"{2", b"{}", b"{4"])
        served.write([("dead-letters", b"foreign", {"reason": 1})])
        items, page = every_item(served, "dead-letters", 2)
        assert ([letter["payload"] for letter in items], page["truncated"]) == (["{4", "{}", "{2"], True)
        assert served.get("dead-letters", reason="invalid-event").json()["total"] == 1
        ends = {("dead-letters", 0): 100, ("dead-letters", 1): 6, ("runs", 0): 100}
        assert served.model.dead_letters.begin(FoundTopic("id", 2, {"retention.ms": "0"}), ends) == {
            ("dead-letters", 0): 94
        }
        served.send([b"expired"])
        assert served.get("dead-letters").json()["total"] == 0


@pytest.mark.parametrize("role", RESTRICTED)
def test_a_restricted_role_counts_only_what_it_may_see(tmp_path, role):
    expected = [(SCHEDULER, "shop.absent"), (SCHEDULER, JOB), (None, f"shop.{SECRET}")]
    options = ServeOptions(*[timedelta(hours=1)] * 4, expected_jobs=expected)
    with Served(tmp_path, history(secrets=True), options=options, **ACCESS) as served:
        mine, whole = (served.get("status", key).json() for key in (f"slk_{role}", "slk_admin"))
        assert (sum(mine["runs"].values()), mine["dead_letters"]) == (15, None)
        assert (sum(whole["runs"].values()), whole["dead_letters"]) == (30, 2)
        [row] = served.get("coverage", f"slk_{role}", check="expected_jobs").json()["items"]
        assert (row["checked"], [gap["name"] for gap in row["gaps"]]) == (1, ["shop.absent"])
        assert served.get("runs", f"slk_{role}", name="shop.us", limit=1).json()["next_cursor"] is None
        for route in "impact", "trace", "copies", "unused", "late", "drift", "coverage", "dead-letters":
            asked = {"name": "shop.orders"} if route in ("impact", "trace") else {}
            reply = served.get(route, f"slk_{role}", **asked)
            assert "restricted" in spots(reply)
            assert SECRET not in reply.text
            assert "restricted" not in spots(served.get(route, "slk_admin", **asked))


def test_a_small_graph_is_measured_for_the_request_and_a_large_one_only_by_the_timer(tmp_path, monkeypatch):
    def checked():
        return served.get("coverage", check="runs_with_datasets").json()["items"][0]["checked"]

    with Served(tmp_path, [complete("r1", **LOAD)]) as served:
        timer = served.service.coverage.measure_those_due
        with monkeypatch.context() as large:
            large.setattr(coverage, "FEW_RECORDS", 0)
            assert served.get("unused").status_code == 503
            assert "runs_skipped" in spots(served.get("impact", name="a"))
        assert checked() == 1
        served.send([complete("r2", 1, **LOAD)])
        assert checked() == 2

        monkeypatch.setattr(coverage, "FEW_RECORDS", 0)
        served.send([complete("r3", 2, **LOAD)])
        with monkeypatch.context() as later:
            later.setattr(coverage, "measure_here", None)
            later.setattr(decisions, "now_micros", lambda: now_micros() + 120 * 10**6)
            assert checked() == 2
            assert spots(served.get("unused"))["survey_age"]["message"].endswith("2m ago")
            assert served.get("trace", name="b").json()["items"][0]["run"]["run_id"] == "r3"
        wait_for(lambda: timer() or checked() == 3, "the timer to notice the change")
        taken = served.service.coverage.last(UNRESTRICTED)
        monkeypatch.setattr(coverage, "_REST", 0)
        timer()
        assert served.service.coverage.last(UNRESTRICTED) is taken


def test_later_pages_fit_the_first(tmp_path):
    with Served(tmp_path, [complete("r1", outputs=["b", "c"])]) as served:
        first = served.get("unused", limit=1).json()
        served.send([complete("r1", job="other", outputs=["a"])])
        assert [row["name"] for row in served.get("unused", cursor=first["next_cursor"]).json()["items"]] == ["c"]
        assert served.get("unused").json()["total"] == 3


def test_long_questions_wait_their_turn_and_hold_up_nothing_else(tmp_path, monkeypatch):
    entered, finish = Semaphore(0), Event()

    def slow(*_, **__):
        entered.release()
        finish.wait(20)
        return {"subject": {"tag": "pii"}, "rows": [], "blind_spots": []}

    monkeypatch.setattr(decisions, "find_copies", slow)
    monkeypatch.setattr(paging, "MOST_WAITING", 3)
    with (
        Served(tmp_path, [complete("r1", **LOAD)]) as served,
        httpx.Client(base_url=served.listen()) as client,
        ThreadPoolExecutor(6) as pool,
    ):
        asked = [pool.submit(client.get, "/api/v1/copies") for _ in range(6)]
        try:
            wait_for(lambda: any(each.done() for each in asked), "the one too many to be refused")
            served.send([complete("r2", 1, inputs=["new"], outputs=["b"])])
            for path in "/metrics", "/api/v1/status", "/api/v1/runs?name=new":
                assert client.get(path).status_code == 200
            assert [entered.acquire(timeout=seconds) for seconds in (5, 5, 0)] == [True, True, False]
        finally:
            finish.set()
        assert sorted(each.result().status_code for each in asked) == [200] * 5 + [503]


def test_the_reference_needs_no_other_site_and_offers_the_key(company):
    page = company.client.get("/docs")
    files = re.findall(r'(?:src|href)="([^"]*)"', page.text)
    assert {company.client.get(f"/{file}").status_code for file in files} == {200}
    assert "default-src 'self'" in page.headers["content-security-policy"]
    paths = company.client.get("/openapi.json").json()["paths"]
    assert all(route["security"] == [{"HTTPBearer": []}] for path in paths.values() for route in path.values())
