"""The cycles that a branch would close, through jobs of any engine. A table that feeds itself is none."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from streamlineage.decisions.check.placing import PlacedBranch
from streamlineage.elements.parts import Node

_Successors = Callable[[Node], Iterable[Node]]


def new_cycles(branch: PlacedBranch) -> list[list[Node]]:
    """Each is a list of tables, from one that the branch writes to the one that it newly reads for that."""
    graph, proposed = branch.graph, dict[Node, set[Node]]()
    for table, builders in branch.builders.items():
        for source in {branch.node(name) for _, write in builders for name in write.inputs} - {table}:
            proposed.setdefault(source, set()).add(table)
    remade = {table for table, builders in branch.builders.items() if any(write.replaces for _, write in builders)}

    @cache
    def steps(table: Node) -> list[tuple[Node, Node]]:
        reads = graph.edges_from(table)
        return [(r.node, w.node) for r in reads for w in graph.edges_from(r.node) if r.edge.feeds(w.edge)]

    def before(table: Node) -> set[Node]:
        return {output for _, output in steps(table)}

    @cache
    def after(table: Node) -> list[Node]:
        kept = {output for job, output in steps(table) if job not in branch.replaced and output not in remade}
        return sorted((kept | proposed.get(table, set())) - {table, *branch.gone})

    new = sorted((source, table) for source, tables in proposed.items() for table in tables - before(source))
    suspects = _on_or_after_cycles({table for _, table in new}, after)
    cycles: list[list[Node]] = []
    covered: set[tuple[Node, Node]] = set()
    for source, table in new:
        if {source, table} <= suspects and (source, table) not in covered and (way := _way(table, source, after)):
            covered.update(pairwise(way))
            if not (_way(source, table, before) and _way(table, source, before)):
                cycles.append(way)
    return cycles


def _on_or_after_cycles(starts: set[Node], successors: _Successors) -> set[Node]:
    """Of all that the starts lead to. It is nearly always empty, which spares a search for each new read."""
    sorter, seen, pending = TopologicalSorter[Node](), set(starts), list(starts)
    while pending:
        sorter.add(table := pending.pop())
        for following in successors(table):
            sorter.add(following, table)
            if following not in seen:
                seen.add(following)
                pending.append(following)
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        seen.difference_update(ready)
        sorter.done(*ready)
    return seen


def _way(start: Node, goal: Node, successors: _Successors) -> list[Node]:
    """A shortest one, with both its ends. Empty if there is none."""
    parents, queue = {start: start}, [start]
    for table in queue:
        if table == goal:
            way = [goal]
            while way[-1] != start:
                way.append(parents[way[-1]])
            return way[::-1]
        for following in successors(table):
            if following not in parents:
                parents[following] = table
                queue.append(following)
    return []
