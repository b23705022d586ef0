"""Breadth-first traversal of datasets and jobs. Nothing recurses, so neither a cycle nor a long chain is a problem.

A dataset is left once, by all its edges. A job is not: `fed_by` ties each write to certain reads, so the way out
depends on the way in, and a later, longer way in may open exits that the first did not.
"""

from collections.abc import Collection

from msgspec import Struct

from streamlineage.graph.confidence import confidence_of
from streamlineage.graph.parts import Exits, Hop, Link, Node, as_hops
from streamlineage.graph.results import Query, Reached, add_parent

_UNTIED: list[Node | None] = [None]


class _Visit(Struct, gc=False):
    """A node, the exits that this way into it opens, and that way: the edge and the number of the visit it left."""

    node: Node
    exits: Exits
    depth: int = 0
    edge: Link | None = None
    superseded: bool = False
    previous: int = 0


def walk(query: Query) -> list[Reached]:
    """Each node but the start once, nearest first."""
    return list(_search(query, None)[0].values())


def shortest_path(query: Query, goal: Node) -> list[Reached]:
    """The nodes after the start, up to the goal. A job is there twice if the data passes through it twice."""
    visits = _search(query, goal)[1]
    path: list[Reached] = []
    visit = visits[-1]
    while (edge := visit.edge) and (path or visit.node == goal):
        before, confidence = visits[visit.previous], confidence_of(edge, visit.superseded, query.stale_before)
        path.append(Reached(visit.node, visit.depth, edge, confidence, visit.superseded, ((before.node, None),)))
        visit = before
    return path[::-1]


def _search(query: Query, goal: Node | None) -> tuple[dict[Node, Reached], list[_Visit]]:
    """The last visit is to the goal, if that is reached. The loop is one function because it is the hot one."""
    start, downstream, deepest, exits_of, stale_before, since = query
    found: dict[Node, Reached] = {}
    gates: dict[Node, Gate] = {}
    visits = [_Visit(start, exits_of(start, downstream))]
    for number, visit in enumerate(visits):
        place, depth, exits = (visit.node, None), visit.depth + 1, visit.exits
        if depth > deepest:
            break
        # The store's own edges are read in place. Only those that identity has a say in come as hops.
        hops = iter(exits) if isinstance(exits, list) else None
        for node, edge in exits.items() if isinstance(exits, dict) else [(hop.node, hop.edge) for hop in exits]:
            superseded = hops is not None and next(hops).superseded
            if since is not None and ((time := edge.event_time) is None or time < since):
                continue
            if goal is not None and node == goal:
                return found, [*visits, _Visit(node, [], depth, edge, superseded, number)]
            if (known := found.get(node)) is not None:
                add_parent(known, place)
                if gates and node in gates:
                    visits.append(_Visit(node, gates[node].open(edge), depth, edge, superseded, number))
            elif node != start:
                confidence = confidence_of(edge, superseded, stale_before)
                found[node] = Reached(node, depth, edge, confidence, superseded, (place,))
                onward = exits_of(node, downstream) if depth < deepest else []
                if node.type == "job" and (any_fed_by(onward) if downstream else edge.fed_by):
                    gates[node] = Gate(as_hops(onward))
                    onward = gates[node].open(edge)
                visits.append(_Visit(node, onward, depth, edge, superseded, number))
    return found, visits


def any_fed_by(writes: Exits) -> bool:
    for write in writes.values() if isinstance(writes, dict) else [hop.edge for hop in writes]:
        if write.fed_by:
            return True
    return False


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
