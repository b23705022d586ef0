"""The flow of an expression: which of its parts are copied, computed, aggregated, masked or merely consulted."""

import re
from collections.abc import Callable, Iterator

from sqlglot import exp

from streamlineage.sql.effort import spend
from streamlineage.sql.flows import (
    AGGREGATION,
    CONDITIONAL,
    IDENTITY,
    NOTHING,
    SORT,
    TRANSFORMATION,
    WINDOW,
    Origin,
    Relation,
    SqlTransformation,
    ValueFlow,
    doubt,
    then,
    through,
)
from streamlineage.sql.scopes import AliasRank, Scope

_HASH = re.compile(
    r"md[245](_?(binary|digest|hex|number\w*))?|sha(\d+|3_\d+)?(_?(binary|digest|hex))?|crypt|digest|hmac(_\w+)?"
    r"|(farm_?|city|sip|xx|murmur|metro|fnv_?|ora_|standard_?)?hash(_?\d+)*(_?agg|bytes|text|textextended)?"
    r"|farm_?fingerprint(64)?|func_sha1|halfmd5|blake3|mask_hash|crc32c?|(binary_)?checksum(_agg)?"
    r"|murmur3_32_hash|uuid_generate_v[35]|mask"
)
# The specification gives a count as its example of an aggregate that masks.
_COUNTS = (exp.Count, exp.CountIf, exp.ApproxDistinct)
_PICKS_A_ROW = (exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue)
_RANKS_ITS_VALUE = (exp.PercentileCont, exp.PercentileDisc, exp.Mode)
_TRANSPARENT = (exp.Paren, exp.Alias, exp.Ordered, exp.Distinct, exp.Where, exp.IgnoreNulls, exp.RespectNulls)
_NOT_COLUMNS = {"current_user", "session_user", "current_role", "current_schema", "sysdate", "systimestamp", "rownum"}
_NOT_COLUMNS |= {"default", "_table_suffix", "_partitiontime", "_partitiondate"}


def function_name(node: exp.Expr) -> str:
    return (node.name if isinstance(node, exp.Anonymous | exp.AnonymousAggFunc) else node.key).lower()


def flow_of(
    root: exp.Expr, scope: Scope, aliases: AliasRank, subquery: Callable[[exp.Expr, Scope], Relation]
) -> ValueFlow:
    """Returns the flow of an expression. `subquery` traces the queries within it."""
    found: set[Origin | str] = set()
    # A stack, because a long chain of ORs is a deep tree.
    pending = [(root, IDENTITY)]
    while pending:
        node, step = pending.pop()
        spend(5)
        if isinstance(node, exp.Query):
            result = subquery(node, scope.inner())
            values = NOTHING if isinstance(node.parent, exp.Exists) else result.everything()
            found |= through(values | result.rows, step)
        elif isinstance(node, exp.Star | exp.Column):
            found |= through(_reference(node, scope, aliases), step)
        elif isinstance(node, exp.Columns | exp.DynamicIdentifier | exp.PositionalColumn) or _is_position(node, scope):
            found |= doubt("a column is chosen by a pattern, a position or a variable")
        else:
            pending += [(child, then(inner, step)) for child, inner in _parts(node, scope)]
    return frozenset(found)


def _is_position(node: exp.Expr, scope: Scope) -> bool:
    return isinstance(node, exp.Parameter) and node.name.isdecimal() and scope.language.is_a("snowflake")


def _reference(node: exp.Star | exp.Column, scope: Scope, aliases: AliasRank) -> ValueFlow:
    if isinstance(node, exp.Column) and not node.is_star:
        is_bare = not node.table and not node.this.args.get("quoted")
        name = node.name.lower()
        is_value = (name in _NOT_COLUMNS or name in scope.variables) if is_bare else name in ("nextval", "currval")
        if is_value and not scope.listed(scope.joined, node.name):
            return NOTHING
        return scope.column(node, aliases).flow
    if isinstance(node.parent, exp.Count):
        return NOTHING
    relation = scope.joined if isinstance(node, exp.Star) else scope.source([part.name for part in node.parts[:-1]])
    return relation.everything() if relation else doubt("* follows a name that is no table")


def _parts(node: exp.Expr, scope: Scope) -> Iterator[tuple[exp.Expr, SqlTransformation]]:
    """Yields an expression's operands, each with how it bears on the result."""
    usual = _usual_step(node)
    for child in node.iter_expressions():
        role, step = child.arg_key, usual
        match node:
            case exp.Case() | exp.If() | exp.Nvl2() if role == "this":
                step = CONDITIONAL
            case exp.DecodeCase():
                index = child.index or 0
                is_default = index == len(node.expressions) - 1
                step = CONDITIONAL if index == 0 or (index % 2 and not is_default) else usual
            case exp.Nullif() | exp.Filter() if role == "expression":
                step = CONDITIONAL
            case exp.Window() if role != "this":
                step = WINDOW
            case exp.WithinGroup() if role == "expression" and isinstance(node.this, _RANKS_ITS_VALUE):
                yield from ((each, AGGREGATION) for each in child.expressions)
                continue
            case exp.Order() if role != "this":
                step = SORT
            case exp.ArgMax() | exp.ArgMin() if role == "expression":
                step = SORT
        yield child, step
    if isinstance(node, exp.Window):
        seen, base = set(), node.alias
        while base in scope.windows and base not in seen:
            seen.add(base)
            yield from ((each, WINDOW) for each in scope.windows[base].iter_expressions())
            base = scope.windows[base].alias


def _usual_step(node: exp.Expr) -> SqlTransformation:
    if isinstance(node, _TRANSPARENT):
        return IDENTITY
    is_aggregate = isinstance(node, exp.AggFunc) and not isinstance(node, _PICKS_A_ROW)
    step = AGGREGATION if is_aggregate else TRANSFORMATION
    if isinstance(node, _COUNTS) or (isinstance(node, exp.Func) and _HASH.fullmatch(function_name(node))):
        return step._replace(masking=True)
    return step
