import random
from datetime import timedelta

import pytest

from streamlineage.health.reconciliation.matching import FAILED, SUCCEEDED, Expected, Schedule, Terms, reconcile
from streamlineage.health.reconciliation.matching import expected_jobs as jobs_of
from streamlineage.processor.replay import Replay
from streamlineage.reading.naming.names import NameSettings
from streamlineage.reading.parsing.times import read_time
from streamlineage.settings import Settings
from tests.support.events import abort, at, complete, encode, fail, running, start

UUID = "019c167f-cc00-7be1-9785-104a17d1d3ba"


def minute(number):
    return None if number is None else read_time(at(number))


def expected(run_id, began=0, ended=1, job="load", namespace="sched", outcomes=SUCCEEDED, **fields):
    label = run_id or f"at {began}"
    return Expected(
        label, namespace, job, run_id, started_at=minute(began), ended_at=minute(ended), outcomes=outcomes, **fields
    )


def whole(run_id, began=0, ended=1, **fields):
    return [start(run_id, began, **fields), complete(run_id, ended, **fields)]


def records(events):
    replay = Replay(Settings(), ["runs"])
    for event in events:
        replay.apply(encode(event))
    return list(replay.records("runs").values())


def compare(runs, events, terms=None, now=1000, **scope):
    return reconcile(Schedule(runs, **scope), iter(records(events)), minute(now), terms or Terms())


def found(report):
    return [(finding.kind, finding.source or finding.run_id) for finding in report.findings]


def test_withheld_events_are_reported_exactly_in_any_order():
    chance = random.Random(5)
    fates = {f"r{number}": (chance.random() < 0.8, chance.random() < 0.8) for number in range(200)}
    events = [event for name, sent in fates.items() for event, kept in zip(whole(name), sent, strict=True) if kept]
    kinds = {(False, False): "never_reported", (False, True): "no_start", (True, False): "no_end"}
    schedule, runs = Schedule([expected(name) for name in fates]), records(events)
    report = reconcile(schedule, runs, minute(1000), Terms())
    assert sorted(found(report)) == sorted((kinds[sent], name) for name, sent in fates.items() if sent in kinds)
    assert report.ratio == sum(map(all, fates.values())) / 200
    chance.shuffle(runs)
    assert reconcile(schedule, runs, minute(1000), Terms()) == report


@pytest.mark.parametrize(
    ("outcomes", "events", "kinds"),
    [
        (FAILED, [start("r", 0), abort("r", 1)], []),
        (SUCCEEDED, [start("r", 0), fail("r", 1)], ["wrong_outcome"]),
        (FAILED, [start("r", 0), fail("r", 1), complete("r", 2)], ["wrong_outcome"]),
        (SUCCEEDED, [start("r", 0), fail("r", 1), start("r", 2)], ["no_end"]),
        (SUCCEEDED, [running("r", 0)], ["no_start", "no_end"]),
        (FAILED, [complete("r", 1)], ["no_start", "wrong_outcome"]),
    ],
)
def test_each_fault_of_a_run_is_named_and_the_run_counts_once(outcomes, events, kinds):
    report = compare([expected("r", outcomes=outcomes)], events)
    assert [finding.kind for finding in report.findings] == kinds
    assert (report.judged, report.agreed) == (1, 0 if kinds else 1)


def test_only_finished_runs_within_the_window_are_judged():
    runs = [
        expected("old", 0, 10),
        expected("long", 0, 50),
        expected("recent", 90, 97),
        expected("flying", 0, None, outcomes=frozenset()),
        expected("silent", 50, 50, reports=False),
    ]
    report = compare(runs, [], Terms(since=timedelta(hours=1)), now=100)
    assert found(report) == [("never_reported", "long")]
    assert (report.judged, report.pending, report.exempt, report.outside_window) == (1, 2, 1, 1)


def test_a_backlog_puts_off_the_judgement():
    assert compare([expected("r", 0, 80)], [], now=100).ratio == 0
    assert compare([expected("r", 0, 80)], [], Terms().behind(1200), now=100).ratio is None


def test_unknown_runs_are_only_those_that_the_source_would_list():
    events = [
        *whole("flying", 20, 21),
        *whole("stranger", 20, 21),
        *whole("other-job", 21, 22, job="new"),
        *whole("task", 22, 23, job="dag.task", parent="p", job_type="TASK"),
        *whole("query", 20, 21, job="load.query.1", parent="flying", job_type="QUERY"),
        *whole("elsewhere", 20, 21, namespace="spark"),
        *whole("before", 5, 15),
        *whole("after", 31, 32),
    ]
    runs, scope = [expected("flying", 20, None, outcomes=frozenset())], {"span": (minute(10), minute(30))}
    assert found(compare(runs, events)) == []
    assert found(compare(runs, events, **scope)) == [("unknown_run", "stranger")]
    report = compare(runs, events, namespaces={"sched"}, child_types={"TASK"}, **scope)
    assert [finding.run_id for finding in report.findings] == ["stranger", "other-job", "task"]
    assert found(compare(runs, events, now=22, **scope)) == []


@pytest.mark.parametrize("spelling", [UUID.upper(), UUID.replace("-", ""), f"{{{UUID}}}", f"urn:uuid:{UUID}"])
def test_a_uuid_matches_in_any_spelling_and_under_any_job_name(spelling):
    assert compare([expected(spelling, job="Nightly load")], whole(UUID)).ratio == 1


@pytest.mark.parametrize("run_id", ["2026-01-05", UUID])
def test_a_job_cannot_borrow_the_run_of_another_with_the_same_id(run_id):
    report = compare([expected(run_id), expected(run_id, job="export")], whole(run_id))
    assert [(finding.kind, finding.job) for finding in report.findings] == [("never_reported", "export")]


def test_the_namespace_must_agree_where_it_is_known():
    assert compare([expected("r", namespace="other")], whole("r")).ratio == 0
    assert compare([expected("r", namespace=None)], whole("r")).ratio == 1


@pytest.mark.parametrize("listed", ["orders", "orders.build.run"])
@pytest.mark.parametrize("sent", ["orders", "orders.build.run"])
def test_a_job_matches_before_or_after_the_name_rules(listed, sent):
    assert compare([expected("r", job=listed)], whole("r", job=sent)).ratio == 1
    assert compare([expected(None, job=listed)], whole("r", job=sent)).ratio == 1


@pytest.mark.parametrize("terms", [Terms(names=NameSettings(ignore_jobs=("tmp*",))), Terms(excluded_jobs=["tmp*"])])
def test_ignored_and_excluded_jobs_are_not_expected(terms):
    runs = [expected("r", job="tmp1"), expected("s", job="orders.build.run"), expected("t", job="no", reports=False)]
    assert found(compare(runs, [], terms)) == [("never_reported", "s")]
    assert jobs_of(Schedule(runs), terms, "default") == {("sched", "orders")}


def test_an_attempt_from_before_a_clearing_is_known_but_does_not_stand_in():
    latest = [expected("first", 20, 21, scheduler_run_id="one")]
    earlier, scope = whole("first", 0, 1, dag_run="one"), {"span": (minute(0), minute(30))}
    assert found(compare(latest, earlier, **scope)) == [("never_reported", "first")]
    assert found(compare(latest, earlier + whole("second", 20, 21, dag_run="one"), **scope)) == []


def test_without_ids_a_missing_run_does_not_borrow_its_neighbour():
    runs = [expected(None, began, None) for began in (0, 2, 4)]
    assert found(compare(runs, whole("a", 0.1, 1) + whole("c", 4.1, 5))) == [("never_reported", "at 2")]


def test_without_ids_the_tolerance_bounds_a_match_and_the_nominal_time_counts():
    runs = [expected(None, 0, None)]
    assert compare(runs, whole("a", 6, 7)).ratio == 0
    assert compare(runs, whole("a", 6, 7), Terms(time_tolerance=timedelta(minutes=6))).ratio == 1
    assert compare(runs, whole("a", 30, 40, nominal_start=0)).ratio == 1


def test_half_a_run_is_found_by_order_where_the_source_knows_only_the_other_half():
    starts = [expected(None, began, None) for began in (0, 60)]
    assert found(compare(starts, [complete("a", 30), *whole("b", 60, 90)])) == [("no_start", "at 0")]
    assert found(compare([expected(None, None, 30)], [start("a", 0)])) == [("no_end", "at None")]


def test_queries_match_by_the_external_query_id():
    queries = [Expected(name, query_id=name) for name in (UUID.upper(), "shop:US.job_1", "job_2")]
    report = compare(queries, whole("a", query_id=UUID) + whole("b", query_id="job_1"))
    assert found(report) == [("never_reported", "job_2")]
