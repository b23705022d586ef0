"""The columns that a dataset is known to have, and which spellings mean the same one."""

from collections.abc import Iterable, Sequence

from streamlineage.elements.parts import Node, SourcesByColumn
from streamlineage.graph.identity import Identity
from streamlineage.rules.events.columns import WHOLE_DATASET

_MOST_READERS = 200
"""Of a dataset with more, the columns that only its readers name are taken in alphabetical order."""


class _DatasetColumns:
    """One dataset's columns. Both tables are by the name in folded case."""

    def __init__(self) -> None:
        self.columns: dict[str, list[str]] = {}
        """The first source to have a column spells it, so two spellings are two columns only if it has both."""
        self.reported: dict[str, set[str]] = {}
        """Every spelling in any record."""
        self.has_structs = False

    def add(self, names: Iterable[str]) -> None:
        new: dict[str, list[str]] = {}
        for name in names:
            if name in self.reported.get(folded := name.casefold(), ()) and folded not in new:
                continue
            if name != WHOLE_DATASET:
                self.reported.setdefault(folded, set()).add(name)
                self.has_structs |= "." in name
                if folded not in self.columns:
                    new.setdefault(folded, []).append(name)
        self.columns |= new


class ColumnSpellings:
    """Each dataset's known columns, and their spellings. It caches, so make one for each query."""

    def __init__(self, identity: Identity) -> None:
        self._identity, self._reader = identity, identity.reader
        self._known: dict[Node, _DatasetColumns] = {}

    def of(self, dataset: Node) -> list[str]:
        """The columns of its schema, then those that its writers name, then those that its readers do."""
        return [column for spellings in self._columns(dataset).columns.values() for column in spellings]

    def assume(self, dataset: Node, column: str) -> None:
        """Takes a column that someone asks about to exist, since a schema may be partial."""
        if column.casefold() not in (known := self._columns(dataset)).columns:
            known.add([column])

    def match(self, dataset: Node, column: str) -> list[str]:
        """The column itself if it is known, else those that differ from it only in case, else itself."""
        spellings = self._columns(dataset).columns.get(column.casefold())
        return spellings if spellings and column not in spellings else [column]

    def bearing_on(self, dataset: Node, column: str) -> list[str]:
        """The names under which lineage may speak of a column: its spellings, its struct and fields, and `*`."""
        known = self._columns(dataset)
        if known.has_structs or "." in column:
            reported: Iterable[str] = (name for names in known.reported.values() for name in names)
        else:
            reported = known.reported.get(column.casefold(), ())
        bearing = {name for name in reported if any(_overlap(each, column) for each in self.match(dataset, name))}
        return [*sorted(bearing), WHOLE_DATASET]

    def uncovered(self, output: Node, lineage: SourcesByColumn) -> Sequence[str | None]:
        """The output's columns of which a lineage says nothing. None stands for all."""
        covered = {name for column in lineage for name in self.match(output, column)} - {WHOLE_DATASET}
        if not covered:
            return [None]
        others = [name for name in self.of(output) if name not in covered]
        if not self._columns(output).has_structs:
            return others
        return [name for name in others if not any(_overlap(name, other) for other in covered)]

    def _columns(self, dataset: Node) -> _DatasetColumns:
        if (known := self._known.get(dataset)) is None:
            known = self._known[dataset] = _DatasetColumns()
            identity, reader = self._identity, self._reader
            schemas = (record.get("columns") for record in map(reader.description, identity.names(dataset)) if record)
            known.add(column["name"] for column in next(filter(None, schemas), ()))
            for write in identity.neighbours(dataset, downstream=False):
                known.add(reader.column_lineage(write.node, write.edge.dataset))
            self._add_cited(dataset, known)
        return known

    def _add_cited(self, dataset: Node, known: _DatasetColumns) -> None:
        """Visits the readers only if they name a column that is not known yet, and never those of a hub."""
        identity, reader = self._identity, self._reader
        names = list(identity.history(dataset))
        cited = sorted({column for name in names for column in reader.cited_columns(name)} - {WHOLE_DATASET})
        is_known = all(column.casefold() in known.columns for column in cited)
        if is_known or sum(reader.degree(name, True) for name in names) > _MOST_READERS:
            known.add(cited)
            return
        for read in identity.cited_reads(dataset):
            lineages = [reader.column_lineage(read.node, write.node) for write in reader.edges(read.node, True)]
            sources = (source for lineage in lineages for sources in lineage.values() for source in sources)
            known.add(sorted({source.column for source in sources if source.dataset == read.edge.dataset}))


def _overlap(one: str, other: str) -> bool:
    """Whether they are one column, or a struct and one of its fields."""
    return one == other or one.startswith(other + ".") or other.startswith(one + ".")
