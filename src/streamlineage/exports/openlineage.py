"""The graph as OpenLineage job events: each job declares its edges, under the names that the edges use.

All events have one time, that of the newest thing in the graph. A later export then outdates an earlier one, and the
events of a job that needs several are joined, as declarations of one time are.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from streamlineage.elements.parts import Node
from streamlineage.exports import facets
from streamlineage.exports.inventory import ExportedAsset, Inventory, edges_behind
from streamlineage.graph.descriptions import untyped
from streamlineage.reading.naming.names import Names
from streamlineage.records.openlineage import Facets
from streamlineage.records.times import format_time
from streamlineage.rules import limits
from streamlineage.rules.edges.published import INFERRED

_MOST_BYTES = limits.EVENT_BYTES * 3 // 4
"""The most bytes of datasets in one event, which leaves room for the job."""
_PAIR_BYTES = 32
"""What an entry of the lineage facet takes beside its name."""
_SIDES = {"read": "inputs", "write": "outputs"}

_JobEventParts = tuple[Facets, list[dict[str, list[orjson.Fragment]]]]
"""A job's facets, and the datasets of each of its events."""


def lines(inventory: Inventory, names: Names) -> Iterator[bytes]:
    """Yields the export, an event a line. `names` are the rules that the events will be read by."""
    heading = {"eventTime": format_time(inventory.time), **facets.PRODUCER.event("Job")}
    for job in inventory.jobs.values():
        for own, parts in *_inferences(inventory, job), _not_inferred(inventory, job):
            named = {"namespace": job.node.namespace, "name": _as_sent(job.node, names), "facets": own}
            for sides in parts:
                yield orjson.dumps({**heading, "job": named, **sides}, option=orjson.OPT_APPEND_NEWLINE)


def _not_inferred(inventory: Inventory, job: ExportedAsset) -> _JobEventParts:
    """Returns the declaration of a job's edges that are not inferred.

    Pairs go along if they fit into one event with the datasets.
    """
    own, parts = facets.of_job(job), list(_parts(_datasets(inventory, job)))
    writes = [write for write in edges_behind(job.out) if not write.is_inferred]
    if len(parts) == 1 and any(write.reporters.paired for write in writes):
        room, pairs = _MOST_BYTES - len(orjson.dumps(parts)), {}
        for write in writes:
            reads = pairs[write.dataset] = [
                read.dataset for read in inventory.feeding(write) if not read.feeds_by_inference(write)
            ]
            room -= sum(len(orjson.dumps(untyped(name))) + _PAIR_BYTES for name in (write.dataset, *reads))
            if room < 0:
                return own, parts
        own |= facets.pairs(pairs)
    return own, parts


def _inferences(inventory: Inventory, job: ExportedAsset) -> Iterator[_JobEventParts]:
    """Yields the declaration of a job's inferred edges, under their own method.

    It is written first, so that a catalog which keeps only a job's last event takes no guess.
    """
    writes = [write for write in edges_behind(job.out) if INFERRED in dict(write.declared)]
    reads = [read for read in edges_behind(job.into) if INFERRED in dict(read.declared)]
    if edges := [*reads, *writes]:
        reasons = sorted({edge.inference for edge in edges if edge.inference})
        own = {"streamlineage_capture": facets.PRODUCER.custom_facet("Job", method=INFERRED, reasons=reasons)}
        listed = {write.dataset: dict(write.declared_feeds).get(INFERRED) for write in writes}
        own |= facets.pairs({output: sorted(inputs) for output, inputs in listed.items() if inputs is not None})
        yield own, list(_parts((_SIDES[edge.kind], _encoded(edge.dataset, {})) for edge in edges))


def unstable_names(inventory: Inventory, names: Names) -> list[Node]:
    """Returns the nodes whose names the rules would change again, as a rewrite that adds a prefix does."""
    jobs = (node for node in inventory.jobs if names.job((node.namespace, _as_sent(node, names))) != _name(node))
    return [*jobs, *sorted(node for node in inventory.today if names.dataset(_name(node)) != _name(node))]


def _as_sent(job: Node, names: Names) -> str:
    """Returns a name that the rules turn into this job's.

    One that still has one of dbt's endings was sent with two, and has to be again.
    """
    spellings = job.name, job.name + ".build.run", job.name.removesuffix(".snapshot") + ".build.snapshot"
    fitting = (name for name in spellings if len(name) <= limits.NAME_CHARACTERS)
    return next((name for name in fitting if names.job((job.namespace, name)) == _name(job)), job.name)


def _name(node: Node) -> tuple[str, str]:
    return node.namespace, node.name


def _datasets(inventory: Inventory, job: ExportedAsset) -> Iterator[tuple[str, bytes]]:
    """Yields each dataset of a job, encoded, with its side.

    A dataset is described where it is written, and by its readers only if nothing writes it.
    """
    writes = edges_behind(job.out)
    for edge in (*edges_behind(job.into), *writes):
        if edge.is_inferred:
            continue
        name, described = edge.dataset, {}
        dataset = inventory.datasets[inventory.today[name]]
        if edge.kind == "write":
            lineage = inventory.columns.get((job.node, name), {})
            # Among several outputs, the lineage of a column that the schema lacks would be taken for another output's.
            described = facets.of_dataset(dataset, name, lineage if len(writes) > 1 else ())
            described |= facets.column_lineage(lineage)
        elif not dataset.into:
            described = facets.of_dataset(dataset, name)
        yield _SIDES[edge.kind], _encoded(name, described)


def _encoded(name: Node, described: dict[str, Any]) -> bytes:
    """Encodes a dataset with its facets.

    One that no event could hold loses its largest facets, so that its edge still arrives.
    """
    while True:
        entry = orjson.dumps(untyped(name) | ({"facets": described} if described else {}))
        if len(entry) < _MOST_BYTES or not described:
            return entry
        del described[max(described, key=lambda facet: len(orjson.dumps(described[facet])))]


def _parts(datasets: Iterable[tuple[str, bytes]]) -> Iterator[dict[str, list[orjson.Fragment]]]:
    sides: dict[str, list[orjson.Fragment]] = {"inputs": [], "outputs": []}
    size = 0
    for side, entry in datasets:
        size += len(entry) + 1
        if len(sides[side]) == limits.DATASETS_PER_RUN or size > _MOST_BYTES:
            yield sides
            sides, size = {"inputs": [], "outputs": []}, len(entry) + 1
        sides[side].append(orjson.Fragment(entry))
    yield sides
