"""Traversal from column to column.

A *flow* is one step through a job, from a column of an input to a column of an output. Where the job's lineage
cannot say, the flow is a *gap*: it starts at any column, and ends at a column that the lineage leaves out, or at the
whole output. Gaps are followed like any flow, and mark all that lies beyond them as "may be affected".

A column is visited once for each *quality* of path that reaches it, of which there are a handful. So "every path is
masked" is exact, with cycles too, and no path is ever listed.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from streamlineage.graph.confidence import confidence_of
from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Hop, Link, Node, Source
from streamlineage.graph.results import Place, Query, Reached, Transformation
from streamlineage.graph.store import Lineage, Store

WHOLE_DATASET = "*"
_STRONGEST_FIRST: tuple[Transformation, ...] = ("DIRECT", "UNKNOWN", "INDIRECT")
_DIRECT, _UNKNOWN, _INDIRECT = range(3)
_CLEAREST_FIRST = (False, None, True)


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


class Spellings:
    """The known columns of each dataset. Make one for a query: it does not follow updates."""

    def __init__(self, store: Store, identity: Identity, schema: Callable[[Node], list[str]]) -> None:
        self._store, self._identity, self._schema = store, identity, schema
        self._known: dict[Node, dict[str, list[str]]] = {}

    def of(self, dataset: Node) -> list[str]:
        return [column for spellings in self._table(dataset).values() for column in spellings]

    def assume(self, dataset: Node, column: str) -> None:
        """A schema may be partial, so a column that someone asks about is taken to exist."""
        if column != WHOLE_DATASET:
            self._table(dataset).setdefault(column.casefold(), [column])

    def match(self, dataset: Node, column: str) -> list[str]:
        """The column itself if it is known, else those that differ from it only in case, else itself."""
        spellings = self._table(dataset).get(column.casefold(), [column])
        return [column] if column in spellings else spellings

    def _table(self, dataset: Node) -> dict[str, list[str]]:
        """The first source to have a column spells it, so two spellings are two columns only if it has both."""
        if dataset not in self._known:
            table = self._known[dataset] = {}
            for columns in self._sources(dataset):
                new = [column for column in columns if column != WHOLE_DATASET and column.casefold() not in table]
                for column in new:
                    table.setdefault(column.casefold(), []).append(column)
        return self._known[dataset]

    def _sources(self, dataset: Node) -> Iterator[list[str]]:
        lineage = self._store.lineage
        yield self._schema(dataset)
        for write in self._identity.hops(dataset, downstream=False):
            yield sorted(lineage.get((write.node, write.edge.dataset), ()))
        for read in _cited_reads(self._store, self._identity, dataset):
            name, job = read.edge.dataset, read.node
            layers = (lineage.get((job, output), {}) for output in self._store.out_of.get(job, ()))
            yield sorted({source.column for _, source in _sources(layers) if source.dataset == name})


class ColumnWalk:
    def __init__(self, query: Query, store: Store, identity: Identity, spellings: Spellings) -> None:
        @cache
        def hops(node: Node, downstream: bool) -> list[Hop]:
            return [hop for hop in query.hops(node, downstream) if query.follows(hop.edge)]

        self._query = query._replace(hops=hops)
        self._store, self._identity, self._spellings = store, identity, spellings
        self._flows: dict[Node, dict[str | None, list[_Flow]]] = {}

    def walk(self, column: str) -> list[Reached]:
        """Each column once, and each job once, nearest first."""
        query = self._query
        self._spellings.assume(query.start, column)
        starts: list[Place] = [(query.start, name) for name in self._spellings.match(query.start, column)]
        found: dict[Place, tuple[Reached, dict[Place, None], set[_Quality]]] = {}

        def arrive(hop: Hop, column: str | None, depth: int, origin: Place, quality: _Quality) -> bool:
            if depth > query.depth or (place := (hop.node, column)) in starts:
                return False
            if place not in found:
                confidence = confidence_of(hop, query.stale_before)
                found[place] = Reached(hop.node, depth, hop.edge, confidence, hop.before_drop, [], column), {}, set()
            _, parents, qualities = found[place]
            parents[origin] = None
            is_new = quality not in qualities
            qualities.add(quality)
            return is_new

        level, depth = [(place, _UNTOUCHED) for place in starts], 0
        while level and depth < query.depth:
            following = []
            for origin, so_far in level:
                for flow in self._flows_from(*origin):
                    for step in flow.qualities:
                        quality = _joined(so_far, step)
                        arrive(flow.to_job, None, depth + 1, origin, quality)
                        if (hop := flow.from_job) is None:
                            continue
                        for name in [None] if flow.column is None else self._spellings.match(hop.node, flow.column):
                            if arrive(hop, name, depth + 2, origin, quality):
                                following.append(((hop.node, name), quality))
            level, depth = following, depth + 2
        return sorted((_summed_up(*entry) for entry in found.values()), key=lambda each: each.depth)

    def _flows_from(self, dataset: Node, column: str | None) -> list[_Flow]:
        if dataset not in self._flows:
            table = self._flows[dataset] = {}
            for name, flow in self._forward(dataset) if self._query.downstream else self._backward(dataset):
                table.setdefault(name, []).append(flow)
        table = self._flows[dataset]
        if column is None or column == WHOLE_DATASET:
            return [flow for flows in table.values() for flow in flows]
        return [flow for name in table if self._bears_on(dataset, name, column) for flow in table[name]]

    def _bears_on(self, dataset: Node, reported: str | None, column: str) -> bool:
        if reported is None or reported == WHOLE_DATASET:
            return True
        # A struct's lineage is its fields' too, and the other way round.
        return any(_overlap(name, column) for name in self._spellings.match(dataset, reported))

    def _forward(self, dataset: Node) -> Iterator[tuple[str | None, _Flow]]:
        """The flows out of a dataset, each with the column that it starts at, or None for any."""
        by_job: dict[Node, tuple[list[Hop], dict[Node, Hop]]] = {}
        for read in self._query.hops(dataset, True):
            by_job.setdefault(read.node, ([], {}))[0].append(read)
        for read in _cited_reads(self._store, self._identity, dataset):
            if self._query.follows(read.edge):
                by_job.setdefault(read.node, ([], {}))[1][read.edge.dataset] = read
        for job, (own, names) in by_job.items():
            goes_on = False
            for write in self._query.hops(job, True):
                lineage = self._store.lineage.get((job, write.edge.dataset), {})
                used = [(output, source) for output, source in _sources([lineage]) if source.dataset in names]
                for output, source in used:
                    yield source.column, _Flow(names[source.dataset], write, output, _qualities(output, source))
                feeding = next((read for read in own if read.edge.feeds(write.edge)), None)
                if feeding:
                    for unexplained in self._uncovered(write.node, lineage) if used else [None]:
                        yield None, _Flow(feeding, write, unexplained, _GAP)
                goes_on = goes_on or bool(used or feeding)
            if own and not goes_on:
                yield None, _Flow(own[0], None, None, _GAP)

    def _backward(self, dataset: Node) -> Iterator[tuple[str | None, _Flow]]:
        """The flows into a dataset, each with the column that it ends at, or None for any."""
        for write in self._query.hops(dataset, False):
            lineage = self._store.lineage.get((write.node, write.edge.dataset), {})
            explained = set()
            for output, source in _sources([lineage]):
                link = _read_behind(self._store, source.dataset, write.edge)
                for read in self._identity.datasets_of(link) if self._query.follows(link) else ():
                    explained.add(read.node)
                    yield output, _Flow(write, read, source.column, _qualities(output, source))
            uncovered = self._uncovered(dataset, lineage)
            feeding = [read for read in self._query.hops(write.node, False) if read.edge.feeds(write.edge)]
            for read in feeding:
                for unexplained in uncovered if read.node in explained else [None]:
                    yield unexplained, _Flow(write, read, None, _GAP)
            # A rename moves no data, so it hides no source.
            if not feeding and write.edge.operation != "RENAME":
                for unexplained in uncovered:
                    yield unexplained, _Flow(write, None, None, _GAP)

    def _uncovered(self, output: Node, lineage: Lineage) -> list[str | None]:
        """The output's columns of which a lineage says nothing. None stands for all."""
        known = self._spellings.of(output)
        if known and all(name in lineage for name in known):
            return []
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


def _sources(lineages: Iterable[Lineage]) -> Iterator[tuple[str, Source]]:
    return ((output, source) for lineage in lineages for output in sorted(lineage) for source in lineage[output])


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
    reached.transformation = _STRONGEST_FIRST[min(quality.transformation for quality in qualities)]
    reached.masked = _CLEAREST_FIRST[min(quality.masking for quality in qualities)]
    reached.may_be_affected = all(quality.gap for quality in qualities)
    return reached
