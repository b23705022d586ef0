"""Four streams, each against the floor and against the last release, and then ten times the load."""

import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from threading import Barrier
from typing import NamedTuple

from benchmarks.recordings import recorded_events
from benchmarks.rig import MEGABYTE, RELEASE, check_graph, compare, floor_rate, process, replayed_digests, report
from benchmarks.workload import events, live_events
from streamlineage.kafka.follow import snapshot

EVENTS = 100_000
JOBS = 2000


class Case(NamedTuple):
    name: str
    stream: Callable
    target: float
    """The least speed, against the release's."""
    keyed: bool = True
    workers: int = 1


BACKLOG = Case("backlog", events, 1.5)
LIVE = Case("live", live_events, 1.3)
REAL = Case("real", recorded_events, 1.3)
SHARED = Case("shared", events, 1.3, keyed=False, workers=2)


def throughput(rig):
    """Four streams, each against the floor and against the last release."""
    for case in BACKLOG, LIVE, REAL, SHARED:
        measure(rig, case)


def two_workers(rig):
    """Two workers against one, on the backlog."""
    one, two = _side_by_side(rig, BACKLOG, list(events(EVENTS)), {}, {"workers": 2})
    report("events per CPU second, side by side: one worker, and two", f"{one:,.0f}  {two:,.0f}")
    report("two against one", f"{two / one:.2f}", "at least 0.85", two / one >= 0.85)


def _side_by_side(rig, case, payloads, baseline, candidate):
    """Times two kinds of run at once, so that whatever else slows the host slows both. Gives events per CPU second."""
    with rig.installation() as former, rig.installation() as lineage, ThreadPoolExecutor() as pool:
        options = {"keyed": case.keyed, "workers": case.workers, "together": Barrier(2)}
        time = partial(process, payloads=payloads, total=EVENTS, **options)
        timed = pool.submit(time, former, **baseline), pool.submit(time, lineage, **candidate)
        rates = [EVENTS / each.result().cpu_seconds for each in timed]
        compare(lineage, _expected(case.stream))
    return rates


def measure(rig, case):
    payloads = list(case.stream(EVENTS))
    released, beside = _side_by_side(rig, case, payloads, {"program": rig.release}, {})
    # The floor runs alone, and busy cores slow each other.
    with rig.installation() as lineage:
        rate = EVENTS / process(lineage, payloads, EVENTS, case.keyed, case.workers).cpu_seconds
        floor = statistics.median(floor_rate(lineage, EVENTS) for _ in range(3))
        compare(lineage, _expected(case.stream))
        stored = sum(file.stat().st_size for file in lineage.directory.rglob("*") if file.suffix in (".sst", ".log"))
        runs = len(snapshot(lineage.cluster, "runs"))
    print(f"  {case.name}: {sum(map(len, payloads)) / EVENTS:,.0f} bytes an event")
    report("  events per CPU second: the floor (median of 3)", f"{floor:,.0f}")
    report("  this code, and against the floor", f"{rate:,.0f}  {rate / floor:.3f}")
    report(f"  side by side: {RELEASE}, and this code", f"{released:,.0f}  {beside:,.0f}")
    gain = beside / released
    report(f"  this code against {RELEASE}", f"{gain:.2f}", f"at least {case.target}", gain >= case.target)
    report("  state on disk per run, write-ahead log included", f"{stored / runs:,.0f} B")


@cache
def _expected(stream):
    return replayed_digests(stream(EVENTS))


def scale(rig):
    """A million events of 20,000 jobs, against a tenth of both."""
    drained = []
    for factor in 1, 10:
        total, jobs = EVENTS * factor, JOBS * factor
        with rig.installation() as lineage:
            drained.append(process(lineage, events(total, jobs), total))
            check_graph(lineage, events(total, jobs))
    small, large = drained
    peak, speed = large.peak_bytes / MEGABYTE, 10 * small.cpu_seconds / large.cpu_seconds
    report("peak memory at 100,000 events", f"{small.peak_bytes / MEGABYTE:.0f} MB")
    report("peak memory at 1,000,000 events", f"{peak:.0f} MB", "under 400 MB", peak < 400)
    report("its speed against the tenth, per CPU second", f"{speed:.2f}", "at least 0.8", speed >= 0.8)
