"""One worker against the floor, two workers against one, and ten times the load."""

import statistics

from benchmarks.rig import MEGABYTE, check_graph, drain, floor_rate, load, report
from benchmarks.workload import events
from streamlineage.kafka.follow import snapshot

EVENTS = 100_000
JOBS = 2000


def throughput(rig):
    """One worker against the floor, and two workers against one."""
    with rig.installation() as lineage:
        load(lineage, events(EVENTS, JOBS))
        floors = [floor_rate(lineage, EVENTS)]
        worker = lineage.worker()
        one = drain(lineage, [worker], EVENTS)
        worker.stop()
        floors += [floor_rate(lineage, EVENTS), floor_rate(lineage, EVENTS)]
        check_graph(lineage, events(EVENTS, JOBS))
        runs = len(snapshot(lineage.cluster, "runs"))
        state_bytes = sum(
            file.stat().st_size for file in worker.state_dir.rglob("*") if file.suffix in (".sst", ".log")
        )
    floor, rate = statistics.median(floors), EVENTS / one.cpu_seconds
    report("floor, events per CPU second (median of 3)", f"{floor:,.0f}")
    report("one worker, events per CPU second", f"{rate:,.0f}")
    report("one worker against the floor", f"{rate / floor:.3f}", "at least 0.125", rate / floor >= 0.125)
    report("one worker, events per second", f"{EVENTS / one.wall_seconds:,.0f}")
    report("state on disk per run, write-ahead log included", f"{state_bytes / runs:,.0f} B")

    with rig.installation() as lineage:
        load(lineage, events(EVENTS, JOBS), keyed=False)
        scattered = drain(lineage, [lineage.worker()], EVENTS)
        check_graph(lineage, events(EVENTS, JOBS))
    report("against the floor, with each run's events scattered", f"{EVENTS / scattered.cpu_seconds / floor:.3f}")

    with rig.installation() as lineage:
        load(lineage, events(EVENTS, JOBS))
        two = drain(lineage, [lineage.worker(name="first"), lineage.worker(name="second")], EVENTS)
        check_graph(lineage, events(EVENTS, JOBS))
    report("two workers against one, per second", f"{one.wall_seconds / two.wall_seconds:.2f}")
    report("two workers against one, per CPU second", f"{one.cpu_seconds / two.cpu_seconds:.2f}")


def scale(rig):
    """A million events of 20,000 jobs, against a tenth of both."""
    drained = []
    for factor in 1, 10:
        total, jobs = EVENTS * factor, JOBS * factor
        with rig.installation() as lineage:
            load(lineage, events(total, jobs))
            worker = lineage.worker()
            drained.append(drain(lineage, [worker], total))
            worker.stop()
            check_graph(lineage, events(total, jobs))
    small, large = drained
    peak, speed = large.peak_bytes / MEGABYTE, 10 * small.cpu_seconds / large.cpu_seconds
    report("peak memory at 100,000 events", f"{small.peak_bytes / MEGABYTE:.0f} MB")
    report("peak memory at 1,000,000 events", f"{peak:.0f} MB", "under 400 MB", peak < 400)
    report("its speed against the tenth, per CPU second", f"{speed:.2f}", "at least 0.8", speed >= 0.8)
