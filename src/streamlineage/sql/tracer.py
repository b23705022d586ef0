"""Follows a query's syntax tree from its tables to its result."""

from dataclasses import replace

from sqlglot import exp

from streamlineage.records.decoded import Name
from streamlineage.sql import flows
from streamlineage.sql.dialects import Language
from streamlineage.sql.effort import STEPS_PER_ORIGIN, TooComplexError, UnknownSqlError, descend, meter, spend
from streamlineage.sql.flows import Content, Relation, SqlColumn, ValueFlow, doubt, merged, through
from streamlineage.sql.names import Parts, Tables, is_template
from streamlineage.sql.scopes import AliasRank, Scope, either
from streamlineage.sql.sources import add_source
from streamlineage.sql.values import flow_of

MAX_COLUMNS = 20_000


class Tracer:
    """Traces the queries of one statement, and collects the datasets that they read in `inputs`."""

    def __init__(self, language: Language, tables: Tables) -> None:
        self.language = language
        self.tables = tables
        self.inputs: set[Name] = set()
        self.gaps: set[str] = set()
        """Why `inputs` may lack something."""

    def table(self, parts: Parts) -> Relation:
        return self.dataset(self.tables.name(*parts))

    def dataset(self, name: Name) -> Relation:
        self.inputs.add(name)
        return Relation.of_dataset(name, self.tables.columns(name) or None)

    def stage(self, reference: str) -> Name:
        raise UnknownSqlError("the location of a stage is not in the statement")

    def note_hidden_reads(self, tree: exp.Expr) -> None:
        """Adds a gap for each form that reads tables which no FROM names."""
        for node in tree.find_all(exp.In, exp.Anonymous, exp.Table):
            if isinstance(node, exp.In):
                if node.args.get("field") and self.language.is_a("sqlite", "clickhouse"):
                    self.gaps.add("a name after IN may be a table, which is not followed")
            elif isinstance(node, exp.Table):
                if self.language.is_a("bigquery") and node.name.endswith("*"):
                    self.gaps.add("a wildcard stands for tables that the statement does not name")
            elif node.name.lower().startswith(("dictget", "joinget", "dblink", "query_to_xml")):
                self.gaps.add("a table function may read tables that the statement does not name")

    def reading(self, content: Content) -> Relation:
        spend(4 * len(content.inputs))
        self.inputs |= content.inputs
        self.gaps |= content.gaps
        return content.relation

    def unknown_source(self, reason: str) -> Relation:
        self.gaps.add(reason)
        return Relation(rest=doubt(reason))

    def change(self, node: exp.Expr, scope: Scope) -> Relation:
        """Traces a statement that stands where a query was expected. Only a subclass can, so this raises."""
        raise UnknownSqlError("the statement is not a query")

    def flow(self, node: exp.Expr, scope: Scope, aliases: AliasRank = "never") -> ValueFlow:
        return flow_of(node, scope, aliases, self.query)

    def mentioned(self, node: exp.Expr, scope: Scope) -> None:
        """Adds to `inputs` the tables inside a construct whose columns cannot be followed."""
        for each in node.walk(prune=lambda each: each is not node and isinstance(each, exp.Query | exp.Table)):
            if each is not node and isinstance(each, exp.Query | exp.Table):
                add_source(self, each, scope.inner())

    def query(self, node: exp.Expr, scope: Scope, *, is_lateral: bool = False) -> Relation:
        """Returns the result of a query. `scope` must be new, and is filled with the query's own names."""
        try:
            descend()
            return self._query(node, scope, is_lateral)
        finally:
            meter.depth -= 1

    def _query(self, node: exp.Expr, scope: Scope, is_lateral: bool) -> Relation:
        self.bind_ctes(node, scope)
        if isinstance(node, exp.Select):
            result = self._select(node, scope, is_lateral)
        elif isinstance(node, exp.SetOperation):
            result = self._ordered(node, self._set_operation(node, scope), scope)
        elif isinstance(node, exp.Subquery | exp.Paren):
            result = self._ordered(node, self.query(node.this, scope.sibling(), is_lateral=is_lateral), scope)
        elif isinstance(node, exp.Values):
            rows = [row.expressions if isinstance(row, exp.Tuple) else [row] for row in node.expressions]
            columns = [merged(self.flow(each, scope) for each in column) for column in zip(*rows, strict=False)]
            result = Relation(tuple(SqlColumn(self._values_name(index), flow) for index, flow in enumerate(columns)))
        elif isinstance(node, exp.Table):
            add_source(self, node, scope)
            result = scope.joined
        elif isinstance(node, exp.Pivot):
            self.mentioned(node, scope)
            result = Relation(rest=doubt("the columns of a pivot are not known"))
        else:
            result = self.change(node, scope)
        return result

    def _values_name(self, index: int) -> str:
        if self.language.is_a("duckdb", "hive"):
            return f"col{index + self.language.is_a('hive')}"
        return self.language.fold(f"column{index + 1}")

    def bind_ctes(self, node: exp.Expr, scope: Scope) -> None:
        clause = node.args.get("with_")
        if not clause:
            return
        spend(len(scope.ctes))
        scope.ctes = dict(scope.ctes)
        may_recurse = clause.args.get("recursive") or self.language.recurses_unasked
        for cte in clause.expressions:
            key = self.language.key(cte.alias)
            if cte.args.get("scalar"):
                scope.aliases[key] = SqlColumn(cte.alias, self.flow(cte.this, scope))
                continue
            # What a CTE reads counts only where the CTE is used.
            around, self.inputs, self.gaps = (self.inputs, self.gaps), set(), set()
            try:
                result = self._cte(cte, scope, may_recurse)
                scope.ctes[key] = Content(result, frozenset(self.inputs), frozenset(self.gaps))
            finally:
                if isinstance(cte.this, exp.DML):
                    around[1].update(self.gaps)
                self.inputs, self.gaps = around

    def _cte(self, cte: exp.CTE, scope: Scope, may_recurse: bool) -> Relation:
        key, names = self.language.key(cte.alias), cte.alias_column_names
        anchor = cte.this.unnest()
        while may_recurse and isinstance(anchor, exp.SetOperation) and self._reads(anchor, key):
            anchor = anchor.this.unnest()
        if anchor is cte.this.unnest() or self._reads(anchor, key):
            return self.query(cte.this, scope.sibling()).renamed(names)
        first = scope.sibling()
        self.bind_ctes(cte.this.unnest(), first)
        result = self.query(anchor, first).renamed(names)
        # Each round carries values one column further, and flows only grow, so this ends.
        while True:
            scope.ctes[key] = Content(result)
            if (again := self.query(cte.this, scope.sibling()).renamed(names)) == result:
                return result
            result = again

    def _reads(self, node: exp.Expr, cte: str | None) -> bool:
        nodes = list(node.walk())
        spend(2 * len(nodes))
        return any(
            isinstance(each, exp.Table) and not each.db and self.language.key(each.name) == cte for each in nodes
        )

    def _set_operation(self, node: exp.SetOperation, scope: Scope) -> Relation:
        chain = [node]
        while isinstance(left := chain[-1].this, exp.SetOperation) and not left.args.get("with_"):
            chain.append(left)
        result = self.query(chain[-1].this, scope.sibling())
        for each in reversed(chain):
            other = self.query(each.expression, scope.sibling())
            if not isinstance(each, exp.Union):
                result = result.with_rows(through(result.everything() | other.everything() | other.rows, flows.FILTER))
            if not isinstance(each, exp.Except):
                result = stacked(result, other, scope, by_name=bool(each.args.get("by_name")))
            if isinstance(each, exp.Union) and each.args.get("distinct"):
                result = result.with_rows(through(result.everything(), flows.GROUP_BY))
        return result

    def _ordered(self, node: exp.Expr, result: Relation, around: Scope) -> Relation:
        scope = replace(around.sibling(), joined=result)
        return result.with_rows(self._ordering(node, result, scope))

    def _select(self, node: exp.Select, scope: Scope, is_lateral: bool) -> Relation:
        if source := node.args.get("from_"):
            add_source(self, source.this, scope)
        for join in node.args.get("joins") or ():
            add_source(self, join.this, scope, join)
        for lateral in node.args.get("laterals") or ():
            add_source(self, lateral, scope)
        if node.args.get("match"):
            scope.joined = Relation(rest=doubt("the columns of MATCH_RECOGNIZE are not followed"))
            scope.sources = [((node.args["match"].alias,), scope.joined)]
        scope.windows = {window.name: window for window in node.args.get("windows") or ()}
        items = _members(node.expressions[0], scope) if node.text("kind") == "VALUE" else node.expressions
        result = self.project(items, scope, is_lateral=is_lateral)

        rows = scope.joined.rows | self.filters(node, scope) | self._ordering(node, result, scope)
        if group := node.args.get("group"):
            keys = merged(self._key(each, result, scope, "likely") for each in group.iter_expressions())
            if group.args.get("all"):
                plain = [each for each in node.expressions if not each.find(exp.AggFunc)]
                keys |= merged(self.flow(each, scope, "likely") for each in plain)
            rows |= through(keys, flows.GROUP_BY)
        if distinct := node.args.get("distinct"):
            on = distinct.args.get("on")
            rows |= through(self._key(on, result, scope, "first") if on else result.everything(), flows.GROUP_BY)
        return result.with_rows(rows)

    def filters(self, node: exp.Expr, scope: Scope) -> ValueFlow:
        early: AliasRank = "last" if self.language.reuses_aliases else "never"
        late: AliasRank = "likely"
        clauses = {"where": early, "prewhere": early, "connect": early, "having": late, "qualify": late}
        found = (self.flow(node.args[key], scope, aliases) for key, aliases in clauses.items() if node.args.get(key))
        return through(merged(found), flows.FILTER)

    def _ordering(self, node: exp.Expr, result: Relation, scope: Scope) -> ValueFlow:
        clauses = [node.args[key] for key in ("order", "sort", "cluster", "distribute") if node.args.get(key)]
        keys = merged(self._key(each, result, scope, "first") for clause in clauses for each in clause.expressions)
        limits = merged(self.flow(node.args[key], scope) for key in ("limit", "offset") if node.args.get(key))
        return through(keys, flows.SORT) | through(limits, flows.FILTER)

    def _key(self, node: exp.Expr, result: Relation, scope: Scope, aliases: AliasRank) -> ValueFlow:
        """Returns the flow of an item of GROUP BY or ORDER BY, where a number is a position in the select list."""
        if isinstance(node, exp.Ordered | exp.Tuple | exp.Rollup | exp.Cube | exp.GroupingSets):
            return merged(self._key(each, result, scope, aliases) for each in node.iter_expressions())
        if isinstance(node, exp.Var) and node.name.upper() == "ALL":
            return result.everything()
        if isinstance(node, exp.Literal) and node.is_int:
            if result.rest is None and 0 < int(node.name) <= len(result.fields):
                return result.fields[int(node.name) - 1].flow
            return result.hidden()
        # Only a bare name prefers the select list.
        return self.flow(node, scope, aliases if isinstance(node, exp.Column) else "likely")

    def project(self, items: list[exp.Expr], scope: Scope, *, is_lateral: bool = False) -> Relation:
        """Returns the columns of a select list."""
        key = self.language.key
        aliases: AliasRank = "last" if self.language.reuses_aliases else "never"
        fields: list[SqlColumn] = []
        rests = []
        for item in items:
            if isinstance(item, exp.Star | exp.Column) and item.is_star:
                starred = self._star(item, scope)
                fields += starred.fields
                rests.append(starred.rest)
                if len(fields) > MAX_COLUMNS:
                    raise TooComplexError
                continue
            bare = {key(each.name) for each in item.find_all(exp.Column) if not each.table}.difference(scope.aliases)
            # A subquery that selected nothing but a column of the query around it would be pointless.
            if scope.outer is None or (len(bare) == 1 and not is_lateral):
                scope.own |= bare
            flow = self.flow(item, scope, aliases)
            if item.find(exp.Columns):
                rests.append(flow)
                continue
            names = [each.name for each in item.aliases] if isinstance(item, exp.Aliases) else [self._name(item, scope)]
            for name in names:
                fields.append(SqlColumn(None if is_template(name or "") else name, flow))
                if name and not isinstance(item, exp.Column):
                    scope.aliases[key(name)] = fields[-1]
        for each in fields:
            scope.aliases.setdefault(key(each.name), each)
        return Relation(tuple(fields), either(*rests))

    def _name(self, item: exp.Expr, scope: Scope) -> str | None:
        if isinstance(item, exp.Alias):
            return item.alias
        while isinstance(item, exp.Paren) or (isinstance(item, exp.Cast) and self.language.is_a("postgres")):
            item = item.this
        if isinstance(item, exp.Column):
            return scope.column(item).name
        return item.name if isinstance(item, exp.Dot) and isinstance(item.expression, exp.Identifier) else None

    def _star(self, item: exp.Star | exp.Column, scope: Scope) -> Relation:
        key = self.language.key
        star = item.this if isinstance(item, exp.Column) else item
        source = scope.source([part.name for part in item.parts[:-1]]) if isinstance(item, exp.Column) else scope.joined
        if source is None or star.args.get("ilike"):
            return Relation(rest=doubt("* stands for columns that are not known"))
        fields = list(source.fields)
        if scope.references:
            for each in *(star.args.get("except_") or ()), *(star.args.get("rename") or ()):
                name = each.unalias().name
                scope.references.excluded.add(name.casefold())
                scope.references.note(name, scope.field_of(source, name).flow)
        for each in star.args.get("except_") or ():
            owner = scope.source([each.table]) if isinstance(each, exp.Column) and each.table else None
            gone = scope.listed(owner or source, each.name)
            fields = [field for field in fields if field not in gone]
        changes = {
            key(each.alias): SqlColumn(each.alias, self.flow(each, scope)) for each in star.args.get("replace") or ()
        }
        for each in star.args.get("rename") or ():
            old = changes.get(key(each.this.name)) or scope.field_of(source, each.this.name)
            changes[key(each.this.name)] = SqlColumn(each.alias, old.flow)
        fields = [changes.pop(key(field.name), field) for field in fields]
        return Relation((*fields, *changes.values()), source.rest)


def _members(value: exp.Expr, scope: Scope) -> list[exp.Expr]:
    """Returns the select list that BigQuery's SELECT AS VALUE makes of a row or a struct."""
    if isinstance(value, exp.Struct):
        return [
            exp.alias_(each.expression, each.this) if isinstance(each, exp.PropertyEQ) else each
            for each in value.expressions
        ]
    if isinstance(value, exp.Column) and not value.table and scope.source([value.name]):
        return [exp.Column(this=exp.Star(), table=value.this.copy())]
    return [value]


def stacked(top: Relation, bottom: Relation, scope: Scope, *, by_name: bool) -> Relation:
    """Returns the rows of both relations, as UNION ALL gives them."""
    rows = top.rows | bottom.rows
    if by_name:
        names = [each.name for each in top.fields if each.name]
        names += [each.name for each in bottom.fields if each.name and not scope.listed(top, each.name)]

        def flow(side: Relation, name: str) -> ValueFlow:
            return scope.field_of(side, name).flow if scope.listed(side, name) else side.hidden()

        rest = None if top.rest is None and bottom.rest is None else top.hidden() | bottom.hidden()
        return Relation(tuple(SqlColumn(name, flow(top, name) | flow(bottom, name)) for name in names), rest, rows)
    spend(STEPS_PER_ORIGIN * sum(len(each.flow) for each in bottom.fields))
    if top.rest is None and bottom.rest is None and len(top.fields) == len(bottom.fields):
        pairs = zip(top.fields, bottom.fields, strict=True)
        return Relation(tuple(SqlColumn(ours.name, ours.flow | theirs.flow) for ours, theirs in pairs), None, rows)
    unpaired = doubt("the columns of a set operation cannot be paired without a schema that fits")
    fields = tuple(SqlColumn(each.name, each.flow | unpaired) for each in top.fields)
    return Relation(fields, None if top.rest is None else top.rest | unpaired, rows)
