"""A small event costs what it changes, however many edges its job has. Cost is the entries read and written."""

from datetime import timedelta
from functools import cache
from random import Random

import pytest

from streamlineage.records.models import Edge
from streamlineage.rules.edges import job_edges, rows
from streamlineage.rules.forgetting import forget_job
from streamlineage.rules.storage import tables
from streamlineage.rules.storage.entries import Entries
from tests.rules import naive
from tests.rules.wide_jobs import SAVED_WIDTH, SUPERSEDED, WRITERS, FoldedJob, load_saved, names
from tests.support.events import JOB, SCHEDULER, complete, job_event, retirement
from tests.support.records import without_observed_time

WIDTH = 600
FEW_ENTRIES = 60
"""Looking at every edge takes twice as many, or more."""


def reading(inputs_of, **more):
    return lambda n, width: complete(f"r{n}", width + n, inputs=inputs_of(n), **more)


SMALL_EVENTS = {
    "new inputs": reading(lambda n: [f"x{n}"]),
    "one input stays": reading(lambda n: ["a", f"x{n}"]),
    "an input comes and goes": reading(lambda n: ["a" if n % 2 else "x"]),
    "two inputs come and go": reading(lambda n: ["a", "b"] if n % 2 else ["x", "y"]),
    "inputs of single tasks": reading(lambda n: [f"in{n}", f"in{n + 1}", "x"]),
    "siblings that read": reading(lambda n: [f"x{n}"], parent="q"),
    "retirements": lambda n, width: retirement(n - 6),
}
PAIRS = [
    *((shape, "new inputs") for shape in WRITERS),
    *((shape, "retirements") for shape in ("mapped tasks", "declared", "a window")),
    *((shape, "an input comes and goes") for shape in ("one input", "a bundle", "mapped tasks that share an input")),
    *((shape, "inputs of single tasks") for shape in ("mapped tasks", "mapped tasks that share an input")),
    ("one input", "one input stays"),
    ("two inputs", "two inputs come and go"),
    ("mapped tasks", "siblings that read"),
]


@cache
def written(shape):
    keep, events = WRITERS[shape](WIDTH)
    job = FoldedJob(keep)
    for event in events:
        job.send(event)
    return job


def check(job, events):
    expected = naive.records(events, lambda _: timedelta(minutes=job.keep_minutes))["edges"]
    # The model gives the records that a8a7b31 wrote the defaults of the fields added since.
    edges = {key: Edge.model_validate_json(value).model_dump(mode="json") for key, value in job.edges.items()}
    assert without_observed_time(edges) == expected


@pytest.mark.parametrize(("shape", "small"), PAIRS)
def test_a_small_event_costs_what_it_changes(shape, small):
    job = written(shape)
    job = FoldedJob(job.keep_minutes, job.state)
    # The first two may build an index and settle what the writers left.
    costs = [job.send(SMALL_EVENTS[small](n, WIDTH)) for n in range(8)][2:]
    assert [(entries, changed) for entries, changed in costs if entries > FEW_ENTRIES + 4 * changed] == []


def test_a_bundle_that_leaves_the_window_costs_its_own_outputs():
    job = FoldedJob(100)
    for n in range(5):
        job.send(complete(f"b{n}", n, inputs=names(9, f"in{n}."), outputs=names(9, f"bundle{n}.")))
    job.send(complete("w", 50, outputs=names(WIDTH)))
    costs = [job.send(complete(f"r{n}", 101 + n, outputs=["b"])) for n in range(5)][2:]
    assert [changed for _, changed in costs] == [10] * 3
    assert max(entries for entries, _ in costs) < FEW_ENTRIES


def test_a_retirement_costs_the_declarations_that_it_ends():
    job = written("no inputs")
    job = FoldedJob(0, job.state)
    for n in range(-5, -1):
        job.send(job_event(n, method="sql", outputs=[f"declared{n}"]))
        entries, changed = job.send(retirement(n))
    assert changed == 1
    assert entries < FEW_ENTRIES


@pytest.mark.parametrize("shape", WRITERS)
def test_state_that_a8a7b31_wrote_goes_on_to_the_right_edges(shape):
    keep, events = WRITERS[shape](SAVED_WIDTH)
    job = FoldedJob(keep, *load_saved()[shape])
    later = [build(n, SAVED_WIDTH + 2 * k) for k, build in enumerate(SMALL_EVENTS.values()) for n in (0, 1)]
    for number, event in enumerate([*later, retirement(20), retirement(30), retirement(1000)]):
        if "run" in event:
            event["run"]["runId"] = f"later{number}"
        job.send(event)
        events.append(event)
        if number % 3 == 0:
            check(job, events)
    assert job.edges == {}
    # The archive stays until the job is forgotten, so that the retirement can be undone.
    forget_job((SCHEDULER, JOB), forgotten := Entries(job.state.get), 0)
    assert all(b"archive" in key for key in forgotten.writes if b"#" in key)
    left = job.state.keys() - {key for key, (value, _) in forgotten.writes.items() if value is None}
    assert [key for key in left if b"#" in key and b"parent" not in key] == []


@pytest.mark.parametrize("shape", SUPERSEDED)
def test_a_newer_run_brings_back_the_siblings_that_a8a7b31_kept_under_their_parent(shape):
    keep, events = SUPERSEDED[shape](SAVED_WIDTH)
    job = FoldedJob(keep, *load_saved()[shape])
    assert len(job.edges) == 2
    job.send(late := complete("late", SAVED_WIDTH + 1, inputs=["x"], outputs=["y"], parent="p"))
    assert len(job.edges) == 2 * len(events)
    check(job, [*events, late])


@pytest.mark.parametrize("seed", range(40))
def test_the_index_gives_the_edges_that_the_set_of_events_gives(seed, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(job_edges, "MOST_UNINDEXED", random.choice([0, 0, 2]))
    monkeypatch.setattr(rows, "_MOST_UNBUNDLED", random.choice([1, 8]))
    monkeypatch.setattr(rows, "_MOST_INSERTED", random.choice([0, 100]))
    monkeypatch.setattr(tables, "PAGE_BYTES", 80)
    job, events = FoldedJob(random.choice([0, 0, 2, 6])), []

    def some(pool):
        return random.sample(pool, random.choice([1, 1, 2, 2, 3]))

    for n in range(30):
        time, roll = n - random.choice([0, 0, 0, 4]), random.random()
        inputs, outputs = some("abcd"), some("stuvwx")
        if roll < 0.06:
            event = retirement(time - random.randrange(12))
        elif roll < 0.12:
            event = job_event(time, method="sql", inputs=inputs, outputs=outputs)
        elif roll < 0.45 or n < 4:
            event = complete(f"r{n}", time, inputs=inputs, outputs=outputs, parent=random.choice("ppppq"))
        else:
            event = complete(f"r{n}", time, inputs=inputs, parent=random.choice([None, None, None, "p", "o"]))
        job.send(event)
        events.append(event)
        check(job, events)
