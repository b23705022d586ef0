"""Awkward histories. An event's cost should not grow with what came before it, nor faster than its size."""

import time

import orjson

from benchmarks.rig import MEGABYTE, check_graph, drain, report
from streamlineage.processor.replay import Replay
from streamlineage.settings import Settings
from tests.support.events import complete, dataset, input_field, running, start

MOST_GROWTH = 2

# Each gives the n-th event of a history, that history's length, and the edges that it leaves.
HISTORIES = {
    "one job with 100,000 runs": (
        lambda n: complete(f"r{n}", n, inputs=["a"], outputs=["b"], parent=f"p{n}"),
        100_000,
        2,
    ),
    "100,000 runs under one parent": (
        lambda n: complete(f"r{n}", n, inputs=["a"], outputs=["b"], parent="p"),
        100_000,
        2,
    ),
    "one run with 100,000 checkpoints": (
        lambda n: running("r", n) if n else start("r", 0, processing="STREAMING", inputs=["a"], outputs=["b"]),
        100_000,
        2,
    ),
    "5,000 siblings, each with its own output": (
        lambda n: complete(f"r{n}", n, inputs=["a"], outputs=[f"out{n}"], parent="p", dag_run="d"),
        5000,
        5001,
    ),
    "5,000 siblings, each with its own input and output": (
        lambda n: complete(f"r{n}", n, inputs=[f"in{n}"], outputs=[f"out{n}"], parent="p", dag_run="d"),
        5000,
        10_000,
    ),
    "5,000 siblings that load one table": (
        lambda n: complete(f"r{n}", n, inputs=[f"in{n}"], outputs=["b"], parent="p", dag_run="d"),
        5000,
        5001,
    ),
    "a window of 5,000 runs, by keep_edges_for": (
        lambda n: complete(f"r{n}", n, job="kept", inputs=[f"in{n}"], outputs=[f"out{n}"]),
        20_000,
        10_002,
    ),
    "a new job name for each of 100,000 queries": (
        lambda n: complete(f"r{n}", n, job=f"query{n}", inputs=["a"], outputs=["b"]),
        100_000,
        200_000,
    ),
}


def _many_datasets(size):
    return complete("r", inputs=[f"in{n}" for n in range(size // 2)], outputs=[f"out{n}" for n in range(size // 2)])


def _reads_after_writes(width):
    """The cost of a small run that changes the reads of a job with `width` write edges."""
    replay = Replay(Settings(), ["edges"])
    runs = [complete(f"r{n}", n, inputs=["a" if n % 2 else f"in{n}"]) for n in range(2, 604)]
    # The first small run builds the job's index.
    _cost(replay, [complete("w", inputs=["a"], outputs=[f"out{n}" for n in range(width)]), *runs[:2]])
    cost = _cost(replay, runs[2:]) / len(runs[2:])
    assert len(replay.records("edges")) == width + 1
    return cost


def _many_columns(size):
    columns = {f"c{n}": [input_field("a", f"c{n}")] for n in range(size)}
    return complete("r", inputs=["a"], outputs=[dataset("b", columns=columns)])


def shapes(rig):
    """The reader and the fold alone, on awkward histories and wide events."""
    for name, (event, length, edges) in HISTORIES.items():
        replay, tenth = Replay(Settings(keep_edges_for={"kept": "5000m"}), ["edges"]), length // 10
        costs = [_cost(replay, map(event, range(first, first + tenth))) / tenth for first in range(0, length, tenth)]
        assert len(replay.records("edges")) == edges, name
        growth = costs[-1] / costs[1]
        report(f"{name}: last tenth against second", f"{growth:.2f} ({costs[-1] * 1e6:.0f} µs)", *_bounded(growth))
    narrow, wide = map(_reads_after_writes, (2000, 20_000))
    name = "600 runs that change the reads of a job with 20,000 write edges: against a tenth"
    report(name, f"{wide / narrow:.2f} ({wide * 1e6:.0f} µs)", *_bounded(wide / narrow))
    for name, event, size, topic in (
        ("datasets", _many_datasets, 5000, "edges"),
        ("columns", _many_columns, 2000, "columns"),
    ):
        costs = []
        for part in size // 10, size:
            replays = [Replay(Settings(), [topic]) for _ in range(5)]
            costs.append(min(_cost(replay, [event(part)]) for replay in replays) / part)
            assert len(replays[0].records(topic)) == part, name
        growth = costs[1] / costs[0]
        figure = f"{growth:.2f} ({costs[1] * 1e6:.0f} µs)"
        report(f"an event with {size:,} {name}: cost of each, against a tenth", figure, *_bounded(growth))


def large_events(rig):
    """A worker's memory on thirty compressed events of 25 MB."""
    plan = {"spark.logicalPlan": {"plan": [{"class": "Project", "num-children": n} for n in range(620_000)]}}

    def payloads():
        return (orjson.dumps(complete(f"r{n}", n, inputs=["a"], outputs=["b"], run_facets=plan)) for n in range(30))

    with rig.installation() as lineage:
        lineage.publish(payloads())
        peak = drain(lineage, [lineage.worker()], 30).peak_bytes / MEGABYTE
        check_graph(lineage, payloads())
    size = len(next(payloads())) / MEGABYTE
    report(f"peak memory on thirty events of {size:.0f} MB", f"{peak:.0f} MB", "under 400 MB", peak < 400)


def _cost(replay, events):
    payloads = list(map(orjson.dumps, events))
    began = time.process_time()
    for payload in payloads:
        replay.apply(payload)
    return time.process_time() - began


def _bounded(growth):
    return f"under {MOST_GROWTH}", growth < MOST_GROWTH
