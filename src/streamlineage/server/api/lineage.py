"""The graph around a node, and a hub's neighbours page by page."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Annotated, Literal

from fastapi import Query

from streamlineage.decisions.failures import StandingFailures
from streamlineage.decisions.past import time_of
from streamlineage.elements.parts import Neighbour, Node, NodeType
from streamlineage.elements.qualities import is_guessed, summed_up
from streamlineage.errors import StreamlineageError
from streamlineage.graph import pipelines
from streamlineage.graph.adjacency import EXACT_UP_TO, Adjacency
from streamlineage.graph.bridging import bridged_edges, bridged_steps
from streamlineage.graph.column_names import ColumnSpellings
from streamlineage.graph.column_neighbourhood import MOST_STEPS, ColumnStep, ColumnWalk, follow, steps_among
from streamlineage.graph.descriptions import failed_checks, first, untyped
from streamlineage.graph.lookup import AmbiguousNameError, UnknownNameError, doubt_about_column
from streamlineage.graph.masking import Maskings
from streamlineage.graph.model import Graph
from streamlineage.graph.neighbourhood import Bounds, Neighbourhood, around, around_pipeline
from streamlineage.records.decoded import Row
from streamlineage.records.times import format_time
from streamlineage.rules.edges.published import INFERRED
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
from streamlineage.server.api.graph_models import Lineage, NeighbourPage
from streamlineage.server.api.history import AsOf, as_of
from streamlineage.server.api.nodes import run_marks
from streamlineage.server.api.since import drawn_at
from streamlineage.server.following.changes import identified, node_id

router = api_router("graph")

Type = Annotated[NodeType | None, Query(description="Needed only where a dataset and a job have the name.")]
Until = Annotated[str | None, Query(description="A node's `until`, to start at an earlier incarnation.")]
RunStates = Annotated[bool, Query(description="Add each job's latest run, and each node's failure.")]
_SIDES = {False: "upstream", True: "downstream"}


@router.get("/lineage")
def lineage(
    access: Access,
    name: NodeName,
    namespace: Namespace = None,
    type: Type = None,
    until: Until = None,
    direction: Literal["upstream", "downstream", "both"] = "both",
    depth: Annotated[int, Query(ge=0, description="Edges to follow: a dataset's jobs are at 1.")] = 4,
    limit: Annotated[int, Query(ge=1, le=5000, description="The most nodes, the start included.")] = 200,
    fold: Annotated[int, Query(ge=1, le=EXACT_UP_TO, description="A node with more neighbours is a hub.")] = 50,
    column: Annotated[str | None, Query(description="Follow this column of the dataset.")] = None,
    columns: Annotated[bool, Query(description="Add the datasets' columns, and the steps between them.")] = False,
    run_states: RunStates = False,
    members: Annotated[bool, Query(description="Of a pipeline, give its jobs and their datasets instead.")] = False,
    exclude: Exclude = (),
    at: AsOf = None,
    with_added: Annotated[bool, Query(description="With `at`: add what the same walk reaches only now.")] = False,
) -> Lineage:
    """What a dataset, job or column depends on and what depends on it, nearest first."""
    directions = [downstream for downstream, side in _SIDES.items() if direction in (side, "both")]
    bounds = Bounds(depth, limit, fold)

    def drawn(graph: Graph) -> Row:
        try:
            start = _start(graph, name, namespace, type, until)
        except AmbiguousNameError:
            if type or not column:
                raise
            start = _start(graph, name, namespace, "dataset", until)
        return _drawn(graph, start, directions, bounds, column, columns, run_states, members, exclude)

    with access.graph() as graph:
        reply = drawn(graph) if at is None else drawn_at(graph, time_of(graph.reader, at), drawn, with_added)
    return Lineage.model_validate(reply)


def _drawn(
    graph: Graph,
    start: Node,
    directions: list[bool],
    bounds: Bounds,
    column: str | None,
    columns: bool,
    run_states: bool,
    members: bool,
    exclude: Iterable[str],
) -> Row:
    adjacency, walks = Adjacency(graph.identity), list[ColumnWalk]()
    spellings, warning = ColumnSpellings(graph.identity), None
    jobs, failures = pipelines.members(graph, start) if members else [], StandingFailures(graph) if run_states else None
    if jobs and not column:
        found = around_pipeline(adjacency, start, jobs, bounds)
    elif not column:
        found = around(adjacency, start, directions, bounds)
    elif start.type == "job":
        raise StreamlineageError(f"{start} is a job, and only a dataset has columns")
    else:
        found, walks = follow(adjacency, start, column, directions, bounds)
        # A schema may be partial, so an unknown column is followed. But a slip must not pass for an empty answer.
        warning = doubt_about_column(start, column, spellings.of(start))
        if warning and not (found.cuts or any(walk.results for walk in walks)):
            raise UnknownNameError(warning)
    depths = found.nodes()
    neighbours = list(adjacency.among(depths))
    graph.reader.prefetch_descriptions(depths)
    for downstream in _SIDES:
        graph.reader.prefetch_degrees([node for node in depths if node.type == "dataset"], downstream)
    hidden = set(filter(graph.rules.unlisted(exclude).fits, depths)) - {start}
    # A hidden node at which the walk stopped counts among its neighbours' `more`.
    unfinished = hidden.intersection(node for node, _ in found.cuts)
    shown = Counter(
        side
        for ends in {_ends(neighbour) for neighbour in neighbours}
        if unfinished.isdisjoint(ends)
        for side in zip(ends, (True, False), strict=True)
    )
    nodes = [
        _node(graph, found, node, at, shown, spellings if columns else None, failures)
        for node, at in depths.items()
        if node not in hidden
    ]
    steps = [step for walk in walks for step in walk.steps]
    if columns and not column:
        steps = list(islice(steps_among(adjacency, spellings, depths, neighbours), MOST_STEPS + 1))
    # Column lineage may cite an input that no edge names.
    edges = {
        _ends(neighbour): neighbour
        for neighbour in reversed([*neighbours, *(neighbour for walk in walks for neighbour in walk.neighbours)])
    }
    if hidden:
        edges = bridged_edges(edges, hidden)
    reply = {
        "start": node_id(start),
        "nodes": nodes,
        "edges": [_edge(graph, edges[ends], ends) for ends in sorted(edges)],
    }
    cuts: list[str] = sorted(set(found.cuts.values()))
    if not column and len(steps) > MOST_STEPS:
        cuts.append("columns")
        steps.pop()
    if hidden:
        steps = list(islice(bridged_steps(steps, hidden), MOST_STEPS))
    more = _followed(walks, hidden) | {"column_edges": _column_edges(steps), "truncated_by": cuts}
    return reply | more | {"truncated": bool(cuts), "warning": warning, "member_count": len(jobs)}


@router.get("/neighbours")
def neighbours(
    access: Access,
    name: NodeName,
    direction: Literal["upstream", "downstream"],
    namespace: Namespace = None,
    type: Type = None,
    until: Until = None,
    q: Annotated[str, Query(max_length=1000, description="Words that must all occur in NAMESPACE/NAME.")] = "",
    run_states: RunStates = False,
    limit: Limit = 50,
    cursor: Cursor = None,
    at: AsOf = None,
) -> NeighbourPage:
    """A node's direct neighbours on one side, by name. This opens a fold."""
    after, downstream = position_in(cursor, Node), direction == "downstream"
    with access.graph() as present:
        graph = as_of(present, at)
        start = _start(graph, name, namespace, type, until)
        neighbours, total = Adjacency(graph.identity).page(start, downstream, q, after, limit + 1)
        found, items, failures = Neighbourhood(start), [], StandingFailures(graph) if run_states else None
        for neighbour in neighbours[:limit]:
            found.depths[downstream][neighbour.node] = 1
            edge = neighbour if start.type == "job" else Neighbour(start, neighbour.edge, neighbour.superseded)
            node = _node(graph, found, neighbour.node, 1, {(neighbour.node, not downstream): 1}, None, failures)
            items.append({"node": node, "edge": _edge(graph, edge, _ends(edge))})
    following = cursor_of(neighbours[limit - 1].node) if neighbours[limit:] else None
    return NeighbourPage.model_validate({"items": items, "next_cursor": following, "total": total})


def _start(graph: Graph, name: str, namespace: str | None, type: NodeType | None, until: str | None) -> Node:
    if not until:
        return pipelines.find_any(graph, name, namespace, type)
    namespace = graph.namespace(namespace) if namespace else graph.find(name, None, "dataset").namespace
    node = Node("dataset", namespace, name, until)
    if not any(Adjacency(graph.identity).count(node, downstream) for downstream in _SIDES):
        raise UnknownNameError(f"no edge is left of a dataset {name!r} that was dropped at {until!r}")
    return node


def _ends(neighbour: Neighbour) -> tuple[Node, Node]:
    """The source and the target of an edge that is seen from its job."""
    return (
        (neighbour.node, neighbour.edge.job) if neighbour.edge.kind == "read" else (neighbour.edge.job, neighbour.node)
    )


def _node(
    graph: Graph,
    found: Neighbourhood,
    node: Node,
    depth: int,
    shown: Mapping[tuple[Node, bool], int],
    spellings: ColumnSpellings | None,
    failures: StandingFailures | None,
) -> Row:
    records = graph.records(node)
    sides = [side for downstream, side in _SIDES.items() if node in found.depths[downstream]]
    row = identified(node) | {
        "until": node.until or None,
        "side": "both" if len(sides) > 1 else sides[0] if sides else "start",
        "depth": depth,
        "kind": first(records, "type"),
        "status": first(records, "status"),
        "failed_checks": failed_checks(records),
        "dropped": graph.is_dropped(node),
        "latest_run_state": None,
        "latest_run_outcome": None,
        "failure": None,
        "columns": None,
    }
    if failures:
        row |= run_marks(graph, failures, node)
    for downstream, side in _SIDES.items():
        total, cut = Adjacency(graph.identity).count(node, downstream), found.cuts.get((node, downstream))
        row[side] = {"total": total, "more": total - shown.get((node, downstream), 0), "cut": cut}
    if spellings and node.type == "dataset":
        types = {column["name"]: column["type"] for record in reversed(records) for column in record["columns"]}
        row["columns"] = [{"name": name, "type": types.get(name)} for name in spellings.of(node)]
    return row


def _edge(graph: Graph, neighbour: Neighbour, ends: tuple[Node, Node]) -> Row:
    edge, (source, target), (confidence, reason) = neighbour.edge, ends, graph.confidence(neighbour)
    observed = None
    if edge.event_time is not None:
        observed = {
            "run_id": edge.run_id,
            "event_time": format_time(edge.event_time),
            "producer": edge.producer,
            "operation": edge.operation,
            "dataset_version": edge.dataset_version,
            "code_version": edge.code_version,
            "conflicting_outcomes": edge.conflicting_outcomes,
            "fed_by": _listed(edge.fed_by),
        }
    return {
        "source": node_id(source),
        "target": node_id(target),
        "kind": edge.kind,
        "bridged": ends != _ends(neighbour),
        "confidence": confidence,
        "reason": reason,
        "dataset": untyped(edge.dataset),
        "observed": observed,
        "declared": [
            {
                "method": method,
                "event_time": format_time(time),
                "fed_by": _listed(dict(edge.declared_feeds).get(method)),
                "reason": edge.inference if method == INFERRED else None,
            }
            for method, time in edge.declared
        ],
    }


def _listed(reads: frozenset[Node] | None) -> list[Row] | None:
    return None if reads is None else [untyped(read) for read in sorted(reads)]


def _column_edges(steps: Iterable[ColumnStep]) -> list[Row]:
    joined: dict[tuple[str, str | None, str, str, str | None], int] = {}
    for (source, before), job, (target, after), qualities in steps:
        ends = node_id(source), before, node_id(job), node_id(target), after
        joined[ends] = joined.get(ends, 0) | qualities
    fields = "source", "source_column", "job", "target", "target_column", "transformation", "masked", "gap"
    return [
        dict(zip(fields, (*ends, *summed_up(qualities)), strict=True), inferred=is_guessed(qualities))
        for ends, qualities in joined.items()
    ]


def _followed(walks: list[ColumnWalk], hidden: set[Node]) -> Row:
    fields = "column", "depth", "transformation", "masked", "may_be_affected", "confidence"
    maskings = Maskings(walks)
    followed = [
        {"node": node_id(each.node), "side": _SIDES[walk.downstream], "masking": maskings.of(each, walk.downstream)}
        | {name: getattr(each, name) for name in fields}
        for walk in walks
        for each in walk.results
        if each.type == "dataset" and each.node not in hidden
    ]
    return {"followed": followed, "masking": maskings.start if walks else None}
