"""The Graph: datasets, jobs and columns with their names joined, over a read model."""

import gc
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from operator import attrgetter
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Self

from streamlineage.durations import parse_duration
from streamlineage.elements.parts import EdgeRecord, Neighbour, Node, NodeType, SourceColumn
from streamlineage.errors import StreamlineageError
from streamlineage.graph import lookup
from streamlineage.graph.column_names import ColumnSpellings
from streamlineage.graph.columns import walk_columns
from streamlineage.graph.confidence import Confidence, confidence_of, reason_for
from streamlineage.graph.identity import Identity
from streamlineage.graph.results import Reached, WalkOptions, without
from streamlineage.graph.rules import ReaderRules
from streamlineage.graph.traversal import shortest_path, walk
from streamlineage.reading.naming.names import NameSettings
from streamlineage.readmodel.database import Database
from streamlineage.readmodel.reader import Reader
from streamlineage.readmodel.records import RecordChange, change_of
from streamlineage.readmodel.writer import Writer
from streamlineage.records.keys import META
from streamlineage.records.times import MICROSECOND, now_micros

if TYPE_CHECKING:
    from streamlineage.settings import Settings

TOPICS = ("edges", "columns", "datasets", "jobs")
"""The topics that a graph is made of, by their names after the prefix."""
STALE_AFTER = timedelta(days=30)

_WRITTEN_AT_ONCE = 2000

DurationOrText = timedelta | str


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, which a large answer's allocations would set off again and again."""
    # Only whoever finds it on turns it off, or two threads with a graph each could leave it off for good.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Graph:
    """Datasets, jobs and columns, with each dataset's names joined. Use it on one thread at a time.

    Wherever a method takes a node, it also takes a name, as `find` does. Answers depend on the current records
    alone, never on the order in which they came. An edge is stale when its evidence is older than `stale_after`
    by `clock`, which gives microseconds since 1970. `settings` gives the name rules, if they are not the defaults.
    """

    def __init__(
        self,
        *,
        stale_after: DurationOrText = STALE_AFTER,
        clock: Callable[[], int] = now_micros,
        settings: "Settings | None" = None,
    ) -> None:
        self.rules = ReaderRules(settings.names if settings else NameSettings())
        self._stale_after = _micros(stale_after)
        self._clock = clock
        self._writer: Writer | None = None
        self._unwritten: list[RecordChange] = []

    @classmethod
    def over(cls, reader: Reader, rules: ReaderRules, stale_after: DurationOrText = STALE_AFTER) -> Self:
        """For the project's own commands and server: the graph that a Reader sees. It takes no records."""
        graph = cls(stale_after=stale_after)
        graph.rules, graph.identity = rules, Identity(reader)
        return graph

    def as_of(self, time: int, reader: Reader) -> "Graph":
        """Not for use outside the project: the graph that a Reader of an earlier time sees, with its clock stopped."""
        past = Graph.over(reader, self.rules, self._stale_after * MICROSECOND)
        past._clock = lambda: min(time, self._clock())
        return past

    @cached_property
    def identity(self) -> Identity:
        """The joined names over this graph's records, in a database in memory. Not for use outside the project."""
        database = self._write_applied().database
        return Identity(Reader(database, database.writing))

    @property
    def reader(self) -> Reader:
        """The read model under this graph. Not for use outside the project."""
        return self.identity.reader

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
            self.rules = self.rules.with_meta(key, record)
        if topic in TOPICS:
            self._unwritten.append(change_of(topic, key, record))
            vars(self).pop("identity", None)
            if len(self._unwritten) >= _WRITTEN_AT_ONCE:
                self._write_applied()

    def find(self, name: str, namespace: str | None = None, type: NodeType | None = None) -> Node:
        """The one node with this bare name or `namespace/name`, which may be an alias or a former name.

        Any spelling that the name rules join will do.
        Raises UnknownNameError or AmbiguousNameError, each with `candidates`.
        """
        return lookup.find(self.identity, name, namespace, type, self.rules.spelling)

    def namespace(self, typed: str) -> str:
        """The graph's spelling of a namespace, or the one given if the graph has no such namespace."""
        return lookup.known_namespace(self.identity, typed, self.rules.spelling)

    def resolve(self, type: NodeType, namespace: str, name: str, at: int | None = None) -> Node:
        """The node that a record means by this name, now or `at` a time in microseconds. It never raises."""
        node = Node(type, namespace, name)
        return self.identity.resolve(node) if at is None else self.identity.resolve(node, at)

    def upstream(
        self,
        node: Node | str,
        *,
        depth: int | None = None,
        column: str | None = None,
        active_within: DurationOrText | None = None,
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
        active_within: DurationOrText | None = None,
        include_dropped: bool = False,
        exclude: Iterable[str] = (),
        include_collapsed: bool = False,
    ) -> list[Reached]:
        """What depends on a node, nearest first: each dataset and job once, and never the start itself.

        `depth` counts edges. With `column`, a dataset is listed once for each of its columns that is reached; a
        column that the graph does not know is taken to exist, so check `columns` to catch a slip.
        `active_within` follows only edges that a run has proved in that time. A dropped dataset is listed only with
        `include_dropped`, but what lies beyond it always is. So it is with a collapsed node and `include_collapsed`,
        and a node that fits a shell pattern in `exclude` is never listed.
        """
        results = self._traverse(self._node(node, column), True, depth, column, active_within)
        return self._listed(results, include_dropped, exclude, include_collapsed)

    def path(
        self, source: Node | str, target: Node | str, *, active_within: DurationOrText | None = None
    ) -> list[Reached]:
        """A shortest way that data takes: each uncollapsed node after `source`, dropped ones too. Empty if none."""
        query = self._query(self._node(source), True, None, active_within)
        steps, unlisted = shortest_path(query, self._node(target)), self.rules.unlisted()
        return without(steps, lambda each: each is not steps[-1] and unlisted.fits(each.node))

    def datasets(self, *, include_dropped: bool = False) -> Iterator[Node]:
        """Each dataset once, whatever its names, in no particular order."""
        identity, reader = self.identity, self.reader
        names = (name for name in reader.nodes("dataset") if not reader.may_be_aliased(name) or identity.knows(name))
        nodes = dict.fromkeys(map(identity.resolve, names))
        return iter([node for node in nodes if include_dropped or not identity.is_dropped(node)])

    def jobs(self) -> Iterator[Node]:
        """Each job, retired ones too, in no particular order."""
        return iter(list(self.reader.nodes("job")))

    def names(self, node: Node | str) -> list[Node]:
        """Its own name first, then its symlinks, and the former names that nothing has taken since."""
        return self.identity.names(self._node(node))

    def is_dropped(self, node: Node | str) -> bool:
        """Whether it is a dropped dataset. That is judged over all its names, so one record may say otherwise."""
        return self.identity.is_dropped(self._node(node))

    def record(self, node: Node | str) -> dict[str, Any] | None:
        """Its record from the datasets or jobs topic, under its own name if there is one. See `records`."""
        return next(iter(self.records(node)), None)

    def records(self, node: Node | str) -> list[dict[str, Any]]:
        """The record of each of its `names` that has one. Owners and tags may be on any of them."""
        return [record for name in self.names(node) if (record := self.reader.description(name))]

    def columns(self, dataset: Node | str) -> list[str]:
        """Those of its schema, then those that only column lineage names."""
        return ColumnSpellings(self.identity).of(self._node(dataset))

    def edges_into(self, node: Node | str) -> list[Neighbour]:
        """A dataset's writes, or a job's reads. Each has the `edge`, and the `node` at its other end."""
        return list(self.identity.neighbours(self._node(node), downstream=False))

    def edges_from(self, node: Node | str) -> list[Neighbour]:
        """A dataset's reads, or a job's writes."""
        return list(self.identity.neighbours(self._node(node), downstream=True))

    def column_lineage(self, write: EdgeRecord) -> dict[str, tuple[SourceColumn, ...]]:
        """The inputs that a write edge's job reports for each output column. Empty if it reports none."""
        return dict(self.reader.column_lineage(write.job, write.dataset))

    def confidence(self, hop: Neighbour) -> tuple[Confidence, str]:
        """How far the edge to a neighbour can be trusted, and why. It takes an item of `edges_into` or `edges_from`."""
        confidence = confidence_of(hop.edge, hop.superseded, self._clock() - self._stale_after)
        return confidence, reason_for(hop.edge, confidence, hop.superseded)

    def walk_options(self, start: Node) -> WalkOptions:
        """Not for use outside the project. Those of an unlimited walk downstream, for a caller that narrows it."""
        return self._query(start, True, None, None)

    def _write_applied(self) -> Writer:
        """Writes the records that `apply` has collected. They wait until a question, since a batch is quicker."""
        writer = self._writer = self._writer or Writer(Database())
        writer.write(self._unwritten)
        writer.commit()
        self._unwritten.clear()
        return writer

    def _node(self, node: Node | str, column: str | None = None) -> Node:
        if isinstance(node, str):
            return self.find(node, type=None if column is None else "dataset")
        return self.identity.resolve(node)

    @_collector_paused()
    def _traverse(
        self, start: Node, downstream: bool, depth: int | None, column: str | None, within: DurationOrText | None
    ) -> list[Reached]:
        query = self._query(start, downstream, depth, within)
        if column is None:
            results = walk(query)
        elif start.type == "job":
            raise StreamlineageError(f"{start} is a job, and only a dataset has columns")
        else:
            results = walk_columns(query, column, self.identity)
        return results

    def _listed(self, results: list[Reached], dropped: bool, exclude: Iterable[str], collapsed: bool) -> list[Reached]:
        unlisted = self.rules.unlisted(exclude, collapsed)
        if not any(unlisted):
            return results if dropped else without(results, attrgetter("dropped"))
        return without(results, lambda each: (each.dropped and not dropped) or unlisted.fits(each.node))

    def _query(
        self, start: Node, downstream: bool, depth: int | None, active_within: DurationOrText | None
    ) -> WalkOptions:
        if depth is not None and depth < 0:
            raise StreamlineageError(f"the depth is {depth}: give 0 or more, or None for no limit")
        now = self._clock()
        since = None if active_within is None else now - _micros(active_within)
        deepest = math.inf if depth is None else depth
        neighbours, is_dropped = self.identity.neighbours, self.identity.is_dropped
        stale_before, prefetch = now - self._stale_after, self.reader.prefetch_edges
        return WalkOptions(start, downstream, deepest, neighbours, is_dropped, stale_before, since, prefetch)


def _micros(length: DurationOrText) -> int:
    return parse_duration(length) // MICROSECOND
