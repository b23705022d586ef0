"""What a rebuild would change, from the records of the live graph and of the one that it would make."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice, product

from streamlineage.access.config import Role
from streamlineage.access.grants import Level, grants_of
from streamlineage.access.review import Asset, idle_patterns
from streamlineage.processor.rebuilding.carrying_over import CarryOver
from streamlineage.processor.rebuilding.renaming import Renaming
from streamlineage.reading.naming.names import NameSettings
from streamlineage.reading.naming.spelling import fitting
from streamlineage.records.decoded import RecordsOf, Row, name_of

_MOST_PATHS_PER_NODE = 10_000


class Outline:
    """A graph's nodes and edges, and nothing else."""

    def __init__(self, records: RecordsOf) -> None:
        self.targets: defaultdict[Asset, set[Asset]] = defaultdict(set)
        self.sources: defaultdict[Asset, set[Asset]] = defaultdict(set)
        for edge in records("edges"):
            source, target = ((edge[end]["type"], *name_of(edge[end])) for end in ("source", "target"))
            self.targets[source].add(target)
            self.sources[target].add(source)
        self.nodes: set[Asset] = {(kind, *name_of(each)) for kind in ("dataset", "job") for each in records(f"{kind}s")}
        self.nodes.update(self.targets, self.sources)

    def edges(self) -> set[tuple[Asset, Asset]]:
        return {(source, target) for source, targets in self.targets.items() for target in targets}


class RebuildPlan:
    """Compares the two graphs. Each public method yields rows, whose `change` says what they are."""

    def __init__(self, before: RecordsOf, after: RecordsOf, carry_over: CarryOver | None) -> None:
        """Without `carry_over` the old rules are unknown, and a name is compared only with itself."""
        self._old, self._new, self._carry_over = Outline(before), Outline(after), carry_over
        self._successors = {
            node: (_renamed(carry_over.renaming, node) if carry_over else {node}) & self._new.nodes
            for node in sorted(self._old.nodes)
        }
        self._predecessors: defaultdict[Asset, list[Asset]] = defaultdict(list)
        for old, successors in self._successors.items():
            for new in successors:
                self._predecessors[new].append(old)

    def names(self) -> Iterator[Row]:
        for new, olds in sorted(self._predecessors.items()):
            if len(olds) > 1:
                yield _name_row("joined", olds, [new])
            elif olds != [new] and len(self._successors[olds[0]]) == 1:
                yield _name_row("renamed", olds, [new])
        for old, news in self._successors.items():
            if len(news) != 1:
                yield _name_row("parted" if news else "left_out", [old], sorted(news))
        for new in sorted(self._new.nodes - self._predecessors.keys()):
            yield _name_row("brought_in", [], [new])

    def edges(self) -> Iterator[Row]:
        old, new = self._old.edges(), self._new.edges()
        for change, edges in ("edge_added", new - old), ("edge_removed", old - new):
            yield from ({"change": change, "source": _node(a), "target": _node(b)} for a, b in sorted(edges))

    def cut_paths(self) -> Iterator[Row]:
        """Yields each pair of nodes that remain, and that a path joins now and would not afterwards."""
        downstream = lru_cache(16)(lambda node: _walk([node], self._new.targets, lambda _: True))
        told = set()
        for node in filter(self._is_disturbed, self._successors):
            ends = (self._nearest_kept(node, links) for links in (self._old.sources, self._old.targets))
            for start, end in islice(product(*ends), _MOST_PATHS_PER_NODE):
                starts, goals = self._successors[start], self._successors[end]
                if (start, end) not in told and all(goals.isdisjoint({each, *downstream(each)}) for each in starts):
                    told.add((start, end))
                    yield {"change": "path_cut", "source": _node(start), "through": _node(node), "target": _node(end)}

    def patterns(self, patterns: Mapping[str, Iterable[str]]) -> Iterator[Row]:
        """Yields the patterns that match a name now and would match none. `patterns` has those of each setting."""
        for setting, listed in patterns.items():
            for pattern in listed:
                fits = fitting((pattern,))
                was, will_be = (any(fits(node[1:]) for node in graph.nodes) for graph in (self._old, self._new))
                if was and not will_be:
                    yield {"change": "pattern_unmatched", "setting": setting, "pattern": pattern}

    def roles(self, roles: Mapping[str, Role], old_rules: NameSettings, new_rules: NameSettings) -> Iterator[Row]:
        """Yields each role's patterns that would stop matching, and the nodes of which it would see more."""
        for name, role in roles.items():
            was_idle = idle_patterns(role, old_rules, self._old.nodes)
            for field, pattern in idle_patterns(role, new_rules, self._new.nodes):
                if (field, pattern) not in was_idle:
                    yield {"change": "pattern_unmatched", "setting": f"roles.{name}.{field}", "pattern": pattern}
            old, new = grants_of(role, old_rules), grants_of(role, new_rules)
            for node in sorted(self._new.nodes) if old and new and not new.is_unrestricted else ():
                assert old is not None
                assert new is not None
                # A joined name shows what each of its parts held.
                before = min((old.level(*each) for each in self._predecessors.get(node, ())), default=Level.NOTHING)
                if (after := new.level(*node)) > before:
                    levels = {"before": before.name.lower(), "after": after.name.lower()}
                    yield {"change": "newly_visible", "role": name, "node": _node(node), **levels}

    def not_undone(self) -> Iterator[Row]:
        """Yields what stays as the old rules left it, because its events have expired."""
        if self._carry_over and self._carry_over.carried:
            for rule in self._carry_over.renaming.withdrawn_rules:
                yield {"change": "rule_not_undone", "rule": rule}
            for kind, name in sorted(self._carry_over.still_joined):
                yield {"change": "still_joined", "node": _node((kind, *name))}

    def _is_disturbed(self, node: Asset) -> bool:
        """Whether a path into it may no longer lead out of it."""
        if len(self._successors[node]) != 1:
            return True
        [new] = self._successors[node]
        return any(
            after.get(new, set()).isdisjoint(self._successors[other])
            for before, after in ((self._old.sources, self._new.sources), (self._old.targets, self._new.targets))
            for other in before.get(node, ())
            if self._successors[other]
        )

    def _nearest_kept(self, node: Asset, links: Mapping[Asset, set[Asset]]) -> list[Asset]:
        reached = _walk([node], links, lambda other: not self._successors[other])
        return sorted(other for other in reached if self._successors[other])


def _renamed(renaming: Renaming, node: Asset) -> set[Asset]:
    kind, old = node[0], node[1:]
    known, guess = (renaming.jobs, renaming.job) if kind == "job" else (renaming.datasets, renaming.dataset)
    return {(kind, name[0], name[1]) for name in (*known.get(old, ()), guess(old)) if name}


def _walk(starts: Collection[Asset], links: Mapping[Asset, set[Asset]], goes_on: Callable[[Asset], bool]) -> set[Asset]:
    reached: set[Asset] = set()
    pending = deque(starts)
    while pending:
        found = links.get(pending.popleft(), set()) - reached
        reached |= found
        pending += filter(goes_on, found)
    return reached


def _node(node: Asset) -> Row:
    return dict(zip(("type", "namespace", "name"), node, strict=True))


def _name_row(change: str, before: list[Asset], after: list[Asset]) -> Row:
    return {"change": change, "before": list(map(_node, before)), "after": list(map(_node, after))}
