"""What the SQL in an event's `sql` facet reads and writes.

    query = read_query(text, dialect_of(facet_dialect, namespace))
    datasets = OwnDatasets(inputs + outputs)
    for statement in query.statements:
        read = [datasets.name(table) for table in statement.reads]
        layer = make_layer(statement.columns(datasets.name))  # needs `with_columns=True`

A result depends on the arguments alone, and holds names of tables and columns but no other text of the SQL.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from xxhash import xxh3_128_intdigest

from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.events.columns import MASKING, Inputs, PackedTransformation, merged_inputs
from streamlineage.sql.effort import UnknownSqlError

if TYPE_CHECKING:
    from streamlineage.sql.effects import Effect

MAX_CHARACTERS = 250_000
_MOST_RESULT_BYTES = 8_000_000
_MOST_REMEMBERED_BYTES = 32_000_000
_ITEM_BYTES = 300
_LEVEL = re.compile(r'"((?:[^"]|"")*+)"|`([^`]*)`|\[([^\]\[]*)\]|([^.]+)')
_DIALECTS = {
    name: dialect
    for dialect, others in {
        "athena": "awsathena",
        "bigquery": "",
        "clickhouse": "",
        "databricks": "unitycatalog",
        "doris": "",
        "dremio": "",
        "drill": "",
        "duckdb": "motherduck",
        "exasol": "",
        "fabric": "fabric-warehouse",
        "hive": "",
        "materialize": "",
        "mysql": "mariadb oceanbase tidb",
        "oracle": "",
        "postgres": "postgresql greenplum cockroachdb crate",
        "presto": "",
        "redshift": "",
        "risingwave": "",
        "singlestore": "",
        "snowflake": "",
        "spark": "sparksql glue",
        "sqlite": "",
        "starrocks": "",
        "teradata": "",
        "trino": "",
        "tsql": "mssql sqlserver synapse",
    }.items()
    for name in (dialect, *others.split())
}

TableParts = tuple[str, ...]
"""The levels of a table's name in SQL, outermost first, unquoted and in the database's case.

`db..t` has an empty one.
"""
_ColumnSource = tuple[TableParts, str, tuple[PackedTransformation, ...]]


class SqlStatement(NamedTuple):
    """What one statement does to one table. What went through temporary tables and CTEs is read from their sources."""

    position: int
    """Its index in the script. A statement that writes several tables is listed once for each."""
    kind: Literal["overwrite", "append", "ddl", "read"]
    """`append` is any change that may leave earlier rows: UPDATE, MERGE and a partition's overwrite too."""
    writes: TableParts | None
    reads: tuple[TableParts, ...]
    has_all_tables: bool
    """Whether no table is missing. It is False too for a file, which is not listed because its path is a literal."""
    has_all_columns: bool
    lineage: tuple[tuple[str, tuple[_ColumnSource, ...]], ...]

    def columns(self, name_of: Callable[[TableParts], Name | None]) -> dict[str, Inputs]:
        """Returns the lineage of the columns that it writes or selects, for `make_layer`.

        Tables that `name_of` cannot name are left out.
        """
        columns = {}
        for column, sources in self.lineage:
            named = ((*dataset, field, steps) for table, field, steps in sources if (dataset := name_of(table)))
            if inputs := merged_inputs(named):
                columns[column] = inputs
        return columns


class SqlQuery(NamedTuple):
    """What a SQL script reads and writes."""

    statements: tuple[SqlStatement, ...]
    """The statements in order. Those that touch no lasting table, or were not understood, are left out."""
    is_understood: bool
    """True if no table that it reads or writes is missing."""
    scratch: tuple[TableParts, ...] = ()
    """Its temporary tables, and those that it makes and then drops or renames."""


_UNKNOWN = SqlQuery((), False)


def dialect_of(*hints: str | None) -> str:
    """Returns the dialect of the first hint that tells, or `ansi`.

    A hint is a dialect's name, a scheme or a namespace.
    """
    names = ((hint or "").strip().lower().removeprefix("jdbc:").partition(":")[0] for hint in hints)
    return next((_DIALECTS[name] for name in names if name in _DIALECTS), "ansi")


class OwnDatasets:
    """Tells which of an event's datasets a table in its SQL is."""

    def __init__(self, names: Iterable[Name]) -> None:
        self._levels = {name: _levels(name[1]) for name in names}
        self._by_table: dict[str, list[Name]] = {}
        for name, levels in self._levels.items():
            if levels:
                self._by_table.setdefault(levels[-1].lower(), []).append(name)
        self._named: dict[TableParts, Name | None] = {}

    def match(self, table: TableParts) -> Name | None:
        """Returns the one dataset of the event that a table means, or None if there is none or several."""
        found = self._candidates(table)
        return found[0] if len(found) == 1 else None

    def name(self, table: TableParts) -> Name | None:
        """Returns a table's `match` or, if the event lacks it, a name completed from the event's other datasets.

        Returns None where that would take a guess.
        """
        if table not in self._named:
            found = self._candidates(table) or self._like_neighbours(table)
            self._named[table] = found[0] if len(found) == 1 else None
        return self._named[table]

    def _candidates(self, table: TableParts) -> list[Name]:
        fitting = [name for name in self._by_table.get(table[-1].lower(), ()) if _fits(table, self._levels[name])]
        # A name that lacks levels which the SQL gives is a worse fit than one that has them.
        fitting = [name for name in fitting if len(self._levels[name]) >= len(table)] or fitting
        return [name for name in fitting if _fits(table, self._levels[name], str)] or fitting

    def _like_neighbours(self, table: TableParts) -> list[Name]:
        """Completes a table's name from those of the event's datasets that share the most levels with it."""
        names: dict[int, set[Name]] = {}
        for (namespace, text), levels in self._levels.items():
            # A bare name's schema is the connection's, which need not be that of any neighbour.
            if "/" in text or not levels or (len(levels) > 1 and not all(table[-2:] if table[1:] else [""])):
                continue
            own = [*levels[: max(0, len(levels) - len(table))], *table]
            shared = 0
            for index in range(-len(levels), -1):
                if own[index].lower() != levels[index].lower():
                    break
                own[index], shared = levels[index], shared + (-index <= len(table))
            names.setdefault(shared, set()).add((namespace, ".".join(own)))
        return list(names[max(names)]) if names else []


def _levels(name: str) -> TableParts:
    return tuple(double.replace('""', '"') or "".join(rest) for double, *rest in _LEVEL.findall(name))


def _fits(table: TableParts, levels: TableParts, fold: Callable[[str], str] = str.lower) -> bool:
    pairs = zip(reversed(table), reversed(levels), strict=False)
    return all(not ours or fold(ours) == fold(theirs) for ours, theirs in pairs)


class _Remembered:
    def __init__(self) -> None:
        self.queries: dict[int, SqlQuery] = {}
        self._bytes = 0

    def add(self, digest: int, query: SqlQuery, size: int) -> None:
        self._bytes += size
        if self._bytes > _MOST_REMEMBERED_BYTES:
            self.queries, self._bytes = {}, size
        self.queries[digest] = query


_remembered = _Remembered()


def read_query(
    sql: str, dialect: str, *, with_columns: bool = False, schemas: Mapping[Name, Sequence[str]] | None = None
) -> SqlQuery:
    """Returns what a SQL script reads and writes. No text makes it raise: past a limit, nothing is understood.

    `dialect` is anything that `dialect_of` takes. `schemas` has datasets' columns, all of them and in order. They
    settle `*`, and an INSERT that lists no columns.
    """
    if len(sql) > MAX_CHARACTERS or "\0" in sql:
        return _UNKNOWN
    dialect, known = dialect_of(dialect), {name: tuple(columns) for name, columns in (schemas or {}).items()}
    digest = xxh3_128_intdigest(ascii((sql, dialect, with_columns, sorted(known.items()))).encode())
    if (query := _remembered.queries.get(digest)) is None:
        query = _read(sql, dialect, with_columns, known)
        if (size := _size(query)) > _MOST_RESULT_BYTES:
            query, size = _UNKNOWN, _ITEM_BYTES
        _remembered.add(digest, query, size)
    return query


def _read(sql: str, dialect: str, with_columns: bool, schemas: dict[Name, tuple[str, ...]]) -> SqlQuery:
    # sqlglot takes long to import, and most commands never need it.
    from streamlineage.sql.effects import effects

    datasets = OwnDatasets(schemas)
    try:
        sql.encode()
        found, is_understood, scratch = effects(
            sql, dialect, lambda table: schemas.get(datasets.match(table) or ("", ""))
        )
    except (UnknownSqlError, UnicodeError):
        return _UNKNOWN
    return SqlQuery(tuple(_statement(each, with_columns) for each in found), is_understood, tuple(scratch))


def _statement(effect: "Effect", with_columns: bool) -> SqlStatement:
    lineage = []
    for column, inputs in sorted(effect.lineage.items()) if with_columns else ():
        sources = [
            (table, field, tuple(sorted((step.type, step.subtype, MASKING.index(step.masking)) for step in steps)))
            for (dataset, field), steps in inputs.items()
            if (table := effect.tables.get(dataset))
        ]
        lineage.append((column, tuple(sorted(sources))))
    reads, is_traced = tuple(sorted(effect.tables.values())), with_columns and effect.has_all_columns
    return SqlStatement(
        effect.statement, effect.kind, effect.target, reads, effect.has_all_tables, is_traced, tuple(lineage)
    )


def _size(query: SqlQuery) -> int:
    """Estimates a result's bytes in memory. A name that no event could carry makes it too large."""
    size = _ITEM_BYTES + sum(_ITEM_BYTES + len(level) for table in query.scratch for level in table)
    for each in query.statements:
        names = [level for table in (each.writes or (), *each.reads) for level in table]
        for column, sources in each.lineage:
            names += [column, *(field for _, field, _ in sources)]
        if any(len(name) > limits.NAME_CHARACTERS for name in names):
            return _MOST_RESULT_BYTES + 1
        size += _ITEM_BYTES * (1 + len(names)) + sum(map(len, names))
    return size
