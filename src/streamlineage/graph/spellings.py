"""The columns that a dataset is known to have, and which spellings mean the same one."""

from collections.abc import Collection, Iterator, Sequence

from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Node
from streamlineage.graph.store import NO_LINEAGE, Lineage, Store
from streamlineage.rules.columns import WHOLE_DATASET


class Spellings:
    """Make one for a query: it does not follow updates."""

    def __init__(self, store: Store, identity: Identity) -> None:
        self._store, self._identity = store, identity
        self._known: dict[Node, dict[str, list[str]]] = {}
        self._tidy: dict[Node, Collection[str]] = {}
        self.plain: set[Node] = set()
        """Those found to be `tidy` that also have one name."""

    def of(self, dataset: Node) -> list[str]:
        return [column for spellings in self._table(dataset).values() for column in spellings]

    def tidy(self, dataset: Node) -> Collection[str]:
        """Every spelling in use, if each is certain to be a column of its own: no struct, no two alike. Else none.

        That is the usual case, and it spares a query all comparing of names.
        """
        if (columns := self._tidy.get(dataset)) is not None:
            return columns
        store = self._store
        if self._identity.has_one_name(dataset) and (columns := store.columns_named.get(dataset)):
            if dataset not in store.oddly_named or (columns := _if_distinct(columns)):
                self.plain.add(dataset)
        else:
            names = self._identity.history(dataset)
            lists = (store.columns_named.get(name) or store.schemas.get(name, ()) for name in names)
            columns = _if_distinct(set().union(*lists) - {WHOLE_DATASET})
        self._tidy[dataset] = columns
        return columns

    def assume(self, dataset: Node, column: str) -> None:
        """A schema may be partial, so a column that someone asks about is taken to exist."""
        if column != WHOLE_DATASET and column.casefold() not in self._table(dataset):
            self._known[dataset][column.casefold()] = [column]
            self._tidy[dataset] = ()
            self.plain.discard(dataset)

    def match(self, dataset: Node, column: str) -> list[str]:
        """The column itself if it is known, else those that differ from it only in case, else itself."""
        if column in self.tidy(dataset):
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
        tidy = self.tidy(output)
        covered = {name for column in lineage for name in self.match(output, column)} - {WHOLE_DATASET}
        if not covered:
            return [None]
        others = (name for name in self.of(output) if name not in covered)
        return [name for name in others if tidy or not any(_overlap(name, other) for other in covered)]

    def _schema(self, dataset: Node) -> Sequence[str]:
        schemas = self._store.schemas
        return schemas.get(dataset) or next(filter(None, map(schemas.get, self._identity.names(dataset))), ())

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
        used = {name: self._store.columns_used(name) for name in self._identity.history(dataset)}
        for read in self._identity.cited_reads(dataset):
            written = (lineage.get((read.node, output), NO_LINEAGE) for output in self._store.out_of.get(read.node, ()))
            yield sorted({column for each in written for column in used[read.edge.dataset].get(each, ())})


def _if_distinct(columns: Collection[str]) -> Collection[str]:
    return () if "." in "".join(columns) or len(set(map(str.casefold, columns))) < len(columns) else columns


def _overlap(one: str, other: str) -> bool:
    """A struct's lineage is its fields' too, and the other way round."""
    return one == other or one.startswith(other + ".") or other.startswith(one + ".")
