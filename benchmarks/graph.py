"""The Graph's memory and query time. It needs no broker: `python -m benchmarks.graph` runs it alone."""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context

from benchmarks.large_graph import JOBS, LargeGraph, dataset_record, table_name
from benchmarks.rig import MEGABYTE, peak_bytes, report
from streamlineage import Graph

EDGES, ROUNDS, TARGET_MS = 1_000_000, 15, 400

_WALKS = {
    "downstream": lambda graph: graph.downstream(table_name(0, 0)),
    "upstream": lambda graph: graph.upstream(table_name(0, JOBS)),
    "downstream, active within 30d": lambda graph: graph.downstream(table_name(0, 0), active_within="30d"),
    "downstream of a column": lambda graph: graph.downstream(table_name(0, 0), column="column_0"),
    "upstream of a column": lambda graph: graph.upstream(table_name(0, JOBS), column="column_0"),
}


def graph(_rig=None):
    """A program's own Graph of 1,000,000 edges, in memory."""
    # A process of its own, so that the peak memory is the graph's.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(_measure).result()


def _measure():
    lineage, made, began = Graph(), LargeGraph(EDGES), time.process_time()
    for record in made.records():
        lineage.apply(*record)
    report(f"{made.edges:,} edges made and applied", f"{time.process_time() - began:.0f} s of CPU")

    def updated(_):
        lineage.apply(*dataset_record(table_name(0, 1), [f"alias.{time.time_ns()}"]))
        return lineage

    time_walks(updated)
    report("peak memory", f"{peak_bytes() / MEGABYTE:,.0f} MB")


def time_walks(open_graph):
    """Times walks with 10,000 results. `open_graph` takes an ExitStack, and gives a graph that has cached nothing."""
    for title, walk in _WALKS.items():
        walls, cpus = [], []
        for _ in range(ROUNDS):
            with ExitStack() as stack:
                lineage = open_graph(stack)
                wall, cpu = time.perf_counter(), time.thread_time()
                reached = walk(lineage)
                walls.append((time.perf_counter() - wall) * 1000)
                cpus.append((time.thread_time() - cpu) * 1000)
            # Upstream, the hub is one more.
            assert len(reached) - 2 * JOBS in (0, 1), len(reached)
        wall, cpu = statistics.median(walls), statistics.median(cpus)
        figures = f"median {wall:.0f} ms, {cpu:.0f} of CPU; most {max(walls):.0f}"
        report(f"{title}, {len(reached):,} results", figures, f"under {TARGET_MS} ms", wall < TARGET_MS)


if __name__ == "__main__":
    graph()
