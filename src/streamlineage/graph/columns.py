"""Traversal from column to column.

A *flow* is one step through a job, from a column of an input to a column of an output. Where the job's lineage
cannot say, the flow is a *gap*: it starts at any column, and ends at a column that the lineage leaves out, or at the
whole output. Gaps are followed like any flow, and mark all that lies beyond them as "may be affected".

A column is visited once for each *quality* of path that reaches it, of which there are a handful. So "every path is
masked" is exact, with cycles too, and no path is ever listed.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import starmap
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from streamlineage.graph.confidence import confidence_of
from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Hop, Link, Node, Source, as_hops
from streamlineage.graph.results import Place, Query, Reached, Transformation
from streamlineage.graph.store import Lineage, Store

WHOLE_DATASET = "*"
_STRONGEST_FIRST: tuple[Transformation, ...] = ("DIRECT", "UNKNOWN", "INDIRECT")
_DIRECT, _UNKNOWN, _INDIRECT = range(3)
_CLEAREST_FIRST = (False, None, True)
_Wanted = tuple[str | None, ...] | None
"""The columns whose flows are needed, or None for all."""


class _Quality(NamedTuple):
    """Along a path each part takes its maximum, and among paths its minimum."""

    transformation: int
    masking: int
    gap: bool


_UNTOUCHED = _Quality(_DIRECT, 0, False)
_GAP = (_Quality(_UNKNOWN, _CLEAREST_FIRST.index(None), True),)


class _Flow(Struct, gc=False):
    to_job: Hop
    from_job: Hop | None
    """None where the data goes no further than the job."""
    column: str | None
    qualities: tuple[_Quality, ...]


class _Write(Struct, gc=False):
    hop: Hop
    lineage: Lineage
    uncovered: list[str | None]


class Spellings:
    """The known columns of each dataset. Make one for a query: it does not follow updates."""

    def __init__(self, store: Store, identity: Identity) -> None:
        self._store, self._identity = store, identity
        self._known: dict[Node, dict[str, list[str]]] = {}
        self._exact: dict[Node, set[str]] = {}
        self._untidy: set[Node] = set()

    def of(self, dataset: Node) -> list[str]:
        return [column for spellings in self._table(dataset).values() for column in spellings]

    def exact(self, dataset: Node) -> set[str]:
        """The same columns as `of`. Mostly they are the schema's, and no spellings have to be compared."""
        if (columns := self._exact.get(dataset)) is None:
            columns = set(self._schema(dataset))
            columns.add(WHOLE_DATASET)
            if "." in "".join(columns) or not self._names_only(dataset, columns):
                columns = set(self.of(dataset))
                self._untidy.add(dataset)
            columns.discard(WHOLE_DATASET)
            self._exact[dataset] = columns
        return columns

    def stands_alone(self, dataset: Node, column: str) -> bool:
        """Whether it is certain that no other spelling, struct or field bears on a column."""
        return column in self.exact(dataset) and dataset not in self._untidy

    def assume(self, dataset: Node, column: str) -> None:
        """A schema may be partial, so a column that someone asks about is taken to exist."""
        if column != WHOLE_DATASET and column not in self.exact(dataset):
            self._exact[dataset].update(self._table(dataset).setdefault(column.casefold(), [column]))
            self._untidy.add(dataset)

    def match(self, dataset: Node, column: str) -> list[str]:
        """The column itself if it is known, else those that differ from it only in case, else itself."""
        return [column] if column in self.exact(dataset) else self._table(dataset).get(column.casefold(), [column])

    def _schema(self, dataset: Node) -> Sequence[str]:
        schemas = self._store.schemas
        return schemas.get(dataset) or next(filter(None, map(schemas.get, self._identity.names(dataset))), ())

    def _names_only(self, dataset: Node, columns: set[str]) -> bool:
        """Whether all lineage into and out of a dataset keeps to these columns."""
        store = self._store
        for name in self._identity.history(dataset):
            for job in store.into.get(name, ()):
                if not columns.issuperset(store.lineage.get((job, name), ())):
                    return False
            if name in store.cited_by and not all(map(columns.issuperset, store.cited_by[name].values())):
                return False
        return True

    def _table(self, dataset: Node) -> dict[str, list[str]]:
        """The first source to have a column spells it, so two spellings are two columns only if it has both."""
        if dataset not in self._known:
            table = self._known[dataset] = {}
            for columns in self._sources(dataset):
                new = [column for column in columns if column != WHOLE_DATASET and column.casefold() not in table]
                for column in new:
                    table.setdefault(column.casefold(), []).append(column)
        return self._known[dataset]

    def _sources(self, dataset: Node) -> Iterator[Sequence[str]]:
        lineage = self._store.lineage
        yield self._schema(dataset)
        for write in self._identity.hops(dataset, downstream=False):
            yield sorted(lineage.get((write.node, write.edge.dataset), ()))
        for read in _cited_reads(self._store, self._identity, dataset):
            name, job = read.edge.dataset, read.node
            cited = self._store.cited_by[name]
            outputs = self._store.out_of.get(job, ())
            yield sorted({column for output in outputs for column in cited.get((job, output), ())})


class ColumnWalk:
    def __init__(self, query: Query, store: Store, identity: Identity, spellings: Spellings) -> None:
        self._query, self._store, self._identity, self._spellings = query, store, identity, spellings
        self._met: set[Node] = set()
        self._flows: dict[Node, dict[str | None, list[_Flow]]] = {}
        self._reads: dict[Node, list[Hop]] = {}
        self._writes: dict[Node, list[_Write]] = {}

    def walk(self, column: str) -> list[Reached]:
        """Each column once, and each job once, nearest first."""
        query = self._query
        self._spellings.assume(query.start, column)
        starts: list[Place] = [(query.start, name) for name in self._spellings.match(query.start, column)]
        found: dict[Place, tuple[Reached, dict[Place, None], set[_Quality]]] = {}
        deepest, match = query.depth, self._spellings.match

        def arrive(hop: Hop, place: Place, depth: int, origin: Place, quality: _Quality) -> bool:
            """Says whether the place is reached with this quality for the first time."""
            if (entry := found.get(place)) is not None:
                _, parents, qualities = entry
                parents[origin] = None
                if quality in qualities:
                    return False
                qualities.add(quality)
            elif place in starts:
                return False
            else:
                confidence = confidence_of(hop.edge, hop.before_drop, query.stale_before)
                reached = Reached(hop.node, depth, hop.edge, confidence, hop.before_drop, [], place[1])
                found[place] = reached, {origin: None}, {quality}
            return True

        level, depth = [(place, _UNTOUCHED) for place in starts], 0
        while level and depth + 1 <= deepest:
            following = []
            for origin, so_far in level:
                for flow in self._flows_from(*origin):
                    for step in flow.qualities:
                        quality = so_far if step == so_far else _joined(so_far, step)
                        arrive(flow.to_job, (flow.to_job.node, None), depth + 1, origin, quality)
                        if (hop := flow.from_job) is None or depth + 2 > deepest:
                            continue
                        for name in [None] if flow.column is None else match(hop.node, flow.column):
                            if arrive(hop, place := (hop.node, name), depth + 2, origin, quality):
                                following.append((place, quality))
            level, depth = following, depth + 2
        return sorted(starmap(_summed_up, found.values()), key=attrgetter("depth"))

    def _flows_from(self, dataset: Node, column: str | None) -> list[_Flow]:
        """Most datasets are met once, so the flows of their other columns are worked out only at a second meeting."""
        only = None
        if column is not None and self._spellings.stands_alone(dataset, column):
            only = (column, WHOLE_DATASET, None)
        if (table := self._flows.get(dataset)) is None:
            wanted = None if dataset in self._met else only
            self._met.add(dataset)
            table = {}
            for name, flow in (self._forward if self._query.downstream else self._backward)(dataset, wanted):
                table.setdefault(name, []).append(flow)
            if wanted is None:
                self._flows[dataset] = table
        if only:
            return [flow for name in table if name in only for flow in table[name]]
        if column is None or column == WHOLE_DATASET:
            return [flow for flows in table.values() for flow in flows]
        return [flow for name in table if self._bears_on(dataset, name, column) for flow in table[name]]

    def _hops(self, node: Node, downstream: bool) -> list[Hop]:
        query = self._query
        hops = as_hops(query.exits(node, downstream))
        return hops if query.active_since is None else [hop for hop in hops if query.follows(hop.edge)]

    def _bears_on(self, dataset: Node, reported: str | None, column: str) -> bool:
        if reported is None or reported == WHOLE_DATASET:
            return True
        # A struct's lineage is its fields' too, and the other way round.
        return any(_overlap(name, column) for name in self._spellings.match(dataset, reported))

    def _forward(self, dataset: Node, wanted: _Wanted) -> Iterator[tuple[str | None, _Flow]]:
        """The flows out of a dataset, each with the column that it starts at, or None for any."""
        for job, (own, names) in self._readers(dataset).items():
            goes_on = False
            for write in self._writes_of(job):
                hop, used = write.hop, False
                outputs: set[str] = set()
                for name in names:
                    if uses := self._store.cited_by[name].get((job, hop.edge.dataset)):
                        used = goes_on = True
                        for column in wanted or uses:
                            if column in uses:
                                outputs.update(uses[column])
                for output in sorted(outputs):
                    for source in write.lineage[output]:
                        if source.dataset in names and (wanted is None or source.column in wanted):
                            yield source.column, _Flow(names[source.dataset], hop, output, _qualities(output, source))
                gaps = write.uncovered if used else [None]
                if gaps and (feeding := next((read for read in own if read.edge.feeds(hop.edge)), None)):
                    goes_on = True
                    for unexplained in gaps:
                        yield None, _Flow(feeding, hop, unexplained, _GAP)
            if own and not goes_on:
                yield None, _Flow(own[0], None, None, _GAP)

    def _readers(self, dataset: Node) -> dict[Node, tuple[list[Hop], dict[Node, Hop]]]:
        """Each job's reads of a dataset: those that edges give, and by name those that its column lineage cites."""
        by_job: dict[Node, tuple[list[Hop], dict[Node, Hop]]] = {}
        reads = self._hops(dataset, True)
        if not (dataset.until or dataset in self._identity):
            cited = self._store.cited_by.get(dataset, ())
            by_job = {read.node: ([read], {dataset: read} if cited else {}) for read in reads}
            # With one name, and an edge behind every citation, there is nothing more to find.
            if all(job in by_job for job, _ in cited):
                return by_job
            by_job = {}
        for read in reads:
            by_job.setdefault(read.node, ([], {}))[0].append(read)
        for read in _cited_reads(self._store, self._identity, dataset):
            if self._query.follows(read.edge):
                by_job.setdefault(read.node, ([], {}))[1][read.edge.dataset] = read
        return by_job

    def _writes_of(self, job: Node) -> list[_Write]:
        if (writes := self._writes.get(job)) is None:
            writes = self._writes[job] = []
            for hop in self._hops(job, True):
                lineage = self._store.lineage.get((job, hop.edge.dataset), {})
                writes.append(_Write(hop, lineage, self._uncovered(hop.node, lineage) if lineage else [None]))
        return writes

    def _reads_of(self, job: Node) -> list[Hop]:
        if job not in self._reads:
            self._reads[job] = self._hops(job, False)
        return self._reads[job]

    def _backward(self, dataset: Node, wanted: _Wanted) -> Iterator[tuple[str | None, _Flow]]:
        """The flows into a dataset, each with the column that it ends at, or None for any."""
        for write in self._hops(dataset, False):
            lineage = self._store.lineage.get((write.node, write.edge.dataset), {})
            reads: dict[Node, list[Hop]] = {}
            for name in {source.dataset for sources in lineage.values() for source in sources}:
                link = _read_behind(self._store, name, write.edge)
                reads[name] = self._identity.datasets_of(link) if self._query.follows(link) else []
            for output in sorted(lineage.keys() & wanted if wanted else lineage):
                for source in lineage[output]:
                    for read in reads[source.dataset]:
                        yield output, _Flow(write, read, source.column, _qualities(output, source))
            explained = {read.node for hops in reads.values() for read in hops}
            uncovered = self._uncovered(dataset, lineage)
            feeding = [read for read in self._reads_of(write.node) if read.edge.feeds(write.edge)]
            for read in feeding:
                for unexplained in uncovered if read.node in explained else [None]:
                    yield unexplained, _Flow(write, read, None, _GAP)
            # A rename moves no data, so it hides no source.
            if not feeding and write.edge.operation != "RENAME":
                for unexplained in uncovered:
                    yield unexplained, _Flow(write, None, None, _GAP)

    def _uncovered(self, output: Node, lineage: Lineage) -> list[str | None]:
        """The output's columns of which a lineage says nothing. None stands for all."""
        if (exact := self._spellings.exact(output)) and lineage.keys() >= exact:
            return []
        known = self._spellings.of(output)
        covered = {name for column in lineage for name in self._spellings.match(output, column)} - {WHOLE_DATASET}
        if not covered:
            return [None]
        return [name for name in known if name not in covered and not any(_overlap(name, other) for other in covered)]


def _cited_reads(store: Store, identity: Identity, dataset: Node) -> list[Hop]:
    """To each job whose column lineage has the dataset as an input, once for each name that it uses."""
    links: dict[tuple[Node, Node], Link] = {}
    for name in identity.history(dataset):
        for job, output in sorted(store.cited_by.get(name, ())):
            if write := store.out_of.get(job, {}).get(output):
                links.setdefault((job, name), _read_behind(store, name, write))
    return identity.hops_among(dataset, links.values())


def _read_behind(store: Store, name: Node, write: Link) -> Link:
    """Column lineage may name an input that no edge does. The write's run then stands as evidence of the read."""
    read = store.into.get(write.job, {}).get(name)
    return read or replace(write, kind="read", dataset=name, fed_by=None, operation=None, dataset_version=None)


def _qualities(output: str, source: Source) -> tuple[_Quality, ...]:
    return _rated(source.transformations, output == WHOLE_DATASET)


@lru_cache(maxsize=1024)
def _rated(transformations: tuple[tuple[Any, ...], ...], dataset_wide: bool) -> tuple[_Quality, ...]:
    rated = []
    for kind, _, masking in transformations or [(None, None, None)]:
        strength = {"DIRECT": _DIRECT, "INDIRECT": _INDIRECT}.get((kind or "").upper(), _UNKNOWN)
        rated.append(_Quality(_INDIRECT if dataset_wide else strength, _CLEAREST_FIRST.index(masking), False))
    return tuple(rated)


@cache
def _joined(one: _Quality, other: _Quality) -> _Quality:
    return _Quality(max(one[0], other[0]), max(one[1], other[1]), one.gap or other.gap)


def _overlap(one: str, other: str) -> bool:
    return one == other or one.startswith(other + ".") or other.startswith(one + ".")


def _summed_up(reached: Reached, parents: dict[Place, Any], qualities: set[_Quality]) -> Reached:
    reached.parents = list(parents)
    transformation, masking, gap = qualities.pop() if len(qualities) == 1 else map(min, *qualities)
    reached.transformation = _STRONGEST_FIRST[transformation]
    reached.masked = _CLEAREST_FIRST[masking]
    reached.may_be_affected = bool(gap)
    return reached
