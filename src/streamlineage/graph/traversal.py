"""Breadth-first traversal of datasets and jobs. Nothing recurses, so neither a cycle nor a long chain is a problem.

A dataset is left once, by all its edges. A job is not: `fed_by` ties each write to certain reads, so the way out
depends on the way in, and a later, longer way in may open exits that the first did not.
"""

from collections.abc import Collection

from msgspec import Struct

from streamlineage.graph.confidence import confidence_of
from streamlineage.graph.parts import Hop, Link, Node
from streamlineage.graph.results import Query, Reached, add_parent
from streamlineage.graph.vertices import Exits, Vertex, as_hops

_UNTIED: list[Node | None] = [None]


class _Visit(Struct, gc=False):
    """A way into a vertex: the edge, and the number of the visit that it left."""

    vertex: Vertex
    depth: int = 0
    edge: Link | None = None
    superseded: bool = False
    previous: int = 0
    exits: Exits | None = None
    """Those that this way opens. None for all."""


def walk(query: Query) -> list[Reached]:
    """Each node but the start once, nearest first."""
    return list(_search(query, None)[0].values())


def shortest_path(query: Query, goal: Node) -> list[Reached]:
    """The nodes after the start, up to the goal. A job is there twice if the data passes through it twice."""
    visits = _search(query, query.vertex(goal))[1]
    path: list[Reached] = []
    visit = visits[-1]
    while (edge := visit.edge) and (path or visit.vertex.name == goal):
        node, before = visit.vertex.name, visits[visit.previous]
        trust, parent = confidence_of(edge, visit.superseded, query.stale_before), (before.vertex.name, None)
        path.append(Reached(node, visit.depth, edge, trust, visit.superseded, parent, query.is_dropped(node)))
        visit = before
    return path[::-1]


def _search(query: Query, goal: Vertex | None) -> tuple[dict[Vertex, Reached], list[_Visit]]:
    """The last visit is to the goal, if that is reached. The loop is one function because it is the hot one."""
    _, downstream, deepest, vertex_of, exits_of, is_dropped, stale_before, since = query
    start = vertex_of(query.start)
    found: dict[Vertex, Reached] = {}
    gates: dict[Vertex, Gate] = {}
    visits = [_Visit(start)]
    for number, visit in enumerate(visits):
        place, depth = (visit.vertex.name, None), visit.depth + 1
        if depth > deepest:
            break
        if (exits := visit.exits) is None:
            exits = exits_of(visit.vertex, downstream)
        # The store's own edges are read in place. Only those that identity has a say in come as hops.
        if isinstance(exits, dict):
            hops, edges = None, iter(exits.items())
        else:
            hops, edges = iter(exits), iter([(vertex_of(hop.node), hop.edge) for hop in exits])
        for vertex, edge in edges:
            superseded = hops is not None and next(hops).superseded
            if since is not None and ((time := edge.event_time) is None or time < since):
                continue
            if vertex is goal:
                return found, [*visits, _Visit(vertex, depth, edge, superseded, number)]
            if (known := found.get(vertex)) is not None:
                add_parent(known, place)
                if vertex in gates:
                    visits.append(_Visit(vertex, depth, edge, superseded, number, gates[vertex].open(edge)))
            elif vertex is not start:
                trust = confidence_of(edge, superseded, stale_before)
                dropped = vertex.is_joined and is_dropped(vertex.name)
                found[vertex] = Reached(vertex.name, depth, edge, trust, superseded, place, dropped)
                opened = None
                if vertex.tied_writes and (downstream or edge.fed_by) and depth < deepest:
                    gates[vertex] = Gate(as_hops(exits_of(vertex, downstream)))
                    opened = gates[vertex].open(edge)
                visits.append(_Visit(vertex, depth, edge, superseded, number, opened))
    return found, visits


class Gate:
    """A job's exits that are not yet taken, indexed so that a thousand mapped copies cost a thousand steps."""

    def __init__(self, exits: list[Hop]) -> None:
        self._exits = dict(enumerate(exits))
        self._by_read: dict[Node | None, list[int]] = {}
        for number, hop in self._exits.items():
            for read in _ties(hop.edge) or _UNTIED:
                self._by_read.setdefault(read, []).append(number)

    def open(self, entry: Link) -> list[Hop]:
        if reads := _ties(entry):
            numbers = sorted({number for read in (*_UNTIED, *reads) for number in self._by_read.pop(read, ())})
        else:
            numbers = list(self._exits)
        return [self._exits.pop(number) for number in numbers if number in self._exits]


def _ties(edge: Link) -> Collection[Node] | None:
    """The reads that an edge is confined to, if it is. See `Link.feeds`."""
    if edge.declared:
        return None
    return edge.fed_by if edge.kind == "write" else (edge.dataset,)
