"""Traversal from column to column.

Gaps are followed like any flow, and mark all that lies beyond them as "may be affected". A column is left again
whenever a path of a new quality reaches it, of which there are a handful. So "every path is masked" is exact, with
cycles too, and no path is ever listed.
"""

from msgspec import Struct

from streamlineage.graph.confidence import confidence_of
from streamlineage.graph.flows import Flows
from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Hop, Node
from streamlineage.graph.qualities import UNTOUCHED, Qualities, joined, summed_up
from streamlineage.graph.results import Place, Query, Reached
from streamlineage.graph.spellings import Spellings
from streamlineage.graph.store import Store


class _Arrival(Struct, gc=False):
    reached: Reached
    qualities: Qualities

    def add(self, qualities: Qualities) -> None:
        self.qualities |= qualities
        reached = self.reached
        reached.transformation, reached.masked, reached.may_be_affected = summed_up(self.qualities)


def walk_columns(query: Query, column: str, store: Store, identity: Identity) -> list[Reached]:
    """Each column once, and each job once, nearest first. The loop is one function because it is the hot one."""
    spellings = Spellings(store, identity)
    spellings.assume(query.start, column)
    flows_of = Flows(query, store, identity, spellings).of
    starts: dict[Place, Qualities] = {(query.start, name): UNTOUCHED for name in spellings.match(query.start, column)}
    jobs: dict[Node, _Arrival] = {}
    columns: dict[Place, _Arrival] = {}
    left_before: set[Place] = set()
    results: list[Reached] = []
    level, depth, deepest, stale_before = starts, 0, query.depth, query.stale_before

    def arrive(hop: Hop, depth: int, origin: Place, name: str | None, how: Qualities, to: list[Reached]) -> _Arrival:
        edge, before_drop = hop.edge, hop.before_drop
        confidence, (kind, masked, gap) = confidence_of(edge, before_drop, stale_before), summed_up(how)
        to.append(Reached(hop.node, depth, edge, confidence, before_drop, [origin], name, kind, masked, gap))
        return _Arrival(to[-1], how)

    while level and depth + 1 <= deepest:
        following: dict[Place, Qualities] = {}
        beyond: list[Reached] = []
        reached_again: set[Place] = set()
        goes_on = depth + 2 <= deepest
        for origin, so_far in level.items():
            is_new = not left_before or origin not in left_before
            for flow in flows_of(*origin):
                qualities = flow.qualities if so_far == UNTOUCHED else joined(so_far, flow.qualities)
                if (known := jobs.get(flow.to_job.node)) is None:
                    jobs[flow.to_job.node] = arrive(flow.to_job, depth + 1, origin, None, qualities, results)
                else:
                    if is_new and known.reached.parents[-1] is not origin:
                        known.reached.parents.append(origin)
                    if qualities & ~known.qualities:
                        known.add(qualities)
                if (hop := flow.from_job) is None or not goes_on:
                    continue
                if (known := columns.get(place := (hop.node, flow.column))) is not None:
                    if is_new and known.reached.parents[-1] is not origin:
                        known.reached.parents.append(origin)
                    if unseen := qualities & ~known.qualities:
                        known.add(unseen)
                        if place not in following:
                            reached_again.add(place)
                        following[place] = following.get(place, 0) | unseen
                elif place not in starts:
                    columns[place] = arrive(hop, depth + 2, origin, flow.column, qualities, beyond)
                    following[place] = qualities
        results += beyond
        left_before = reached_again
        level, depth = following, depth + 2
    return results
