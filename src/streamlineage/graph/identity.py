"""Which dataset a name stands for, at a given time.

Symlinks join names into a *group*, for all time. A group's history is cut by its *ends*: each rename away from one of
its names, and its newest DROP. An edge belongs to the stretch of history in which its evidence falls, so to the first
end at or after that time. A rename hands the edge on to the new name, as of the rename. A DROP that more history
follows leaves it with an earlier incarnation.

A managed table that is dropped and made again gets a new path. The old path is then *left*: it is a dropped dataset of
its own, which has its own edges and those that the table's name had until the drop.

An update only notes what one record says. Groups are worked out when a query meets them, and most names are in none.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from streamlineage.graph.parts import Hop, Link, Node
from streamlineage.graph.store import Store, micros
from streamlineage.graph.vertices import KEPT_SORTED, Exits, Vertex, as_hops, in_order
from streamlineage.reading.naming.stores import kind_of
from streamlineage.records.times import LATEST, NEVER, format_time

_other_end = attrgetter("node")


class _Rename(NamedTuple):
    time: int
    old: Node
    new: Node


class _Facts(NamedTuple):
    """What one dataset record says of identity."""

    symlinks: frozenset[Node]
    renames: frozenset[_Rename]
    dropped: int
    written_after: int
    """The name is known to have been written later than this."""


class _Group(NamedTuple):
    names: list[Node]
    """The first stands for all."""
    ends: list[tuple[int, Node | None]]
    """In order, each with the new name, or None for the DROP."""
    former: list[Node]
    """The names that were renamed to one of these."""
    taken_over: int
    """The time of the newest of those renames."""
    alive: bool
    """Whether it was written after its last end."""
    left: Mapping[Node, int] = MappingProxyType({})
    """The paths that a table has left, each with the time of its drop, oldest first."""
    paths: Collection[Node] = ()
    """Where there are such, all of the table's paths."""


class Identity:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._facts: dict[Node, _Facts] = {}
        self._mentions: dict[Node, set[Node]] = {}
        """For each name that is joined, renamed or dropped, the records that say so."""
        self._groups: dict[Node, _Group] = {}
        self._destinations: dict[tuple[Node, int], Node] = {}

    def __contains__(self, name: Node) -> bool:
        return name in self._mentions

    def __iter__(self) -> Iterator[Node]:
        return iter(self._mentions)

    def set_record(self, name: Node, record: dict[str, Any] | None) -> None:
        before, facts = self._facts.pop(name, None), self._read(name, record) if record else None
        for other in _mentioned(name, before) if before else ():
            self._mentions[other].remove(name)
            if not self._mentions[other]:
                del self._mentions[other]
                self._store.set_joined(other, False)
        if facts:
            self._facts[name] = facts
            for other in _mentioned(name, facts):
                self._mentions.setdefault(other, set()).add(name)
                self._store.set_joined(other, True)
        if before != facts:
            for told in filter(None, (before, facts)):
                for other in _mentioned(name, told):
                    self.forget(other)

    def forget(self, name: Node) -> None:
        """Discards what was worked out about a name. An edge calls for it too: it may bring a dropped name back."""
        if name in self._groups:
            for member in self._groups[name].names:
                del self._groups[member]
            self._destinations = {}

    def resolve(self, name: Node, time: int = LATEST) -> Node:
        """The dataset that had this name at that time. By default, the one that has it or had it last."""
        if name not in self._mentions:
            return name
        passed = []
        while True:
            group = self._group(name)
            at = bisect_left(group.ends, time, key=lambda end: end[0])
            if group.left and (path := _left_path(group, name, time, at)):
                name = path
                break
            name = group.names[0]
            if at == len(group.ends):
                if group.alive:
                    break
                at -= 1
            if (name, at) in self._destinations:
                name = self._destinations[name, at]
                break
            passed.append((name, at))
            ended, new = group.ends[at]
            if new is None:
                if group.alive or at < len(group.ends) - 1:
                    name = Node("dataset", name.namespace, name.name, format_time(ended))
                break
            # Strictly later, so that the two renames of a swap do not undo each other.
            name, time = new, ended + 1
        self._destinations.update(dict.fromkeys(passed, name))
        return name

    def is_dropped(self, node: Node) -> bool:
        if node not in self._mentions:
            return node.until != ""
        group = self._group(node)
        return not group.alive or node in group.left

    def has_ended(self, name: Node) -> bool:
        """Whether it, or a symlink of it, was ever dropped or renamed away."""
        return name in self._mentions and bool((group := self._group(name)).ends or group.left)

    def names(self, node: Node) -> list[Node]:
        """Its own name, its symlinks, and the former names that nothing has taken since."""
        if node not in self._mentions:
            return [node]
        return [node, *sorted(name for name in self.history(node) if name != node and self.resolve(name) == node)]

    def history(self, node: Node) -> Iterable[Node]:
        """Every name under which an edge of this dataset might be."""
        name = _plain(node)
        if name not in self._mentions:
            return (name,)
        found: set[Node] = set()
        pending = [name]
        while pending:
            if (name := pending.pop()) not in found:
                group = self._group(name)
                found.update(group.names)
                pending += group.former
        return found

    def datasets_of(self, link: Link) -> list[Hop]:
        """Where an edge leads from its job.

        That is one dataset, unless a read or a declaration dates from an earlier incarnation, or from before another
        dataset was swapped in. It then leads to the later one too, marked, since the job will find that one under the
        name when it next runs.
        """
        if link.dataset not in self._mentions:
            return [Hop(link.dataset, link)]
        # A rename's own write comes after whatever left that name at the same moment.
        hops = [Hop(self.resolve(link.dataset, link.newest_time + (link.operation == "RENAME")), link)]
        if link.kind == "read" or link.declared:
            node = hops[0].node
            while (later := self._successor(node)) and all(hop.node != later for hop in hops):
                node = later
                hops.append(Hop(node, link, superseded=True))
            if self._group(link.dataset).taken_over >= link.newest_time:
                node = self.resolve(link.dataset)
                if all(hop.node != node for hop in hops):
                    hops.append(Hop(node, link, superseded=True))
        return hops

    def hops(self, node: Node, downstream: bool) -> list[Hop]:
        """Sorted, so that no answer depends on the order in which records came."""
        return as_hops(self.exits(self._store.at(node), downstream))

    def exits(self, vertex: Vertex, downstream: bool) -> Exits:
        """The same edges as `hops`, with no copy where the store has them right."""
        links = vertex.out_of if downstream else vertex.into
        if vertex.is_job:
            for other in links:
                if other.is_joined and not self._is_plain(other.name):
                    return sorted(chain.from_iterable(map(self.datasets_of, links.values())), key=best_first)
        elif vertex.is_joined and not self.has_one_name(node := vertex.name):
            sides = (each.out_of if downstream else each.into for each in map(self._store.at, self.history(node)))
            return self.hops_among(node, (link for side in sides for link in side.values()))
        return links if len(links) <= KEPT_SORTED else in_order(links)

    def hops_among(self, dataset: Node, links: Iterable[Link]) -> list[Hop]:
        """From a dataset to jobs, over those of the links under its `history` that belong to it."""
        if not (dataset.until or dataset in self._mentions):
            return sorted([Hop(link.job, link) for link in links], key=_other_end)
        ends = (hop for link in links for hop in self.datasets_of(link) if hop.node == dataset)
        return sorted((Hop(hop.edge.job, hop.edge, hop.superseded) for hop in ends), key=best_first)

    def cited_reads(self, dataset: Node) -> list[Hop]:
        """To each job whose column lineage has the dataset as an input, once for each name that it uses."""
        store, links = self._store, dict[tuple[Node, Node], Link]()
        for name in self.history(dataset):
            for job, output in sorted((each.job, each.output) for each in store.at(name).cited_by):
                if write := store.at(job).out_of.get(store.at(output)):
                    links.setdefault((job, name), store.read_behind(name, write))
        return self.hops_among(dataset, links.values())

    def has_one_name(self, dataset: Node) -> bool:
        """Whether its edges, lineage and schema are all under its own name, and nothing there is another's."""
        if dataset not in self._mentions:
            return not dataset.until
        group, store = self._groups.get(dataset) or self._group(dataset), self._store
        if group.ends or group.left or group.former or group.names[0] != dataset:
            return False
        return not any(map(store.__contains__, group.names[1:]))

    def _successor(self, node: Node) -> Node | None:
        """The dataset that had its name after it was dropped."""
        if node.until:
            return self.resolve(_plain(node), micros(node.until) + 1)
        if node in self._mentions and node in (group := self._group(node)).left:
            table = min(self._facts[node].symlinks.difference(group.paths), default=None)
            return table and self.resolve(table, group.left[node] + 1)
        return None

    def _is_plain(self, name: Node) -> bool:
        """Whether a name that is in a group stands for itself at all times."""
        group = self._groups.get(name) or self._group(name)
        return not (group.ends or group.left) and group.names[0] == name

    def _read(self, name: Node, record: dict[str, Any]) -> _Facts | None:
        def named(alias: dict[str, Any]) -> Node:
            return self._store.node("dataset", alias["namespace"], alias["name"])

        aliases, away = record["aliases"], record["renamed_to"]
        if not (aliases or away or record["dropped_at"]):
            return None
        renames = {_Rename(micros(alias["renamed_at"]), named(alias), name) for alias in aliases if alias["renamed_at"]}
        if away:
            renames.add(_Rename(micros(away["renamed_at"]), name, named(away)))
        return _Facts(
            frozenset(named(alias) for alias in aliases if not alias["renamed_at"]),
            frozenset(renames),
            micros(record["dropped_at"]) if record["dropped_at"] else NEVER,
            micros(record["incarnation"]) if record["incarnation"] else NEVER,
        )

    def _group(self, name: Node) -> _Group:
        if name not in self._groups:
            group = self._work_out(self._joined(name))
            self._groups.update(dict.fromkeys(group.names, group))
        return self._groups[name]

    def _joined(self, first: Node) -> set[Node]:
        names, pending = set(), [first]
        while pending:
            if (name := pending.pop()) not in names:
                names.add(name)
                for teller in self._mentions[name]:
                    symlinks = self._facts[teller].symlinks
                    if teller == name:
                        pending += symlinks
                    elif name in symlinks:
                        pending.append(teller)
        return names

    def _work_out(self, names: set[Node]) -> _Group:
        own = {name: self._facts[name] for name in names if name in self._facts}
        tellers = {teller for name in names for teller in self._mentions[name]}
        renames = sorted({rename for teller in tellers for rename in self._facts[teller].renames})
        carriers = {name for name, facts in own.items() if facts.symlinks}
        if not renames and all(facts.dropped == NEVER for facts in own.values()):
            return _Group([*sorted(carriers), *sorted(names - carriers)], [], [], NEVER, alive=True)
        renamed = {name for rename in renames for name in (rename.old, rename.new)}
        paths = {name for name in carriers - renamed if kind_of(name.namespace).holds in ("objects", "files")}
        left = self._left(paths) if len(paths) > 1 else {}
        own = {name: facts for name, facts in own.items() if name not in left}
        arrivals = [rename for rename in renames if rename.new in names and rename.old not in names]
        departures = [rename for rename in renames if rename.old in names and rename.new not in names]
        # Of two ends at one time only one counts, and as in the dataset's record a rename outranks a DROP.
        ends: dict[int, Node | None] = {max((facts.dropped for facts in own.values()), default=NEVER): None}
        ends.pop(NEVER, None)
        ends.update((rename.time, rename.new) for rename in departures)
        last = max(ends, default=NEVER)
        writes = (link.event_time for name in names for link in self._store.at(name).into.values())
        alive = (
            not ends
            or any(facts.written_after >= last for facts in own.values())
            or any(rename.time > last or (rename.time == last and ends[last]) for rename in arrivals)
            or any(time is not None and time > last for time in writes)
        )
        # The name that producers put first is the one that carries the symlinks, unless it has been given up.
        moves = [rename for rename in renames if rename.old in names and rename.new in names]
        given_up = {name: name == move.old for move in moves for name in (move.old, move.new)}
        ordered = sorted(names, key=lambda name: (name in left, given_up.get(name, False), name not in carriers, name))
        taken_over = max((rename.time for rename in arrivals), default=NEVER)
        former = [rename.old for rename in arrivals]
        return _Group(ordered, sorted(ends.items()), former, taken_over, alive, left, paths if left else ())

    def _left(self, paths: set[Node]) -> dict[Node, int]:
        """Those that were dropped, themselves or by the table's name, while the table went on at another path."""
        facts = self._facts

        def newest(links: Iterable[Link]) -> int:
            return max((link.event_time for link in links if link.event_time is not None), default=NEVER)

        written = {path: newest(self._store.at(path).into.values()) for path in paths}
        used = {path: max(written[path], newest(self._store.at(path).out_of.values())) for path in paths}
        # The path that goes on is most often the first of these.
        others = sorted(paths, key=lambda path: (facts[path].dropped != NEVER, -facts[path].dropped, -used[path]))

        def outlives(other: Node, path: Node, dropped: int) -> bool:
            if other == path or facts[other].symlinks.isdisjoint(facts[path].symlinks):
                return False
            if other in facts[path].symlinks or path in facts[other].symlinks:
                return False
            is_later = max(used[other], facts[other].dropped) > dropped
            if other.namespace != path.namespace:
                # It may be the same folder through a mount, and then both stay in use.
                return is_later and used[path] <= dropped
            return is_later or facts[path].dropped > facts[other].dropped == NEVER

        left = []
        for path in paths:
            own = facts[path]
            tables = (facts[table].dropped for table in own.symlinks if table in facts)
            dropped = own.dropped if own.dropped != NEVER else max(tables, default=NEVER)
            is_gone = dropped != NEVER and written[path] <= dropped and own.written_after < dropped
            if is_gone and any(outlives(other, path, dropped) for other in others):
                left.append((dropped, -used[path], path))
        return {path: dropped for dropped, _, path in sorted(left)}


def _left_path(group: _Group, name: Node, time: int, next_end: int) -> Node | None:
    """The path, since left, that a name stood for at that time."""
    if name in group.paths:
        return name if name in group.left else None
    path, dropped = next((each for each in group.left.items() if each[1] >= time), (None, LATEST))
    return None if next_end < len(group.ends) and group.ends[next_end][0] < dropped else path


def best_first(hop: Hop) -> tuple[Any, ...]:
    """Of several edges between two nodes, the best evidence comes first."""
    edge = hop.edge
    return hop.node, hop.superseded, edge.event_time is None, -edge.newest_time, edge.dataset


def _plain(node: Node) -> Node:
    return Node(node.type, node.namespace, node.name) if node.until else node


def _mentioned(name: Node, facts: _Facts) -> set[Node]:
    return {name, *facts.symlinks, *(end for rename in facts.renames for end in (rename.old, rename.new))}
