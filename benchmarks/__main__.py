"""Runs the benchmarks on a local broker. Each checks the resulting graph before it reports a figure."""

import os
import platform
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.correcting import rebuild
from benchmarks.exports import exports
from benchmarks.graph import graph
from benchmarks.history import history
from benchmarks.latency import latency, recovery
from benchmarks.push import push
from benchmarks.rig import Rig
from benchmarks.serve import serve
from benchmarks.shapes import large_events, shapes
from benchmarks.throughput import scale, throughput, two_workers
from streamlineage.local.broker import LocalBroker

PARTS = {
    part.__name__: part
    for part in (
        throughput,
        two_workers,
        latency,
        recovery,
        rebuild,
        shapes,
        large_events,
        scale,
        serve,
        push,
        graph,
        history,
        exports,
    )
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(PARTS)))
def main(names):
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f}")
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="streamlineage-bench-")))
        broker = stack.enter_context(LocalBroker(directory / "kafka"))
        for name in names or PARTS:
            print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name](Rig(broker.address, directory))


main()
