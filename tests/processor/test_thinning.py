"""`refresh_every` leaves out records that only cite a newer run, and nothing else."""

import random

import pytest

from tests.support.events import complete, job_event
from tests.support.installation import replayed
from tests.support.memory import InMemory
from tests.support.records import read_key
from tests.support.retractions import void


def cited(worker, *events):
    """The run that each new record of the edge from `a` cites, or None for a tombstone."""
    records = [record for event in events for record in worker.process([event]) if record.key == read_key("a")]
    return [record.value and record.decoded()["observed"]["run_id"] for record in records]


def runs(*minutes, **fields):
    return [complete(f"r{minute}", minute, inputs=["a"], **fields) for minute in minutes]


def test_by_default_every_run_is_cited():
    assert cited(InMemory(), *runs(1, 2, 3)) == ["r1", "r2", "r3"]


def test_one_run_of_each_period_is_cited():
    assert cited(InMemory(refresh_every="1h"), *runs(1, 30, 59, 60, 61, 200)) == ["r1", "r60", "r200"]


def test_any_other_change_is_published_at_once():
    worker = InMemory(refresh_every="1h")
    events = *runs(1, 2), *runs(3, 4, code_version="new"), job_event(5, inputs=["a"]), complete("r6", 6, inputs=["b"])
    assert cited(worker, *events[:-1]) == ["r1", "r3", "r4"]
    assert worker.process(events[-1:])
    assert worker.graph()["edges"] == replayed(events)["edges"]


def test_a_fall_back_to_an_older_run_is_published():
    assert cited(InMemory(refresh_every="1h"), *runs(1, 2, 3), void(10, runId="r3")) == ["r1", "r2"]


def test_what_may_have_been_lost_is_published_again():
    worker = InMemory(refresh_every="1h")
    assert cited(worker, *runs(1, 2)) == ["r1"]
    worker.loop.start_over()
    assert cited(worker, *runs(3, 4)) == ["r3"]


@pytest.mark.parametrize("seed", range(10))
def test_only_the_cited_run_depends_on_the_order_and_it_is_of_the_right_period(seed):
    chance = random.Random(seed)
    events = [
        complete(f"r{n}", chance.randrange(180), inputs=chance.choice(["ab", "ab", "ab", "ac"]), outputs=["out"])
        for n in range(30)
    ]
    worker = InMemory(refresh_every="1h")
    for event in sorted(events, key=lambda event: (event["eventTime"][:15], chance.random())):
        worker.process([event])
    thinned, whole = worker.graph(), replayed(events)
    for graph in thinned, whole:
        for edge in graph["edges"].values():
            edge["observed"] |= {"run_id": None, "event_time": edge["observed"]["event_time"][:13]}
    assert thinned == whole
