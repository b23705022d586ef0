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
    one = measure(rig, BACKLOG)
    with rig.installation() as lineage:
        two = EVENTS / process(lineage, events(EVENTS), EVENTS, workers=2).cpu_seconds / one
        compare(lineage, _expected(events))
    report("two workers against one on the backlog, per CPU second", f"{two:.2f}", "at least 0.85", two >= 0.85)
    for case in LIVE, REAL, SHARED:
        measure(rig, case)


def measure(rig, case):
    """Reports one case, and returns its events per CPU second with the host to itself."""
    payloads = list(case.stream(EVENTS))
    time = partial(process, payloads=payloads, total=EVENTS, keyed=case.keyed, workers=case.workers)
    # Side by side, so that whatever else slows the host slows both.
    with rig.installation() as former, rig.installation() as lineage, ThreadPoolExecutor() as pool:
        together = partial(time, together=Barrier(2))
        timed = pool.submit(together, former, program=rig.release), pool.submit(together, lineage)
        released, beside = (EVENTS / each.result().cpu_seconds for each in timed)
        compare(lineage, _expected(case.stream))
    # The floor runs alone, and busy cores slow each other.
    with rig.installation() as lineage:
        rate = EVENTS / time(lineage).cpu_seconds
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
    return rate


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
