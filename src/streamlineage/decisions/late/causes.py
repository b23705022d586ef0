"""Follows each delay up to its root cause, and down to what waits for it or was built from old data.

Events do not say that one run waited for another. So a delay upstream counts as the cause only if the times fit: it
began after the dataset's last update, and before the dataset's own delay showed.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamlineage.decisions.late.delays import Delay, Loads
from streamlineage.elements.parts import Neighbour, Node
from streamlineage.records.times import LATEST, NEVER

_MOST_LOOKED_THROUGH = 100


class Blame(NamedTuple):
    """Why a dataset is behind."""

    root: Delay
    depth: int = 0
    input: Node | None = None
    read: Neighbour | None = None
    """The edge between that input and the dataset's job, unless only a failed run shows it."""

    def passed_on(self, input: Node, read: Neighbour | None) -> "Blame":
        return Blame(self.root, self.depth + 1, input, read)


class _OldData(NamedTuple):
    """A stretch in which a dataset's readers got old data."""

    dataset: Node
    since: int
    end: int
    blame: Blame


class Causes:
    def __init__(self, loads: Loads, suspects: Iterable[Node]) -> None:
        self._loads, self._graph = loads, loads.graph
        self._steps: dict[Node, list[tuple[Neighbour, Node]]] = {}
        self._upstream: dict[Delay, Blame] = {}
        self.delays: dict[Delay, Blame] = {}
        """Each that failed or was overdue, with those that caused one or wait for one."""
        self.stale: dict[Node, Blame] = {}
        """The datasets whose last build read old data."""
        self._spread(delay for dataset in suspects for delay in loads.of(dataset).delays if delay.status != "waiting")
        self._find_stale()

    def _spread(self, delays: Iterable[Delay]) -> None:
        pending: deque[Delay] = deque()

        def note(delay: Delay, blame: Blame) -> None:
            for each, its in (blame.root, Blame(blame.root)), (delay, blame):
                if each not in self.delays:
                    self.delays[each] = its
                    pending.append(each)

        for delay in delays:
            note(delay, self._blame(delay))
        while pending:
            delay = pending.popleft()
            for read, output in self._outputs(delay.dataset):
                for other in self._loads.of(output).delays:
                    if other not in self.delays and _explains(delay, other):
                        is_own = other.status != "waiting"
                        note(other, self._blame(other) if is_own else self.delays[delay].passed_on(delay.dataset, read))

    def _blame(self, start: Delay) -> Blame:
        """Depth first, and without recursion, since a chain may be thousands long. A cycle is cut where it closes."""
        known = self._upstream
        parents: dict[Delay, list[tuple[Delay, Neighbour | None]]] = {}
        stack = [start]
        while stack:
            delay = stack[-1]
            if delay in known:
                stack.pop()
            elif delay not in parents:
                parents[delay] = list(self._explanations(delay))
                stack += [parent for parent, _ in parents[delay] if parent not in parents]
            else:
                found = (known[each].passed_on(each.dataset, read) for each, read in parents[delay] if each in known)
                known[delay] = min(found, key=_likeliest, default=Blame(delay))
        return known[start]

    def _explanations(self, delay: Delay) -> Iterator[tuple[Delay, Neighbour | None]]:
        """The delays of its inputs that fit. It looks through views, and through what has no rhythm and stood still."""
        tried = (self._graph.resolve("dataset", *name) for run in delay.attempts[-1:] for name in run.inputs)
        pending = deque([*self._inputs(delay.dataset), *((each, None) for each in tried)])
        seen, passed = {delay.dataset}, 0
        while pending:
            dataset, read = pending.popleft()
            if dataset in seen:
                continue
            seen.add(dataset)
            updates = self._loads.of(dataset)
            yield from ((each, read) for each in updates.delays if _explains(each, delay))
            stood_still = delay.last and all(write.time <= delay.last.time for write in updates.writes[-1:])
            is_mute = delay.status != "failed" and stood_still and not (updates.deadlines or updates.delays)
            if (updates.is_view or is_mute) and (passed := passed + 1) <= _MOST_LOOKED_THROUGH:
                pending += self._inputs(dataset)

    def _find_stale(self) -> None:
        seen: defaultdict[Node, list[_OldData]] = defaultdict(list)
        by_root: defaultdict[Delay, deque[_OldData]] = defaultdict(deque)
        for delay, blame in self.delays.items():
            by_root[blame.root].append(_OldData(delay.dataset, delay.since, delay.end, blame))
        # What has several causes goes under one that lasts, and of those under the oldest.
        for root in sorted(by_root, key=lambda root: (-root.end, root.since, root.dataset)):
            pending = by_root[root]
            while pending:
                old = pending.popleft()
                if any(each.since <= old.since and old.end <= each.end for each in seen[old.dataset]):
                    continue
                seen[old.dataset].append(old)
                for built in self._built_from(old):
                    pending.append(built)
                    if built.end == LATEST:
                        self.stale.setdefault(built.dataset, built.blame)

    def _built_from(self, old: _OldData) -> Iterator[_OldData]:
        """Rows that one job wrote stay stale until that job writes again, whatever others add."""
        for read, output in self._outputs(old.dataset):
            updates, blame = self._loads.of(output), old.blame.passed_on(old.dataset, read)
            own = [write for write in updates.writes if write.time >= old.since and write.job == read.node]
            times = [write.time if write.is_stream else write.began for write in own]
            if updates.is_view:
                yield _OldData(output, old.since, old.end, blame)
            elif stale := [at for at, time in enumerate(times) if old.since <= time < old.end]:
                first, following = own[stale[0]], own[stale[-1] + 1 :]
                since = max(old.since, first.began) if first.is_stream else first.time
                yield _OldData(output, since, following[0].time if following else LATEST, blame)

    def _inputs(self, dataset: Node) -> Iterator[tuple[Node, Neighbour | None]]:
        for write in self._graph.edges_into(dataset):
            for read in self._graph.edges_into(write.node):
                if read.edge.feeds(write.edge) and not read.node.until:
                    yield read.node, read

    def _outputs(self, dataset: Node) -> list[tuple[Neighbour, Node]]:
        """Each dataset that is made from this one, after the read by which it is."""
        if (steps := self._steps.get(dataset)) is None:
            steps = self._steps[dataset] = [
                (read, write.node)
                for read in self._graph.edges_from(dataset)
                for write in self._graph.edges_from(read.node)
                if write.node != dataset and read.edge.feeds(write.edge)
            ]
        return steps


def _explains(upstream: Delay, delay: Delay) -> bool:
    if delay.status == "failed" and upstream.status == "waiting":
        return False  # A run's own error says more than an input that is a little late.
    updated = delay.last.began if delay.last and not delay.last.is_stream else NEVER
    return updated < upstream.evident and upstream.since <= delay.evident and delay.since <= upstream.end


def _likeliest(blame: Blame) -> tuple[object, ...]:
    """A sort key: real trouble first, then the oldest, then the shortest way to it."""
    root = blame.root
    return root.status == "waiting", root.since, root.dataset, blame.depth, blame.input
