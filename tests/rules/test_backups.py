"""A backup gives the same graph, and later events have the same effect on both."""

from datetime import timedelta
from random import Random

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.reading.files.backups import check_backup
from tests.rules.histories import FEATURES, Dice
from tests.support.carrying import backup_of, without_runs
from tests.support.events import complete, dataset_event, described, retirement, start
from tests.support.memory import InMemory
from tests.support.retractions import denial, forgetting, void
from tests.truth.scoring import CASES, load

DAYS_60 = timedelta(days=60)


def history(seed):
    dice = Random(seed)
    features = {feature for feature in FEATURES if dice.random() < 0.6}
    events = [Dice(dice.getrandbits(32), features, 6, 10, 4).event() for _ in range(dice.randint(2, 24))]
    events += [
        complete("m", dice.randrange(10), job="mover", outputs=[described("b", renamed_from="f")]),
        dataset_event(described("f", text="a note", schema=["id"]), dice.randrange(10)),
        *dice.sample([void(20, job="fan", runId="r1"), denial(20, job="fan", read="f"), *forgetting("b", 5, "fan")], 2),
    ]
    dice.shuffle(events)
    return events, dice.randrange(len(events))


def restored(original, all_runs, **settings):
    copy = InMemory(**settings)
    lines = backup_of(original, all_runs)
    copy.process(Random(0).sample(lines * 2, 2 * len(lines)))
    assert copy.records("dead-letters") == {}
    return copy


@pytest.mark.parametrize("keep", ["0s", "2m"])
def test_with_its_runs_a_backup_goes_on_as_the_original_does(keep):
    for seed in range(40):
        (events, cut), original = history(seed), InMemory(keep_edges_for=keep)
        original.process(events[:cut])
        copy = restored(original, True, keep_edges_for=keep)
        assert copy.graph() == original.graph(), f"seed {seed}"
        for each in original, copy:
            each.process(events[cut:])
        assert copy.graph() == original.graph(), f"seed {seed}"


@pytest.mark.parametrize("has_expired", [False, True])
def test_without_them_it_gives_the_same_graph_and_new_runs_win_or_lose_alike(has_expired):
    for seed in range(40):
        events, original = history(seed)[0], InMemory()
        original.process(events)
        if has_expired:
            original.wait(DAYS_60)
        copy = restored(original, False)
        assert without_runs(copy) == without_runs(original), f"seed {seed}"
        for number, time in enumerate([-5, 4, 30]):
            for each in original, copy:
                each.process([complete(f"new{number}", time, job="fan", inputs=[f"in{number}"], outputs=["out"])])
            assert without_runs(copy) == without_runs(original), f"seed {seed}"


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("recorded-*.json")))
def test_a_backup_in_the_middle_of_a_recording_ends_as_the_recording_does(name):
    events, original = load(name)[0], InMemory()
    original.process(events[: len(events) * 2 // 3])
    assert without_runs(restored(original, False)) == without_runs(original)
    copy = restored(original, True)
    for each in original, copy:
        each.process(events[len(events) * 2 // 3 :])
    assert copy.graph() == original.graph()


def test_no_rewrite_applies_twice():
    names = {
        "dataset_rewrites": [{"pattern": "^", "replacement": "prod."}],
        "job_rewrites": [{"pattern": "^", "replacement": "x."}],
    }
    original = InMemory(names=names)
    original.process([complete("r1", inputs=["a"], outputs=["b"]), start("r2", 5, inputs=["c"])])
    copy = restored(original, False, names=names)
    assert {record["name"] for record in copy.records("datasets").values()} == {"prod.a", "prod.b", "prod.c"}
    assert copy.graph() == original.graph()


def test_a_forgotten_job_stays_forgotten():
    original = InMemory()
    original.process([run := complete("r1", inputs=["a"]), retirement(10)])
    original.wait(DAYS_60)
    copy = restored(original, False)
    copy.process([run])
    assert copy.records("edges") == copy.records("jobs") == {}


def test_a_backup_that_is_cut_short_or_edited_is_refused():
    original = InMemory(default_namespace="shop")
    original.process([complete("r1", inputs=["a"], outputs=["b"])])
    lines = backup_of(original, False)
    assert check_backup(lines, "f") == ({"default_namespace": "shop"}, 2)
    for end in range(len(lines)):
        with pytest.raises(StreamlineageError, match="cut short"):
            check_backup([*lines[:end], lines[end][:50]], "f")
    with pytest.raises(StreamlineageError, match="damaged or edited"):
        check_backup([lines[0], *lines[2:]], "f")


def test_a_damaged_line_is_a_dead_letter_that_changes_nothing():
    original, copy = InMemory(), InMemory()
    original.process([complete("r1", inputs=["a"], outputs=["b"])])
    [line] = [line for line in backup_of(original, False) if b'"Observation"' in line]
    edits = (b'"rank":3', b'"rank":30'), (b'"format":1', b'"format":2'), (b'"rank"', b'"grade"')
    copy.process([line.replace(*edit) for edit in edits])
    messages = [letter["message"] for letter in copy.records("dead-letters").values()]
    assert [message.rpartition(": ")[2] for message in messages] == [
        "it is damaged",
        "it has format 2, and this release reads 1",
        "this release knows no field 'grade'",
    ]
    assert not any(copy.graph().values())
