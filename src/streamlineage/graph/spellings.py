"""The columns that a dataset is known to have, and which spellings mean the same one."""

from collections.abc import Collection, Iterator, Sequence

from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Node
from streamlineage.graph.store import Store
from streamlineage.graph.vertices import NO_LINEAGE, Lineage, Vertex
from streamlineage.rules.events.columns import WHOLE_DATASET


class Spellings:
    """Make one for a query: it does not follow updates."""

    def __init__(self, store: Store, identity: Identity) -> None:
        self._store, self._identity = store, identity
        self._known: dict[Node, dict[str, list[str]]] = {}
        self._tidy: dict[Node, Collection[str]] = {}
        self.is_assuming = False
        """Whether a dataset is taken to have a column that its vertex does not."""

    def of(self, dataset: Node) -> list[str]:
        return [column for spellings in self._table(dataset).values() for column in spellings]

    def tidy(self, dataset: Vertex) -> Collection[str]:
        """Every spelling in use, if each is certain to be a column of its own: no struct, no two alike. Else none.

        That is the usual case, and it spares a query all comparing of names.
        """
        if dataset.plain_columns and not self.is_assuming:
            return dataset.columns
        return self._tidy_under(dataset.name)

    def is_plain(self, dataset: Vertex) -> bool:
        """Whether it is `tidy` and has one name, so that the vertex holds all there is to know."""
        if dataset.plain_columns and not self.is_assuming:
            return True
        return bool(dataset.columns and self._identity.has_one_name(dataset.name) and self._tidy_under(dataset.name))

    def assume(self, dataset: Node, column: str) -> None:
        """A schema may be partial, so a column that someone asks about is taken to exist."""
        if column != WHOLE_DATASET and column.casefold() not in self._table(dataset):
            self._known[dataset][column.casefold()] = [column]
            self._tidy[dataset] = ()
            self.is_assuming = True

    def match(self, dataset: Node, column: str) -> list[str]:
        """The column itself if it is known, else those that differ from it only in case, else itself."""
        if column in self._tidy_under(dataset):
            return [column]
        spellings = self._table(dataset).get(column.casefold(), [column])
        return [column] if column in spellings else spellings

    def bears_on(self, dataset: Node, reported: str | None, column: str) -> bool:
        if reported is None or reported == WHOLE_DATASET:
            return True
        return any(_overlap(name, column) for name in self.match(dataset, reported))

    def uncovered(self, output: Node, lineage: Lineage) -> Sequence[str | None]:
        """The output's columns of which a lineage says nothing. None stands for all."""
        if not lineage:
            return [None]
        tidy = self._tidy_under(output)
        covered = {name for column in lineage for name in self.match(output, column)} - {WHOLE_DATASET}
        if not covered:
            return [None]
        others = (name for name in self.of(output) if name not in covered)
        return [name for name in others if tidy or not any(_overlap(name, other) for other in covered)]

    def _tidy_under(self, dataset: Node) -> Collection[str]:
        if (columns := self._tidy.get(dataset)) is None:
            vertex = self._store.at(dataset)
            if vertex.columns and self._identity.has_one_name(dataset):
                columns = _if_distinct(vertex.columns) if vertex.is_odd else vertex.columns
            else:
                names = map(self._store.at, self._identity.history(dataset))
                columns = _if_distinct(set().union(*(name.columns or name.schema for name in names)) - {WHOLE_DATASET})
            self._tidy[dataset] = columns
        return columns

    def _schema(self, dataset: Node) -> Sequence[str]:
        at = self._store.at
        return at(dataset).schema or next(filter(None, (at(name).schema for name in self._identity.names(dataset))), ())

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
        yield self._schema(dataset)
        for write in self._identity.hops(dataset, downstream=False):
            yield sorted(self._store.lineage(write.node, write.edge.dataset))
        used = {name: self._store.columns_used(name) for name in self._identity.history(dataset)}
        for read in self._identity.cited_reads(dataset):
            job = self._store.at(read.node)
            written = (job.lineage.get(output, NO_LINEAGE) for output in job.out_of)
            yield sorted({column for each in written for column in used[read.edge.dataset].get(each, ())})


def _if_distinct(columns: Collection[str]) -> Collection[str]:
    return () if "." in "".join(columns) or len(set(map(str.casefold, columns))) < len(columns) else columns


def _overlap(one: str, other: str) -> bool:
    """A struct's lineage is its fields' too, and the other way round."""
    return one == other or one.startswith(other + ".") or other.startswith(one + ".")
