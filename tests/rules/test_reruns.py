"""A rerun takes a short way, which must publish just what the long way does."""

from random import Random

import pytest

from streamlineage.rules.jobs.updating import JobUpdate
from tests.rules.folding import fold
from tests.rules.histories import FEATURES, Dice
from tests.rules.test_law import check_the_law
from tests.rules.test_retention import Forgetful
from tests.support import events
from tests.support.records import read_key, without_observed_time
from tests.support.sizes import sized


def routine(chance):
    """Mostly one job's runs over the same datasets, now and then late, twice, changed, or anything at all."""

    def shape():
        dice = Dice(chance.random(), {"columns"}, 0, 0, 12)
        wide = chance.random() < 0.1
        return {"inputs": dice.side(wide), "outputs": dice.side(wide)}

    usual = shape()
    for number in range(30):
        time, roll = max(0, number // 2 - chance.choice([0] * 6 + [1, 5])), chance.random()
        if roll < 0.06:
            features = set(chance.sample(FEATURES, 6)) - {"two jobs"}
            yield Dice(chance.random(), features, number + 1, time + 1, 12).event()
            continue
        if roll < 0.09:
            yield events.retirement(time, job="fan")
        if roll > 0.93:
            usual = shape()
        sides = usual if roll < 0.88 else shape()
        versioned = [events.dataset("v", version=str(number))] if len(usual["inputs"]) % 2 else []
        yield events.run_event(
            chance.choice(["COMPLETE"] * 6 + ["START", "FAIL"]),
            f"r{max(0, number - chance.choice([0, 0, 0, 1, 2]))}",
            time,
            job="fan",
            parent=chance.choice([None, f"p{number}", f"p{number}", f"p{number // 3}"]),
            code_version=chance.choice(["c1", "c2"]),
            inputs=sides["inputs"] + versioned,
            outputs=sides["outputs"],
        )


@pytest.fixture
def reruns(monkeypatch):
    taken, publish_again = [], JobUpdate._publish_again
    monkeypatch.setattr(
        JobUpdate, "_publish_again", lambda job, lineage: [taken.append(lineage), publish_again(job, lineage)]
    )
    return taken


@pytest.mark.parametrize("seed", range(sized(1, full=4)))
@pytest.mark.sized
@pytest.mark.slow
def test_the_law_holds_among_reruns(seed, reruns):
    chance = Random(seed)
    for _ in range(15):
        check_the_law(list(routine(chance)), keep_minutes=0)
    assert len(reruns) > 30


def published(history, seed):
    """After each event. Runs are forgotten on the way, and `keep_edges_for` is switched on and off."""
    chance, job = Random(seed), Forgetful()
    for event in history:
        if chance.random() < 0.08:
            job.forget()
        if chance.random() < 0.06:
            job.stages = Forgetful(keep_edges_for=chance.choice(["3m", "0m", "0m"])).stages
        yield job.apply(event), without_observed_time({key: edge for key, edge in job.edges.items() if edge})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_the_short_way_and_the_long_agree_though_runs_are_forgotten_and_settings_change(seed, reruns, monkeypatch):
    chance = Random(seed)
    histories = [list(routine(chance)) for _ in range(40)]
    short = [list(published(history, number)) for number, history in enumerate(histories)]
    assert len(reruns) > 60
    monkeypatch.setattr(JobUpdate, "_changes_no_edge", lambda *_: False)
    assert [list(published(history, number)) for number, history in enumerate(histories)] == short


def test_a_rerun_and_a_start_leave_the_stored_edges_alone():
    job = Forgetful(events.complete("r1", 0, inputs=["a"], outputs=["b"]))
    stored = job.state[b"edges"]
    job.apply(events.start("r2", 4, inputs=["a"]), events.complete("r2", 5, inputs=["a"], outputs=["b"]))
    assert job.state[b"edges"] is stored
    assert [edge["observed"]["run_id"] for edge in job.edges.values()] == ["r2", "r2"]


def test_a_run_with_the_same_layers_in_another_order_is_no_rerun():
    narrow = events.dataset("b", columns={"x": [events.input_field("a", "narrow")]})
    wide = events.dataset("b", columns={"x": [events.input_field("a", "wide")], "y": [events.input_field("a", "y")]})
    first = events.start("r1", 0, outputs=[narrow]), events.complete("r1", 1, outputs=[wide])
    second = events.start("r2", 2, outputs=[wide]), events.complete("r2", 3, outputs=[narrow])
    assert fold(*first, *second).columns() == {"b.x": ["a.narrow"], "b.y": ["a.y"]}


def test_a_rerun_with_much_to_cite_does_not_swell_the_jobs_entry():
    job = Forgetful(events.complete("r1", 0, inputs=list("abcdef")))
    job.apply(events.complete("r2", 1, inputs=[events.dataset(name, version=name * 2000) for name in "abcdef"]))
    assert len(job.state[b"job"][0]) < 1000
    assert [len(edge["observed"]["dataset_version"]) for edge in job.edges.values()] == [2000] * 6


def test_a_rerun_withdraws_what_a_window_kept_once_the_setting_is_gone():
    job = Forgetful(
        events.complete("r1", 0, inputs=["old"]), events.complete("r2", 1, inputs=["a"]), keep_edges_for="1h"
    )
    job.stages = Forgetful().stages
    job.apply(events.complete("r3", 2, inputs=["a"]))
    assert job.current() == {read_key("a")}
