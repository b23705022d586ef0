"""A bound may blur a counter, never a fact. The examples cross the real bounds, and random histories shrunk ones."""

from random import Random

import pytest

from tests.rules.folding import Graph
from tests.support.bounds import FORMER_NAMES, STATEMENTS, shrunk_bounds
from tests.support.events import at, complete, dataset, dataset_event, described, job_event, other, running
from tests.support.records import key

TABLE, LOAD = key("db://wh", "t"), key("sched", "load")


def in_four_orders(events):
    """What the topics hold, after checking that order and repeats make no difference."""
    chance = Random(0)
    expected = Graph(events).topics()
    assert expected["dead-letters"] == {}
    for order in events[::-1], chance.sample(events, len(events)), chance.sample(events * 2, 2 * len(events)):
        assert Graph(order).topics() == expected
    return expected


def test_a_fact_in_the_middle_of_a_long_run_is_kept():
    facts = {18: {"tags": [("pii", "yes", None)]}, 24: {"links": [("hive://m", "link")]}, 32: {"owners": ["ann"]}}
    of_job = {32: {"ownership": {"owners": [{"name": "ops"}]}}}
    topics = in_four_orders(
        [running("r", n, outputs=[described("t", **facts.get(n, {}))], job_facets=of_job.get(n)) for n in range(1, 121)]
    )
    [table] = topics["datasets"].values()
    assert [tag["key"] for tag in table["tags"]] == ["pii"]
    assert [alias["name"] for alias in table["aliases"]] == ["link"]
    assert [owner["name"] for owner in table["owners"]] == ["ann"]
    assert [owner["name"] for owner in topics["jobs"][LOAD]["owners"]] == ["ops"]


def test_25_checks_at_one_time_are_all_kept():
    names = [f"check {n:02}" for n in range(25)]
    topics = in_four_orders([other("r", 0, inputs=[described("t", checks=[(name, None, True)])]) for name in names])
    assert [check["name"] for check in topics["datasets"][TABLE]["checks"]] == names


def test_of_many_readers_schemas_in_a_day_the_last_to_appear_wins():
    """The first comes again at the end, from another job, and is no newer for that."""
    reads = [complete(f"r{n}", n, inputs=[dataset("t", schema=[f"c{n}"])]) for n in range(60)]
    reads.append(complete("again", 70, job="copy", inputs=[dataset("t", schema=["c0"])]))
    assert [column["name"] for column in in_four_orders(reads)["datasets"][TABLE]["columns"]] == ["c59"]
    # A worker that has just started does not know which reads were reported before.
    graph = Graph(reads[:-1])
    graph.replay._stages.start_over()
    graph.send(reads[-1])
    assert [column["name"] for column in graph.records("datasets")[TABLE]["columns"]] == ["c59"]


def test_checks_do_not_push_out_a_symlink():
    checks = [(f"check {n}", None, True) for n in range(2001)]
    events = [
        dataset_event(described("t", links=[("hive://m", "link")])),
        dataset_event(described("t", checks=checks), 1),
    ]
    table = Graph(events).records("datasets")[TABLE]
    assert ([alias["name"] for alias in table["aliases"]], len(table["checks"])) == (["link"], 2000)


def test_a_job_event_that_is_no_longer_remembered_changes_nothing_when_it_comes_again():
    events = [job_event(n, method="sql", complete=True, inputs=[f"t{n}"]) for n in range(60)]
    graph = Graph(events)
    assert [output for event in events for output in graph.send(event)] == []
    assert graph.declared("read") == {"t59": ["sql"]}


def crowded(chance):
    """Events about one table, most of them of one run, and what each says of it: kind, value and minute."""
    events, said = [], []
    for number in range(chance.randint(4, 20)):
        kind, value = chance.choice(["check", "link", "former", "schema", "schema", "owner"]), chance.choice("uvwxyz")
        minute = chance.choice([*range(8), 1440, 1441, 1442] if chance.random() < 0.2 else range(8))
        if kind == "schema":
            event = running("r", minute, job=chance.choice("ab"), inputs=[dataset("t", schema=[value])])
        elif kind == "former":
            event = complete(f"r{number}", minute, outputs=[described("t", renamed_from=value)])
        else:
            facet = {
                "check": {"checks": [(value, None, True)]},
                "link": {"links": [("hive://m", value)]},
                "owner": {"owners": [value]},
            }
            event = running("r", minute, outputs=[described("t", **facet[kind])])
        events.append(event)
        said.append((kind, value, minute))
    return events, said


def newest(said, kind, most):
    """The values that were last said most recently, in their own order, each with that time."""
    times = {value: minute for _, value, minute in sorted(each for each in said if each[0] == kind)}
    return sorted((value, at(times[value])) for value in sorted(times, key=lambda value: (times[value], value))[-most:])


def last_schema_to_appear(said):
    reads = sorted((minute, value) for kind, value, minute in said if kind == "schema")
    firsts = {value: minute for minute, value in reversed(reads) if minute // 1440 == reads[-1][0] // 1440}
    return sorted(firsts, key=lambda value: (firsts[value], value))[-1:]


@pytest.mark.parametrize("seed", range(4))
def test_past_every_bound_a_dataset_keeps_the_newest_facts_in_any_order(seed):
    chance = Random(seed)
    for _ in range(25):
        events, said = crowded(chance)
        with shrunk_bounds():
            graph = Graph()
            for event in chance.sample(events * 2, 2 * len(events)):
                graph.send(event)
                if chance.random() < 0.2:
                    graph.replay._stages.start_over()
            assert graph.topics() == Graph(events).topics()
        table = graph.records("datasets")[TABLE]
        links = [alias["name"] for alias in table["aliases"] if not alias["renamed_at"]]
        renames = [(alias["name"], alias["renamed_at"]) for alias in table["aliases"] if alias["renamed_at"]]
        assert [(check["name"], check["event_time"]) for check in table["checks"]] == newest(said, "check", STATEMENTS)
        assert links == [name for name, _ in newest(said, "link", STATEMENTS)]
        assert renames == newest(said, "former", FORMER_NAMES)
        assert [owner["name"] for owner in table["owners"]] == [name for name, _ in newest(said, "owner", 1)]
        assert [column["name"] for column in table["columns"]] == last_schema_to_appear(said)
