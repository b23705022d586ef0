"""The blind spots that several decisions share. Each is looked for in this graph, and names what it concerns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from streamlineage.decisions.activity import Activity
from streamlineage.decisions.results import BlindSpot, blind_spot, blind_spot_at
from streamlineage.elements.parts import Node
from streamlineage.graph.aliases import same_host
from streamlineage.graph.descriptions import real_reads
from streamlineage.graph.model import Graph
from streamlineage.graph.results import Reached, cited_edge
from streamlineage.reading.naming.names import matches
from streamlineage.records.times import micros

_WEAK_EDGES = {
    "declared": "These edges are only declared, and no run has proved them",
    "stale": "These edges have no recent evidence, and may be gone",
    "conflicting": "The run behind these edges reported both success and failure",
    "inferred": "These edges are inferred: no event reports them, and all that lies beyond them may be unrelated",
}


def weak_edges(results: Sequence[Reached]) -> list[BlindSpot]:
    edges: defaultdict[str, list[str]] = defaultdict(list)
    for each in results:
        if each.confidence != "observed":
            edge, _ = cited_edge(each)
            why = f" ({each.reason})" if each.confidence == "inferred" else ""
            edges[each.confidence].append(f"{edge.job} {edge.kind}s {edge.dataset}{why}")
    return [spot for kind, message in _WEAK_EDGES.items() for spot in blind_spot_at(kind, message, edges[kind])]


def missing_column_lineage(graph: Graph, results: Sequence[Reached]) -> list[BlindSpot]:
    writes = {each.edge for each in results if each.may_be_affected and each.type == "dataset"}
    unknown = {each.edge for each in results if each.type == "dataset" and each.column is None}
    without = {write.job for write in writes if not graph.column_lineage(write)}
    partial = {write.job for write in writes & unknown} - without
    partial |= {
        each.edge.job
        for each in results
        if each.edge in writes and each.column and each.edge.job not in without
        if each.column.casefold() not in map(str.casefold, graph.column_lineage(each.edge))
    }
    return [
        *blind_spot_at("no_column_lineage", "These jobs on the way report no column lineage", map(str, without)),
        *blind_spot_at("partial_column_lineage", "These jobs' column lineage leaves something out", map(str, partial)),
    ]


def unreported_filters(graph: Graph, datasets: set[Node], reached: set[Node]) -> list[BlindSpot]:
    """Readers that seem not to use the column, but report only what they select, as many producers do."""

    def reports_filters(job: Node) -> bool:
        return any(
            column == "*" or any((kind or "").upper() == "INDIRECT" for kind, _, _ in source.transformations)
            for write in graph.edges_from(job)
            for column, sources in graph.column_lineage(write.edge).items()
            for source in sources
        )

    spared = {read.node for dataset in datasets for read in graph.edges_from(dataset)} - reached
    doubted = (job for job in spared if any(graph.column_lineage(write.edge) for write in graph.edges_from(job)))
    message = "These jobs seem not to use the column, but report no filters or joins"
    return blind_spot_at("unreported_filters", message, (str(job) for job in doubted if not reports_filters(job)))


def unreported_readers(graph: Graph, datasets: Collection[Node]) -> list[BlindSpot]:
    """Warns of readers that never report. They are likeliest where a path ends in a dataset."""
    ends = [str(each) for each in datasets if not real_reads(graph, each)]
    if ends:
        message = "Nothing that reports reads these, but people and tools that never report may"
    else:
        message = "People and tools that never report may query these namespaces"
    return blind_spot_at("unreported_readers", message, ends or (each.namespace for each in datasets))


def former_readers(graph: Graph, datasets: Collection[Node]) -> list[BlindSpot]:
    """Jobs that read an earlier dataset of the same name, since renamed. They may read this one when they next run."""
    jobs = set()
    for dataset in datasets:
        for away in filter(None, (record["renamed_to"] for record in graph.records(dataset))):
            renamed = graph.resolve("dataset", away["namespace"], away["name"], micros(away["renamed_at"]) + 1)
            names, known = graph.names(dataset), {read.node for read in graph.edges_from(dataset)}
            jobs |= {read.node for read in graph.edges_from(renamed) if read.edge.dataset in names} - known
    message = "These jobs last read an earlier dataset of the same name, since renamed, and may read this one next"
    return blind_spot_at("former_readers", message, map(str, jobs))


def other_spellings(graph: Graph, datasets: Collection[Node]) -> list[BlindSpot]:
    """Datasets that have the name of one of these, under what may be another spelling of its host."""
    twins = (
        str(other)
        for dataset in datasets
        for name in graph.names(dataset)
        for other in graph.reader.named(name.name)
        if other.type == "dataset" and other != dataset and same_host(name.namespace, other.namespace)
        if graph.identity.knows(other) and graph.identity.resolve(other) == other and not graph.is_dropped(other)
    )
    message = "These may be the same tables under another spelling of the host (see `aliases suggest`)"
    return blind_spot_at("other_spellings", message, twins)


def job_gaps(graph: Graph, passed: Iterable[Node], activity: Activity | None) -> list[BlindSpot]:
    """Jobs whose lineage is partly unknown. Any may hide a read, so all count; without an activity, those passed do."""
    records = (record for node in set(passed) if node.type == "job" for record in graph.records(node))
    on_the_way = {f"{job['namespace']}/{job['name']} ({'; '.join(job['gaps'])})" for job in records if job.get("gaps")}
    message = "These jobs' events leave part of their lineage unknown"
    return blind_spot_at("job_gaps", message, on_the_way.union(activity.job_gaps if activity else ()))


def ignored_jobs(graph: Graph, passed: Iterable[Node]) -> list[BlindSpot]:
    """Warns that `ignore_jobs` may cut paths, and names the passed jobs that fit it and still have their edges."""
    if not (patterns := graph.rules.ignore_jobs):
        return []
    jobs = (job for job in set(passed) if job.type == "job")
    left = (job for job in jobs if any(matches(pattern, (job.namespace, job.name)) for pattern in patterns))
    return [
        *blind_spot("ignored_jobs", "The rule ignore_jobs leaves jobs out, which cuts any path through them"),
        *blind_spot_at(
            "ignored_later",
            "These jobs fit ignore_jobs, and keep their old edges until `streamlineage rebuild`",
            (str(job) for job in left if graph.edges_into(job) or graph.edges_from(job)),
        ),
    ]


def silent_jobs(activity: Activity | None) -> list[BlindSpot]:
    """Jobs that are silent, or name no dataset. Any may read anything, so those off the walked paths count too."""
    if activity is None:
        return blind_spot("runs_skipped", "The runs were not read, so silent jobs were not looked for")
    return [
        *blind_spot_at("silent_producers", "These producers have gone silent", activity.silent_producers),
        *blind_spot_at("silent_jobs", "These jobs are overdue, and may read other data now", activity.silent_jobs),
        *blind_spot_at("no_datasets", "These jobs ran without naming a dataset", activity.jobs_without_datasets),
    ]
