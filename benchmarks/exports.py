"""The exports' time and memory. It needs no broker: `python -m benchmarks.exports` runs it alone."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.large_graph import LargeGraph
from benchmarks.rig import MEGABYTE, peak_bytes
from streamlineage import Graph
from streamlineage.exports.documents import ExportRequest
from streamlineage.exports.inventory import Inventory
from streamlineage.reading.naming.names import NameSettings

EDGES = 100_000
_COUNTED = {
    ("prov", "turtle"): b" a prov:Agent,",
    ("prov", "jsonld"): b'"prov:SoftwareAgent"',
    ("dcat", "turtle"): b"prov:wasDerivedFrom",
    ("dcat", "jsonld"): b"prov:wasDerivedFrom",
    ("openlineage", "jsonl"): b'"eventTime"',
}
"""What each export holds once for each job."""


def exports(_rig=None):
    """Each export of a graph of 100,000 edges."""
    for form in _COUNTED:
        # A process of its own, so that the peak memory is this export's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(_measure, *form).result()


def _measure(standard, syntax):
    graph, made, wanted = Graph(), LargeGraph(EDGES), ExportRequest(standard, syntax)
    for record in made.records():
        graph.apply(*record)
    loaded, began, size, jobs = peak_bytes(), time.process_time(), 0, 0
    for piece in wanted.write(Inventory(graph), NameSettings()):
        size += len(piece)
        jobs += piece.count(_COUNTED[standard, syntax])
    assert jobs == len(made.jobs), jobs
    print(
        f"  {standard} as {syntax}, {made.edges:,} edges: {time.process_time() - began:.1f} CPU s, "
        f"{size / MEGABYTE:,.0f} MB written, peak memory {peak_bytes() / MEGABYTE:,.0f} MB "
        f"({peak_bytes() / loaded:.1f} times that with the graph alone)",
        flush=True,
    )


if __name__ == "__main__":
    exports()
