"""Traversal from column to column.

Gaps are followed like any flow, and mark all that lies beyond them as "may be affected". A column is left again
whenever a path of a new quality reaches it, of which there are a handful. So "every path is masked" is exact, with
cycles too, and no path is ever listed.
"""

from collections.abc import Callable

from streamlineage.graph.confidence import confidence_of
from streamlineage.graph.flows import Flow, Flows
from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Node
from streamlineage.graph.qualities import UNTOUCHED, Qualities, joined
from streamlineage.graph.results import Place, Query, Reached, add_parent
from streamlineage.graph.spellings import Spellings
from streamlineage.graph.store import Store


def walk_columns(query: Query, column: str, store: Store, identity: Identity) -> list[Reached]:
    """Each column once, and each job once, nearest first."""
    spellings = Spellings(store, identity)
    spellings.assume(query.start, column)
    return follow_flows(query, spellings.match(query.start, column), Flows(query, store, identity, spellings).of)


def follow_flows(query: Query, names: list[str], flows_of: Callable[[Node, str | None], list[Flow]]) -> list[Reached]:
    """From the start's columns of these names. The loop is one function because it is the hot one."""
    starts: dict[Place, Qualities] = {(query.start, name): UNTOUCHED for name in names}
    jobs: dict[Node, Reached] = {}
    columns: dict[Place, Reached] = {}
    left_before: set[Place] = set()
    results: list[Reached] = []
    level, depth, deepest, stale_before = starts, 0, query.depth, query.stale_before
    while level and depth + 1 <= deepest:
        following: dict[Place, Qualities] = {}
        beyond: list[Reached] = []
        reached_again: set[Place] = set()
        goes_on = depth + 2 <= deepest
        for origin, so_far in level.items():
            is_new = not left_before or origin not in left_before
            for job, edge, superseded, hop, name, qualities in flows_of(*origin):
                if so_far != UNTOUCHED:
                    qualities = joined(so_far, qualities)
                if (known := jobs.get(job)) is None:
                    trust = confidence_of(edge, superseded, stale_before)
                    known = jobs[job] = Reached(job, depth + 1, edge, trust, superseded, (origin,), None, qualities)
                    results.append(known)
                else:
                    known._qualities |= qualities
                    if is_new:
                        add_parent(known, origin)
                if hop is None or not goes_on:
                    continue
                if (known := columns.get(place := (hop.node, name))) is not None:
                    if is_new:
                        add_parent(known, origin)
                    if unseen := qualities & ~known._qualities:
                        known._qualities |= unseen
                        if place not in following:
                            reached_again.add(place)
                        following[place] = following.get(place, 0) | unseen
                elif place not in starts:
                    trust = confidence_of(hop.edge, hop.superseded, stale_before)
                    known = Reached(hop.node, depth + 2, hop.edge, trust, hop.superseded, (origin,), name, qualities)
                    columns[place], following[place] = known, qualities
                    beyond.append(known)
        results += beyond
        level, left_before, depth = following, reached_again, depth + 2
    return results
