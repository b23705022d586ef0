"""Traversal from column to column.

Gaps are followed like any flow, and mark all that lies beyond them as "may be affected". A column is left again
whenever a path of a new quality reaches it, of which there are a handful. So "every path is masked" is exact, with
cycles too, and no path is ever listed.
"""

from collections import defaultdict
from collections.abc import Callable

from streamlineage.graph.confidence import WeakStep, confidence_of, inferred_pair, weakest
from streamlineage.graph.flows import Flow, Flows
from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Link
from streamlineage.graph.qualities import UNTOUCHED, Qualities, is_guessed, joined
from streamlineage.graph.results import Place, Query, Reached, add_parent, weaken
from streamlineage.graph.spellings import Spellings
from streamlineage.graph.store import Store
from streamlineage.graph.vertices import Leg, Vertex

_Column = tuple[Vertex, str | None]


def walk_columns(query: Query, column: str, store: Store, identity: Identity) -> list[Reached]:
    """Each column once, and each job once, nearest first."""
    spellings = Spellings(store, identity)
    spellings.assume(query.start, column)
    return follow_flows(query, spellings.match(query.start, column), Flows(query, store, identity, spellings).of)


def follow_flows(query: Query, names: list[str], flows_of: Callable[[Vertex, str | None], list[Flow]]) -> list[Reached]:
    """From the start's columns of these names. The loop is one function because it is the hot one."""
    starts: dict[_Column, Qualities] = {(query.vertex(query.start), name): UNTOUCHED for name in names}
    jobs: dict[Vertex, Reached] = {}
    columns: defaultdict[str | None, dict[Vertex, Reached]] = defaultdict(dict)
    left_before: set[_Column] = set()
    weak_steps: dict[_Column, WeakStep] = {}
    results: list[Reached] = []
    level, depth, deepest, stale_before = starts, 0, query.depth, query.stale_before
    while level and depth + 1 <= deepest:
        following: dict[_Column, Qualities] = {}
        beyond: list[Reached] = []
        reached_again: set[_Column] = set()
        goes_on = depth + 2 <= deepest
        for (dataset, column), so_far in level.items():
            origin, is_new = (dataset.name, column), not left_before or (dataset, column) not in left_before
            last_job = None
            behind = weak_steps.get((dataset, column)) if weak_steps else None
            for job, edge, superseded, leg, name, qualities in flows_of(dataset, column):
                if so_far != UNTOUCHED:
                    qualities = joined(so_far, qualities)
                if job is not last_job:
                    last_job = job
                    if job not in jobs:
                        trust = confidence_of(edge, superseded, stale_before)
                        jobs[job] = passed = Reached(job.name, depth + 1, edge, trust, superseded, origin)
                        results.append(passed)
                        if behind or trust != "observed":
                            weaken(passed, weakest(behind, trust, edge, superseded))
                    else:
                        passed = jobs[job]
                        if is_new:
                            add_parent(passed, origin)
                passed._qualities |= qualities
                if leg is None or not goes_on:
                    continue
                if (known := columns[name].get(leg.vertex)) is not None:
                    if is_new:
                        add_parent(known, origin)
                    if unseen := qualities & ~known._qualities:
                        known._qualities |= unseen
                        if (place := (leg.vertex, name)) not in following:
                            reached_again.add(place)
                        following[place] = following.get(place, 0) | unseen
                elif (place := (leg.vertex, name)) not in starts:
                    node, trust = leg.vertex.name, confidence_of(leg.edge, leg.superseded, stale_before)
                    dropped = leg.vertex.is_joined and query.is_dropped(node)
                    known = Reached(node, depth + 2, leg.edge, trust, leg.superseded, origin, dropped, name, qualities)
                    columns[name][leg.vertex], following[place] = known, qualities
                    beyond.append(known)
                    may_be_weak = behind or edge.declared or leg.edge.declared or trust != "observed"
                    if (may_be_weak or confidence_of(edge, superseded, stale_before) != "observed") and (
                        weak := _weakest_through(behind, edge, superseded, leg, stale_before)
                    ):
                        weak_steps[place] = weak
                        weaken(known, weak)
        results += beyond
        level, left_before, depth = following, reached_again, depth + 2
    _mark_guessed_columns(results)
    return results


def _mark_guessed_columns(results: list[Reached]) -> None:
    """At the end, since a longer path without a guess may have cleared a column. Results are nearest first."""
    guesses: dict[Place, WeakStep] = {}
    for each in results:
        # The job that makes the guessed column does read its input.
        if is_guessed(each._qualities) and (each._first_parent in guesses or each.type == "dataset"):
            own = WeakStep("inferred", each.edge, reason=f"a column of {each.edge.job} was matched only by its name")
            guesses[each.node, each.column] = guess = guesses.get(each._first_parent, own)
            weaken(each, guess)


def _weakest_through(
    behind: WeakStep | None, entry: Link, superseded: bool, leg: Leg, stale_before: int
) -> WeakStep | None:
    """Of a path that goes on through a job."""
    if guess := inferred_pair(entry, leg.edge):
        return guess
    behind = weakest(behind, confidence_of(entry, superseded, stale_before), entry, superseded)
    return weakest(behind, confidence_of(leg.edge, leg.superseded, stale_before), leg.edge, leg.superseded)
