"""The batch loop, on the memory back end."""

from itertools import count

from msgspec.structs import replace

from streamlineage.processor import stages
from streamlineage.processor.loop import Pace
from streamlineage.rules import limits
from tests.support.events import complete, dataset, dataset_event, described, start
from tests.support.installation import replayed
from tests.support.memory import InMemory
from tests.support.records import read_key

LIMIT = 50_000


def letters(worker):
    return list(worker.records("dead-letters").values())


def test_a_batch_that_is_out_of_time_commits_what_it_has_and_leaves_the_rest_in_the_internal_topics():
    events = [complete(f"r{n}", n, job=f"job{n % 7}", inputs=[f"in{n}"], outputs=["out"]) for n in range(60)]
    worker, seconds = InMemory(), count()
    # Each step takes longer than any batch may.
    worker.restart(pace=Pace(batch_seconds=0.5), stopwatch=lambda: next(seconds))
    worker.publish(events)
    worker.loop.turn()
    assert not worker.cluster.waiting["events", 0]
    assert (len(worker.records("runs")), len(worker.cluster.waiting["by-job", 0])) == (1, 59)

    worker.process()
    assert worker.graph() == replayed(events)
    assert not letters(worker)


def test_a_fold_forwards_to_the_fold_of_another_key(monkeypatch):
    fold = stages.fold

    def passing_on(events, *arguments):
        folded, event = fold(events, *arguments), events[0][0]
        if len(event.job[1]) < 3:
            folded.forwarded = [replace(event, job=(event.job[0], event.job[1] + "x"))]
        return folded

    monkeypatch.setattr(stages, "fold", passing_on)
    worker = InMemory()
    worker.process([complete("r", job="x", inputs=["a"])])
    assert worker.records("edges").keys() == {read_key("a", job) for job in ("x", "xx", "xxx")}


def test_an_event_that_its_dataset_would_refuse_in_any_case_changes_nothing():
    worker = InMemory()
    worker.restart(LIMIT)
    # The record spells each column out at length.
    worker.process([complete("r", inputs=["a"], outputs=[dataset("b", schema=[f"c{n}" for n in range(1500)])])])
    [letter] = letters(worker)
    assert letter["message"].startswith("bytes in a record for the datasets topic")
    assert not any(worker.graph().values())
    assert not worker.state


def test_what_a_dataset_refuses_later_is_named_and_sending_the_event_again_supplies_it():
    wide = dataset_event(dataset("b", schema=[f"c{n}" for n in range(800)]))
    tags = [(f"key{n}", "value", None) for n in range(400)]
    run = [
        start("r", 1, outputs=[described("b", text="from the START")]),
        complete("r", 2, inputs=["a"], outputs=[described("b", tags=tags), described("c", operation="DROP")]),
    ]
    worker = InMemory()
    worker.restart(LIMIT)
    worker.process([wide])
    worker.process(run)

    [letter] = letters(worker)
    assert (letter["reason"], letter["offset"]) == ("too-large", 2)
    assert letter["message"].endswith("the event was applied, except for the tags of db://wh/b")
    without_tags = complete("r", 2, inputs=["a"], outputs=["b", described("c", operation="DROP")])
    assert worker.graph() == replayed([wide, run[0], without_tags])

    worker.restart(limits.EVENT_BYTES)
    assert [record.topic for record in worker.process(run[1:])] == ["datasets"]
    assert worker.graph() == replayed([wide, *run])


def test_a_refused_read_is_reported_again_by_the_same_worker():
    worker = InMemory()
    worker.restart(LIMIT)
    worker.process([dataset_event(described("a", tags=[(f"key{n}", "value", None) for n in range(400)]))])
    read = complete("r", 1, inputs=[dataset("a", schema=[f"c{n}" for n in range(800)])])
    worker.process([read])
    worker.process([read])
    assert [letter["offset"] for letter in letters(worker)] == [1, 2]
