"""Rounds against a ledger in memory, judged by what the real rules make of their events."""

import random
from collections import Counter

import orjson
import pytest

from streamlineage.harvest import ledger
from streamlineage.harvest.findings import (
    Findings,
    FoundDataset,
    FoundGovernance,
    FoundJob,
    FoundOwner,
    SqlTransformation,
)
from streamlineage.harvest.plan import DAY, plan_round
from streamlineage.harvest.round import gather
from streamlineage.reading.naming.names import NameSettings
from tests.rules.folding import Graph

START = 1_700_000_000_000_000


class Estate:
    def __init__(self):
        self.records, self.events, self.now, self.lost_before = {}, [], START, 0

    def harvest(self, *sources, steps=3, **flags):
        """Fewer `steps` are a round that dies. Returns how many things had each outcome."""
        entries = dict(ledger.decode(key, orjson.loads(value), "") for key, value in self.records.items())
        self.found = gather(sources, NameSettings())
        self.plan = plan = plan_round(self.found, entries, self.now, self.is_held, **flags)
        self.write({key: sending.before for sending in plan.sendings for key in sending.keys})
        for sending in plan.sendings if steps > 1 else ():
            self.events += filter(None, [sending.unlisting, sending.event])
            self.write(sending.done(ledger.Receipt("", 0, len(self.events) - 1)) if steps > 2 else {})
        self.write(plan.changes if steps > 2 else {})
        return dict(Counter(outcome for outcome, _ in plan.outcomes.elements()))

    def is_held(self, entry):
        return entry.receipt.offset >= self.lost_before

    def write(self, changes):
        self.records |= dict(ledger.encode(*change) for change in changes.items())
        self.records = {key: value for key, value in self.records.items() if value}

    @property
    def graph(self):
        # Newest first, so that only event times can put them in order.
        graph = Graph(reversed(self.events[self.lost_before :]))
        assert graph.records("dead-letters") == {}
        return graph

    @property
    def reads(self):
        edges = [edge for edge in self.graph.records("edges").values() if edge["kind"] == "read"]
        return sorted(f"{edge['source']['name']}>{edge['target']['name']}" for edge in edges)

    def dataset(self):
        [record] = self.graph.records("datasets").values()
        return record["description"], [owner["name"] for owner in record["owners"]]


@pytest.fixture
def estate():
    return Estate()


def job(inputs, is_whole=True):
    lineage = {name: {(("db", name), "id"): {SqlTransformation("DIRECT", "IDENTITY")}} for name in inputs}
    return FoundJob({("db", name) for name in inputs}, {("db", "out"): lineage}, is_whole=is_whole)


def source(name="one", **jobs):
    """Each job is given as the letters of its inputs."""
    found = {("etl", key): job(given) if isinstance(given, str) else given for key, given in jobs.items()}
    return Findings("sql", name, jobs=found)


def describing(name, namespace="db", **fields):
    return Findings("sql", name, datasets={(namespace, "t"): FoundDataset(**fields)})


def test_only_what_changed_is_published_and_what_has_gone_is_withdrawn_once(estate):
    assert estate.harvest(source(x="a", y="b", z="c")) == {"published": 3}
    assert estate.harvest(source(x="a", y="b", z="c")) == {"unchanged": 3}
    assert estate.harvest(source(x="a", y="d")) == {"unchanged": 1, "published": 1, "withdrawn": 1}
    assert estate.harvest(source(x="a", y="d")) == {"unchanged": 2}
    assert estate.reads == ["a>x", "d>y"]
    assert not any(record["retired"] for record in estate.graph.records("jobs").values())
    estate.now += 8 * DAY
    assert estate.harvest(source(x="a", y="d")) == {"unchanged": 2}
    assert len(estate.records) == 2


def test_going_back_to_an_earlier_state_wins_even_on_a_slow_clock(estate):
    for inputs in "aba":
        estate.harvest(source(x=inputs))
        estate.now -= 3600_000_000
    assert estate.reads == ["a>x"]


def test_a_round_that_died_after_sending_is_undone(estate):
    estate.harvest(source(x="a"))
    estate.harvest(source(x="b", y="c"), steps=2)
    assert estate.harvest(source(x="a")) == {"published": 1, "withdrawn": 1}
    assert estate.reads == ["a>x"]


def test_a_job_understood_in_part_keeps_its_edges_and_columns_until_it_is_whole(estate):
    estate.harvest(source(x="ab"))
    estate.harvest(source(x=FoundJob(is_whole=False)))
    estate.harvest(source(x=job("c", is_whole=False)))
    assert estate.harvest(source(x=job("c", is_whole=False))) == {"unchanged": 1}
    estate.harvest(source(x=job("c", is_whole=False)), force=True)
    assert estate.reads == ["a>x", "b>x", "c>x"]
    assert estate.graph.columns() == {"out.a": ["a.id"], "out.b": ["b.id"], "out.c": ["c.id"]}
    estate.harvest(source(x="c"))
    assert (estate.reads, estate.graph.columns()) == (["c>x"], {"out.c": ["c.id"]})


def test_a_job_that_moved_is_not_withdrawn(estate):
    estate.harvest(source("one", x="a", y="b"))
    estate.harvest(source("two", x="c"))
    assert list(estate.plan.rivals.values()) == ["one"]
    assert estate.harvest(source("one", y="b")) == {"unchanged": 1}
    assert estate.reads == ["b>y", "c>x"]
    assert estate.harvest(source("one", x="c"), source("two", y="b")) == {"published": 2}
    assert estate.harvest(source("one", x="c", y="b"), source("two")) == {"unchanged": 1, "published": 1}
    assert (estate.reads, estate.plan.emptied) == (["b>y", "c>x"], {})


def test_a_job_that_another_source_still_holds_goes_back_to_that_one(estate):
    estate.harvest(source("one", x="a"))
    estate.harvest(source("two", x="c", y="b"))
    assert estate.harvest(source("one", x="a")) == {"unchanged": 1}
    assert estate.harvest(source("two", y="b")) == {"unchanged": 1, "kept": 1}
    assert estate.reads == ["b>y", "c>x"]
    assert estate.harvest(source("one", x="a")) == {"published": 1}
    assert estate.harvest(source("two", y="b")) == {"unchanged": 1}
    assert estate.reads == ["a>x", "b>y"]


@pytest.mark.parametrize(("days", "force", "is_harvested"), [(8, False, False), (0, True, False), (8, False, True)])
def test_a_source_that_is_no_longer_harvested_keeps_nothing_for_ever(estate, days, force, is_harvested):
    estate.harvest(source("old name", x="a", y="b"))
    estate.harvest(source("new name", x="a", y="b"))
    estate.now += days * DAY
    if is_harvested:
        estate.harvest(source("old name", x="a", y="b"))
    estate.harvest(source("new name", y="b"), force=force)
    assert estate.reads == (["a>x", "b>y"] if is_harvested else ["b>y"])


def test_sources_of_one_round_are_joined(estate):
    estate.harvest(source("one", x="a"), source("two", x="b", y="c"))
    assert estate.reads == ["a>x", "b>x", "c>y"]
    estate.harvest(source("one", x="a"), source("two", y="c"))
    assert estate.reads == ["a>x", "c>y"]
    terms = [describing(name, governance=FoundGovernance(terms=[name])) for name in "ab"]
    [event] = gather(terms, NameSettings()).events(START)
    assert event["dataset"]["facets"]["streamlineage_governance"]["terms"] == ["a", "b"]


def test_two_sources_that_describe_one_dataset_do_not_erase_each_other(estate):
    estate.harvest(describing("one", description="Orders"))
    estate.harvest(describing("two", owners=[FoundOwner("sales")]))
    assert estate.harvest(describing("one", description="Orders")) == {"unchanged": 1}
    assert estate.dataset() == ("Orders", ["sales"])
    estate.harvest(source("one"), allow_empty=True)
    estate.harvest(describing("two", owners=[FoundOwner("sales")]))
    assert estate.dataset() == (None, ["sales"])
    estate.harvest(source("two"), allow_empty=True)
    assert estate.dataset() == (None, [])


def test_another_spelling_of_a_name_withdraws_nothing(estate):
    estate.harvest(describing("one", "postgresql://DB:5432", description="Orders"))
    assert estate.harvest(describing("one", "postgres://db:5432", description="Orders")) == {"published": 1}
    assert estate.dataset() == ("Orders", [])


def test_a_source_that_holds_nothing_is_emptied_only_on_request(estate):
    estate.harvest(source("one", x="a"), source("two", y="b"))
    assert estate.harvest(source("one"), source("two", y="c"), source("new")) == {"published": 1}
    assert (estate.reads, estate.plan.emptied) == (["a>x", "c>y"], {"one": 1})
    assert estate.harvest(source("one"), allow_empty=True) == {"withdrawn": 1}
    assert (estate.harvest(source("one")), estate.plan.emptied, estate.reads) == ({}, {}, ["c>y"])


def test_what_the_input_topic_has_lost_is_sent_again(estate):
    estate.harvest(source(x="a", y="b"))
    estate.lost_before = 1
    assert estate.harvest(source(x="a", y="b")) == {"renewed": 1, "unchanged": 1}
    assert estate.reads == ["a>x", "b>y"]


def test_an_event_that_would_be_a_dead_letter_is_reported_and_withdraws_nothing(estate):
    estate.harvest(source(x="a"))
    assert estate.harvest(source(x=job(["n" * 5000]), y="b")) == {"published": 1}
    [(where, reason)] = estate.found.unknown
    assert where == "etl/x"
    assert "past the limit" in reason
    assert estate.reads == ["a>x", "b>y"]


@pytest.mark.parametrize("seed", range(25))
def test_after_any_history_the_graph_comes_to_what_the_sources_hold(estate, seed):
    chance = random.Random(seed)
    for _ in range(12):
        jobs = {name: job(chance.sample("abc", 2), chance.random() < 0.8) for name in "xyz" if chance.random() < 0.6}
        estate.now += chance.choice([0, 1, -1000, DAY, 8 * DAY])
        estate.harvest(source(chance.choice(["one", "two"]), **jobs), steps=chance.choice([1, 2, 3, 3]))
    final = [source("one", x="a"), source("two", y="c")]
    for findings in chance.sample(final, 2) * 2:
        estate.harvest(findings)
    assert estate.reads == ["a>x", "c>y"]
    assert [estate.harvest(findings) for findings in final] == [{"unchanged": 1}] * 2
