"""The graph's public face."""

import gc
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Self

import orjson

from streamlineage.durations import parse_duration
from streamlineage.errors import StreamlineageError
from streamlineage.graph import lookup
from streamlineage.graph.columns import walk_columns
from streamlineage.graph.confidence import Confidence, confidence_of, reason_for
from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Hop, Link, Node, NodeType, Source
from streamlineage.graph.results import Query, Reached, without
from streamlineage.graph.spellings import Spellings
from streamlineage.graph.store import Store
from streamlineage.graph.tidying import Tidying
from streamlineage.graph.traversal import shortest_path, walk
from streamlineage.reading.naming.names import NameSettings
from streamlineage.records.keys import META
from streamlineage.records.times import MICROSECOND, now_micros

if TYPE_CHECKING:
    from streamlineage.settings import Settings

TOPICS = ("edges", "columns", "datasets", "jobs")
"""The topics that a graph is made of, by their names after the prefix."""
STALE_AFTER = timedelta(days=30)

Length = timedelta | str


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large answer's allocations would set off full collections, each of which walks the whole graph."""
    # Only whoever finds it on turns it off, or two threads with a graph each could leave it off for good.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Graph:
    """Datasets, jobs and columns in memory, with each dataset's names joined. Use it on one thread at a time.

    Wherever a method takes a node, it also takes a name, as `find` does. Answers depend on the current records
    alone, never on the order in which they came. An edge is stale when its evidence is older than `stale_after`
    by `clock`, which gives microseconds since 1970. `settings` gives the name rules, if they are not the defaults.
    """

    def __init__(
        self,
        *,
        stale_after: Length = STALE_AFTER,
        clock: Callable[[], int] = now_micros,
        settings: "Settings | None" = None,
    ) -> None:
        self._tidying = Tidying(settings.names if settings else NameSettings())
        self._stale_after = _micros(stale_after)
        self._clock = clock
        self._store = Store()
        self._identity = Identity(self._store)

    @classmethod
    def from_files(
        cls, paths: Iterable[str | PathLike[str]] | str | PathLike[str], settings: "Settings | None" = None, **more: Any
    ) -> Self:
        """The graph that files of events give, with no broker. `more` goes to `Graph`.

        Events that would be dead letters are left out, with a warning in the log.
        """
        from streamlineage.processor.files import replayed_records

        graph = cls(settings=settings, **more)
        files = [fspath(paths)] if isinstance(paths, str | PathLike) else [fspath(path) for path in paths]
        for topic, key, record in replayed_records(files, TOPICS, settings):
            graph.apply(topic, key, record)
        return graph

    def apply(self, topic: str, key: bytes, record: dict[str, Any] | None) -> None:
        """Takes one decoded record, or None for a tombstone. `topic` is the name after the prefix.

        Records of different keys may come in any order. Topics that are no part of the graph are ignored.
        """
        if topic == META:
            self._tidying = self._tidying.with_meta(key, record)
        if topic not in TOPICS:
            return
        store, parts = self._store, orjson.loads(key)
        if topic == "edges":
            target = store.node(*parts[3:])
            store.set_edge(source := store.node(*parts[:3]), target, record)
            self._identity.forget(source if target.type == "job" else target)
        elif topic == "columns":
            store.set_column(store.node("job", *parts[:2]), store.node("dataset", *parts[2:4]), parts[4], record)
        elif topic == "datasets":
            name = store.node("dataset", *parts)
            store.set_record(name, record)
            self._identity.set_record(name, record)
        else:
            store.set_record(store.node("job", *parts), record)

    def find(self, name: str, namespace: str | None = None, type: NodeType | None = None) -> Node:
        """The one node with this bare name or `namespace/name`, which may be an alias or a former name.

        Any spelling that the name rules join will do.
        Raises UnknownNameError or AmbiguousNameError, each with `candidates`.
        """
        return lookup.find(self._store, self._identity, name, namespace, type, self._alike, self._tidying.spelling)

    def namespace(self, typed: str) -> str:
        """The graph's spelling of a namespace, or the one given if the graph has no such namespace."""
        return lookup.known_namespace(typed, self._store.namespaces, self._tidying.spelling)

    def resolve(self, type: NodeType, namespace: str, name: str, at: int | None = None) -> Node:
        """The node that a record means by this name, now or `at` a time in microseconds. It never raises."""
        node = Node(type, namespace, name)
        return self._identity.resolve(node) if at is None else self._identity.resolve(node, at)

    def upstream(
        self,
        node: Node | str,
        *,
        depth: int | None = None,
        column: str | None = None,
        active_within: Length | None = None,
        include_dropped: bool = False,
        exclude: Iterable[str] = (),
        include_collapsed: bool = False,
    ) -> list[Reached]:
        """What a node depends on. See `downstream`."""
        results = self._traverse(self._node(node, column), False, depth, column, active_within)
        return self._listed(results, include_dropped, exclude, include_collapsed)

    def downstream(
        self,
        node: Node | str,
        *,
        depth: int | None = None,
        column: str | None = None,
        active_within: Length | None = None,
        include_dropped: bool = False,
        exclude: Iterable[str] = (),
        include_collapsed: bool = False,
    ) -> list[Reached]:
        """What depends on a node, nearest first: each dataset and job once, and never the start itself.

        `depth` counts edges. With `column`, a dataset is listed once for each of its columns that is reached; a
        column that the graph has not heard of is taken to exist, so check `columns` to catch a slip.
        `active_within` follows only edges that a run has proved in that time. A dropped dataset is listed only with
        `include_dropped`, but what lies beyond it always is. So it is with a collapsed node and `include_collapsed`,
        and a node that fits a shell pattern in `exclude` is never listed.
        """
        results = self._traverse(self._node(node, column), True, depth, column, active_within)
        return self._listed(results, include_dropped, exclude, include_collapsed)

    def path(self, source: Node | str, target: Node | str, *, active_within: Length | None = None) -> list[Reached]:
        """A shortest way that data takes: each uncollapsed node after `source`, dropped ones too. Empty if none."""
        query = self._query(self._node(source), True, None, active_within)
        steps, unlisted = shortest_path(query, self._node(target)), self._tidying.unlisted()
        return without(steps, lambda each: each is not steps[-1] and unlisted.fits(each.node))

    def tidying(self) -> Tidying:
        """For the project's own commands: the rules that say what is collapsed and ignored."""
        return self._tidying

    def datasets(self, *, include_dropped: bool = False) -> Iterator[Node]:
        """Each dataset once, whatever its names, in no particular order."""
        nodes = {self._identity.resolve(name) for name in (*self._store, *self._identity) if name.type == "dataset"}
        return (node for node in nodes if include_dropped or not self._identity.is_dropped(node))

    def jobs(self) -> Iterator[Node]:
        """Each job, retired ones too, in no particular order."""
        return iter([node for node in self._store if node.type == "job"])

    def names(self, node: Node | str) -> list[Node]:
        """Its own name first, then its symlinks, and the former names that nothing has taken since."""
        return self._identity.names(self._node(node))

    def is_dropped(self, node: Node | str) -> bool:
        """Judged over all its names, so it can differ from one record's `lifecycle`."""
        return self._identity.is_dropped(self._node(node))

    def record(self, node: Node | str) -> dict[str, Any] | None:
        """Its record from the datasets or jobs topic, under its own name if there is one. See `records`."""
        return next(iter(self.records(node)), None)

    def records(self, node: Node | str) -> list[dict[str, Any]]:
        """The record of each of its `names` that has one. Owners and tags may be on any of them."""
        return [record for name in self.names(node) if (record := self._store.record(name))]

    def columns(self, dataset: Node | str) -> list[str]:
        """Those of its schema, then those that only column lineage names."""
        return Spellings(self._store, self._identity).of(self._node(dataset))

    def edges_into(self, node: Node | str) -> list[Hop]:
        """A dataset's writes, or a job's reads. Each has the `edge`, and the `node` at its other end."""
        return self._identity.hops(self._node(node), downstream=False)

    def edges_from(self, node: Node | str) -> list[Hop]:
        """A dataset's reads, or a job's writes."""
        return self._identity.hops(self._node(node), downstream=True)

    def column_lineage(self, write: Link) -> dict[str, tuple[Source, ...]]:
        """The inputs that a write edge's job reports for each output column. Empty if it reports none."""
        return {
            column: tuple(
                Source(each.dataset.name, each.column, each.transformations, each.qualities) for each in inputs
            )
            for column, inputs in self._store.lineage(write.job, write.dataset).items()
        }

    def confidence(self, hop: Hop) -> tuple[Confidence, str]:
        """How far one of a node's edges can be trusted, and the reason."""
        confidence = confidence_of(hop.edge, hop.superseded, self._clock() - self._stale_after)
        return confidence, reason_for(hop.edge, confidence, hop.superseded)

    def _alike(self, name: str) -> Iterable[Node]:
        return {*self._store, *self._identity}

    def _node(self, node: Node | str, column: str | None = None) -> Node:
        if isinstance(node, str):
            return self.find(node, type=None if column is None else "dataset")
        return self._identity.resolve(node)

    @_collector_paused()
    def _traverse(
        self, start: Node, downstream: bool, depth: int | None, column: str | None, within: Length | None
    ) -> list[Reached]:
        query = self._query(start, downstream, depth, within)
        if column is None:
            results = walk(query)
        elif start.type == "job":
            raise StreamlineageError(f"{start} is a job, and only a dataset has columns")
        else:
            results = walk_columns(query, column, self._store, self._identity)
        return results

    def _listed(self, results: list[Reached], dropped: bool, exclude: Iterable[str], collapsed: bool) -> list[Reached]:
        unlisted = self._tidying.unlisted(exclude, collapsed)
        return without(results, lambda each: (each.dropped and not dropped) or unlisted.fits(each.node))

    def _query(self, start: Node, downstream: bool, depth: int | None, active_within: Length | None) -> Query:
        if depth is not None and depth < 0:
            raise StreamlineageError(f"the depth is {depth}: give 0 or more, or None for no limit")
        now = self._clock()
        since = None if active_within is None else now - _micros(active_within)
        deepest = math.inf if depth is None else depth
        vertex, exits, is_dropped = cache(self._store.at), self._identity.exits, self._identity.is_dropped
        return Query(start, downstream, deepest, vertex, exits, is_dropped, now - self._stale_after, since)


def _micros(length: Length) -> int:
    return parse_duration(length) // MICROSECOND
