"""Traces what may follow FROM: tables, files, table functions, joins and pivots."""

import re
from dataclasses import replace
from typing import Protocol

from sqlglot import exp

from streamlineage.records.decoded import Name
from streamlineage.sql import flows
from streamlineage.sql.effort import TooComplexError, UnknownSqlError
from streamlineage.sql.flows import NOTHING, Content, Relation, SqlColumn, ValueFlow, doubt, merged, through
from streamlineage.sql.names import DYNAMIC, Parts, file_in, location, parts_of, stage_in
from streamlineage.sql.scopes import Scope
from streamlineage.sql.values import function_name

# Table functions that make rows from their arguments alone. Any other may read tables.
_READS_NO_TABLE = re.compile(
    r"unnest|(pos)?explode\w*|inline\w*|stack|flatten|range|numbers|generat\w+|explodinggenerateseries|openjson"
    r"|jsonb?_?(each|tree|array_?elements|object_?keys|keys|to_?record|populate_?record|table|tuple)\w*|xmltable"
    r"|(regexp_|strtok_)?split_to_table|string_(split|to_table)|regexp_matches"
)
_READS_FILES = re.compile(r"read_?(csv|parquet|json|ndjson|xlsx|avro)(_auto)?|(parquet|delta|iceberg)_scan")
_ONE_COLUMN = ("unnest", "explodinggenerateseries")


class Tracing(Protocol):
    """What a source needs of the tracer, as it may hold queries and expressions of its own."""

    def query(self, node: exp.Expr, scope: Scope, *, is_lateral: bool = False) -> Relation: ...
    def flow(self, node: exp.Expr, scope: Scope) -> ValueFlow: ...
    def table(self, parts: Parts) -> Relation: ...
    def dataset(self, name: Name) -> Relation: ...
    def stage(self, reference: str) -> Name: ...
    def reading(self, content: Content) -> Relation: ...
    def unknown_source(self, reason: str) -> Relation: ...
    def mentioned(self, node: exp.Expr, scope: Scope) -> None: ...


def add_source(tracer: Tracing, node: exp.Expr, scope: Scope, join: exp.Expr | None = None) -> None:
    """Puts one item of a FROM clause into the scope, and then whatever is joined to it."""
    how = join.args if join else {}
    if join and how.get("kind") == "ARRAY":
        for each in (node, *join.expressions):
            flow = through(tracer.flow(each, scope), flows.TRANSFORMATION)
            kept = tuple(field for field in scope.joined.fields if field.name != each.alias_or_name)
            unnested = replace(scope.joined, fields=(*kept, SqlColumn(each.alias_or_name, flow)))
            scope.joined = unnested.with_rows(through(flow, flows.JOIN))
        return
    if isinstance(node, exp.Subquery) and _is_join(node):
        nested = scope.sibling()
        add_source(tracer, node.this, nested)
        relation = nested.joined
        scope.sources += [] if node.alias else nested.sources
    else:
        try:
            relation = _relation(tracer, node, scope)
        except TooComplexError:
            raise
        except UnknownSqlError as error:
            relation = tracer.unknown_source(str(error))
    if not isinstance(node, exp.Unnest) and not isinstance(node.this, exp.Func):
        relation = relation.renamed(node.alias_column_names)
    called: tuple[str, ...] = (node.alias,) if node.alias else ()
    if not called and isinstance(node, exp.Table):
        called = tuple(part.name for part in node.parts)
    elif not called and isinstance(node, exp.Lateral) and node.this.alias:
        called = (node.this.alias,)
    for pivot in node.args.get("pivots") or ():
        relation = _pivoted(tracer, pivot, called, relation, scope).renamed(pivot.alias_column_names)
        called = (pivot.alias,) if pivot.alias else called
    scope.sources.append((called, relation))

    using = [each.name for each in how.get("using") or ()]
    if how.get("method") == "NATURAL":
        using = [each.name for each in scope.joined.fields if each.name and scope.listed(relation, each.name)]
        if relation.rest is not None or scope.joined.rest is not None:
            relation = relation.with_rows(doubt("a natural join is on columns that are not known"))
    before = scope.joined
    scope.join(relation, using, how.get("side") or "")
    conditions = [how[key] for key in ("on", "match_condition") if how.get(key)]
    for nested_join in node.args.get("joins") or ():
        add_source(tracer, nested_join.this, scope, nested_join)
    rows = through(merged(tracer.flow(each, scope) for each in conditions), flows.JOIN)
    if how.get("kind") in ("SEMI", "ANTI"):
        scope.joined = (relation if how.get("side") == "RIGHT" else before).with_rows(scope.joined.rows)
    scope.joined = scope.joined.with_rows(rows)
    for lateral in node.args.get("laterals") or ():
        add_source(tracer, lateral, scope)


def _is_join(node: exp.Subquery) -> bool:
    inner = node.this
    return isinstance(inner, exp.Table) or (
        isinstance(inner, exp.Subquery) and bool(inner.args.get("joins") or inner.alias or _is_join(inner))
    )


def _relation(tracer: Tracing, node: exp.Expr, scope: Scope) -> Relation:
    this = node.this
    if isinstance(node, exp.Subquery):
        # DuckDB needs no LATERAL.
        return tracer.query(this, scope.inner() if _is_lateral_anyway(node, scope) else scope.sibling())
    if isinstance(node, exp.Values | exp.Query):
        return tracer.query(node, scope.sibling())
    if isinstance(node, exp.Lateral) and isinstance(this, exp.Query):
        return tracer.query(this, scope.inner(), is_lateral=True)
    if isinstance(node, exp.Unnest | exp.Column):
        return _function(tracer, node, node, scope)
    if isinstance(this, exp.DynamicIdentifier):
        raise UnknownSqlError(DYNAMIC)
    if isinstance(this, exp.Func) or (isinstance(this, exp.Dot) and not isinstance(node, exp.Table)):
        return _function(tracer, this, node, scope)
    if not isinstance(node, exp.Table):
        raise UnknownSqlError(DYNAMIC)
    if stage := stage_in(node):
        return tracer.dataset(tracer.stage(stage))
    if file := file_in(node, scope.language):
        return tracer.dataset(file)
    parts = parts_of(node)
    if not parts.catalog and not parts.schema:
        if (cte := scope.ctes.get(scope.language.key(parts.table))) is not None:
            return tracer.reading(cte)
        if parts.table.lower() == "dual" and scope.language.is_a("oracle", "mysql", "snowflake", "exasol"):
            return Relation()
    return tracer.table(parts)


def _is_lateral_anyway(node: exp.Subquery, scope: Scope) -> bool:
    if not scope.language.is_a("duckdb") or not scope.sources:
        return False
    inside = {each.alias_or_name for each in node.this.find_all(exp.Table, exp.Subquery)}
    qualifiers = {column.table for column in node.find_all(exp.Column)} - inside - {""}
    return not inside or scope.joined.rest is None or any(scope.source([name]) for name in qualifiers)


def _function(tracer: Tracing, call: exp.Expr, node: exp.Expr, scope: Scope) -> Relation:
    name = function_name(call)
    if _READS_FILES.fullmatch(name):
        first = next(call.iter_expressions())
        paths = first.expressions if isinstance(first, exp.Array) else [first]
        if not all(path.is_string for path in paths):
            raise UnknownSqlError("a file's path is only known at run time")
        files = [tracer.dataset(location(path.name)) for path in paths]
        return Relation(rest=merged(file.rest or NOTHING for file in files)).renamed(node.alias_column_names)
    if not _READS_NO_TABLE.fullmatch(name) and not isinstance(call, exp.Column):
        tracer.mentioned(call, scope)
        raise UnknownSqlError("a table function may read tables that the statement does not name")
    arguments = call.expressions if isinstance(call, exp.Unnest) else [call]
    each_flow = [through(tracer.flow(each, scope), flows.TRANSFORMATION) for each in arguments]
    flow = merged(each_flow)
    names = node.alias_column_names
    if not names and isinstance(node, exp.Column):
        names = [node.name]
    elif not names and node.alias and name in _ONE_COLUMN and not scope.language.is_a("duckdb"):
        names = [node.alias]
    paired = each_flow if len(each_flow) > 1 else []
    fields = [SqlColumn(each, paired[index] if index < len(paired) else flow) for index, each in enumerate(names)]
    if isinstance(position := call.args.get("offset"), exp.Identifier):
        fields.append(SqlColumn(position.name, flow))
    return Relation(tuple(fields), None if names else flow, through(flow, flows.JOIN))


def _pivoted(tracer: Tracing, pivot: exp.Pivot, called: tuple[str, ...], source: Relation, around: Scope) -> Relation:
    scope = replace(around.sibling(), sources=[(called, source)], joined=source)
    key = scope.language.key
    used = {key(column.name) for column in pivot.find_all(exp.Column)}
    kept = tuple(each for each in source.fields if key(each.name) not in used)
    choice = pivot.args["fields"][0]
    if pivot.args.get("unpivot") and len(pivot.expressions) == 1 and not isinstance(pivot.expressions[0], exp.Tuple):
        flow = merged(tracer.flow(each.unalias(), scope) for each in choice.expressions)
        made = (SqlColumn(choice.this.name, NOTHING), SqlColumn(pivot.expressions[0].name, flow))
        return Relation(kept + made, source.rest, source.rows | through(flow, flows.FILTER))
    names = [each.name for each in pivot.args.get("columns") or ()]
    if pivot.args.get("unpivot") or not names or not all(map(_is_constant, choice.expressions)):
        tracer.mentioned(pivot, around)
        return Relation(kept, doubt("the columns of a pivot are not known"), source.rows)
    chosen_by = through(merged(tracer.flow(each.this, scope) for each in pivot.args["fields"]), flows.CONDITIONAL)
    totals = [tracer.flow(each, scope) | chosen_by for each in pivot.expressions]
    pivoted = tuple(SqlColumn(name, totals[index % len(totals)]) for index, name in enumerate(names))
    grouped_by = through(Relation(kept, source.rest).everything(), flows.GROUP_BY)
    return Relation(kept + pivoted, source.rest, source.rows | grouped_by)


def _is_constant(node: exp.Expr) -> bool:
    return node.find(exp.Query, exp.PivotAny) is None
