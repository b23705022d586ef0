"""What `serve` promises of its read model: roles filter at the query, and a reader waits for nothing."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from streamlineage import Graph
from streamlineage.access.grants import UNRESTRICTED
from streamlineage.notify.dependents import Dependents
from streamlineage.readmodel.database import DatabaseUnavailableError
from streamlineage.readmodel.writer import Writer
from streamlineage.records.keys import GRAPH, to_json
from streamlineage.server.watching import coverage, measuring
from tests.access.worlds import ACCESS, RESTRICTED, SECRET, TABLE, history
from tests.graph.building import ran, records_of
from tests.support.events import WAREHOUSE
from tests.support.serving import Served


@pytest.fixture
def served(tmp_path):
    with Served(tmp_path, history(secrets=True), **ACCESS) as served:
        yield served


def found(served, role, **asked):
    reply = served.get("search", f"slk_{role}", **asked)
    assert reply.status_code == 200, reply.text
    return [item["name"] for item in reply.json()["items"]]


def test_a_search_for_a_masked_word_finds_nothing(served):
    """The description of shop.orders is "Joined with hr.payroll nightly", and a tag has that name too."""
    masked = [{"q": text} for text in (TABLE, SECRET, "ayro", f"joined {SECRET}", f"shop.orders {SECRET}")]
    masked.append({"tag": f"source={TABLE}"})
    for asked in masked:
        assert "shop.orders" in found(served, "admin", **asked)
    for role in RESTRICTED:
        assert "shop.orders" in found(served, role, q="joined nightly")
        for asked in *masked, {"q": "[hidden]"}, {"q": "hidden"}, {"tag": "source=[hidden]"}:
            assert found(served, role, **asked) == [], asked


def test_a_role_costs_no_copy(served, tmp_path_factory):
    def sizes(each):
        db = each.model.database.writing
        return db.value("PRAGMA page_count"), db.value("SELECT count(*) FROM nodes")

    assert all(found(served, role) for role in RESTRICTED)
    with Served(tmp_path_factory.mktemp("open"), history(secrets=True)) as without_roles:
        assert sizes(served) == sizes(without_roles)


def test_requests_wait_for_neither_the_feed_nor_coverage(served, monkeypatch):
    served.service.coverage.measure_those_due()
    monkeypatch.setattr(coverage, "FEW_RECORDS", 0)
    monkeypatch.setattr(coverage, "_REST", 0)
    served.send([ran("sooner", 30, ["shop.eu"], ["shop.sooner"])])
    stuck, go_on = [Event(), Event()], Event()

    def held(function, event):
        return lambda *given: event.set() or (go_on.wait(60) and function(*given))

    monkeypatch.setattr(coverage, "measure_here", held(coverage.measure_here, stuck[0]))
    monkeypatch.setattr(Writer, "commit", held(Writer.commit, stuck[1]))
    with ThreadPoolExecutor() as pool:
        try:
            work = [pool.submit(served.service.coverage.measure_those_due)]
            work.append(pool.submit(served.send, [ran("later", 31, ["shop.eu"], ["shop.later"])]))
            assert all(event.wait(60) for event in stuck)
            for role in "admin", "denying":
                assert (found(served, role, q="shop.sooner"), found(served, role, q="later")) == (["shop.sooner"], [])
                for route in "lineage", "impact", "trace", "runs":
                    assert served.get(route, f"slk_{role}", name="shop.eu").status_code == 200
                for route in "status", "coverage", "unused":
                    assert served.get(route, f"slk_{role}").status_code == 200
            assert not any(each.done() for each in work)
        finally:
            go_on.set()
    assert [each.result() for each in work] == [None, None]
    assert found(served, "admin", q="shop.later") == ["shop.later"]


@pytest.mark.slow
def test_coverage_is_the_same_when_another_process_measures_it(served, monkeypatch):
    def measured(grants):
        served.service.coverage._measure(grants)
        last = served.service.coverage.last(grants)
        return [last.with_gaps(row) for row in last.coverage.rows], last.activity, last.run_counts

    roles = UNRESTRICTED, served.model.all_grants[1]
    here = list(map(measured, roles))
    monkeypatch.setattr(coverage, "MANY_RECORDS", 0)
    monkeypatch.setattr(measuring, "measure", None)
    assert list(map(measured, roles)) == here
    assert here[0] != here[1]


@pytest.mark.parametrize("harm", ["deleted", "damaged"])
def test_a_file_that_is_harmed_while_serving_stops_the_feed_so_that_it_begins_again(served, harm):
    if harm == "deleted":
        served.model.database.path.unlink()
    else:
        served.model.database.writing.rows("UPDATE descriptions SET value = x'7b'")
        assert served.get("dataset", "slk_admin", name="shop.orders").status_code == 503
        reply = served.get("dataset", "slk_denying", name="shop.orders")
        assert reply.json() == {"detail": "the server is not ready: try again"}
    with pytest.raises(DatabaseUnavailableError, match=harm):
        served.write([])
    served.read_again()
    served.write((topic, *each) for topic in GRAPH for each in served.replay.records(topic).items())
    served.waiting_for = None
    assert served.get("dataset", "slk_admin", name="shop.orders").status_code == 200


def test_a_programs_graph_and_the_notifier_answer_from_the_same_implementation(monkeypatch):
    records, written, write = records_of([ran("load", 1, ["a"], ["b"])]), [], Writer.write
    monkeypatch.setattr(Writer, "write", lambda own, changes: written.extend(changes) or write(own, changes))
    graph = Graph()
    for record in records:
        graph.apply(*record)
    assert ([each.name for each in graph.downstream("a")], len(written)) == (["load", "b"], len(records))
    dependents = Dependents({}, [(topic, key, to_json(record)) for topic, key, record in records])
    assert (dependents.of([("dataset", WAREHOUSE, "a")])["count"], len(written)) == (2, 2 * len(records))
