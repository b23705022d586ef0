"""What a backup and a rebuild cost, and how long the live graph stands still for a rebuild."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.latency import Probes
from benchmarks.rig import MEGABYTE, check_graph, drain, load, report
from benchmarks.workload import events
from tests.support.installation import COMMAND

SIZES = 10_000, 100_000
ALIASES = {"postgres://db1:5432": "postgres://db0:5432"}


def rebuild(rig):
    """A backup, and a rebuild that renames a quarter of the datasets, beside a worker that keeps getting events."""
    pauses = [_measure(rig, size) for size in SIZES]
    growth = (pauses[1] - pauses[0]) / (SIZES[1] - SIZES[0]) * 100_000
    report("the pause grows, for each 100,000 events whose runs are retained, by", f"{growth:.1f} s")


def _measure(rig, size):
    with rig.installation() as lineage:
        load(lineage, events(size))
        drain(lineage, [lineage.worker()], size)
        probes = Probes(lineage)
        aliases = "".join(f'"{name}" = "{alias}"\n' for name, alias in ALIASES.items())
        (lineage.directory / "new.toml").write_text(f"[names.namespace_aliases]\n{aliases}")
        _run(lineage, probes, f"backup of {size:,} events", "backup", "graph.jsonl.gz")
        pause = _run(lineage, probes, f"rebuild of {size:,} events", "rebuild", "--yes", "--config", "new.toml")
        check_graph(lineage, [*events(size), *probes.sent], names={"namespace_aliases": ALIASES})
    report("the longest wait for an event's edge meanwhile", f"{pause:.1f} s", "under 60 s", pause < 60)
    return pause


def _run(lineage, probes, what, *arguments):
    """Reports the command's cost. Returns the longest time that a round of probes took, up to the first after it."""
    with (lineage.directory / "commands.log").open("ab") as log:
        process = subprocess.Popen([*COMMAND, *arguments], cwd=lineage.directory, env=lineage.environment, stderr=log)
    began, waits, ended = time.monotonic(), [], None
    with ThreadPoolExecutor() as pool:
        ending = pool.submit(lambda: (*os.wait4(process.pid, 0), time.monotonic()))
        while not ended:
            time.sleep(0.5)
            ended, sent = ending.done() and ending.result(), time.monotonic()
            probes.await_all()
            waits.append(time.monotonic() - sent)
    _, process.returncode, usage, end = ended
    assert process.returncode == 0, f"the {what} failed"
    report(what, f"{end - began:.1f} s")
    report("its CPU time", f"{usage.ru_utime + usage.ru_stime:.1f} s")
    report("its peak memory", f"{usage.ru_maxrss * 1024 / MEGABYTE:.0f} MB")
    return max(waits)
