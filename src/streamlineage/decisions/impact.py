"""What breaks if I change this dataset or column?"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import filterfalse

from streamlineage.decisions import blind_spots
from streamlineage.decisions.activity import Activity
from streamlineage.decisions.failed_readers import failed_readers, failed_readers_spot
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
from streamlineage.records.decoded import Record
from streamlineage.records.times import MICROSECOND, NEVER, micros, now_micros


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
    left_out = len(by_node) - len(rows)
    depths = {dataset: 0} | {node: reached[0].depth for node, reached in by_node.items() if node.type == "dataset"}
    failed = _failed_reads(graph, depths, active_within) if activity else {}
    failed = {job: read for job, read in failed.items() if job not in by_node and not unlisted.fits(job)}
    rows += [_failed_row(graph, job, *read) for job, read in failed.items()]
    rows.sort(key=lambda row: (row["depth"], row["namespace"], row["name"]))
    datasets = set(depths)
    inactive: set[Node] = set()
    if active_within is not None:
        inactive = {each.node for each in graph.downstream(dataset, column=column, exclude=exclude)}.difference(by_node)
    spots: list[BlindSpot] = []
    if column is not None:
        spots += _unknown_column(graph, dataset, column, refuse=not results)
        spots += blind_spots.missing_column_lineage(graph, results)
        spots += blind_spots.unreported_filters(graph, datasets, {*by_node, *inactive})
    spots += blind_spot_at("inactive", "These were left out as not recently active", map(str, inactive))
    if left_out:
        spots += blind_spot("unlisted", f"Collapsed or excluded, and so affected but not listed: {left_out:,}")
    spots += failed_readers_spot(failed)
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


def is_certain(row: Affected) -> bool:
    """Whether lineage says that it is affected, with no gap or guess on the way."""
    return not row["may_be_affected"] and row["path_confidence"] != "inferred"


def _failed_reads(graph: Graph, depths: dict[Node, int], within: timedelta | None) -> dict[Node, tuple[int, Record]]:
    """The jobs that have read one of the datasets only in failed runs, each with its depth and such a run."""
    since = NEVER if within is None else now_micros() - within // MICROSECOND
    found: dict[Node, tuple[int, Record]] = {}
    for dataset, depth in depths.items():
        for job, run in failed_readers(graph, dataset).items():
            if micros(run["timeline"][-1]["event_time"]) >= since:
                found.setdefault(job, (depth + 1, run))
    return found


def _failed_row(graph: Graph, job: Node, depth: int, run: Record) -> Affected:
    return {
        **owned(graph, job),
        "depth": depth,
        "may_be_affected": True,
        "columns": [],
        "last_used": last_use(graph, job),
        "confidence": "inferred",
        "reason": f"run {run['run_id']} at {run['timeline'][-1]['event_time'][:19]}Z read it, and failed",
        "path_confidence": "inferred",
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
