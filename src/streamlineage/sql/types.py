"""The types that SQL states, and whether two spellings of a type are the same one."""

from typing import Literal, NamedTuple

from sqlglot import exp

from streamlineage.sql.dialects import Language
from streamlineage.sql.effort import UnknownSqlError, guarded, spend

TypeChange = Literal["same", "widened", "changed"]

_STEPS = 100_000
_INTEGERS = ("TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT", "INT128")
_WIDENINGS = (_INTEGERS, ("FLOAT", "DOUBLE"), ("CHAR", "TEXT"))
"""In each, a type holds every value of those before it."""
_SYNONYMS = {
    **dict.fromkeys(("VARCHAR", "NVARCHAR"), "TEXT"),
    **dict.fromkeys(("NCHAR", "BPCHAR"), "CHAR"),
    "SMALLSERIAL": "SMALLINT",
    "SERIAL": "INT",
    "BIGSERIAL": "BIGINT",
    "TIMESTAMPNTZ": "TIMESTAMP",
    "BINARY": "VARBINARY",
}
_SYNONYMS_IN = {
    "snowflake": dict.fromkeys(_INTEGERS, "DECIMAL") | {"FLOAT": "DOUBLE", "CHAR": "TEXT", "DATETIME": "TIMESTAMP"},
    "bigquery": dict.fromkeys(_INTEGERS, "BIGINT") | {"FLOAT": "DOUBLE"},
}


class _ParsedType(NamedTuple):
    kind: str
    parameters: list[str]
    """Its length, its precision and scale, or its members. Empty where the text gives none."""


def cast_types(query: exp.Expr, language: Language) -> dict[str, str]:
    """Returns the types that casts give to a query's columns, by their names in folded case."""
    return _cast_types(query, language, {})


def _cast_types(query: exp.Expr, language: Language, ctes: dict[str, dict[str, str]]) -> dict[str, str]:
    if not isinstance(query := query.unnest(), exp.Select):
        return {}
    spend(len(ctes))
    ctes = dict(ctes)
    for cte in query.ctes:
        ctes[cte.alias.casefold()] = {} if cte.alias_column_names else _cast_types(cte.this, language, ctes)
    sources: dict[str, dict[str, str]] = {}
    for clause in filter(None, [query.args.get("from_"), *(query.args.get("joins") or ())]):
        if isinstance(source := clause.this, exp.Subquery) and not source.alias_column_names:
            sources[source.alias.casefold()] = _cast_types(source.this, language, ctes)
        elif isinstance(source, exp.Table) and not source.db:
            sources[source.alias_or_name.casefold()] = ctes.get(source.name.casefold(), {})
    unqualified = {name: type for source in sources.values() for name, type in source.items()}
    types: dict[str, str] = {}
    for item in query.expressions:
        value, name = item.unalias().unnest(), item.output_name.casefold()
        seen = sources.get(value.table.casefold(), {}) if isinstance(value, exp.Column) and value.table else unqualified
        if isinstance(value, exp.Cast):
            types[name] = type_text(value.to, language)
        elif isinstance(value, exp.Star | exp.Column) and value.is_star:
            spend(len(seen))
            replaced = {alias.alias.casefold() for alias in value.find_all(exp.Alias)}
            types |= {column: type for column, type in seen.items() if column not in replaced}
        elif isinstance(value, exp.Column) and value.name.casefold() in seen:
            types[name] = seen[value.name.casefold()]
    return types


def type_text(type: exp.Expr, language: Language) -> str:
    return type.sql(language.dialect).lower()


def compare_types(before: str, after: str, language: Language) -> TypeChange:
    """Says how a type has changed. A length or precision counts only if both give one, as catalogs often do not."""
    if before.casefold() == after.casefold():
        return "same"
    old, new = _parsed(before, language), _parsed(after, language)
    if old is None or new is None:
        return "changed"
    if old.kind != new.kind:
        is_wider = any(old.kind in kinds and new.kind in kinds[kinds.index(old.kind) :] for kinds in _WIDENINGS)
        return "widened" if is_wider else "changed"
    if not (old.parameters and new.parameters):
        return "same"
    if not all(each.isdecimal() for each in old.parameters + new.parameters):
        return "same" if old.parameters == new.parameters else "changed"
    (old_size, old_scale), (size, scale) = (map(int, [*each.parameters, "0"][:2]) for each in (old, new))
    if (size, scale) == (old_size, old_scale):
        return "same"
    return "widened" if scale >= old_scale and size - scale >= old_size - old_scale else "changed"


def _parsed(text: str, language: Language) -> _ParsedType | None:
    try:
        with guarded(_STEPS):
            type = exp.DataType.build(text, dialect=language.dialect)
            kind, parameters = type.this.name, [each.sql().casefold() for each in type.expressions]
    except UnknownSqlError:
        return None
    kind = _SYNONYMS.get(kind, kind)
    for dialect, synonyms in _SYNONYMS_IN.items():
        kind = synonyms.get(kind, kind) if language.is_a(dialect) else kind
    # sqlglot fills in a dialect's default precision.
    return _ParsedType(kind, [] if text.replace(" ", "").isalnum() else parameters)
