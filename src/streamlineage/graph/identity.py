"""Which dataset a name stands for, at a given time.

Symlinks join names into a *group*, for all time. A group's history is cut by its *ends*: each rename away from one of
its names, and its newest DROP. An edge belongs to the stretch of history in which its evidence falls, so to the first
end at or after that time. A rename hands the edge on to the new name, as of the rename. A DROP that more history
follows leaves it with an earlier incarnation.

A managed table that is dropped and made again gets a new path. The old path is then *left*: it is a dropped dataset of
its own, which has its own edges and those that the table's name had until the drop.

Groups are worked out when a query meets them, from the records that its caller may see. Most names are in none.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from msgspec.structs import replace

from streamlineage.elements.parts import EdgeRecord, Neighbour, Node
from streamlineage.reading.naming.stores import kind_of
from streamlineage.readmodel.reader import Reader
from streamlineage.records.times import LATEST, NEVER, format_time, micros

_other_end = attrgetter("node")


class _Rename(NamedTuple):
    time: int
    old: Node
    new: Node


class _NameChanges(NamedTuple):
    """The symlinks, renames and DROP in one dataset record."""

    names: frozenset[Node]
    """All that it mentions, its own too."""
    symlinks: frozenset[Node]
    renames: frozenset[_Rename]
    dropped: int
    written_after: int
    """The name is known to have been written later than this."""


class _NameGroup(NamedTuple):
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
    """The datasets and edges of a Reader, with their names joined. Make a new one when the records change."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._stands_alone = reader.stands_alone
        self._aliases: dict[Node, _NameChanges] = {}
        self._mentioning: dict[Node, set[Node]] = {}
        self._groups: dict[Node, _NameGroup] = {}
        self._destinations: dict[tuple[Node, int], Node] = {}
        self._has_one_name: dict[Node, bool] = {}

    def knows(self, name: Node) -> bool:
        """Whether a record names it, if only as another dataset's alias."""
        return bool(self._mentions(name)) or self.reader.exists(name)

    def resolve(self, name: Node, time: int = LATEST) -> Node:
        """The dataset that had this name at that time. By default, the one that has it or had it last."""
        if self._stands_alone(name) or not self._mentions(name):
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
        if self._stands_alone(node) or not self._mentions(node):
            return node.until != ""
        group = self._group(node)
        return not group.alive or node in group.left

    def names(self, node: Node) -> list[Node]:
        """Its own name, its symlinks, and the former names that nothing has taken since."""
        if not self._mentions(node):
            return [node]
        return [node, *sorted(name for name in self.history(node) if name != node and self.resolve(name) == node)]

    def history(self, node: Node) -> Iterable[Node]:
        """Every name under which an edge of this dataset might be."""
        name = _plain(node)
        if not self._mentions(name):
            return (name,)
        found: set[Node] = set()
        pending = [name]
        while pending:
            if (name := pending.pop()) not in found:
                group = self._group(name)
                found.update(group.names)
                pending += group.former
        return found

    def datasets_of(self, edge: EdgeRecord) -> list[Neighbour]:
        """Returns the datasets that an edge leads to from its job.

        That is one dataset, unless a read or a declaration dates from an earlier incarnation, or from before another
        dataset was swapped in. It then leads to the later one too, marked, since the job will find that one under the
        name when it next runs.
        """
        if self._stands_alone(edge.dataset) or not self._mentions(edge.dataset):
            return [Neighbour(edge.dataset, edge)]
        # A rename's own write comes after whatever left that name at the same moment.
        neighbours = [Neighbour(self.resolve(edge.dataset, edge.newest_time + (edge.operation == "RENAME")), edge)]
        if edge.kind == "read" or edge.declared:
            node = neighbours[0].node
            while (later := self._successor(node)) and all(neighbour.node != later for neighbour in neighbours):
                node = later
                neighbours.append(Neighbour(node, edge, superseded=True))
            if self._group(edge.dataset).taken_over >= edge.newest_time:
                node = self.resolve(edge.dataset)
                if all(neighbour.node != node for neighbour in neighbours):
                    neighbours.append(Neighbour(node, edge, superseded=True))
        return neighbours

    def neighbours(self, node: Node, downstream: bool) -> list[Neighbour]:
        """A node's edges on one side, in order of their other ends. Do not change the list."""
        reader = self.reader
        if node.type == "job":
            stored = reader.edges(node, downstream)
            for each in stored:
                if not (self._stands_alone(each.node) or self._is_plain(each.node)):
                    return self.resolved(neighbour.edge for neighbour in stored)
            return stored
        if self.has_one_name(node):
            return reader.edges(node, downstream)
        return self.jobs_over(
            node, (neighbour.edge for name in self.history(node) for neighbour in reader.edges(name, downstream))
        )

    def resolved(self, edges: Iterable[EdgeRecord]) -> list[Neighbour]:
        """Returns the datasets that some of a job's edges lead to, in order."""
        return sorted(chain.from_iterable(map(self.datasets_of, edges)), key=best_first)

    def jobs_over(self, dataset: Node, edges: Iterable[EdgeRecord]) -> list[Neighbour]:
        """Returns the jobs at the other ends of those edges that belong to this dataset, in order."""
        if not (dataset.until or self._mentions(dataset)):
            return sorted([Neighbour(edge.job, edge) for edge in edges], key=_other_end)
        ends = (neighbour for edge in edges for neighbour in self.datasets_of(edge) if neighbour.node == dataset)
        return sorted(
            (Neighbour(neighbour.edge.job, neighbour.edge, neighbour.superseded) for neighbour in ends), key=best_first
        )

    def cited_reads(self, dataset: Node) -> list[Neighbour]:
        """The jobs whose column lineage has the dataset as an input, each once for every name that it uses."""
        edges: dict[tuple[Node, Node], EdgeRecord] = {}
        for name in self.history(dataset):
            for job, output in self.reader.citing(name):
                if (
                    (job, name) not in edges
                    and self.reader.edges(job, True)
                    and (write := self.reader.edge(job, output))
                ):
                    edges[job, name] = self.read_behind(name, write)
        return self.jobs_over(dataset, edges.values())

    def read_behind(self, name: Node, write: EdgeRecord) -> EdgeRecord:
        """The job's read of an input that column lineage names. Without one, the write's run stands as evidence."""
        return self.reader.edge(name, write.job) or replace(
            write, kind="read", dataset=name, fed_by=None, declared_feeds=(), operation=None, dataset_version=None
        )

    def has_one_name(self, dataset: Node) -> bool:
        """Whether its edges, lineage and schema are all under its own name, and nothing there is another's."""
        if self._stands_alone(dataset) or not self._mentions(dataset):
            return not dataset.until
        if dataset not in self._has_one_name:
            group = self._group(dataset)
            is_plain = self._is_plain(dataset) and not group.former
            self._has_one_name[dataset] = is_plain and not any(map(self.reader.exists, group.names[1:]))
        return self._has_one_name[dataset]

    def _mentions(self, name: Node) -> Collection[Node]:
        """The names whose records join, rename or drop this one."""
        if not self.reader.may_be_aliased(name):
            return ()
        if name not in self._mentioning:
            found = self._mentioning[name] = set()
            for owner in self.reader.alias_owners(name):
                if aliases := self._aliases.get(owner) or _name_changes_in(owner, self.reader.description(owner)):
                    self._aliases[owner] = aliases
                    if name in aliases.names:
                        found.add(owner)
        return self._mentioning[name]

    def _successor(self, node: Node) -> Node | None:
        """The dataset that had its name after it was dropped."""
        if node.until:
            return self.resolve(_plain(node), micros(node.until) + 1)
        if self._mentions(node) and node in (group := self._group(node)).left:
            table = min(self._aliases[node].symlinks.difference(group.paths), default=None)
            return table and self.resolve(table, group.left[node] + 1)
        return None

    def _is_plain(self, name: Node) -> bool:
        """Whether a name stands for itself at all times."""
        if not self._mentions(name):
            return True
        group = self._group(name)
        return not (group.ends or group.left) and group.names[0] == name

    def _group(self, name: Node) -> _NameGroup:
        if name not in self._groups:
            group = self._work_out(self._joined(name))
            self._groups.update(dict.fromkeys(group.names, group))
        return self._groups[name]

    def _joined(self, first: Node) -> set[Node]:
        names, pending = set(), [first]
        while pending:
            if (name := pending.pop()) not in names:
                names.add(name)
                for owner in self._mentions(name):
                    symlinks = self._aliases[owner].symlinks
                    if owner == name:
                        pending += symlinks
                    elif name in symlinks:
                        pending.append(owner)
        return names

    def _work_out(self, names: set[Node]) -> _NameGroup:
        own = {name: self._aliases[name] for name in names if name in self._aliases}
        owners = {owner for name in names for owner in self._mentions(name)}
        renames = sorted({rename for owner in owners for rename in self._aliases[owner].renames})
        carriers = {name for name, said in own.items() if said.symlinks}
        if not renames and all(said.dropped == NEVER for said in own.values()):
            return _NameGroup([*sorted(carriers), *sorted(names - carriers)], [], [], NEVER, alive=True)
        renamed = {name for rename in renames for name in (rename.old, rename.new)}
        paths = {name for name in carriers - renamed if kind_of(name.namespace).holds in ("objects", "files")}
        left = self._left(paths) if len(paths) > 1 else {}
        own = {name: said for name, said in own.items() if name not in left}
        arrivals = [rename for rename in renames if rename.new in names and rename.old not in names]
        departures = [rename for rename in renames if rename.old in names and rename.new not in names]
        # Of two ends at one time only one counts, and as in the dataset's record a rename outranks a DROP.
        ends: dict[int, Node | None] = {max((said.dropped for said in own.values()), default=NEVER): None}
        ends.pop(NEVER, None)
        ends.update((rename.time, rename.new) for rename in departures)
        last = max(ends, default=NEVER)
        writes = (neighbour.edge.event_time for name in names for neighbour in self.reader.edges(name, False))
        alive = (
            not ends
            or any(said.written_after >= last for said in own.values())
            or any(rename.time > last or (rename.time == last and ends[last]) for rename in arrivals)
            or any(time is not None and time > last for time in writes)
        )
        # The name that producers put first is the one that carries the symlinks, unless it has been given up.
        moves = [rename for rename in renames if rename.old in names and rename.new in names]
        given_up = {name: name == move.old for move in moves for name in (move.old, move.new)}
        ordered = sorted(names, key=lambda name: (name in left, given_up.get(name, False), name not in carriers, name))
        taken_over = max((rename.time for rename in arrivals), default=NEVER)
        former = [rename.old for rename in arrivals]
        return _NameGroup(ordered, sorted(ends.items()), former, taken_over, alive, left, paths if left else ())

    def _left(self, paths: set[Node]) -> dict[Node, int]:
        """The paths that were dropped, themselves or by the table's name, while the table went on at another path."""
        said = self._aliases

        def newest(path: Node, downstream: bool) -> int:
            times = (neighbour.edge.event_time for neighbour in self.reader.edges(path, downstream))
            return max((time for time in times if time is not None), default=NEVER)

        written = {path: newest(path, False) for path in paths}
        used = {path: max(written[path], newest(path, True)) for path in paths}
        # The path that goes on is most often the first of these.
        others = sorted(paths, key=lambda path: (said[path].dropped != NEVER, -said[path].dropped, -used[path]))

        def outlives(other: Node, path: Node, dropped: int) -> bool:
            if other == path or said[other].symlinks.isdisjoint(said[path].symlinks):
                return False
            if other in said[path].symlinks or path in said[other].symlinks:
                return False
            is_later = max(used[other], said[other].dropped) > dropped
            if other.namespace != path.namespace:
                # It may be the same folder through a mount, and then both stay in use.
                return is_later and used[path] <= dropped
            return is_later or said[path].dropped > said[other].dropped == NEVER

        left = []
        for path in paths:
            own = said[path]
            tables = (said[table].dropped for table in own.symlinks if table in said)
            dropped = own.dropped if own.dropped != NEVER else max(tables, default=NEVER)
            is_gone = dropped != NEVER and written[path] <= dropped and own.written_after < dropped
            if is_gone and any(outlives(other, path, dropped) for other in others):
                left.append((dropped, -used[path], path))
        return {path: dropped for dropped, _, path in sorted(left)}


def _left_path(group: _NameGroup, name: Node, time: int, next_end: int) -> Node | None:
    """Returns the path that a name stood for at that time, if the table has since left that path."""
    if name in group.paths:
        return name if name in group.left else None
    path, dropped = next((each for each in group.left.items() if each[1] >= time), (None, LATEST))
    return None if next_end < len(group.ends) and group.ends[next_end][0] < dropped else path


def best_first(neighbour: Neighbour) -> tuple[Any, ...]:
    """A sort key: by the other end, and of several edges between two nodes the best evidence first."""
    edge = neighbour.edge
    return neighbour.node, neighbour.superseded, edge.event_time is None, -edge.newest_time, edge.dataset


def _plain(node: Node) -> Node:
    return Node(node.type, node.namespace, node.name) if node.until else node


def _name_changes_in(name: Node, record: dict[str, Any] | None) -> _NameChanges | None:
    def named(alias: dict[str, Any]) -> Node:
        return Node("dataset", alias["namespace"], alias["name"])

    if not (record and (record["aliases"] or record["renamed_to"] or record["dropped_at"])):
        return None
    aliases, away = record["aliases"], record["renamed_to"]
    renames = {_Rename(micros(alias["renamed_at"]), named(alias), name) for alias in aliases if alias["renamed_at"]}
    if away:
        renames.add(_Rename(micros(away["renamed_at"]), name, named(away)))
    return _NameChanges(
        frozenset([name, *map(named, filter(None, [*aliases, away]))]),
        frozenset(named(alias) for alias in aliases if not alias["renamed_at"]),
        frozenset(renames),
        micros(record["dropped_at"]) if record["dropped_at"] else NEVER,
        micros(record["incarnation"]) if record["incarnation"] else NEVER,
    )
