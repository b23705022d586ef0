"""Search, and one dataset or job."""

from typing import Annotated

from fastapi import Query

from streamlineage.access.grants import Level
from streamlineage.decisions.failures import StandingFailures
from streamlineage.elements.parts import Node, NodeType
from streamlineage.graph.adjacency import Adjacency
from streamlineage.graph.descriptions import (
    described_columns,
    ended,
    failed_checks,
    first,
    governance,
    last_use,
    newest_evidence,
    ownership,
    tags_of,
)
from streamlineage.graph.model import Graph
from streamlineage.graph.pipelines import find_any, members
from streamlineage.graph.runs import newest_runs
from streamlineage.graph.search import Filters
from streamlineage.graph.search import search as find_by_words
from streamlineage.records.decoded import Record, Row
from streamlineage.records.tags import TagFilter
from streamlineage.server.api.common import (
    Access,
    Cursor,
    Exclude,
    Limit,
    Namespace,
    NodeName,
    api_router,
    cursor_of,
    position_in,
)
from streamlineage.server.api.graph_models import DatasetDetails, JobDetails, SearchPage
from streamlineage.server.following.changes import identified

router = api_router("graph")


@router.get("/search")
def search(
    access: Access,
    q: Annotated[str, Query(max_length=1000, description="Words that must all occur. Empty lists all.")] = "",
    type: NodeType | None = None,
    namespace: str | None = None,
    tag: Annotated[str | None, Query(description="KEY or KEY=VALUE, on a column too.")] = None,
    owner: Annotated[str | None, Query(description="The whole name of a steward or an owner, inherited too.")] = None,
    pipeline: Annotated[str | None, Query(description="Only this pipeline's jobs: a name, or NAMESPACE/NAME.")] = None,
    failed: Annotated[bool, Query(description="Only those with a `failure`, or with `failed_checks`.")] = False,
    include_dropped: bool = False,
    exclude: Exclude = (),
    limit: Limit = 50,
    cursor: Cursor = None,
) -> SearchPage:
    """Find datasets and jobs by name, column, owner, steward, glossary term, tag, status or description."""
    filters = Filters(type, namespace, TagFilter.parse(tag) if tag else None, owner, include_dropped, exclude)
    after = position_in(cursor, tuple[int, Node])
    with access.graph() as graph:
        failures = StandingFailures(graph)
        among = [failures.everywhere()] if failed else []
        among += [set(members(graph, find_any(graph, pipeline, None, "job")))] if pipeline else []
        filters = filters._replace(among=set.intersection(*among) if among else None)
        hits = find_by_words(graph, q, filters, limit + 1, after)
        writers = graph.reader.prefetch_edges([hit.node for hit in hits], False)
        graph.reader.prefetch_descriptions(each.node for each in writers if each.node.type == "job")
        items = [
            _summary(graph, failures, node, graph.records(node))
            | {"matches": [{"field": f, "text": t} for f, t in matches]}
            for _, node, matches in hits[:limit]
        ]
    following = cursor_of(hits[limit - 1][:2]) if hits[limit:] else None
    return SearchPage.model_validate({"items": items, "next_cursor": following})


@router.get("/dataset")
def dataset(access: Access, name: NodeName, namespace: Namespace = None) -> DatasetDetails:
    """All that is known of a dataset, under any of its names."""
    with access.graph() as graph:
        node = graph.find(name, namespace, "dataset")
        records = graph.records(node)
        more = {
            "other_names": _other_names(graph, node, records),
            "incarnation": first(records, "incarnation"),
            "expect_every": first(records, "expect_every"),
            "columns": described_columns(graph.columns(node), records),
            "checks": [check for record in records for check in record["checks"]],
        }
        return DatasetDetails.model_validate(_details(graph, node, records) | more)


@router.get("/job")
def job(access: Access, name: NodeName, namespace: Namespace = None) -> JobDetails:
    """All that is known of a job."""
    with access.graph() as graph:
        node = find_any(graph, name, namespace, "job")
        records = graph.records(node)
        more = {field: first(records, field) for field in ("integration", "pipeline", "code_location")}
        more |= {"gaps": first(records, "gaps") or [], "member_count": len(members(graph, node))}
        return JobDetails.model_validate(_details(graph, node, records) | more)


def run_marks(graph: Graph, failures: StandingFailures, node: Node) -> Row:
    """What its runs say of a node, as fields of a reply."""
    run = next((run for _, run in newest_runs(graph, node)), None) if node.type == "job" else None
    latest = {"latest_run_state": run and run["state"], "latest_run_outcome": run and run["outcome"]}
    return latest | {"failure": failures.of(node)}


def _updated_at(graph: Graph, failures: StandingFailures, node: Node) -> str | None:
    """Edges outlast their runs, but an edge goes as soon as its job writes something else."""
    if node.type == "job":
        by_runs = next((run["evidence_time"] for _, run in newest_runs(graph, node, outcomes=["succeeded"])), None)
        by_edges = last_use(graph, node)
    else:
        by_runs, by_edges = failures.last_write(node), newest_evidence(graph.edges_into(node))
    return max(by_runs or "", by_edges or "") or None


def _summary(graph: Graph, failures: StandingFailures, node: Node, records: list[Row]) -> Row:
    return {
        **identified(node),
        **ownership(graph, node),
        **governance(records),
        "description": first(records, "description"),
        "updated_at": _updated_at(graph, failures, node),
        "failed_checks": failed_checks(records),
        **run_marks(graph, failures, node),
        **ended(graph, node, records),
    }


def _details(graph: Graph, node: Node, records: list[Row]) -> Row:
    return _summary(graph, StandingFailures(graph), node, records) | {
        "details_withheld": graph.reader.grants.level(node.type, node.namespace, node.name) is not Level.DETAILS,
        "kind": first(records, "type"),
        "tags": tags_of(records),
        "upstream_count": Adjacency(graph.identity).count(node, False),
        "downstream_count": Adjacency(graph.identity).count(node, True),
    }


def _other_names(graph: Graph, node: Node, records: list[Row]) -> list[Record]:
    """Its symlinks and former names, also those that another dataset has taken since, which no longer lead here."""
    renames: dict[tuple[str, str], str | None] = {(each.namespace, each.name): None for each in graph.names(node)}
    for record in records:
        told = [(alias, alias["renamed_at"]) for alias in record["aliases"]]
        told += [(record, record["renamed_to"]["renamed_at"])] if record["renamed_to"] else []
        for named, time in told:
            if time:
                name = named["namespace"], named["name"]
                renames[name] = max(time, renames.get(name) or "")
    del renames[node.namespace, node.name]
    return [
        {"namespace": namespace, "name": name, "former": time is not None, "renamed_at": time}
        for (namespace, name), time in sorted(renames.items())
    ]
