"""The lineage of one query, for every harvester that meets SQL."""

from dataclasses import dataclass, field

from streamlineage.records.decoded import Name
from streamlineage.sql.dialects import language
from streamlineage.sql.effort import UnknownSqlError, guarded
from streamlineage.sql.flows import SqlLineage, as_lineage, doubts_in
from streamlineage.sql.names import Tables
from streamlineage.sql.parsing import parse_text
from streamlineage.sql.scopes import ColumnReferences, Scope
from streamlineage.sql.tracer import Tracer
from streamlineage.sql.types import cast_types

__all__ = ["Analysis", "Tables", "analyse_query"]


@dataclass
class Analysis:
    """The lineage of one query."""

    inputs: set[Name] = field(default_factory=set)
    columns: list[str] | None = None
    """The output columns in order, or None where a `*` hides some. One without a name is `_col_N`, from 0."""
    lineage: SqlLineage = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    """Why part of the lineage is missing. No reason quotes a literal."""
    has_all_inputs: bool = False
    """True if `unknown` is about columns alone."""
    listed: list[str] = field(default_factory=list)
    """The output columns whose names are known, whether or not there are more."""
    passed_on: list[Name] = field(default_factory=list)
    """The tables whose unknown columns a `*` adds to those."""
    types: dict[str, str] = field(default_factory=dict)
    """The types that casts give to output columns, by their names in folded case."""
    references: ColumnReferences = field(default_factory=ColumnReferences)


def analyse_query(sql: str, dialect: str, tables: Tables) -> Analysis:
    """Returns a query's lineage.

    Bad SQL is reported in `unknown`, and only a dialect that does not exist raises StreamlineageError.
    """
    tracer, references = Tracer(language(dialect), tables), ColumnReferences()
    try:
        with guarded():
            tree = parse_text(sql, tracer.language)
            tracer.note_hidden_reads(tree)
            result = tracer.query(tree, Scope(tracer.language, references=references))
            types = cast_types(tree, tracer.language)
    except UnknownSqlError as error:
        return Analysis(tracer.inputs, unknown=[str(error)])
    named = [(name or f"_col_{index}", flow) for index, (name, flow) in enumerate(result.fields)]
    flows = [*named, ("*", result.rows | result.unnamed())]
    columns = [name for name, _ in named] if result.rest is None else None
    return Analysis(
        tracer.inputs,
        columns,
        as_lineage(flows),
        sorted(doubts_in(flows) | tracer.gaps),
        has_all_inputs=not tracer.gaps,
        listed=[name for name, _ in result.fields if name],
        passed_on=result.passed_on(),
        types=types,
        references=references,
    )
