"""Resolves the column names in a query."""

from dataclasses import dataclass, field
from typing import Literal

from sqlglot import exp

from streamlineage.records.decoded import Name
from streamlineage.sql.dialects import Language
from streamlineage.sql.effort import spend
from streamlineage.sql.flows import (
    AMBIGUOUS,
    JOIN,
    TRANSFORMATION,
    Content,
    Origin,
    Relation,
    SqlColumn,
    ValueFlow,
    doubt,
    through,
)
from streamlineage.sql.names import is_template

AliasRank = Literal["never", "last", "likely", "first"]
"""Where the select list's aliases rank against the tables' columns. `likely` is after the columns that are known."""


NOT_AMONG = "is not among the known columns"


@dataclass
class ColumnReferences:
    """The columns that SQL names, in folded case, whether or not they bear on its result.

    Lineage leaves out a column that is selected and then never used, yet the statement fails without it.
    """

    found: set[tuple[Name, str]] = field(default_factory=set)
    """Each with its table."""
    missing: set[str] = field(default_factory=set)
    """Those that none of the tables has."""
    unplaced: set[str] = field(default_factory=set)
    """Those whose table cannot be told."""
    excluded: set[str] = field(default_factory=set)
    """Those that a `*` leaves out or renames."""

    def note(self, name: str, flow: ValueFlow) -> None:
        name = name.casefold()
        for each in flow:
            if isinstance(each, str):
                (self.missing if each.endswith(NOT_AMONG) else self.unplaced).add(name)
            elif (each.column or "").casefold() == name:
                self.found.add((each.dataset, name))


@dataclass
class Scope:
    """The names that one SELECT can see."""

    language: Language
    outer: "Scope | None" = None
    ctes: dict[str | None, Content] = field(default_factory=dict)
    variables: frozenset[str] = frozenset()
    """The script's variables, in lower case. They look like columns."""
    references: ColumnReferences | None = None
    """Where to note the columns that are named, for a caller that wants them."""
    sources: list[tuple[tuple[str, ...], Relation]] = field(default_factory=list)
    """The tables in FROM, each with its alias, or else with the parts of its name."""
    joined: Relation = field(default_factory=Relation)
    """All the sources as one, which is what `*` gives."""
    aliases: dict[str | None, SqlColumn] = field(default_factory=dict)
    own: set[str | None] = field(default_factory=set)
    """Names that are taken to be columns of this scope's tables, though no schema says so."""
    windows: dict[str, exp.Expr] = field(default_factory=dict)

    def inner(self) -> "Scope":
        return Scope(self.language, self, self.ctes, self.variables, self.references)

    def sibling(self) -> "Scope":
        """Returns the scope of a subquery in FROM, which cannot see the tables beside it."""
        return Scope(self.language, self.outer, self.ctes, self.variables, self.references)

    def listed(self, relation: Relation, name: str) -> list[SqlColumn]:
        key = self.language.key
        alike = relation.by_lower_name.get(name.lower(), ())
        spend(1 + len(alike))
        return [each for each in alike if key(each.name) == key(name)]

    def field_of(self, relation: Relation, name: str, shown: str = "a column") -> SqlColumn:
        found = self.listed(relation, name)
        if len(set(found)) > 1:
            return SqlColumn(name, doubt(f"{shown} is in more than one table"))
        if found:
            return found[0]
        if relation.rest is None:
            return SqlColumn(name, doubt(f"{shown} {NOT_AMONG}"))
        return SqlColumn(name, frozenset(_naming(each, shown) for each in relation.unlisted(name)))

    def source(self, qualifier: list[str]) -> Relation | None:
        spend(10 * len(self.sources) * len(qualifier))
        wanted = [self.language.key(part) for part in qualifier]
        for is_exact in (True, False):
            for parts, relation in self.sources:
                have = [self.language.key(part) for part in parts]
                shared = min(len(have), len(wanted))
                if have == wanted or (not is_exact and shared and have[-shared:] == wanted[-shared:]):
                    return relation
        return self.outer.source(qualifier) if self.outer else None

    def column(self, node: exp.Column, aliases: AliasRank = "never") -> SqlColumn:
        """Returns the column that a reference means, with a doubt for its flow where that cannot be told."""
        parts = [part.name for part in node.parts]
        if any(map(is_template, parts)):
            return SqlColumn(None, doubt("a template stands where a column or value would"))
        # A quoted name may be a string that was meant for another dialect.
        is_quoted = any(part.args.get("quoted") for part in node.parts)
        shown = "a quoted column" if is_quoted else f"column {'.'.join(parts)}"
        for split in range(len(parts) - 1, 0, -1):
            if (relation := self.source(parts[:split])) is not None:
                found = self.field_of(relation, parts[split], shown)
                break
        else:
            split = 0
            if is_quoted and self.language.is_a("sqlite") and not self._lists(parts[0]):
                return SqlColumn(None, doubt("SQLite may read a quoted name as a string, and no schema tells"))
            if len(parts) > 1 and not self._lists(parts[0]) and self.language.is_a("postgres", "mysql", "sqlite"):
                return SqlColumn(parts[-1], doubt(f"{shown} names a table that is not in the query"))
            found = self._unqualified(parts[0], shown, aliases)
        if self.references:
            self.references.note(parts[split], found.flow)
        is_struct_member = split < len(parts) - 1
        return SqlColumn(parts[-1], through(found.flow, TRANSFORMATION)) if is_struct_member else found

    def _lists(self, name: str) -> bool:
        if self.listed(self.joined, name) or self.language.key(name) in self.aliases:
            return True
        return self.outer is not None and self.outer._lists(name)

    def _may_have(self, name: str) -> bool:
        if self.joined.rest is not None or self.listed(self.joined, name):
            return True
        return self.outer is not None and self.outer._may_have(name)

    def _unqualified(self, name: str, shown: str, aliases: AliasRank) -> SqlColumn:
        key = self.language.key(name)
        alias = self.aliases.get(key) if aliases != "never" else None
        if alias and aliases == "first":
            return alias
        if self.listed(self.joined, name):
            return self.field_of(self.joined, name, shown)
        is_open = self.joined.rest is not None
        if alias and not (is_open and key in self.own):
            if is_open and aliases == "last":
                return SqlColumn(name, doubt(f"{shown} may be an alias or a table's column, and no schema tells"))
            return alias
        if self.language.has_row_values and (row := self.source([name])) is not None:
            if not is_open or (not row.fields and row.rest == row.hidden()):
                return SqlColumn(name, through(row.everything(), TRANSFORMATION))
            return SqlColumn(name, doubt(f"{shown} may be a whole row or a column, and no schema tells"))
        if self.outer and not is_open:
            return self.outer._unqualified(name, shown, "never")
        if self.outer and key not in self.own and self.outer._may_have(name):
            return SqlColumn(
                name, doubt(f"{shown} may belong to the subquery or the query around it, and no schema tells")
            )
        return self.field_of(self.joined, name, shown)

    def join(self, right: Relation, using: list[str], side: str) -> None:
        left, key = self.joined, self.language.key
        rows = left.rows | right.rows
        shared = {}
        for name in using:
            ours, theirs = (self.field_of(each, name) for each in (left, right))
            if self.references:
                self.references.note(name, ours.flow | theirs.flow)
            rows |= through(ours.flow | theirs.flow, JOIN)
            flow = {"RIGHT": theirs.flow, "FULL": ours.flow | theirs.flow}.get(side, ours.flow)
            shared[key(name)] = SqlColumn(ours.name, flow)
        if self.language.keeps_using_in_place and left.rest is None:
            fields = [shared.get(key(each.name), each) for each in left.fields]
        else:
            fields = [*shared.values(), *(each for each in left.fields if key(each.name) not in shared)]
        fields += [each for each in right.fields if key(each.name) not in shared]
        self.joined = Relation(tuple(fields), either(left.rest, right.rest), rows)


def _naming(each: Origin | str, shown: str) -> Origin | str:
    return AMBIGUOUS.format(shown) if each == AMBIGUOUS else each


def either(*rests: ValueFlow | None) -> ValueFlow | None:
    """Returns the flow of the unlisted columns of relations that stand side by side."""
    open_ones = [rest for rest in rests if rest is not None]
    if len(open_ones) > 1:
        return doubt(AMBIGUOUS)
    return open_ones[0] if open_ones else None
