"""Breadth-first traversal of datasets and jobs. Nothing recurses, so neither a cycle nor a long chain is a problem.

A dataset is left once, by all its edges. A job is not: `fed_by` ties each write to certain reads, so the way out
depends on the way in, and a later, longer way in may open exits that the first did not.
"""

from collections.abc import Collection, Iterator

from streamlineage.graph.confidence import confidence_of
from streamlineage.graph.parts import Hop, Link, Node
from streamlineage.graph.results import Query, Reached


def walk(query: Query) -> list[Reached]:
    """Each node but the start once, nearest first."""
    found: dict[Node, Reached] = {}
    start, stale_before = query.start, query.stale_before
    for depth, origin, _, hop in _crossings(query):
        if (known := found.get(node := hop.node)) is not None:
            known.parents.append((origin, None))
        elif node != start:
            confidence = confidence_of(hop, stale_before)
            found[node] = Reached(node, depth, hop.edge, confidence, hop.before_drop, [(origin, None)])
    for each in found.values():
        if len(each.parents) > 1:
            each.parents = list(dict.fromkeys(each.parents))
    return list(found.values())


def shortest_path(query: Query, goal: Node) -> list[Reached]:
    """The nodes after the start, up to the goal. A job is there twice if the data passes through it twice."""
    came_by: dict[int, tuple[int, Node, Hop | None, Hop]] = {}
    for crossing in _crossings(query):
        came_by[id(crossing[3])] = crossing
        if crossing[3].node == goal:
            break
    else:
        return []
    path = []
    while True:
        depth, origin, entry, hop = crossing
        confidence = confidence_of(hop, query.stale_before)
        path.append(Reached(hop.node, depth, hop.edge, confidence, hop.before_drop, [(origin, None)]))
        if entry is None:
            return path[::-1]
        crossing = came_by[id(entry)]


def _crossings(query: Query) -> Iterator[tuple[int, Node, Hop | None, Hop]]:
    """Each edge that can be reached, once: its depth, the node it leaves, the hop into that node, and itself."""
    hops, downstream = query.hops, query.downstream
    done = {query.start}
    gates: dict[Node, _Gate] = {}
    level: list[tuple[Node, Hop | None, list[Hop]]] = [(query.start, None, hops(query.start, downstream))]
    depth = 1
    while level and depth <= query.depth:
        following: list[tuple[Node, Hop | None, list[Hop]]] = []
        for origin, entry, exits in level:
            for hop in exits:
                yield depth, origin, entry, hop
                if (node := hop.node) in done or depth == query.depth:
                    continue
                if node in gates:
                    following.append((node, hop, gates[node].open(hop.edge)))
                    continue
                onward = hops(node, downstream)
                writes = onward if downstream else [hop]
                if node.type == "job" and any(write.edge.fed_by for write in writes):
                    gates[node] = _Gate(onward)
                    onward = gates[node].open(hop.edge)
                else:
                    done.add(node)
                following.append((node, hop, onward))
        level, depth = following, depth + 1


class _Gate:
    """A job's exits that are not yet taken, indexed so that a thousand mapped copies cost a thousand steps."""

    def __init__(self, exits: list[Hop]) -> None:
        self._exits = dict(enumerate(exits))
        self._by_read: dict[Node | None, list[int]] = {}
        for number, hop in self._exits.items():
            for read in _ties(hop.edge) or [None]:
                self._by_read.setdefault(read, []).append(number)

    def open(self, entry: Link) -> list[Hop]:
        if reads := _ties(entry):
            numbers = sorted({number for read in (None, *reads) for number in self._by_read.pop(read, ())})
        else:
            numbers = list(self._exits)
        return [self._exits.pop(number) for number in numbers if number in self._exits]


def _ties(edge: Link) -> Collection[Node] | None:
    """The reads that an edge is confined to, if it is. See `Link.feeds`."""
    if edge.declared:
        return None
    return edge.fed_by if edge.kind == "write" else (edge.dataset,)
