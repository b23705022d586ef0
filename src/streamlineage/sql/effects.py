"""What each statement of a script does, with tables named only as far as the script names them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from streamlineage.records.decoded import Name
from streamlineage.sql.catalog import KnownColumns, ScriptCatalog, SearchPath
from streamlineage.sql.definitions import run
from streamlineage.sql.dialects import Language, language
from streamlineage.sql.effort import STEPS_PER_ORIGIN, TooComplexError, guarded, spend
from streamlineage.sql.flows import SqlLineage, as_lineage, doubts_in
from streamlineage.sql.names import Parts
from streamlineage.sql.session import RESULT, JobLabel, SqlSession, TableWrite
from streamlineage.sql.statements import Statement, statements

MAX_STATEMENTS = 1_000
MAX_STEPS = 10_000_000
_SEPARATOR = "\0"

ColumnsOf = Callable[[tuple[str, ...]], Sequence[str] | None]


@dataclass
class Effect:
    """What one statement of a script does to one table."""

    statement: int
    kind: Literal["overwrite", "append", "ddl", "read"]
    target: tuple[str, ...] | None
    tables: dict[Name, tuple[str, ...]]
    """The tables that it reads, by their names in `lineage`."""
    lineage: SqlLineage
    has_all_tables: bool
    has_all_columns: bool


class _AsWritten(ScriptCatalog):
    """A catalog that fills in no level of a name by default, as the connection's database and search path are not
    known.
    """

    known: ColumnsOf

    def default_schema(self) -> str | None:
        return None

    def full_name(self, parts: Parts) -> Name:
        super().full_name(parts)
        catalog = parts.catalog or (self.search_path.database if self.language.has_catalogs else None)
        levels = (None if catalog == "spark_catalog" else catalog, parts.schema, parts.table)
        return "", _SEPARATOR.join(level or "" for level in levels).lstrip(_SEPARATOR)

    def stage(self, reference: str) -> Name:
        return "stage", reference

    def columns(self, name: Name) -> KnownColumns:
        if name in self.own:
            return self.own[name]
        return tuple(self.known(_parts(name)) or ()) or None


def _parts(name: Name) -> tuple[str, ...]:
    """Returns the levels of a table's name. A file or a stage, whose name is a literal, has none."""
    return () if name[0] else tuple(name[1].split(_SEPARATOR))


def effects(sql: str, dialect: str, known: ColumnsOf) -> tuple[list[Effect], bool, list[tuple[str, ...]]]:
    """Returns a script's effects in order, whether all of it was understood, and the tables that data only passed
    through.

    Raises UnknownSqlError if the script is too large.
    """
    spoken = language(dialect)
    with guarded(MAX_STEPS):
        script = []
        for statement in statements(sql, spoken):
            script.append(statement)
            if len(script) > MAX_STATEMENTS:
                raise TooComplexError
        session = _run(script, spoken, known, frozenset())
        if rebuilt := frozenset(session.taken_out & session.made.keys()):
            session = _run(script, spoken, known, rebuilt)
        found = sorted(_effects(session), key=lambda each: each.statement)
        # A statement that ran out of steps has only noted a problem.
        spend(0)
    scratch = {_parts(name) for name in session.taken_out - session.made.keys()}
    scratch |= {tuple(filter(None, parts)) for parts in session.made_temporary}
    return found, not session.problems and all(each.has_all_tables for each in found), sorted(filter(None, scratch))


def _run(script: list[Statement], spoken: Language, known: ColumnsOf, rebuilt: frozenset[Name]) -> SqlSession:
    catalog = _AsWritten(spoken, "", {}, SearchPath())
    catalog.known = known
    session = SqlSession(catalog, JobLabel("", None), rebuilt=rebuilt, keeps_results=True)
    for index, statement in enumerate(script):
        session.where = str(index)
        run(statement, session, SearchPath())
    return session


def _effects(session: SqlSession) -> Iterator[Effect]:
    troubled = {where for _, where, _ in session.problems}
    writes: dict[tuple[str, Name], list[TableWrite]] = {}
    for write in session.writes:
        writes.setdefault((write.where, write.target), []).append(write)
    for (where, target), group in writes.items():
        flows = [column for write in group for column in write.columns()]
        spend(STEPS_PER_ORIGIN * sum(len(flow) for _, flow in flows))
        inputs = {name: _parts(name) for write in group for name in write.content.inputs}
        table = None if target == RESULT else _parts(target)
        is_whole = where not in troubled and not any(write.content.gaps for write in group)
        is_whole = is_whole and all(inputs.values()) and table != ()
        replaces = any(write.replaces for write in group)
        is_traced = is_whole and not doubts_in(flows)
        if table or inputs or not is_whole:
            yield Effect(
                int(where),
                "read" if not table else "overwrite" if replaces else "append",
                table or None,
                {name: levels for name, levels in inputs.items() if levels},
                as_lineage(flows),
                is_whole,
                is_traced,
            )
    for where, name in dict.fromkeys(session.redefined):
        if (where, name) not in writes and (name in session.made or name not in session.taken_out):
            yield Effect(int(where), "ddl", _parts(name), {}, {}, where not in troubled, True)
