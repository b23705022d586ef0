"""A rebuild gives what the new rules would have made of every event, however many have left the input."""

from datetime import timedelta
from random import Random

import pytest

from tests.rules.histories import FEATURES, Dice
from tests.support.carrying import rebuilt, without_runs
from tests.support.events import complete, dataset, described
from tests.support.memory import InMemory
from tests.support.retractions import void
from tests.truth.scoring import load

PREFIXED = {"pattern": "^", "replacement": "prod."}
NEW_RULES = [
    {"namespace_aliases": {"db://lake": "db://pond"}},
    {"dataset_rewrites": [PREFIXED], "job_rewrites": [{"pattern": "^", "replacement": "x."}]},
    {"ignore_jobs": ["load"]},
]


def graph_of(events, **settings):
    graph = InMemory(**settings)
    graph.process(events)
    return graph


def names(graph, topic="datasets"):
    return {record["name"] for record in graph.records(topic).values()}


@pytest.mark.parametrize("rules", NEW_RULES)
def test_it_equals_a_replay_of_all_events_under_the_new_rules(rules):
    for seed in range(25):
        dice = Random(seed)
        features = {feature for feature in FEATURES if dice.random() < 0.6}
        events = [Dice(dice.getrandbits(32), features, 6, 10, 4).event() for _ in range(dice.randint(2, 20))]
        events += [
            complete("m", 3, job="mover", outputs=[described("b", renamed_from="f")]),
            void(9, "fan", runId="r1"),
        ]
        left = dice.sample(events, dice.choice([0, len(events) // 2, len(events)]))
        new, expected = rebuilt(graph_of(events), left, names=rules)[0].graph(), graph_of(events, names=rules).graph()
        if "ignore_jobs" in rules:
            # A dataset does not remember which job told it what.
            assert new.pop("datasets").keys() >= expected.pop("datasets").keys()
        assert new == expected, f"seed {seed}"


def test_a_quarterly_job_keeps_its_edges_when_its_events_and_its_runs_have_expired():
    events = [complete("q1", inputs=[dataset("a", "db://lake")], outputs=["b"])]
    old = graph_of(events)
    old.wait(timedelta(days=80))
    new = rebuilt(old, [], names=NEW_RULES[0])[0]
    assert without_runs(new) == without_runs(graph_of(events, names=NEW_RULES[0]))
    assert new.records("runs") == {}


def test_a_rewrite_that_carried_names_have_been_through_does_not_apply_again():
    old = graph_of([complete("r1", inputs=["a"])], names={"dataset_rewrites": [PREFIXED]})
    rules = {"dataset_rewrites": [PREFIXED, {"pattern": "$", "replacement": ".v2"}]}
    assert names(rebuilt(old, [], names=rules)[0]) == {"prod.a.v2"}


def test_names_are_parted_as_far_as_the_input_shows_and_the_rest_is_reported():
    gone = complete("r0", 0, job="old", inputs=["t_1"])
    kept = [complete("r1", 5, job=f"reads{number}", inputs=[f"t_{number}"]) for number in (1, 2)]
    old = graph_of([gone, *kept], names={"dataset_rewrites": [{"pattern": r"_\d$", "replacement": ""}]})
    new, account = rebuilt(old, kept)
    reads = {edge["target"]["name"]: edge["source"]["name"] for edge in new.records("edges").values()}
    assert reads == {"old": "t", "reads1": "t_1", "reads2": "t_2"}
    assert {name[1] for _, name in account.still_joined} == {"t"}
    assert account.renaming.withdrawn_rules == [r"dataset_rewrites: _\d$"]


@pytest.mark.parametrize("share", [0, 1])
@pytest.mark.parametrize("case", ["spark-date-in-job-name", "default-port", "date-folders", "trino-query-ids"])
def test_the_first_releases_identities_become_todays(case, share):
    events = load(case)[0]
    new = rebuilt(graph_of(events, names={"generation": 1}), events * share)[0]
    assert new.records("edges") == graph_of(events).records("edges")
    assert names(new, "jobs") == names(graph_of(events), "jobs")
