"""As much of the graph around a node as can be drawn, and where it was cut short.

It goes as `traversal.walk` does, with dropped datasets kept so that the picture holds together. But it stops at its
bounds, both directions share them level by level, and it never lists a hub's neighbours.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from streamlineage.elements.parts import EdgeRecord, Neighbour, Node
from streamlineage.graph.adjacency import Adjacency
from streamlineage.graph.traversal import JobExits, has_pairs

Cut = Literal["depth", "limit", "fold"]


class Bounds(NamedTuple):
    depth: int
    limit: int
    """The most nodes, the start included."""
    fold: int
    """A node from which the walk would go on to more neighbours than this is a hub. At most EXACT_UP_TO."""


@dataclass
class Neighbourhood:
    start: Node
    depths: dict[bool, dict[Node, int]] = field(default_factory=lambda: {False: {}, True: {}})
    """What was reached, by whether it is downstream."""
    cuts: dict[tuple[Node, bool], Cut] = field(default_factory=dict)
    """Where the walk stopped, in which direction, though going on would have found more."""
    members: list[Node] = field(default_factory=list)
    """The jobs of a pipeline, which count as part of the start."""

    def nodes(self) -> dict[Node, int]:
        """Nearest first, each with its least depth."""
        nodes = dict.fromkeys([self.start, *self.members], 0)
        for node, depth in sorted([*self.depths[False].items(), *self.depths[True].items()], key=lambda each: each[1]):
            nodes.setdefault(node, depth)
        return nodes


def around(adjacency: Adjacency, start: Node, directions: Iterable[bool], bounds: Bounds) -> Neighbourhood:
    """Walks from the start within the bounds. `directions` are False for upstream, and True for downstream."""
    result, taken, exits = Neighbourhood(start), {start}, _UnusedExits(adjacency, bounds.fold)
    untaken: list[tuple[Node, bool, Cut, Iterable[Neighbour]]] = []
    visits: list[tuple[Node, bool, int, EdgeRecord | None]] = [
        (start, downstream, 0, None) for downstream in directions
    ]
    prefetched_depth = 0
    for number, (node, downstream, depth, entry) in enumerate(visits):
        if depth > prefetched_depth:
            prefetched_depth = depth
            for side in False, True:
                adjacency.prefetch([each[0] for each in visits[number:] if each[1] == side], side, bounds.fold)
        found, (neighbours, is_hub) = result.depths[downstream], exits.on_from(node, downstream, entry)
        if is_hub:
            untaken.append((node, downstream, "fold", neighbours))
            continue
        left = []
        for neighbour in neighbours:
            if neighbour.node in found:
                if neighbour.node.type == "job":  # Another way in may open other exits.
                    visits.append((neighbour.node, downstream, depth + 1, neighbour.edge))
            elif neighbour.node == start:
                continue
            elif depth < bounds.depth and (len(taken) < bounds.limit or neighbour.node in taken):
                taken.add(neighbour.node)
                found[neighbour.node] = depth + 1
                visits.append((neighbour.node, downstream, depth + 1, neighbour.edge))
            else:
                left.append(neighbour)
        if left:
            untaken.append((node, downstream, "limit" if depth < bounds.depth else "depth", left))
    for node, downstream, cut, neighbours in untaken:
        found = result.depths[downstream]
        if any(
            neighbour.node != start and (neighbour.node not in found or (neighbour.node, downstream) in exits.paired)
            for neighbour in neighbours
        ):
            result.cuts.setdefault((node, downstream), cut)
    return result


def around_pipeline(adjacency: Adjacency, pipeline: Node, members: Sequence[Node], bounds: Bounds) -> Neighbourhood:
    """A pipeline's jobs, each with what it reads and writes, for as many jobs as fit."""
    result, taken = Neighbourhood(pipeline), {pipeline}
    for job in pipeline, *members:
        own = around(adjacency, job, (False, True), bounds._replace(depth=1))
        if len(taken := taken.union(own.nodes())) > bounds.limit:
            result.cuts[pipeline, True] = "limit"
            break
        result.members += [] if job == pipeline else [job]
        result.cuts |= {side: cut for side, cut in own.cuts.items() if cut != "depth"}
        for downstream, depths in own.depths.items():
            result.depths[downstream] |= depths
    return result


class _UnusedExits:
    """Gives each exit of a node once."""

    def __init__(self, adjacency: Adjacency, fold: int) -> None:
        self._adjacency, self._fold = adjacency, fold
        self._left: set[tuple[Node, bool]] = set()
        self.paired: dict[tuple[Node, bool], JobExits] = {}

    def on_from(self, node: Node, downstream: bool, entry: EdgeRecord | None) -> tuple[Iterable[Neighbour], bool]:
        """The exits that this way in opens, and whether they are a hub's. Those of a hub are in no order."""
        adjacency, side = self._adjacency, (node, downstream)
        if side not in self._left:
            self._left.add(side)
            if entry and node.type == "job" and has_pairs(entry, stored := adjacency.identity.reader.edges(*side)):
                self.paired[side] = JobExits(stored)
            elif adjacency.count(node, downstream) > self._fold:
                return adjacency.neighbours(node, downstream), True
            else:
                return adjacency.identity.neighbours(node, downstream), False
        if entry is None or side not in self.paired:
            return (), False
        opened = adjacency.identity.resolved(neighbour.edge for neighbour in self.paired[side].open(entry))
        return opened, len({neighbour.node for neighbour in opened}) > self._fold
