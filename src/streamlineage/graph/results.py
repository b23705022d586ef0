"""What a traversal is asked, and what it answers."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from streamlineage.elements.parts import EdgeRecord, Neighbour, Node, NodeType
from streamlineage.elements.qualities import Qualities, TransformationType, summed_up
from streamlineage.graph.confidence import Confidence, WeakStep, reason_for

ColumnRef = tuple[Node, str | None]
"""A node, and its column if there is one."""
_FEW = 16


class WalkOptions(NamedTuple):
    start: Node
    downstream: bool
    depth: float
    neighbours: Callable[[Node, bool], list[Neighbour]]
    """A node's edges downstream, or upstream."""
    is_dropped: Callable[[Node], bool]
    stale_before: int
    active_since: int | None
    prefetch: Callable[[Iterable[Node], bool], list[Neighbour]] = lambda nodes, downstream: []
    """As `Reader.prefetch_edges`."""

    def follows(self, edge: EdgeRecord) -> bool:
        return self.active_since is None or (edge.event_time is not None and edge.event_time >= self.active_since)


class Reached(Struct, gc=False):
    """A dataset, job or column that a traversal came to, with the last edge of a shortest path to it."""

    node: Node
    depth: int
    """Edges from the start: a job is 1 from its dataset, and that job's output 2."""
    edge: EdgeRecord
    confidence: Confidence
    """Of `edge`: observed, declared (only), stale or conflicting (outcomes). But it is inferred if any step of the
    path is, since all that lies beyond a guess is a guess. `reason` says it in words."""
    superseded: bool
    """`edge` dates from before this dataset took the name, after a DROP or in a swap."""
    _first_parent: ColumnRef
    dropped: bool = False
    column: str | None = None
    """`*` is every column, through a filter, join or sort. None on a job, and where the column is not known."""
    _qualities: Qualities = 0
    _later_parents: Sequence[ColumnRef] = ()
    through: Node | None = None
    """The dropped dataset that was left out just before this."""
    _weakest: WeakStep | None = None

    @property
    def path_confidence(self) -> Confidence:
        """The confidence of the path's weakest step."""
        return self._weakest.confidence if self._weakest else "observed"

    @property
    def parents(self) -> Sequence[ColumnRef]:
        """Each (node, column) that leads here, the shortest path's first. Between columns the job is passed over."""
        return tuple(dict.fromkeys((self._first_parent, *self._later_parents)))

    @property
    def type(self) -> NodeType:
        return self.node.type

    @property
    def namespace(self) -> str:
        return self.node.namespace

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def transformation(self) -> TransformationType | None:
        """DIRECT if the value flows along some path, INDIRECT if every path only influences it, else UNKNOWN."""
        return summed_up(self._qualities)[0]

    @property
    def masked(self) -> bool | None:
        """True if every path is masked, False if one is reported not to be, else None."""
        return summed_up(self._qualities)[1]

    @property
    def may_be_affected(self) -> bool:
        """Every path to it crosses a job whose column lineage is missing or does not cover the case."""
        return summed_up(self._qualities)[2]

    @property
    def reason(self) -> str:
        if self._weakest and self._weakest.reason:
            return self._weakest.reason
        edge, superseded = cited_edge(self)
        return reason_for(edge, self.confidence, superseded)


def cited_edge(reached: Reached) -> tuple[EdgeRecord, bool]:
    """The edge that its `confidence` and `reason` speak of, and whether that is superseded."""
    step = reached._weakest if reached._weakest and reached.confidence == "inferred" else reached
    return step.edge, step.superseded


def weaken(reached: Reached, step: WeakStep | None) -> None:
    """Notes the weakest step of the path to it."""
    reached._weakest = step
    if step and step.confidence == "inferred":
        reached.confidence = "inferred"


def add_parent(reached: Reached, place: ColumnRef) -> None:
    """Notes one more node that leads here. A few are kept in a tuple, which costs the garbage collector nothing."""
    if not (parents := reached._later_parents):
        reached._later_parents = (place,)
    elif parents[-1] is not place:
        if type(parents) is list:
            parents.append(place)
        else:
            reached._later_parents = (*parents, place) if len(parents) < _FEW else [*parents, place]


def without(results: Sequence[Reached], is_hidden: Callable[[Reached], bool]) -> list[Reached]:
    """The results, which are in order of depth, less the hidden ones.

    What lies beyond a hidden one stays, and hangs on what led to that.
    """
    hidden: dict[ColumnRef, Sequence[ColumnRef]] = {(each.node, each.column): [] for each in results if is_hidden(each)}
    dropped: dict[ColumnRef, Node | None] = {}
    if not hidden:
        return list(results)
    kept = []
    for each in results:
        place, first = (each.node, each.column), each._first_parent
        if first in hidden or not hidden.keys().isdisjoint(each._later_parents):
            each.through = dropped.get(first)
            leads = [lead for parent in each.parents for lead in hidden.get(parent, [parent]) if lead != place]
            each._first_parent, each._later_parents = leads[0], tuple(leads[1:])
        if place in hidden:
            hidden[place], dropped[place] = each.parents, each.node if each.dropped else each.through
        else:
            kept.append(each)
    return kept
