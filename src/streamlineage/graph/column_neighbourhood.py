"""The columns of a neighbourhood: one that is followed within bounds, or all the steps among some nodes."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from streamlineage.elements.parts import Neighbour, Node
from streamlineage.elements.qualities import Qualities
from streamlineage.graph.adjacency import EXACT_UP_TO, Adjacency
from streamlineage.graph.column_names import ColumnSpellings
from streamlineage.graph.columns import follow_flows
from streamlineage.graph.flows import Flow, Flows
from streamlineage.graph.neighbourhood import Bounds, Cut, Neighbourhood
from streamlineage.graph.results import ColumnRef, Reached, WalkOptions

MOST_STEPS = 20_000


class ColumnStep(NamedTuple):
    """A step through a job, from one column to another."""

    source: ColumnRef
    job: Node
    target: ColumnRef
    qualities: Qualities


class ColumnWalk:
    """One column, followed one way. The walk is that of `Graph.downstream`, shown only the flows that are in bounds."""

    def __init__(self, adjacency: Adjacency, query: WalkOptions, column: str, bounds: Bounds) -> None:
        self._adjacency, self._bounds, self._start = adjacency, bounds, query.start
        self.downstream = query.downstream
        spellings = ColumnSpellings(adjacency.identity)
        spellings.assume(query.start, column)
        starts = spellings.match(query.start, column)
        self._flows = Flows(query, adjacency.identity, spellings)
        self._depths: dict[ColumnRef, int] = {(query.start, name): 0 for name in starts}
        self.starts = list(self._depths)
        self._shown: dict[ColumnRef, list[Flow]] = {}
        self._untaken: list[tuple[Node, Cut, ColumnRef]] = []
        self.nodes: dict[Node, int] = {}
        self.cuts: dict[Node, Cut] = {}
        self.steps: list[ColumnStep] = []
        self.neighbours: list[Neighbour] = []
        """The edges that were crossed, each seen from its job."""
        self.results: list[Reached] = follow_flows(query._replace(depth=bounds.depth), starts, self._in_bounds)
        for node, name in [*self._depths]:
            self._in_bounds(node, name)  # The walk does not look beyond its last level.
        for node, cut, (other, name) in self._untaken:
            if other not in self.nodes if other.type == "job" else (other, name) not in self._depths:
                self.cuts.setdefault(node, cut)

    def _in_bounds(self, dataset: Node, column: str | None) -> list[Flow]:
        if (shown := self._shown.get(origin := (dataset, column))) is not None:
            return shown
        shown = self._shown[origin] = []
        fold, depth = self._bounds.fold, self._depths[origin]
        # Few of a hub's readers may use the column, so they are looked at unless there are very many.
        is_vast = self._adjacency.count(dataset, self.downstream) > EXACT_UP_TO
        flows, beyond = [] if is_vast else self._flows.of(dataset, column), dict[Node, set[Node]]()
        for entry, onward, _, _ in flows:
            beyond.setdefault(entry.node, set()).update([onward.node] if onward else [])
        if is_vast or len(beyond) > fold:
            self.cuts[dataset] = "fold"
            return shown
        for entry, onward, name, qualities in flows:
            job = entry.node
            if not self._take(dataset, (job, None), depth + 1):
                if onward and depth >= self._bounds.depth:  # The job may be known, and lead to a column that is not.
                    self._untaken.append((dataset, "depth", (onward.node, name)))
                continue
            self.neighbours.append(Neighbour(dataset, entry.edge, entry.superseded))
            if onward and len(beyond[job]) > fold:
                self.cuts[job], onward = "fold", None
            elif onward and self._take(job, place := (onward.node, name), depth + 2):
                self._depths.setdefault(place, depth + 2)
                self.neighbours.append(onward)
                source, target = (origin, place) if self.downstream else (place, origin)
                self.steps.append(ColumnStep(source, job, target, qualities))
            else:
                onward = None
            shown.append((entry, onward, name, qualities))
        return shown

    def _take(self, before: Node, place: ColumnRef, depth: int) -> bool:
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
) -> tuple[Neighbourhood, list[ColumnWalk]]:
    """Follows a column. Of two directions each gets half the limit, and what the other leaves."""

    def walk(downstream: bool, room: int) -> ColumnWalk:
        return ColumnWalk(adjacency, _query(adjacency, start, downstream), column, bounds._replace(limit=room + 1))

    room = bounds.limit - 1
    walks = [walk(directions[0], room // len(directions))]
    if len(directions) > 1:
        walks.append(walk(directions[1], room - len(walks[0].nodes)))
        if "limit" in walks[0].cuts.values() and room - len(walks[1].nodes) > len(walks[0].nodes):
            walks[0] = walk(directions[0], room - len(walks[1].nodes))
    result = Neighbourhood(start)
    for each in walks:
        result.depths[each.downstream] = each.nodes
        result.cuts |= {(node, each.downstream): cut for node, cut in each.cuts.items()}
    return result, walks


def steps_among(
    adjacency: Adjacency, spellings: ColumnSpellings, nodes: Collection[Node], neighbours: Iterable[Neighbour]
) -> Iterator[ColumnStep]:
    """Every column step between the nodes. `neighbours` are those of `Adjacency.among`."""
    into: dict[Node, list[Neighbour]] = {}
    for neighbour in neighbours:
        if neighbour.edge.kind == "read":
            into.setdefault(neighbour.edge.job, []).append(neighbour)
        else:
            into.setdefault(neighbour.node, []).append(
                Neighbour(neighbour.edge.job, neighbour.edge, neighbour.superseded)
            )
    for dataset in (node for node in nodes if node.type == "dataset"):
        query = _query(adjacency, dataset, False)._replace(neighbours=lambda node, _: into.get(node, []))
        flows = Flows(query, adjacency.identity, spellings)
        for output, (write, read, name, qualities) in flows.all_into(dataset):
            if read and read.node in nodes:
                for spelled in [None] if output is None else spellings.match(dataset, output):
                    yield ColumnStep((read.node, name), write.node, (dataset, spelled), qualities)


def _query(adjacency: Adjacency, start: Node, downstream: bool) -> WalkOptions:
    """The options of an unbounded walk. Nothing is stale to it, since confidence is judged when an edge is shown."""
    identity = adjacency.identity
    return WalkOptions(start, downstream, math.inf, identity.neighbours, identity.is_dropped, 0, None)
