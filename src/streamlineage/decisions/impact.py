"""What breaks if I change this dataset or column?"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import filterfalse

from streamlineage.decisions import blind_spots
from streamlineage.decisions.activity import Activity
from streamlineage.decisions.results import (
    Affected,
    AffectedColumn,
    Answer,
    BlindSpot,
    ImpactSubject,
    blind_spot,
    blind_spot_at,
)
from streamlineage.elements.parts import Node
from streamlineage.errors import StreamlineageError
from streamlineage.graph.descriptions import last_use, owned
from streamlineage.graph.lookup import doubt_about_column
from streamlineage.graph.model import Graph
from streamlineage.graph.results import Reached
from streamlineage.graph.runs import last_read


def impact(
    graph: Graph,
    dataset: Node,
    column: str | None = None,
    *,
    active_within: timedelta | None = None,
    activity: Activity | None = None,
    exclude: Sequence[str] = (),
) -> Answer[ImpactSubject, Affected]:
    """A row for each job and dataset that is affected or may be, nearest first."""
    results = graph.downstream(dataset, column=column, active_within=active_within, include_collapsed=True)
    unlisted = graph.rules.unlisted(exclude)
    by_node = defaultdict(list)
    for each in results:
        by_node[each.node].append(each)
    rows = [_row(graph, reached, activity) for node, reached in by_node.items() if not unlisted.fits(node)]
    rows.sort(key=lambda row: (row["depth"], row["namespace"], row["name"]))
    datasets = {dataset, *(node for node in by_node if node.type == "dataset")}
    inactive: set[Node] = set()
    if active_within is not None:
        inactive = {each.node for each in graph.downstream(dataset, column=column, exclude=exclude)}.difference(by_node)
    spots: list[BlindSpot] = []
    if column is not None:
        spots += _unknown_column(graph, dataset, column, refuse=not results)
        spots += blind_spots.missing_column_lineage(graph, results)
        spots += _unreported_filters(graph, datasets, {*by_node, *inactive})
    spots += blind_spot_at("inactive", "These were left out as not recently active", map(str, inactive))
    if left_out := len(by_node) - len(rows):
        spots += blind_spot("unlisted", f"Collapsed or excluded, and so affected but not listed: {left_out:,}")
    spots += blind_spots.weak_edges(results)
    spots += blind_spots.former_readers(graph, datasets)
    spots += blind_spots.other_spellings(graph, datasets)
    spots += blind_spots.unreported_readers(graph, {dataset, *filterfalse(unlisted.fits, datasets)})
    spots += blind_spots.job_gaps(graph, by_node, activity)
    spots += blind_spots.ignored_jobs(graph, by_node)
    spots += blind_spots.silent_jobs(activity)
    subject = ImpactSubject(type=dataset.type, namespace=dataset.namespace, name=dataset.name, column=column)
    return {"subject": subject, "rows": rows, "blind_spots": spots}


def _row(graph: Graph, reached: Sequence[Reached], activity: Activity | None) -> Affected:
    nearest, node = reached[0], reached[0].node
    in_runs = last_read(graph, node) if activity and node.type == "dataset" else None
    columns: list[AffectedColumn] = [
        {"name": each.column, "transformation": each.transformation, "may_be_affected": each.may_be_affected}
        for each in sorted(reached, key=lambda each: each.column or "")
        if each.type == "dataset" and each.transformation
    ]
    return {
        **owned(graph, node),
        "depth": nearest.depth,
        "may_be_affected": all(each.may_be_affected for each in reached),
        "columns": columns,
        "last_used": max(last_use(graph, node) or "", in_runs[0] if in_runs else "") or None,
        "confidence": nearest.confidence,
        "reason": nearest.reason,
        "path_confidence": nearest.path_confidence,
    }


def _unknown_column(graph: Graph, dataset: Node, column: str, refuse: bool) -> list[BlindSpot]:
    """Warns of a column that the dataset is not known to have. With `refuse` it raises, so that a slip fails in CI."""
    known = graph.columns(dataset)
    if not known and column != "*":
        return blind_spot("unknown_column", f"No column of {dataset} is known, so {column!r} could not be checked")
    if not (doubt := doubt_about_column(dataset, column, known)):
        return []
    if refuse:
        raise StreamlineageError(doubt)
    return blind_spot("unknown_column", doubt)


def _unreported_filters(graph: Graph, datasets: set[Node], reached: set[Node]) -> list[BlindSpot]:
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
