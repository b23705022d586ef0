"""What scripts leave of each table that they create, alter or drop: its columns, their types and their former names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sqlglot import exp

from streamlineage.records.decoded import Name
from streamlineage.sql.catalog import ScriptCatalog
from streamlineage.sql.changes import WriteTracer
from streamlineage.sql.effort import UnknownSqlError, guarded
from streamlineage.sql.names import Parts, parts_of
from streamlineage.sql.parsing import parse_text
from streamlineage.sql.scopes import ColumnReferences
from streamlineage.sql.session import JobLabel, SqlSession
from streamlineage.sql.statements import Statement
from streamlineage.sql.types import cast_types, type_text

_RETYPES = re.compile(r"ALTER\s+TABLE\b.*?\b(ALTER|MODIFY)\b", re.IGNORECASE | re.DOTALL)
_DROPS_MANY = re.compile(r"DROP\s+(SCHEMA|DATABASE)\b", re.IGNORECASE)

_DROPPED_NAMES = re.compile(
    r'DROP\s+(SCHEMA|DATABASE)\s+(?:IF\s+EXISTS\s+)?([\w."`-]++(?:\s*+,\s*+[\w."`-]++)*+)(\s+CASCADE)?[\s;]*', re.I
)


class OutlinedColumn(NamedTuple):
    name: str
    type: str | None = None
    former_name: str | None = None


@dataclass
class TableOutline:
    columns: dict[str, OutlinedColumn] = field(default_factory=dict)
    """By name, in folded case."""
    is_whole: bool = False
    """Whether it has no other column."""
    passed_on: list[Name] = field(default_factory=list)
    """The tables whose other columns it has too. A table that is only altered has its own."""
    without: set[str] = field(default_factory=set)
    """The columns of those that it lacks."""
    is_gone: bool = False
    renamed_to: Name | None = None
    altered_by: set[JobLabel] = field(default_factory=set)
    """The jobs that have altered, renamed or dropped it since it was last created."""

    def alter(self, old: str | None, new: OutlinedColumn | None) -> None:
        """Adds, changes or drops a column."""
        before = self.columns.pop(old.casefold(), OutlinedColumn(old)) if old else None
        if before and (first := (before.former_name or before.name).casefold()) != (new and new.name.casefold()):
            self.without.add(first)
        if new and before:
            new = OutlinedColumn(new.name, new.type or before.type, before.former_name or before.name)
        if new:
            self.columns[new.name.casefold()] = new


class DdlStep(NamedTuple):
    kind: Literal["create", "alter", "rename", "swap", "drop", "drop_schema"]
    label: JobLabel
    table: Name
    """For a schema, the start of its tables' names."""
    other: Name | None = None
    made: TableOutline | None = None
    old_column: str | None = None
    new_column: OutlinedColumn | None = None


@dataclass
class DdlLog:
    """One script's definitions, in order."""

    steps: list[DdlStep] = field(default_factory=list)
    unknown: list[tuple[str, str]] = field(default_factory=list)
    """Where something may change a table in a way that is not followed, and why."""
    _seen: int = 0

    def note(self, statement: Statement, session: SqlSession) -> None:
        """Call it when the statement has been run."""
        redefined, self._seen = [name for _, name in session.redefined[self._seen :]], len(session.redefined)
        try:
            with guarded():
                self._note(statement, session, redefined)
        except UnknownSqlError as error:
            self.unknown.append((session.where, str(error)))

    def _note(self, statement: Statement, session: SqlSession, redefined: list[Name]) -> None:
        tree, text, label = statement.tree, statement.idle_text or "", session.label
        if _DROPS_MANY.match(text):
            self.steps += [DdlStep("drop_schema", label, each) for each in _dropped_schemas(text, session.catalog)]
            return
        if _RETYPES.match(text):
            tree = parse_text(text, session.catalog.language)
        if isinstance(tree, exp.Command):
            raise UnknownSqlError("the statement may change a column's type, and is not understood")
        if isinstance(tree, exp.Drop):
            self.steps += [DdlStep("drop", label, name) for name in redefined]
        elif isinstance(tree, exp.Alter):
            if not isinstance(table := WriteTracer(session).target(tree.this), Parts):
                for action in tree.args.get("actions") or ():
                    self._alter(action, table, session)
        elif tree and redefined:
            self.steps.append(DdlStep("create", label, redefined[-1], made=_made(tree, redefined[-1], session)))
        elif statement.body and not statement.is_definition:
            for inner in statement.body:
                if isinstance(inner.tree, exp.Alter):
                    self._note(inner, session, [])
                elif isinstance(inner.tree, exp.Drop | exp.Create) and redefined:
                    raise UnknownSqlError("a table that a block creates or drops is not compared")

    def _alter(self, action: exp.Expr, table: Name, session: SqlSession) -> None:
        def column(old: str | None, new: str | None, type: exp.Expr | None = None) -> None:
            outlined = OutlinedColumn(new, type_text(type, session.catalog.language) if type else None) if new else None
            self.steps.append(DdlStep("alter", session.label, table, old_column=old, new_column=outlined))

        match action:
            case exp.Query():
                self.steps.append(DdlStep("create", session.label, table, made=_made(action, table, session)))
            case exp.AlterRename() if session.writes and session.writes[-1].where == session.where:
                # The session has worked out the new name, and has written there.
                self.steps.append(DdlStep("rename", session.label, table, session.writes[-1].target))
            case exp.SwapTable():
                self.steps.append(DdlStep("swap", session.label, table, session.catalog.name(*parts_of(action.this))))
            case exp.Schema():
                for each in action.expressions:
                    self._alter(each, table, session)
            case exp.ColumnDef():
                column(None, action.name, action.kind)
            case exp.Drop() if action.kind == "COLUMN":
                for each in action.args["tables"]:
                    column(each.name, None)
            case exp.RenameColumn():
                column(action.this.name, action.args["to"].name)
            case exp.AlterColumn() if action.args.get("dtype"):
                column(action.name, action.name, action.args["dtype"])
            case exp.ModifyColumn():
                former = action.args.get("rename_from") or action.this
                column(former.name, action.this.name, action.this.kind)


def _dropped_schemas(text: str, catalog: ScriptCatalog) -> list[Name]:
    """How the names start of the tables that go. Most engines need CASCADE to drop a schema that has any."""
    language, found = catalog.language, _DROPPED_NAMES.fullmatch(text)
    is_schema = found and (found[1].upper() == "SCHEMA" or not language.has_catalogs)
    if not (found and is_schema and (found[3] or language.is_a("mysql", "snowflake", "clickhouse"))):
        raise UnknownSqlError("the tables of this schema or database that is dropped are not followed")
    starts = []
    for name in found[2].split(","):
        *above, schema = (language.fold(part.strip('"`'), quoted='"' in part) for part in name.strip().split("."))
        namespace, table = catalog.full_name(Parts(".".join(above) or None, schema, "_"))
        starts.append((namespace, table[:-1]))
    return starts


def is_in_schema(table: Name, start: Name) -> bool:
    return table[0] == start[0] and table[1].startswith(start[1])


def _made(tree: exp.Expr, table: Name, session: SqlSession) -> TableOutline:
    language, known = session.catalog.language, session.catalog.own.get(table)
    query = tree.expression if isinstance(tree, exp.Create) else tree
    types = cast_types(query, language) if query else {}
    for column in tree.this.expressions if isinstance(tree.this, exp.Schema) else ():
        if isinstance(column, exp.ColumnDef) and column.kind:
            types[column.name.casefold()] = type_text(column.kind, language)
    outline, names = TableOutline(is_whole=known is not None), list(known or ())
    if known is None and session.writes and session.writes[-1].target == table:
        relation = session.writes[-1].content.relation
        names, outline.passed_on = [name for name, _ in relation.fields if name], relation.passed_on()
        outline.without = set((session.references or {}).get(session.label, ColumnReferences()).excluded)
    outline.columns = {name.casefold(): OutlinedColumn(name, types.get(name.casefold())) for name in names}
    return outline


def outlines(logs: Iterable[DdlLog]) -> dict[Name, TableOutline]:
    """Returns the tables as they are after the scripts have run, one after another."""
    tables: dict[Name, TableOutline] = {}
    for log in logs:
        scratch: set[Name] = set()
        for step in log.steps:
            table, other = step.table, step.other
            if step.kind == "drop_schema":
                # Those that the scripts do not define are known only to the graph.
                tables = {name: each for name, each in tables.items() if each.is_gone or not is_in_schema(name, table)}
                continue
            outline = tables.pop(table, None) or TableOutline(passed_on=[table])
            outline.altered_by.add(step.label)
            if step.made:
                tables[table] = step.made
                scratch.add(table)
            elif step.kind == "alter":
                outline.alter(step.old_column, step.new_column)
                tables[table] = outline
            elif other and step.kind == "swap":
                tables[table], tables[other] = tables.get(other) or TableOutline(passed_on=[other]), outline
            else:
                # A table that one script makes and then gives up was never there for others.
                if table not in scratch:
                    tables[table] = TableOutline(is_gone=True, renamed_to=other, altered_by={step.label})
                if other:
                    tables[other] = outline
                    scratch.discard(other)
    return tables
