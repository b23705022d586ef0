"""The columns of a neighbourhood: one that is followed within bounds, or all the steps among some nodes."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from streamlineage.graph.adjacency import Adjacency
from streamlineage.graph.columns import follow_flows
from streamlineage.graph.flows import Flow, Flows
from streamlineage.graph.neighbourhood import Bounds, Cut, Neighbourhood
from streamlineage.graph.parts import Hop, Node
from streamlineage.graph.qualities import Qualities
from streamlineage.graph.results import Place, Query, Reached
from streamlineage.graph.spellings import Spellings
from streamlineage.graph.vertices import Vertex

MOST_STEPS = 20_000


class Step(NamedTuple):
    source: Place
    job: Node
    target: Place
    qualities: Qualities


class Trail:
    """One column, followed one way. The walk is that of `Graph.downstream`, shown only the flows that are in bounds."""

    def __init__(self, adjacency: Adjacency, query: Query, column: str, bounds: Bounds) -> None:
        self._adjacency, self._bounds, self._start = adjacency, bounds, query.start
        self.downstream = query.downstream
        spellings = adjacency.spellings()
        spellings.assume(query.start, column)
        starts = spellings.match(query.start, column)
        self._flows = Flows(query, adjacency.store, adjacency.identity, spellings)
        self._depths: dict[Place, int] = {(query.start, name): 0 for name in starts}
        self._shown: dict[Place, list[Flow]] = {}
        self._untaken: list[tuple[Node, Cut, Place]] = []
        self.nodes: dict[Node, int] = {}
        self.cuts: dict[Node, Cut] = {}
        self.steps: list[Step] = []
        self.hops: list[Hop] = []
        """The edges that were crossed, each seen from its job."""
        self.results: list[Reached] = follow_flows(query._replace(depth=bounds.depth), starts, self._in_bounds)
        for node, name in [*self._depths]:
            self._in_bounds(query.vertex(node), name)  # The walk does not look beyond its last level.
        for node, cut, (other, name) in self._untaken:
            if other not in self.nodes if other.type == "job" else (other, name) not in self._depths:
                self.cuts.setdefault(node, cut)

    def _in_bounds(self, vertex: Vertex, column: str | None) -> list[Flow]:
        dataset = vertex.name
        if (shown := self._shown.get(origin := (dataset, column))) is not None:
            return shown
        shown = self._shown[origin] = []
        fold, depth = self._bounds.fold, self._depths[origin]
        if self._adjacency.count(dataset, self.downstream) > fold:
            self.cuts[dataset] = "fold"
            return shown
        flows, beyond = self._flows.of(vertex, column), dict[Vertex, set[Vertex]]()
        for job, _, _, leg, _, _ in flows:
            beyond.setdefault(job, set()).update([leg.vertex] if leg else [])
        for job, edge, superseded, leg, name, qualities in flows:
            if not self._take(dataset, (job.name, None), depth + 1):
                if leg and depth >= self._bounds.depth:  # The job may be known, and lead to a column that is not.
                    self._untaken.append((dataset, "depth", (leg.node, name)))
                continue
            self.hops.append(Hop(dataset, edge, superseded))
            if leg and len(beyond[job]) > fold:
                self.cuts[job.name], leg = "fold", None
            elif leg and self._take(job.name, place := (leg.node, name), depth + 2):
                self._depths.setdefault(place, depth + 2)
                self.hops.append(Hop(leg.node, leg.edge, leg.superseded))
                source, target = (origin, place) if self.downstream else (place, origin)
                self.steps.append(Step(source, job.name, target, qualities))
            else:
                leg = None
            shown.append((job, edge, superseded, leg, name, qualities))
        return shown

    def _take(self, before: Node, place: Place, depth: int) -> bool:
        node, bounds = place[0], self._bounds
        is_new = node not in self.nodes and node != self._start
        if depth > bounds.depth:
            self._untaken.append((before, "depth", place))
        elif len(self.steps) >= MOST_STEPS:
            self.cuts.setdefault(before, "limit")
        elif is_new and len(self.nodes) + 1 >= bounds.limit:
            self._untaken.append((before, "limit", place))
        else:
            if is_new:
                self.nodes[node] = depth
            return True
        return False


def follow(
    adjacency: Adjacency, start: Node, column: str, directions: Sequence[bool], bounds: Bounds
) -> tuple[Neighbourhood, list[Trail]]:
    """Of two directions each gets half the limit, and what the other leaves."""

    def trail(downstream: bool, room: int) -> Trail:
        return Trail(adjacency, _query(adjacency, start, downstream), column, bounds._replace(limit=room + 1))

    room = bounds.limit - 1
    trails = [trail(directions[0], room // len(directions))]
    if len(directions) > 1:
        trails.append(trail(directions[1], room - len(trails[0].nodes)))
        if "limit" in trails[0].cuts.values() and room - len(trails[1].nodes) > len(trails[0].nodes):
            trails[0] = trail(directions[0], room - len(trails[1].nodes))
    result = Neighbourhood(start)
    for each in trails:
        result.depths[each.downstream] = each.nodes
        result.cuts |= {(node, each.downstream): cut for node, cut in each.cuts.items()}
    return result, trails


def steps_among(
    adjacency: Adjacency, spellings: Spellings, nodes: Collection[Node], hops: Iterable[Hop]
) -> Iterator[Step]:
    """`hops` are those of `Adjacency.among`."""
    into: dict[Node, list[Hop]] = {}
    for hop in hops:
        if hop.edge.kind == "read":
            into.setdefault(hop.edge.job, []).append(hop)
        else:
            into.setdefault(hop.node, []).append(Hop(hop.edge.job, hop.edge, hop.superseded))
    for dataset in (node for node in nodes if node.type == "dataset"):
        query = _query(adjacency, dataset, False)._replace(exits=lambda vertex, _: into.get(vertex.name, []))
        flows = Flows(query, adjacency.store, adjacency.identity, spellings)
        for output, (job, _, _, read, name, qualities) in flows.all_into(dataset):
            if read and read.node in nodes:
                for spelled in [None] if output is None else spellings.match(dataset, output):
                    yield Step((read.node, name), job.name, (dataset, spelled), qualities)


def _query(adjacency: Adjacency, start: Node, downstream: bool) -> Query:
    """Confidence is judged when an edge is shown, so nothing here is stale."""
    identity = adjacency.identity
    return Query(start, downstream, math.inf, cache(adjacency.store.at), identity.exits, identity.is_dropped, 0, None)
