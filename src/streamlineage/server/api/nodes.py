"""Search, and one dataset or job."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated

from fastapi import Query

from streamlineage.access.sight import Level
from streamlineage.graph.directory import Hit, Mark
from streamlineage.graph.facts import described_columns, ended, first, governance, ownership, tags_of
from streamlineage.graph.live import LiveGraph
from streamlineage.graph.parts import Node, NodeType
from streamlineage.graph.search import respelled
from streamlineage.records.decoded import Record, Row, check_label, has_failed
from streamlineage.records.tags import TagFilter
from streamlineage.records.times import format_time
from streamlineage.server.api.common import (
    Cursor,
    Exclude,
    Limit,
    Name,
    Namespace,
    Seen,
    api_router,
    cursor_of,
    place_of,
)
from streamlineage.server.api.graph_models import DatasetDetails, JobDetails, SearchPage
from streamlineage.server.following.catalog import Catalog
from streamlineage.server.following.changes import identified

router = api_router("graph")


@router.get("/search")
def search(
    catalog: Seen,
    q: Annotated[str, Query(max_length=1000, description="Words that must all occur. Empty lists all.")] = "",
    type: NodeType | None = None,
    namespace: str | None = None,
    tag: Annotated[str | None, Query(description="KEY or KEY=VALUE, on a column too.")] = None,
    owner: Annotated[str | None, Query(description="The whole name of one of its own owners or stewards.")] = None,
    include_dropped: bool = False,
    exclude: Exclude = (),
    limit: Limit = 50,
    cursor: Cursor = None,
) -> SearchPage:
    """Find datasets and jobs by name, column, owner, steward, glossary term, tag, status or description."""
    asked: list[Mark] = [
        ("type", type),
        ("tag", tag and TagFilter.parse(tag)),
        ("owner", owner and owner.casefold()),
    ]
    after = place_of(cursor, tuple[int, Node])
    with catalog.graph() as graph:
        asked.append(("namespace", namespace and graph.namespace(namespace)))
        marks = [mark for mark in asked if mark[1]]
        unlisted = graph.tidying().unlisted(exclude)

        def page(text: str) -> list[Hit]:
            found = graph.directory.search(text, marks, after, include_dropped)
            return list(islice((hit for hit in found if not unlisted.fits(hit.node)), limit + 1))

        if not (hits := page(q)) and (name := respelled(graph, q)):
            hits = page(name)
        items = [
            _summary(graph, node, graph.records(node)) | {"matches": [{"field": f, "text": t} for f, t in matches]}
            for _, node, matches in hits[:limit]
        ]
    add_run_states(catalog, items)
    following = cursor_of(hits[limit - 1][:2]) if hits[limit:] else None
    return SearchPage.model_validate({"items": items, "next_cursor": following})


@router.get("/dataset")
def dataset(catalog: Seen, name: Name, namespace: Namespace = None) -> DatasetDetails:
    """All that is known of a dataset, under any of its names."""
    with catalog.graph() as graph:
        node = graph.find(name, namespace, "dataset")
        records = graph.records(node)
        more = {
            "other_names": _other_names(graph, node, records),
            "incarnation": first(records, "incarnation"),
            "columns": described_columns(graph.adjacency.spellings().of(node), records),
            "checks": [check for record in records for check in record["checks"]],
        }
        return DatasetDetails.model_validate(_details(catalog, graph, node, records) | more)


@router.get("/job")
def job(catalog: Seen, name: Name, namespace: Namespace = None) -> JobDetails:
    """All that is known of a job."""
    with catalog.graph() as graph:
        node = graph.find(name, namespace, "job")
        records = graph.records(node)
        more = {field: first(records, field) for field in ("integration", "pipeline", "code_location")}
        more |= {"gaps": first(records, "gaps") or [], **catalog.latest_run((node.namespace, node.name))}
        return JobDetails.model_validate(_details(catalog, graph, node, records) | more)


def add_run_states(catalog: Catalog, rows: Iterable[Row]) -> None:
    """Each job costs a look into the run index, so let go of the graph first."""
    for row in rows:
        if row["type"] == "job":
            row.update(catalog.latest_run((row["namespace"], row["name"])))


def failed_checks(records: list[Row]) -> list[str]:
    failed = (check for record in records for check in record.get("checks", ()) if has_failed(check))
    return sorted(set(map(check_label, failed)))


def _summary(graph: LiveGraph, node: Node, records: list[Row]) -> Row:
    sides = (False, True) if node.type == "job" else (False,)
    times = [time for side in sides for hop in graph.adjacency.hops(node, side) if (time := hop.edge.event_time)]
    return {
        **identified(node),
        **ownership(graph, node),
        **governance(records),
        "description": first(records, "description"),
        "updated_at": format_time(max(times)) if times else None,
        "failed_checks": failed_checks(records),
        "latest_run_state": None,
        "latest_run_outcome": None,
        **ended(graph, node, records),
    }


def _details(catalog: Catalog, graph: LiveGraph, node: Node, records: list[Row]) -> Row:
    return _summary(graph, node, records) | {
        "details_withheld": catalog.sight.level(node.type, node.namespace, node.name) is not Level.DETAILS,
        "kind": first(records, "type"),
        "tags": tags_of(records),
        "upstream_count": graph.adjacency.count(node, False),
        "downstream_count": graph.adjacency.count(node, True),
    }


def _other_names(graph: LiveGraph, node: Node, records: list[Row]) -> list[Record]:
    """With the former names that another dataset has taken since, which no longer lead here."""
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
