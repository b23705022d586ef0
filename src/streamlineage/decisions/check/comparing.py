"""What becomes of each of a branch's tables: which columns it loses, which are renamed, and which change their type.

A column is called removed only if the branch's files show it. Where a `*` hides the list, the table keeps what its
sources keep.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from streamlineage.decisions.check.placing import PlacedBranch
from streamlineage.decisions.check.proposal import Carriage, ProposedColumn, ProposedTable
from streamlineage.elements.parts import Node
from streamlineage.errors import StreamlineageError
from streamlineage.graph.descriptions import first
from streamlineage.rules.events.columns import WHOLE_DATASET
from streamlineage.sql.dialects import language
from streamlineage.sql.types import TypeChange, compare_types

MOST_COLUMNS = 2_000_000
"""That the `*` of all tables together may stand for."""

FoldedColumn = tuple[Node, str]
"""A table, and a column's name in folded case."""


class NewType(NamedTuple):
    before: str | None
    after: str
    change: TypeChange


@dataclass
class TableComparison:
    """Every key is a column's name in folded case."""

    live: dict[str, str]
    """The columns that the graph knows, with their spellings."""
    is_listed: bool
    """Whether a schema with types gives those, so that there are no others."""
    columns: dict[str, ProposedColumn] = field(default_factory=dict)
    """Those that it will have, as far as is known."""
    sources: dict[str, dict[FoldedColumn, Carriage]] = field(default_factory=dict)
    """Where each gets its value."""
    lost: dict[str, str] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    """The new name of some that are lost."""
    only_cited: set[str] = field(default_factory=set)
    """Those that only a reader's lineage names. A producer may have misplaced them."""
    retyped: dict[str, NewType] = field(default_factory=dict)
    has_all_columns: bool = True
    has_all_types: bool = True

    def former_name(self, column: str) -> str:
        return next((old for old, new in self.renamed.items() if new == column), column)


def compare_tables(branch: PlacedBranch) -> dict[Node, TableComparison]:
    """Each table that the branch defines or writes. One comes after those that it is made from, but for a cycle."""
    return _Comparer(branch).compared


def renamed_tables(branch: PlacedBranch, compared: Mapping[Node, TableComparison]) -> dict[Node, Node | None]:
    """The tables that go. One counts as renamed if a single new table has its columns and reads what it read."""
    graph, new = branch.graph, defaultdict(list)
    for table in branch.tables:
        if compared[table].columns and not branch.is_live(table):
            new[frozenset(compared[table].columns)].append(table)
    gone = dict(branch.gone)
    for table in (table for table, successor in branch.gone.items() if successor is None):
        reads = {read.node for write in graph.edges_into(table) for read in graph.edges_into(write.node)}
        alike = [
            each
            for each in new.get(frozenset(map(str.casefold, graph.columns(table))), ())
            if reads & {branch.node(name) for _, write in branch.builders.get(each, ()) for name in write.inputs}
        ]
        gone[table] = alike[0] if len(alike) == 1 else None
    return gone


def _altered_columns(table: ProposedTable) -> dict[str, str]:
    """ALTER TABLE shows that these are there, though the graph may not have heard of them."""
    names = [*table.without, *(column.former_name for column in table.columns if column.former_name)]
    return {name.casefold(): name for name in names}


class _Comparer:
    def __init__(self, branch: PlacedBranch) -> None:
        self._branch, self._graph = branch, branch.graph
        self._language = language(branch.proposal.dialect)
        self._columns_left = MOST_COLUMNS
        self.compared: dict[Node, TableComparison] = {}
        for table in self._parents_first():
            self.compared[table] = self._compare(table)

    def _parents_first(self) -> Iterator[Node]:
        branch = self._branch
        parents: dict[Node, list[Node]] = {table: [] for table in sorted({*branch.tables, *branch.builders})}
        for table, own in parents.items():
            own += map(branch.node, branch.tables[table].passed_on if table in branch.tables else ())
            own += (branch.node(name) for _, write in branch.builders.get(table, ()) for name in write.inputs)
        pending, seen = [(table, False) for table in reversed(parents)], set()
        while pending:
            table, is_ready = pending.pop()
            if is_ready:
                yield table
            elif table in parents and table not in seen:
                seen.add(table)
                pending += [(table, True), *((parent, False) for parent in parents[table])]

    def _compare(self, table: Node) -> TableComparison:
        branch = self._branch
        records = self._graph.records(table) if branch.is_live(table) else []
        schema = first(records, "columns") or ()
        types = {column["name"].casefold(): column["type"] for column in schema if column["type"]}
        # A schema without types may be only the columns that someone documented.
        names = [column["name"] for column in schema] if types else self._live_columns(table)
        found = TableComparison({name.casefold(): name for name in names}, is_listed=bool(types))
        for _, write in branch.builders.get(table, ()):
            for flow in write.flows:
                source = branch.node(flow.source), flow.source_column.casefold()
                found.sources.setdefault(flow.column.casefold(), {})[source] = flow.carriage
        if proposed := branch.tables.get(table):
            dropped = self._fill_columns(table, proposed, found)
            if branch.is_live(table):
                written = (self._graph.column_lineage(write.edge) for write in self._graph.edges_into(table))
                lineage = [name for each in written for name in each if name != WHOLE_DATASET]
                is_altered = table in map(branch.node, proposed.passed_on)
                if is_altered and not types:
                    found.live = _altered_columns(proposed) | found.live
                elif not types:
                    described = [*(column["name"] for column in schema), *lineage]
                    found.only_cited = found.live.keys() - map(str.casefold, described)
                self._find_lost(proposed, found, dropped)
                found.has_all_columns &= bool(is_altered or types or lineage)
                self._find_renamed(table, found)
                self._find_retyped(found, types, is_altered)
        return found

    def _live_columns(self, table: Node) -> list[str]:
        return self._graph.columns(table) if self._branch.is_live(table) else []

    def _fill_columns(self, table: Node, proposed: ProposedTable, found: TableComparison) -> set[str]:
        """Lists its columns, with those that a `*` stands for. Returns the ones that the `*` no longer gives."""
        listed = {column.name.casefold(): column for column in proposed.columns}
        found.columns, dropped = dict(listed), set(proposed.without)
        for source in map(self._branch.node, proposed.passed_on):
            if theirs := self.compared.get(source):
                names = [column.name for column in theirs.columns.values()] or list(theirs.live.values())
                dropped.update(theirs.lost)
            else:
                names = self._live_columns(source)
            self._columns_left -= len(names)
            if self._columns_left < 0:
                raise StreamlineageError(f"the branch's `*` stand for more than {MOST_COLUMNS:,} columns")
            for name in names:
                if (column := name.casefold()) not in listed and column not in proposed.without:
                    found.columns[column] = ProposedColumn(name)
                    if source != table:
                        found.sources.setdefault(column, {})[source, column] = "copy"
        return dropped

    def _find_lost(self, proposed: ProposedTable, found: TableComparison, dropped: set[str]) -> None:
        known = found.live
        # A struct's members go with it.
        absent = [each for each in known if each not in found.columns and each.partition(".")[0] not in found.columns]
        outermost = [each for each in absent if "." not in each or each.partition(".")[0] not in known]
        found.lost = {each: known[each] for each in outermost if proposed.is_whole or each in dropped}
        found.has_all_columns = len(found.lost) == len(outermost)

    def _find_renamed(self, table: Node, found: TableComparison) -> None:
        """A lost column counts as renamed if ALTER TABLE says so, or if a single new column has its sources."""
        new = {column: found.columns[column] for column in found.columns if column not in found.live}
        found.renamed = {
            old: column for column, each in new.items() if (old := (each.former_name or "").casefold()) in found.lost
        }
        if not (new and found.lost):
            return
        live_sources: defaultdict[str, set[FoldedColumn]] = defaultdict(set)
        for write in self._graph.edges_into(table):
            for column, sources in self._graph.column_lineage(write.edge).items():
                resolved = ((self._graph.identity.resolve(each.dataset), each.column.casefold()) for each in sources)
                live_sources[column.casefold()].update(resolved if column != WHOLE_DATASET else ())
        by_source: defaultdict[FoldedColumn, list[tuple[str, set[FoldedColumn]]]] = defaultdict(list)
        for column in new.keys() - found.renamed.values():
            if before := set(map(self._as_before, found.sources.get(column, ()))):
                by_source[min(before)].append((column, before))
        for old in found.lost.keys() - found.renamed.keys():
            # Through a `*`, a column has its source's name, and the graph may have no lineage of it.
            sources_then = live_sources[old] or {source for source in by_source if source[1] == old}
            alike = [
                name for each in sources_then for name, before in by_source.get(each, ()) if before <= sources_then
            ]
            if len(alike) == 1:
                found.renamed[old] = alike[0]

    def _as_before(self, source: FoldedColumn) -> FoldedColumn:
        theirs = self.compared.get(source[0])
        return (source[0], theirs.former_name(source[1])) if theirs else source

    def _find_retyped(self, found: TableComparison, types: dict[str, str], is_altered: bool) -> None:
        for column in found.columns.keys() & found.live.keys():
            proposed = found.columns[column]
            inherited = None if is_altered else self._inherited(found.sources.get(column, {}))
            before = types.get(column) or (inherited and inherited.before)
            after = proposed.type or (inherited and inherited.after) or proposed.stored_type
            if is_altered and after and not before and proposed.former_name:
                found.retyped[column] = NewType(None, after, "changed")
            elif not (before and after):
                found.has_all_types &= is_altered and not after
            elif (change := compare_types(before, after, self._language)) != "same":
                found.retyped[column] = NewType(before, after, change)

    def _inherited(self, sources: Mapping[FoldedColumn, Carriage]) -> NewType | None:
        """A plain copy changes its type with its source."""
        if list(sources.values()) != ["copy"]:
            return None
        [(table, column)] = sources
        return theirs.retyped.get(column) if (theirs := self.compared.get(table)) else None
