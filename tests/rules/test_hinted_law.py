"""The one law holds for outcomes, pairs, partial runs, rosters and inferred links, whenever their signals arrive."""

import os
from contextlib import nullcontext
from random import Random

import pytest

from streamlineage.rules.correlation import steps
from streamlineage.rules.datasets import merge
from streamlineage.rules.edges import job_edges
from streamlineage.rules.events.hints import Hints
from streamlineage.rules.events.observation import COMPLETE, Observation
from streamlineage.rules.events.signals import ParentOverride
from streamlineage.rules.jobs import updating
from streamlineage.rules.storage.entries import REMINDER, Entries
from tests.rules.hinted import SKIPPED, Folds, history, plain
from tests.support.bounds import shrunk_bounds

HISTORIES = int(os.environ.get("HISTORIES", 150))
JOB = ("ns", "a")


@pytest.mark.parametrize("is_shrunk", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_any_order_of_events_and_signals_gives_what_the_set_does(is_shrunk, monkeypatch):
    if is_shrunk:
        monkeypatch.setattr(job_edges, "MOST_UNINDEXED", 1)
    with shrunk_bounds() if is_shrunk else nullcontext():
        for seed in range(HISTORIES):
            events, dice, keep = history(seed), Random(seed), [0, 0, 3][seed % 3]
            first = Folds(keep, dice).send(*events, hurry=0.9).settle()
            expected = plain(events, keep, lambda run: steps._digest((run.job, run.id)))
            assert (first.edges(), first.outcomes()) == expected, f"seed {seed}"
            second = Folds(keep, dice).send(*dice.sample(events * 2, 2 * len(events)), hurry=0.3).settle()
            assert _held(second) == _held(first), f"seed {seed}"


def _held(folds):
    return {topic: records for topic, records in folds.topics.items() if records}


def task(number, source="inlet"):
    inputs, outputs = {("db", source): {"version": f"v{number}"}}, {("db", "out"): {}}
    hints = Hints(overridden_by=f"p{number}")
    return Observation(
        JOB, number, inputs, outputs, {"reported_job": "a"}, f"r{number}", COMPLETE, (f"p{number}",), hints=hints
    )


def skip(number):
    hints = Hints(signals=[ParentOverride(JOB, f"p{number}", "a", SKIPPED)])
    return Observation(("ns", "dag"), number, {}, {}, {"reported_job": "dag"}, f"p{number}", COMPLETE, hints=hints)


def outlast_retention(folds):
    state = folds.states[b'["ns","a"]']
    assert REMINDER in state
    for name in [name for name, (_, expires) in state.items() if expires]:
        del state[name]
    entries = Entries(lambda name: state.get(name, [None])[0])
    assert updating.forget(JOB, entries, folds.keep) == []
    state.update(entries.writes)
    return {name: value for name, (value, _) in state.items() if value}


def cited(folds):
    return {
        edge["source"]["name"]: (edge["observed"]["run_id"], edge["observed"]["dataset_version"])
        for edge in folds.topics["edges"].values()
        if edge["kind"] == "read"
    }


@pytest.mark.parametrize("newest_first", [False, True])
def test_edges_fall_back_past_200_skips_whose_verdicts_all_come_last(newest_first):
    folds = Folds().send(task(0, "older"), task(1, "real"), *map(task, range(2, 202)))
    assert cited(folds) == {"inlet": ("r201", "v201")}
    for number in sorted(range(2, 202), reverse=newest_first):
        folds.send(skip(number)).settle()
    assert cited(folds) == {"real": ("r1", "v1")}
    assert [folds.outcomes()[f"r{number}"] for number in (1, 2, 201)] == ["succeeded", "skipped", "skipped"]


def test_a_rerun_that_never_opened_the_edges_can_be_fallen_back_on():
    folds = Folds().send(*map(task, range(30)), skip(29), skip(28)).settle()
    assert cited(folds) == {"inlet": ("r27", "v27")}


def test_beyond_retention_only_the_two_newest_runs_that_count_are_kept_and_edges_fall_back_on_them():
    folds = Folds().send(*(task(number, f"day{number}") for number in range(300)))
    kept = outlast_retention(folds)
    assert sum(name.startswith(b"shape ") for name in kept) == 2
    assert sum(map(len, kept.values())) < 1500
    folds.send(*map(task, range(300, 500)), *map(skip, range(300, 500))).settle()
    assert cited(folds) == {"day299": ("r299", "v299")}


def test_a_job_that_keeps_running_sheds_the_proofs_of_expired_runs():
    folds = Folds()
    state = folds.states[b'["ns","a"]']
    for number in range(600):
        folds.send(task(number))
        state.pop(b"run r%d" % (number - 20), None)
    assert sum(len(value or b"") for name, (value, _) in state.items() if b"archive" in name) < 5000


def described(number, text, **hints):
    event = task(number)
    event.output_metadata = {("db", "out"): {"description": b'"%b"' % text.encode()}}
    event.hints = Hints(is_revocable=True, overridden_by=f"p{number}", **hints)
    return event


def description(folds):
    record = folds.settle().topics["datasets"].get(b'["db","out"]')
    return record and record["description"]


def test_a_run_that_moved_nothing_takes_back_what_it_said_of_its_output():
    folds = Folds().send(described(1, "first"), described(2, "second"), described(3, "first"))
    assert description(folds) == "first"
    assert description(folds.send(skip(3))) == "second"
    assert description(folds.send(skip(2))) == "first"
    assert description(folds.send(skip(1))) is None


def test_a_temporary_output_has_its_edge_and_no_record():
    folds = Folds().send(described(1, "staged", temporary=[("db", "out")]))
    assert description(folds) is None
    assert ("write", "a", "out") in folds.edges()


def test_claims_outlive_their_runs_without_taking_room():
    folds = Folds().send(*(described(number, f"day {number}") for number in range(40))).settle()
    state = folds.states[b'["db","out"]']
    for name in [name for name, (_, expires) in state.items() if expires]:
        del state[name]
    entries = Entries(lambda name: state.get(name, [None])[0])
    assert merge.forget(("db", "out"), entries) == []
    state.update(entries.writes)
    assert [name for name, (value, _) in state.items() if value] == [b"dataset"]
    assert description(folds.send(described(50, "skipped"))) == "skipped"
    assert description(folds.send(skip(50))) == "day 39"
