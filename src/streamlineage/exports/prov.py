"""The graph in W3C PROV-O.

A run is an activity, its job the agent that carried it out, and the job's code its plan. PROV lets an entity be
generated only once, while a table is written again and again. So a run generates a *state* of the dataset, which is a
specialization of it. Derivation is also stated from dataset to dataset, where it names no activity: that is all that a
declaration can claim.
"""

from collections.abc import Iterator

from streamlineage.access.mentions import MASK
from streamlineage.elements.parts import Node
from streamlineage.exports.inventory import ExportedAsset, Inventory, ObservedEdge
from streamlineage.exports.resources import Iri, Iris, Resource, time_of
from streamlineage.records.times import format_time

_ENDLESS = ("STREAMING", "SERVICE")


def resources(inventory: Inventory, iris: Iris) -> Iterator[Resource]:
    for dataset in inventory.datasets.values():
        yield from entity(inventory, iris, dataset, wasAttributedTo=_people(iris, dataset))
    for job in inventory.jobs.values():
        yield _job(inventory, iris, job)
        yield from _runs(iris, job, inventory.observed_edges[job.node])
    assets = (*inventory.datasets.values(), *inventory.jobs.values())
    for name in sorted({name for asset in assets for name, _ in asset.owners()}):
        yield Resource(iris.named("agent", name), ("prov:Agent",), {"rdfs:label": name})


def entity(inventory: Inventory, iris: Iris, dataset: ExportedAsset, **more: list[Iri]) -> Iterator[Resource]:
    """Yields a dataset with its lineage, then its invalidation if it has one.

    `more` are further properties of PROV's.
    """
    node, dropped = dataset.node, time_of(dataset.dropped_at())
    invalidation = iris.of(node, "invalidation") if dropped else None
    inferred = inventory.inferred_sources(dataset)
    properties = {
        "rdfs:label": node.name,
        "sl:namespace": node.namespace,
        "dcterms:alternative": [str(name) for name in dataset.names[1:]],
        "dcterms:description": dataset.first("description"),
        "dcterms:isReplacedBy": dataset.successor and iris.of(dataset.successor),
        "prov:wasDerivedFrom": [iris.of(source) for source in inventory.sources(dataset)],
        "sl:inferredFrom": [iris.of(source) for source in inferred],
        "sl:inferenceReason": sorted(set(inferred.values())),
        "prov:invalidatedAtTime": dropped,
        "prov:qualifiedInvalidation": invalidation,
    }
    yield Resource(iris.of(node), ("prov:Entity",), properties | {f"prov:{term}": more[term] for term in more})
    if invalidation:
        # A DROP leaves no edge, so the graph does not know the run that made it.
        yield Resource(invalidation, ("prov:Invalidation",), {"prov:atTime": dropped})


def _people(iris: Iris, asset: ExportedAsset) -> list[Iri]:
    return [iris.named("agent", name) for name, _ in asset.owners()]


def _job(inventory: Inventory, iris: Iris, job: ExportedAsset) -> Resource:
    pipeline = (named := job.first("pipeline")) and Node("job", named["namespace"], named["name"])
    return Resource(
        iris.of(job.node),
        ("prov:Agent", "prov:SoftwareAgent"),
        {
            "rdfs:label": job.node.name,
            "sl:namespace": job.node.namespace,
            "dcterms:description": job.first("description"),
            "dcterms:isPartOf": iris.of(pipeline) if pipeline in inventory.jobs else None,
            "prov:actedOnBehalfOf": _people(iris, job),
            # Not prov:wasAttributedTo, which implies that the job has run.
            "sl:reads": [iris.of(read.node) for read in job.into],
            "sl:writes": [iris.of(write.node) for write in job.out],
            "sl:inferredReads": [iris.of(read.node) for read in job.into if read.edge.is_inferred],
        },
    )


def _runs(iris: Iris, job: ExportedAsset, observed_edges: list[ObservedEdge]) -> Iterator[Resource]:
    by_run: dict[str, list[ObservedEdge]] = {}
    for observed in observed_edges:
        # Runs that a role may not tell apart would otherwise pass for one.
        if observed.edge.run_id != MASK:
            by_run.setdefault(observed.edge.run_id or "", []).append(observed)
    for run_id in sorted(by_run):
        yield from _run(iris, job, run_id, by_run[run_id])
    for version in sorted({observed.edge.code_version or "" for observed in observed_edges} - {""}):
        yield Resource(iris.of(job.node, "code", version), ("prov:Entity", "prov:Plan"), {"sl:version": version})


def _run(iris: Iris, job: ExportedAsset, run_id: str, observed_edges: list[ObservedEdge]) -> Iterator[Resource]:
    run, agent = iris.of(job.node, "run", run_id), iris.of(job.node)
    time = time_of(format_time(max(observed.edge.event_time or 0 for observed in observed_edges)))
    version = max(observed.edge.code_version or "" for observed in observed_edges)
    association = iris.of(job.node, "run", run_id, "association") if version else None
    reads = [observed for observed in observed_edges if observed.edge.kind == "read"]
    used = [iris.of(dataset) for _, dataset in reads]
    yield Resource(
        run,
        ("prov:Activity",),
        {
            "dcterms:identifier": run_id,
            # A streaming run's evidence may be a checkpoint, which is no end.
            "prov:endedAtTime": None if (job.first("processing_type") or "").upper() in _ENDLESS else time,
            "prov:used": used,
            "prov:wasAssociatedWith": agent,
            "prov:qualifiedAssociation": association,
        },
    )
    if association:
        plan = iris.of(job.node, "code", version)
        yield Resource(association, ("prov:Association",), {"prov:agent": agent, "prov:hadPlan": plan})
    # Two names of one dataset give one state.
    for dataset, edge in {dataset: edge for edge, dataset in observed_edges if edge.kind == "write"}.items():
        yield Resource(
            iris.of(dataset, "state", job.node.namespace, job.node.name, run_id),
            ("prov:Entity",),
            {
                "sl:version": edge.dataset_version,
                "prov:specializationOf": iris.of(dataset),
                "prov:wasGeneratedBy": run,
                "prov:generatedAtTime": time,
                "prov:wasDerivedFrom": [
                    iris.of(source) for read, source in reads if read.feeds(edge) and not read.feeds_by_inference(edge)
                ]
                if edge.has_pairs
                else used,
            },
        )
