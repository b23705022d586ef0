"""Traversal from column to column.

Gaps are followed like any flow, and mark all that lies beyond them as "may be affected". A column is left again
whenever a path of a new quality reaches it, of which there are a handful. So "every path is masked" is exact, with
cycles too, and no path is ever listed.
"""

from collections.abc import Callable

from streamlineage.elements.parts import Neighbour, Node
from streamlineage.elements.qualities import UNTOUCHED, Qualities, is_guessed, joined
from streamlineage.graph.column_names import ColumnSpellings
from streamlineage.graph.confidence import Confidence, WeakStep, confidence_of, inferred_pair, weakest
from streamlineage.graph.flows import Flow, Flows
from streamlineage.graph.identity import Identity
from streamlineage.graph.results import ColumnRef, Reached, WalkOptions, add_parent, weaken


def walk_columns(query: WalkOptions, column: str, identity: Identity) -> list[Reached]:
    """Each column once, and each job once, nearest first."""
    columns = ColumnSpellings(identity)
    columns.assume(query.start, column)
    flows = Flows(query, identity, columns)
    return follow_flows(query, columns.match(query.start, column), flows.of, flows.prefetch)


def follow_flows(
    query: WalkOptions,
    names: list[str],
    flows_of: Callable[[Node, str | None], list[Flow]],
    prefetch: Callable[[list[Node]], None] | None = None,
) -> list[Reached]:
    """Walks from the start's columns of these names, a level of jobs and their columns at a time."""
    starts: dict[ColumnRef, Qualities] = {(query.start, name): UNTOUCHED for name in names}
    found: dict[ColumnRef, Reached] = {}
    jobs: dict[Node, Reached] = {}
    left_before: set[ColumnRef] = set()
    weak_steps: dict[ColumnRef, WeakStep] = {}
    results: list[Reached] = []
    level, depth, stale_before = starts, 0, query.stale_before
    while level and depth + 1 <= query.depth:
        following: dict[ColumnRef, Qualities] = {}
        beyond: list[Reached] = []
        reached_again: set[ColumnRef] = set()
        if prefetch:
            prefetch([dataset for dataset, _ in level])
        for origin, so_far in level.items():
            is_new, behind = origin not in left_before, weak_steps.get(origin)
            for entry, onward, name, qualities in flows_of(*origin):
                qualities = joined(so_far, qualities)
                if (job := jobs.get(entry.node)) is None:
                    trust = confidence_of(entry.edge, entry.superseded, stale_before)
                    job = Reached(entry.node, depth + 1, entry.edge, trust, entry.superseded, origin)
                    if behind or trust != "observed":
                        weaken(job, weakest(behind, trust, entry.edge, entry.superseded))
                    jobs[entry.node] = job
                    results.append(job)
                elif is_new:
                    add_parent(job, origin)
                job._qualities |= qualities
                if onward is None or depth + 2 > query.depth or (target := (onward.node, name)) in starts:
                    continue
                if (known := found.get(target)) is None:
                    node, edge, superseded = onward.node, onward.edge, onward.superseded
                    trust, dropped = confidence_of(edge, superseded, stale_before), query.is_dropped(node)
                    known = Reached(node, depth + 2, edge, trust, superseded, origin, dropped, name, qualities)
                    if weak := _weakest_through(behind, entry, onward, trust, stale_before):
                        weak_steps[target] = weak
                        weaken(known, weak)
                    found[target], following[target] = known, qualities
                    beyond.append(known)
                    continue
                if is_new:
                    add_parent(known, origin)
                if unseen := qualities & ~known._qualities:
                    known._qualities |= unseen
                    if target not in following:
                        reached_again.add(target)
                    following[target] = following.get(target, 0) | unseen
        results += beyond
        level, left_before, depth = following, reached_again, depth + 2
    _mark_guessed_columns(results)
    return results


def _mark_guessed_columns(results: list[Reached]) -> None:
    """Marks what only a match by name leads to. It comes last, since a longer path without a guess clears a column."""
    guesses: dict[ColumnRef, WeakStep] = {}
    for each in results:
        # The job that makes the guessed column does read its input.
        if is_guessed(each._qualities) and (each._first_parent in guesses or each.type == "dataset"):
            own = WeakStep("inferred", each.edge, reason=f"a column of {each.edge.job} was matched only by its name")
            guesses[each.node, each.column] = guess = guesses.get(each._first_parent, own)
            weaken(each, guess)


def _weakest_through(
    behind: WeakStep | None, entry: Neighbour, onward: Neighbour, onward_trust: Confidence, stale_before: int
) -> WeakStep | None:
    """The weakest step of a path that goes on through a job."""
    if guess := inferred_pair(entry.edge, onward.edge):
        return guess
    trust = confidence_of(entry.edge, entry.superseded, stale_before)
    if trust == onward_trust == "observed":
        return behind
    return weakest(weakest(behind, trust, entry.edge, entry.superseded), onward_trust, onward.edge, onward.superseded)
