"""The lineage reply of an earlier time, with what has been added and removed since marked."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache

import orjson

from streamlineage.decisions.past import graph_at, past_gaps
from streamlineage.elements.parts import Node
from streamlineage.graph.adjacency import Adjacency
from streamlineage.graph.lookup import UnknownNameError
from streamlineage.graph.model import Graph
from streamlineage.records.decoded import Row
from streamlineage.records.times import format_time
from streamlineage.server.api.paging import blind_spots

_MOST_NAMES = 100
_NOTHING: Row = {"nodes": [], "edges": [], "truncated_by": []}


def drawn_at(present: Graph, time: int, draw: Callable[[Graph], Row], with_added: bool) -> Row:
    """Returns what `draw` makes of the graph of that time. Its start may be in only one of the two graphs."""
    past, now = graph_at(present, time), _NOTHING
    with suppress(UnknownNameError):
        now = draw(present)
    try:
        then = draw(past)
    except UnknownNameError:
        if now is _NOTHING or not with_added:
            raise
        then = now | _NOTHING | {"column_edges": [], "followed": [], "masking": None}
    _mark_missing(then, present, now, "removed")
    if with_added:
        _mark_missing(now, past, then, "added")
        then = _joined(then, now)
    return then | {
        "at": format_time(time),
        "blind_spots": blind_spots(present.reader.grants, past_gaps(past), _MOST_NAMES),
    }


def _mark_missing(reply: Row, other: Graph, other_reply: Mapping[str, list[Row]], mark: str) -> None:
    """Sets `change_since` on the reply's nodes and edges that the other graph lacks.

    The graph is asked, and not only its reply, since a walk also misses what is merely out of its reach.
    """
    drawn = {(edge["source"], edge["target"]) for edge in other_reply["edges"]}

    @cache
    def neighbours(job: Node, downstream: bool) -> set[Node]:
        return {each.node for each in other.identity.neighbours(job, downstream)}

    for edge in reply["edges"]:
        source, target = _node(edge["source"]), _node(edge["target"])
        is_there = target in neighbours(source, True) if source.type == "job" else source in neighbours(target, False)
        if not is_there and (edge["source"], edge["target"]) not in drawn:
            edge["change_since"] = mark
    for row in reply["nodes"]:
        if not _is_in(other, _node(row["id"])) and any(row[side]["total"] for side in ("upstream", "downstream")):
            row["change_since"] = mark


def _joined(past: Row, present: Row) -> Row:
    """Returns the reply of the earlier time, with the nodes and edges that only the present one has."""
    nodes, edges = {row["id"] for row in past["nodes"]}, {(row["source"], row["target"]) for row in past["edges"]}
    cuts = sorted({*past["truncated_by"], *present["truncated_by"]})
    return past | {
        "nodes": past["nodes"] + [row for row in present["nodes"] if row["id"] not in nodes],
        "edges": past["edges"] + [row for row in present["edges"] if (row["source"], row["target"]) not in edges],
        "truncated": bool(cuts),
        "truncated_by": cuts,
    }


def _node(id: str) -> Node:
    return Node(*orjson.loads(id))


def _is_in(graph: Graph, node: Node) -> bool:
    """Whether it has an edge. A record alone says nothing, since history does not tell when that came."""
    return any(next(iter(Adjacency(graph.identity).neighbours(node, downstream)), None) for downstream in (False, True))
