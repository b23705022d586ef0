"""Breadth-first traversal of datasets and jobs. Nothing recurses, so neither a cycle nor a long chain is a problem.

A dataset is left once, by all its edges. A job is not: pairs tie each write to certain reads, so the way out
depends on the way in, and a later, longer way in may open exits that the first did not.
"""

from collections.abc import Iterable

from msgspec import Struct

from streamlineage.graph.confidence import WeakStep, confidence_of, inferred_pair, weakest
from streamlineage.graph.pairs import Reporters, feeds_unlisted
from streamlineage.graph.parts import Hop, Link, Node
from streamlineage.graph.results import Query, Reached, add_parent, weaken
from streamlineage.graph.vertices import Exits, Vertex, as_hops


class _Visit(Struct, gc=False):
    """A way into a vertex: the edge, and the number of the visit that it left."""

    vertex: Vertex
    depth: int = 0
    edge: Link | None = None
    superseded: bool = False
    previous: int = 0
    exits: Exits | None = None
    """Those that this way opens. None for all."""
    weakest: WeakStep | None = None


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
        weaken(path[-1], _weakest_after(before, edge, visit.superseded, query.stale_before))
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
                    weak = _weakest_after(visit, edge, superseded, stale_before)
                    visits.append(_Visit(vertex, depth, edge, superseded, number, gates[vertex].open(edge), weak))
            elif vertex is not start:
                trust = confidence_of(edge, superseded, stale_before)
                dropped = vertex.is_joined and is_dropped(vertex.name)
                found[vertex] = Reached(vertex.name, depth, edge, trust, superseded, place, dropped)
                opened = weak = None
                if visit.weakest or visit.exits or trust != "observed":
                    weaken(found[vertex], weak := _weakest_after(visit, edge, superseded, stale_before))
                if vertex.ties and depth < deepest and needs_gate(vertex, edge):
                    gates[vertex] = Gate(as_hops(exits_of(vertex, downstream)))
                    opened = gates[vertex].open(edge)
                visits.append(_Visit(vertex, depth, edge, superseded, number, opened, weak))
    return found, visits


def _weakest_after(visit: _Visit, edge: Link, superseded: bool, stale_before: int) -> WeakStep | None:
    """Of the way in, and then an edge out."""
    if visit.vertex.is_job and visit.edge and (guess := inferred_pair(visit.edge, edge)):
        return guess
    return weakest(visit.weakest, confidence_of(edge, superseded, stale_before), edge, superseded)


def needs_gate(job: Vertex, entry: Link) -> bool:
    """False where this way in surely opens every exit."""
    return bool(job.inferred_edges or (job.ties and (entry.kind == "read" or entry.has_pairs)))


class Gate:
    """A job's exits, indexed so that a thousand mapped copies cost a thousand steps. It agrees with `Link.feeds`."""

    def __init__(self, exits: list[Hop]) -> None:
        self._exits = exits
        self._taken: set[int] = set()
        self._by_read: dict[Node, list[int]] = {}
        self._by_reporters: dict[Reporters, list[int]] = {}
        for number, hop in enumerate(exits):
            self._by_reporters.setdefault(hop.edge.reporters, []).append(number)
            for read in _paired_reads(hop.edge):
                self._by_read.setdefault(read, []).append(number)

    def open(self, entry: Link) -> list[Hop]:
        """The exits that this way in leads to, and that no earlier one has taken."""
        numbers = {number for read in _paired_reads(entry) for number in self._by_read.pop(read, ())}
        own = entry.reporters
        for others in list(self._by_reporters):
            if feeds_unlisted(own, others) if entry.kind == "read" else feeds_unlisted(others, own):
                numbers.update(self._by_reporters.pop(others))
        numbers -= self._taken
        self._taken |= numbers
        return [self._exits[number] for number in sorted(numbers)]


def _paired_reads(edge: Link) -> Iterable[Node]:
    return edge.paired_reads if edge.kind == "write" else (edge.dataset,)
