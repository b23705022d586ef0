"""Breadth-first traversal of datasets and jobs. Nothing recurses, so neither a cycle nor a long chain is a problem.

A dataset is left once, by all its edges. A job is not: pairs tie each write to certain reads, so the way out
depends on the way in, and a later, longer way in may open exits that the first did not.
"""

from collections.abc import Iterable

from msgspec import Struct

from streamlineage.elements.pairs import Reporters, feeds_unlisted
from streamlineage.elements.parts import EdgeRecord, Neighbour, Node
from streamlineage.graph.confidence import WeakStep, confidence_of, inferred_pair, weakest
from streamlineage.graph.results import Reached, WalkOptions, add_parent, weaken


class _Visit(Struct, gc=False):
    """A way into a node: the edge, and the number of the visit that it left."""

    node: Node
    depth: int = 0
    edge: EdgeRecord | None = None
    superseded: bool = False
    previous: int = 0
    exits: list[Neighbour] | None = None
    """Those that this way opens. None for all."""
    weakest: WeakStep | None = None


def walk(query: WalkOptions) -> list[Reached]:
    """Each node but the start once, nearest first."""
    return list(_search(query, None)[0].values())


def shortest_path(query: WalkOptions, goal: Node) -> list[Reached]:
    """The nodes after the start, up to the goal. A job is there twice if the data passes through it twice."""
    visits = _search(query, goal)[1]
    path: list[Reached] = []
    visit = visits[-1]
    while (edge := visit.edge) and (path or visit.node == goal):
        node, before = visit.node, visits[visit.previous]
        trust, parent = confidence_of(edge, visit.superseded, query.stale_before), (before.node, None)
        path.append(Reached(node, visit.depth, edge, trust, visit.superseded, parent, query.is_dropped(node)))
        weaken(path[-1], _weakest_after(before, edge, visit.superseded, query.stale_before))
        visit = before
    return path[::-1]


def _search(query: WalkOptions, goal: Node | None) -> tuple[dict[Node, Reached], list[_Visit]]:
    """Walks breadth first. Returns what was reached and each visit, of which the last is to the goal if any is."""
    start, downstream, deepest, neighbours_of, is_dropped, stale_before, since, prefetch = query
    found: dict[Node, Reached] = {}
    paired: dict[Node, JobExits] = {}
    visits, prefetched_depth = [_Visit(start)], 0
    for number, visit in enumerate(visits):
        parent, depth = (visit.node, None), visit.depth + 1
        if depth > deepest:
            break
        if depth > prefetched_depth and visit.node.type == "dataset":
            # A job's edges are needed as soon as it is reached.
            prefetched_depth, to_jobs = depth, prefetch([each.node for each in visits[number:]], downstream)
            if depth < deepest:
                prefetch([each.node for each in to_jobs], downstream)
        for neighbour in neighbours_of(visit.node, downstream) if visit.exits is None else visit.exits:
            node, edge, superseded = neighbour.node, neighbour.edge, neighbour.superseded
            if since is not None and not query.follows(edge):
                continue
            if goal is not None and node == goal:
                return found, [*visits, _Visit(node, depth, edge, superseded, number)]
            if (known := found.get(node)) is not None:
                add_parent(known, parent)
                if node in paired:
                    weak = _weakest_after(visit, edge, superseded, stale_before)
                    visits.append(_Visit(node, depth, edge, superseded, number, paired[node].open(edge), weak))
            elif node != start:
                trust, is_job = confidence_of(edge, superseded, stale_before), node.type == "job"
                found[node] = Reached(node, depth, edge, trust, superseded, parent, not is_job and is_dropped(node))
                exits = weak = None
                if visit.weakest or visit.node in paired or trust != "observed":
                    weaken(found[node], weak := _weakest_after(visit, edge, superseded, stale_before))
                if is_job and depth < deepest:
                    exits = neighbours_of(node, downstream)
                    if has_pairs(edge, exits):
                        paired[node] = JobExits(exits)
                        exits = paired[node].open(edge)
                visits.append(_Visit(node, depth, edge, superseded, number, exits, weak))
    return found, visits


def _weakest_after(visit: _Visit, edge: EdgeRecord, superseded: bool, stale_before: int) -> WeakStep | None:
    """The weakest step of the way in and one more edge."""
    if visit.node.type == "job" and visit.edge and (guess := inferred_pair(visit.edge, edge)):
        return guess
    return weakest(visit.weakest, confidence_of(edge, superseded, stale_before), edge, superseded)


def has_pairs(entry: EdgeRecord, exits: Iterable[Neighbour]) -> bool:
    """Whether pairs or inferences may keep a way into a job from some of its exits. If not, it leads to them all."""
    for edge in entry, *[neighbour.edge for neighbour in exits]:
        if edge.fed_by is not None or (edge.declared and (edge.declared_feeds or edge.is_inferred)):
            return True
    return False


class JobExits:
    """A job's exits, indexed by the ways in that lead to them, as `EdgeRecord.feeds` judges that.

    So a job with a thousand mapped copies costs a thousand steps, and not a million.
    """

    def __init__(self, exits: list[Neighbour]) -> None:
        self._exits = exits
        self._taken: set[int] = set()
        self._by_read: dict[Node, list[int]] = {}
        self._by_reporters: dict[Reporters, list[int]] = {}
        for number, neighbour in enumerate(exits):
            self._by_reporters.setdefault(neighbour.edge.reporters, []).append(number)
            for read in _paired_reads(neighbour.edge):
                self._by_read.setdefault(read, []).append(number)

    def open(self, entry: EdgeRecord) -> list[Neighbour]:
        """The exits that this way in leads to, and that no earlier one has taken."""
        numbers = {number for read in _paired_reads(entry) for number in self._by_read.pop(read, ())}
        own = entry.reporters
        for others in list(self._by_reporters):
            if feeds_unlisted(own, others) if entry.kind == "read" else feeds_unlisted(others, own):
                numbers.update(self._by_reporters.pop(others))
        numbers -= self._taken
        self._taken |= numbers
        return [self._exits[number] for number in sorted(numbers)]


def _paired_reads(edge: EdgeRecord) -> Iterable[Node]:
    return edge.paired_reads if edge.kind == "write" else (edge.dataset,)
