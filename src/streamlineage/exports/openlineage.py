"""The graph as OpenLineage job events: each job declares its edges, under the names that the edges use.

All events have one time, that of the newest thing in the graph. A later export then outdates an earlier one, and the
events of a job that needs several are joined, as declarations of one time are.
"""

from collections.abc import Iterator
from typing import Any

import orjson

from streamlineage.exports import facets
from streamlineage.exports.inventory import Asset, Inventory, links
from streamlineage.graph.facts import untyped
from streamlineage.graph.parts import Node
from streamlineage.reading.names import Names
from streamlineage.records.times import format_time
from streamlineage.rules import limits

_MOST_BYTES = limits.EVENT_BYTES * 3 // 4
"""Of the datasets in one event, which leaves room for the job."""


def lines(inventory: Inventory, names: Names) -> Iterator[bytes]:
    """`names` are the rules that the events will be read by."""
    heading = {"eventTime": format_time(inventory.time), **facets.PRODUCER.event("Job")}
    for job in inventory.jobs.values():
        named = {"namespace": job.node.namespace, "name": _as_sent(job.node, names), "facets": facets.of_job(job)}
        for sides in _parts(_datasets(inventory, job)):
            yield orjson.dumps({**heading, "job": named, **sides}, option=orjson.OPT_APPEND_NEWLINE)


def unstable_names(inventory: Inventory, names: Names) -> list[Node]:
    """Those that the rules would change again, as a rewrite that adds a prefix does."""
    jobs = (node for node in inventory.jobs if names.job((node.namespace, _as_sent(node, names))) != _name(node))
    return [*jobs, *sorted(node for node in inventory.today if names.dataset(_name(node)) != _name(node))]


def _as_sent(job: Node, names: Names) -> str:
    """A name that still has one of dbt's endings was sent with two, and has to be again."""
    spellings = job.name, job.name + ".build.run", job.name.removesuffix(".snapshot") + ".build.snapshot"
    fitting = (name for name in spellings if len(name) <= limits.NAME_CHARACTERS)
    return next((name for name in fitting if names.job((job.namespace, name)) == _name(job)), job.name)


def _name(node: Node) -> tuple[str, str]:
    return node.namespace, node.name


def _datasets(inventory: Inventory, job: Asset) -> Iterator[tuple[str, bytes]]:
    """A dataset is described where it is written, and by its readers only if nothing writes it."""
    writes = links(job.out)
    for edge in (*links(job.into), *writes):
        name, described = edge.dataset, {}
        dataset = inventory.datasets[inventory.today[name]]
        if edge.kind == "write":
            lineage = inventory.columns.get((job.node, name), {})
            # Among several outputs, the lineage of a column that the schema lacks would be taken for another output's.
            described = facets.of_dataset(dataset, name, lineage if len(writes) > 1 else ())
            described |= facets.column_lineage(lineage)
        elif not dataset.into:
            described = facets.of_dataset(dataset, name)
        yield "outputs" if edge.kind == "write" else "inputs", _encoded(name, described)


def _encoded(name: Node, described: dict[str, Any]) -> bytes:
    """A dataset that no event could hold loses its largest facets, so that its edge still arrives."""
    while True:
        entry = orjson.dumps(untyped(name) | ({"facets": described} if described else {}))
        if len(entry) < _MOST_BYTES or not described:
            return entry
        del described[max(described, key=lambda facet: len(orjson.dumps(described[facet])))]


def _parts(datasets: Iterator[tuple[str, bytes]]) -> Iterator[dict[str, list[orjson.Fragment]]]:
    sides: dict[str, list[orjson.Fragment]] = {"inputs": [], "outputs": []}
    size = 0
    for side, entry in datasets:
        size += len(entry) + 1
        if len(sides[side]) == limits.DATASETS_PER_RUN or size > _MOST_BYTES:
            yield sides
            sides, size = {"inputs": [], "outputs": []}, len(entry) + 1
        sides[side].append(orjson.Fragment(entry))
    yield sides
