"""The columns that a dataset is known to have, and which spellings mean the same one."""

from collections.abc import Iterable, Mapping, Sequence

from streamlineage.elements.parts import Node
from streamlineage.graph.identity import Identity
from streamlineage.rules.events.columns import WHOLE_DATASET

_MOST_READERS = 200
"""Of a dataset with more, the columns that only its readers name are taken in alphabetical order."""


class _DatasetColumns:
    """One dataset's columns. The first source to have a column spells it, so two spellings are two columns only if
    that source has both."""

    __slots__ = "_by_folded", "_given", "columns", "has_structs", "respelled"

    def __init__(self, schema: list[str]) -> None:
        self.columns = set(schema)
        self.columns.discard(WHOLE_DATASET)
        self.has_structs = "." in "".join(schema)
        self.respelled: dict[str, None] = {}
        """The later sources' other spellings."""
        self._given = schema
        self._by_folded: dict[str, list[str]] | None = None

    def add(self, names: Iterable[str]) -> None:
        """Takes the names of a further source."""
        new = [name for name in names if name != WHOLE_DATASET and name not in self.columns]
        self.respelled |= dict.fromkeys(filter(self.spellings, new))
        if new := [name for name in new if name not in self.respelled]:
            self._given = self._given + new
            self.columns.update(new)
            self.has_structs |= "." in "".join(new)
            self._by_folded = None

    def in_order(self) -> list[str]:
        """As they were given, but that those which differ only in case stand together."""
        return [name for spellings in self._grouped().values() for name in spellings]

    def spellings(self, name: str) -> list[str]:
        """The columns that differ from the name at most in case."""
        return self._grouped().get(name.casefold(), [])

    def _grouped(self) -> dict[str, list[str]]:
        if self._by_folded is None:
            self._by_folded = {}
            for name in self._given:
                if name != WHOLE_DATASET:
                    self._by_folded.setdefault(name.casefold(), []).append(name)
        return self._by_folded


class ColumnSpellings:
    """Each dataset's known columns, and their spellings. It caches, so make one for each query."""

    def __init__(self, identity: Identity) -> None:
        self._identity, self._reader = identity, identity.reader
        self._known: dict[Node, _DatasetColumns] = {}
        self._widths: dict[Node, int] = {}

    def of(self, dataset: Node) -> list[str]:
        """The columns of its schema, then those that its writers name, then those that its readers do."""
        return self._columns(dataset).in_order()

    def assume(self, dataset: Node, column: str) -> None:
        """Takes a column that someone asks about to exist, since a schema may be partial."""
        if not (known := self._columns(dataset)).spellings(column):
            known.add([column])
        self._widths[dataset] = 0

    def match(self, dataset: Node, column: str) -> list[str]:
        """The column itself if it is known, else those that differ from it only in case, else itself."""
        known = self._known.get(dataset) or self._columns(dataset)
        return [column] if column in known.columns else known.spellings(column) or [column]

    def match_named(self, dataset: Node, column: str) -> list[str]:
        """As `match`, for a column that some lineage names."""
        return [column] if self._widths.get(dataset) or self._exact_width(dataset) else self.match(dataset, column)

    def bearing_on(self, dataset: Node, column: str) -> list[str]:
        """The names under which lineage may speak of a column: its spellings, its struct and fields, and `*`."""
        if self._exact_width(dataset) and "." not in column:
            return [column, WHOLE_DATASET]
        known = self._columns(dataset)
        if known.has_structs or "." in column:
            bearing = [name for name in known.columns if _overlap(name, column)]
        else:
            bearing = [column] if column in known.columns else []
        if known.respelled:
            bearing += [name for name in known.respelled if any(each in bearing for each in known.spellings(name))]
        return [*sorted(bearing), WHOLE_DATASET]

    def uncovered(self, output: Node, lineage: Mapping[str, object]) -> Sequence[str | None]:
        """The output's columns of which a lineage, given by output column, says nothing. None stands for all."""
        if not lineage:
            return [None]
        if 0 < self._exact_width(output) == len(lineage) - (WHOLE_DATASET in lineage):
            return []
        if (known := self._columns(output)).columns and known.columns <= lineage.keys():
            return []
        covered = {name for column in lineage for name in self.match(output, column)} - {WHOLE_DATASET}
        if not covered:
            return [None]
        others = [name for name in known.in_order() if name not in covered]
        if not known.has_structs:
            return others
        return [name for name in others if not any(_overlap(name, other) for other in covered)]

    def _exact_width(self, dataset: Node) -> int:
        """As the Reader's. Mostly it is not 0, and then a walk has no need of the names."""
        if (width := self._widths.get(dataset)) is None:
            width = self._widths[dataset] = self._identity.has_one_name(dataset) and self._reader.exact_width(dataset)
        return width

    def _columns(self, dataset: Node) -> _DatasetColumns:
        if (known := self._known.get(dataset)) is None:
            identity, reader = self._identity, self._reader
            schema = next(filter(None, map(reader.schema, identity.names(dataset))), [])
            known = self._known[dataset] = _DatasetColumns(schema)
            if not self._exact_width(dataset):
                for write in identity.neighbours(dataset, downstream=False):
                    known.add(reader.column_summary(write.node, write.edge.dataset).sources)
                self._add_cited(dataset, known)
        return known

    def _add_cited(self, dataset: Node, known: _DatasetColumns) -> None:
        """Visits the readers only if they name a column that is not known yet, and never those of a hub."""
        identity, reader = self._identity, self._reader
        names = list(identity.history(dataset))
        cited = sorted({column for name in names for column in reader.cited_columns(name)} - {WHOLE_DATASET})
        is_known = all(map(known.spellings, cited))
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
