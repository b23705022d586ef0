"""Where dialects differ in meaning. sqlglot knows where they differ in grammar."""

from contextlib import suppress
from functools import cache

from sqlglot import dialects, exp, parser
from sqlglot.dialects import DIALECTS
from sqlglot.dialects.dialect import Dialect, NormalizationStrategy
from sqlglot.tokens import Tokenizer

from streamlineage.errors import StreamlineageError
from streamlineage.sql.counting import counting

_OTHER_NAMES = {"postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql", "mariadb": "mysql", "ansi": ""}
_WITHOUT_CATALOGS = ("mysql", "hive", "clickhouse", "sqlite", "teradata", "exasol")
_DEFAULT_SCHEMAS = {
    "postgres": "public",
    "snowflake": "PUBLIC",
    "tsql": "dbo",
    "duckdb": "main",
    "hive": "default",
    "clickhouse": "default",
}
_FOLDING = (NormalizationStrategy.LOWERCASE, NormalizationStrategy.UPPERCASE)


class Language:
    """A sqlglot dialect, with what its names and clauses mean."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        # Shifting a subscript would have sqlglot evaluate it, which nothing bounds and lineage does not need.
        vars(dialect).update(parser_class=counting(dialect.parser_class), INDEX_OFFSET=0)
        self._tokenizer: type[Tokenizer] = type("Tokenizer", (dialect.tokenizer_class,), {"COMMANDS": set()})
        self._family = {kind.__name__.lower() for kind in type(dialect).__mro__}
        self._ignores_case = dialect.normalization_strategy not in _FOLDING and not self.is_a("clickhouse")
        self.reuses_aliases = self.is_a("snowflake", "duckdb", "redshift", "spark", "clickhouse", "sqlite", "teradata")
        """Whether a select list or WHERE may use an alias from that select list."""
        self.recurses_unasked = self.is_a("tsql", "oracle", "sqlite", "snowflake")
        self.has_row_values = self.is_a("postgres", "duckdb", "bigquery")
        """Whether a table's alias can stand for its whole row."""
        self.keeps_using_in_place = self.is_a("duckdb", "sqlite", "clickhouse")
        """Whether `*` leaves the columns of USING where the left table has them, instead of putting them first."""
        self.has_catalogs = self.is_a("databricks") or not self.is_a(*_WITHOUT_CATALOGS)
        self.default_schema = next((schema for name, schema in _DEFAULT_SCHEMAS.items() if self.is_a(name)), None)

    def tokenizer(self) -> Tokenizer:
        """Returns a tokenizer that, unlike sqlglot's own, never takes the rest of a statement for one string."""
        return self._tokenizer(dialect=self.dialect)

    def is_a(self, *names: str) -> bool:
        return not self._family.isdisjoint(names)

    def key(self, name: str | None) -> str | None:
        """Returns a key that is equal for two spellings of one column."""
        return name.lower() if name and self._ignores_case else name

    def fold(self, name: str, *, quoted: bool = False) -> str:
        """Returns a part of a table's name in the letter case that the database gives it."""
        identifier = exp.Identifier(this=name, quoted=quoted)
        identifier.meta["is_table"] = True
        return self.dialect.normalize_identifier(identifier).name


@cache
def language(name: str) -> Language:
    """Returns one of sqlglot's own dialects, never one that another package has registered.

    Its settings may follow a comma.
    """
    if not parser.__file__.endswith(".py"):
        raise StreamlineageError("sqlglot was loaded with sqlglotc: import streamlineage.sql first, or uninstall that")
    name = name.strip().lower()
    classes = {each.lower(): each for each in DIALECTS} | {"": "Dialect"}
    if own := classes.get(_OTHER_NAMES.get(name, name)):
        return Language(getattr(dialects, own)())
    if name.partition(",")[0].strip() in classes:
        with suppress(ValueError):
            return Language(Dialect.get_or_raise(name))
    known = ", ".join(sorted(filter(None, classes)))
    raise StreamlineageError(f"There is no SQL dialect {name!r}: choose ansi or one of {known}")
