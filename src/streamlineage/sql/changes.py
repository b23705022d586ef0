"""Traces the statements that change rows: INSERT, UPDATE, DELETE, MERGE and COPY."""

from dataclasses import replace

from sqlglot import exp

from streamlineage.records.decoded import Name
from streamlineage.sql import flows
from streamlineage.sql.bodies import INTO_VARIABLE
from streamlineage.sql.effort import UnknownSqlError
from streamlineage.sql.flows import Content, Relation, SqlColumn, UnknownColumns, doubt, merged, through
from streamlineage.sql.names import Parts, file_in, is_template, location, parts_of, stage_in
from streamlineage.sql.scopes import Scope
from streamlineage.sql.session import SqlSession
from streamlineage.sql.sources import add_source
from streamlineage.sql.tracer import Tracer

WriteTarget = Name | Parts
"""A dataset, or the key of a temporary table."""


class WriteTracer(Tracer):
    """A tracer that also follows writes, and records them in its session."""

    def __init__(self, session: SqlSession) -> None:
        super().__init__(session.catalog.language, session.catalog)
        self.session = session

    def table(self, parts: Parts) -> Relation:
        if (key := self.session.temporary(parts)) is None:
            return super().table(parts)
        if key not in self.session.temporaries:
            raise UnknownSqlError("a temporary table was made elsewhere")
        return self.reading(self.session.temporaries[key])

    def stage(self, reference: str) -> Name:
        return self.session.catalog.stage(reference)

    def target(self, table: exp.Expr) -> WriteTarget:
        if self.language.is_a("spark") and (file := file_in(table, self.language)):
            return file
        parts = parts_of(table)
        return self.session.temporary(parts) or self.tables.name(*parts)

    def present(self, target: WriteTarget) -> Relation:
        """Returns a target's own columns. To use them does not make it an input, as it does not in engines' events."""
        if isinstance(target, Parts):
            return self.session.temporaries.get(target, Content(Relation())).relation
        return Relation.of_dataset(target, self.tables.columns(target))

    def write(self, target: WriteTarget, relation: Relation, *, replaces: bool = False) -> None:
        scope, present = Scope(self.language), self.present(target)
        spelled = [
            SqlColumn(each.name and scope.field_of(present, each.name).name, each.flow) for each in relation.fields
        ]
        content = Content(replace(relation, fields=tuple(spelled)), frozenset(self.inputs), frozenset(self.gaps))
        self.session.write(target, content, replaces=replaces)

    def change(self, node: exp.Expr, scope: Scope) -> Relation:
        match node:
            case exp.Insert():
                result = self._insert(node, scope)
            case exp.Update() | exp.Delete():
                result = self._update_or_delete(node, scope)
            case exp.Merge():
                result = self._merge(node, scope)
            case exp.MultitableInserts():
                result = self._insert_many(node, scope)
            case exp.Copy():
                result = self._copy(node, scope)
            case exp.LoadData() if node.args.get("inpath"):
                self._load(self.target(node.this), [node.args["inpath"]])
                result = Relation()
            case exp.LoadData() if files := files_of(node):
                self._load(self.target(table_and_columns(node.this)[0]), files)
                result = Relation()
            case exp.Export():
                uri = next(each for each in node.args["options"].expressions if each.name.lower() == "uri")
                result = self.query(node.this, scope.sibling())
                self._unload(result, uri.args["value"])
            case _:
                raise UnknownSqlError("this kind of statement is not followed")
        returning = node.args.get("returning")
        if not returning:
            return Relation()
        if returning.args.get("into"):
            self.gaps.add("what a statement returns into a table or variable is not followed")
        return self.project(returning.expressions, scope).with_rows(result.rows)

    def _placed(
        self, result: Relation, names: list[str], target: WriteTarget, fixed: set[str] | None = None
    ) -> Relation:
        """Gives a query's columns the names of those that they go into."""
        present = self.present(target)
        if any(map(is_template, names)):
            return Relation(rows=result.rows | doubt("a template stands for a list of columns"))
        ask = self.session.target_columns
        if not names and present.rest is not None and ask and not isinstance(target, Parts) and result.everything():
            known = [name for name in ask(target) or () if name not in (fixed or ())]
            # The graph may know the table as it once was, or only in part.
            is_short = len(result.fields) < len(known) and self.language.is_a("postgres")
            if result.rest is not None or len(known) == len(result.fields) or is_short:
                names = known if result.rest is not None else known[: len(result.fields)]
            if not names and any(each.name for each in result.fields):
                guessed = tuple(SqlColumn(each.name, flows.inferred(each.flow)) for each in result.fields if each.name)
                reason = f"the columns of {target[1]} are not known, so they are inferred from the query's names"
                return Relation(guessed, doubt(UnknownColumns(reason)), result.rows)
        if not names and present.rest is None:
            names = [each.name or "" for each in present.fields if each.name not in (fixed or ())]
            # Only PostgreSQL fills the remaining columns with defaults.
            names = names[: len(result.fields)] if result.rest is None and self.language.is_a("postgres") else names
        if not result.everything():
            return Relation(rows=result.rows)
        if not names:
            of = "a temporary table" if isinstance(target, Parts) else target[1]
            return Relation(rest=doubt(UnknownColumns(f"the columns of {of} are not known")), rows=result.rows)
        if result.rest is None and len(names) != len(result.fields):
            unfit = doubt("the query's columns do not fit the table's in number")
            return Relation(tuple(SqlColumn(name, unfit) for name in names), rows=result.rows)
        return replace(result.renamed(names), rest=None)

    def _insert(self, node: exp.Insert, scope: Scope, given: Relation | None = None) -> Relation:
        table, names = table_and_columns(node.this)
        source = node.expression or node.args.get("source")
        selecting = scope.sibling()
        result = given or (self.query(source, selecting) if source else Relation())
        if isinstance(table, exp.Directory):
            self.write(location(table.name), result)
            return result
        target = self.target(table)
        if scope.references:
            for name in names:
                scope.references.note(name, scope.field_of(self.present(target), name).flow)
        partition = table.args.get("partition") or node.args.get("partition")
        keys = partition.expressions if partition else []
        if names and self.language.is_a("hive"):
            names += [each.name for each in keys if isinstance(each, exp.Column) and each.name not in names]
        if not node.args.get("by_name"):
            result = self._placed(result, names, target, {each.this.name for each in keys if isinstance(each, exp.EQ)})
        if conflict := node.args.get("conflict"):
            # MySQL lets the assignments use the query's tables.
            around = selecting.inner() if self.language.is_a("mysql") else scope.sibling()
            result = self._on_conflict(conflict, table, target, result, around)
        is_in_part = keys or node.args.get("where")
        self.write(target, result, replaces=bool(node.args.get("overwrite")) and not is_in_part)
        self._enter(table, self.present(target), scope)
        if node.args.get("returning") and not isinstance(target, Parts):
            self.inputs.add(target)
        return result

    def _on_conflict(
        self, node: exp.Expr, table: exp.Expr, target: WriteTarget, new: Relation, scope: Scope
    ) -> Relation:
        self._enter(table, self.present(target), scope)
        proposed = replace(new, rest=new.rest or flows.NOTHING)
        scope.sources.append(((self.language.fold("excluded"),), proposed))
        scope.own |= {self.language.key(each.this.name) for each in node.expressions}
        node = node.copy()
        for call in list(node.find_all(exp.Anonymous)):
            if call.name.upper() == "VALUES":
                call.replace(exp.column(call.expressions[0].name, "excluded"))
        keys = node.args.get("conflict_keys") or ()
        names = [each.name for key in keys for each in key.find_all(exp.Identifier)]
        matched = merged(scope.field_of(side, name).flow for name in names for side in (proposed, scope.joined))
        rows = new.rows | through(matched, flows.JOIN) | self.filters(node, scope)
        return Relation((*new.fields, *self._assigned(node.expressions, scope)), new.rest, rows)

    def _insert_many(self, node: exp.MultitableInserts, scope: Scope) -> Relation:
        source = node.args["source"]
        add_source(self, source, scope)
        conditions = flows.NOTHING
        for each in node.expressions:
            if not isinstance(each, exp.ConditionalInsert):
                # Hive's FROM comes first, and serves each SELECT.
                insert = each.copy()
                insert.expression.set("from_", exp.From(this=source.copy()))
                self._insert(insert, scope.sibling())
                continue
            if each.expression:
                own = through(self.flow(each.expression, scope), flows.FILTER)
                conditions = own | conditions if node.text("kind").upper() == "FIRST" else own
            values = each.this.expression
            result = self.query(values, scope.inner()) if values else scope.joined
            self._insert(each.this, scope.sibling(), result.with_rows(scope.joined.rows | conditions))
        return Relation()

    def _enter(self, table: exp.Expr, relation: Relation, scope: Scope) -> None:
        scope.sources.append(((table.alias,) if table.alias else (table.name,), relation))
        scope.join(relation, [], "")

    def _update_or_delete(self, node: exp.Update | exp.Delete, scope: Scope) -> Relation:
        clause = node.args.get("from_")
        others = [clause.this] if clause else list(node.args.get("using") or ())
        named = node.args.get("tables") or [node.this]
        if node.args.get("tables") and node.this:
            others.append(node.this)
        listed = [table for other in others for table in _joined_tables(other)]
        # T-SQL and MySQL name the target by its alias in FROM.
        by_alias = {each.alias_or_name: each for each in listed} if self.language.is_a("tsql", "mysql") else {}
        by_alias |= {each.name: each for each in listed if by_alias and [t.name for t in listed].count(each.name) == 1}
        tables = [each if each.alias else by_alias.get(each.name, each) for each in named]
        if any(
            not each.text("db") and self.language.key(each.name) in scope.ctes
            for each in tables
            if self.language.is_a("tsql")
        ):
            raise UnknownSqlError("a change through a common table expression is not followed")
        before = set(self.inputs)
        for source in [*(each for each in tables if not any(each is other for other in listed)), *others]:
            add_source(self, source, scope)
        joined = {each.alias_or_name: each for each in _joined_tables(tables[0])} if node.key == "update" else {}
        assigned: dict[WriteTarget, list[exp.Expr]] = {} if joined else {self.target(each): [] for each in tables}
        for each in node.expressions if joined else ():
            owner = each.this.table if isinstance(each.this, exp.Column) else ""
            assigned.setdefault(self.target(self._owner(owner, each.this.name, joined)), []).append(each)
        is_read_too = sum(each.name == tables[0].name for each in {id(t): t for t in tables + listed}.values()) > 1
        if len(assigned) == 1 and not node.args.get("returning") and not is_read_too:
            self.inputs -= assigned.keys() - before
        rows = scope.joined.rows | self.filters(node, scope)
        for target, assignments in assigned.items():
            fields = tuple(self._assigned(assignments, scope))
            if isinstance(target, Parts) and not others and not node.args.get("where"):
                self.session.blank(target, [each.name for each in fields])
            empties = node.key == "delete" and not others and not node.args.get("where") and not node.args.get("limit")
            self.write(target, Relation(fields, rows=rows), replaces=empties)
        return Relation(rows=rows)

    def _owner(self, alias: str, column: str, tables: dict[str, exp.Expr]) -> exp.Expr:
        """Returns the table that an assignment changes. MySQL can update any table of a join."""
        if len(tables) == 1 or not self.language.is_a("mysql"):
            return next(iter(tables.values()))
        if alias in tables:
            return tables[alias]
        for table in tables.values():
            if Scope(self.language).listed(self.present(self.target(table)), column):
                return table
        raise UnknownSqlError("the table that is updated cannot be told without a schema")

    def _assigned(self, assignments: list[exp.Expr], scope: Scope) -> list[SqlColumn]:
        fields = []
        for each in assignments:
            left, right = each.this.unnest(), each.expression
            if not isinstance(left, exp.Tuple):
                if isinstance(left, exp.Parameter):
                    self.gaps.add(INTO_VARIABLE)
                    continue
                column = left.find(exp.Column) or left
                if (
                    isinstance(column, exp.Column)
                    and self.language.is_a("postgres")
                    and not self.language.is_a("redshift")
                ):
                    # There `a.b` is a member of the column a, never a table's column.
                    column = column.parts[0]
                fields.append(SqlColumn(None if is_template(column.name) else column.name, self.flow(right, scope)))
                continue
            names = [column.name for column in left.expressions]
            if isinstance(right, exp.Query):
                result = self.query(right, scope.inner()).renamed(names)
                fields += [SqlColumn(field.name, field.flow | result.rows) for field in result.fields]
            else:
                fields += map(SqlColumn, names, (self.flow(value, scope) for value in right.expressions))
        return fields

    def _merge(self, node: exp.Merge, scope: Scope) -> Relation:
        target, incoming = self.target(node.this), scope.sibling()
        if self.language.is_a("tsql") and not node.this.db and self.language.key(node.this.name) in scope.ctes:
            raise UnknownSqlError("a change through a common table expression is not followed")
        add_source(self, node.args["using"], incoming)
        self._enter(node.this, self.present(target), scope)
        scope.sources += incoming.sources
        scope.join(incoming.joined, [each.name for each in node.args.get("using_cond") or ()], "")
        on = node.args.get("on")
        rows = scope.joined.rows | through(self.flow(on, scope) if on else flows.NOTHING, flows.JOIN)
        written = []
        for when in node.args["whens"].expressions:
            action, condition = when.args["then"], when.args.get("condition")
            visible = incoming if isinstance(action, exp.Insert) else scope
            rows |= through(self.flow(condition, visible), flows.FILTER) if condition else flows.NOTHING
            rows |= self.filters(action, visible)
            if isinstance(action, exp.Update):
                is_all = not action.expressions or action.expressions[0].is_star
                written.append(
                    incoming.joined if is_all else Relation(tuple(self._assigned(action.expressions, scope)))
                )
            elif isinstance(action, exp.Insert) and isinstance(action.this, exp.Star):
                written.append(incoming.joined)
            elif isinstance(action, exp.Insert):
                values = action.expression
                result = self.project(values.expressions, incoming) if values else incoming.joined
                names = [each.name for each in action.this.expressions] if action.this else []
                written.append(self._placed(result, names, target))
        for relation in written or [Relation()]:
            self.write(target, relation.with_rows(rows))
        return Relation(rows=rows)

    def _copy(self, node: exp.Copy, scope: Scope) -> Relation:
        subject, _ = table_and_columns(node.this)
        files = node.args.get("files") or []
        if isinstance(subject.this, exp.Literal | exp.Var):
            # Snowflake unloads with COPY INTO a location.
            self._unload(self.query(files[0], scope.sibling()), subject)
        elif node.args.get("kind"):
            self._load(self.target(subject), files)
        else:
            result, names = self.query(subject, scope.sibling()), table_and_columns(node.this)[1]
            chosen = Relation(tuple(scope.field_of(result, name) for name in names), rows=result.rows)
            self._unload(chosen if names else result, files[0])
        return Relation()

    def _load(self, target: WriteTarget, files: list[exp.Expr]) -> None:
        try:
            for each in files:
                if isinstance(each, exp.Subquery):
                    # A file's columns have only positions, so the query is of use for its sources alone.
                    self.query(each, Scope(self.language))
                elif name := self.file(each):
                    self.inputs.add(name)
        except UnknownSqlError as error:
            self.gaps.add(str(error))
        self.write(target, Relation())

    def _unload(self, result: Relation, file: exp.Expr) -> None:
        if name := self.file(file):
            self.write(name, result)

    def file(self, node: exp.Expr) -> Name | None:
        """Returns the dataset of a file or a stage, or None for the client's own input or output."""
        if stage := stage_in(node):
            return self.stage(stage)
        node = node.this if isinstance(node, exp.Table) else node
        if isinstance(node, exp.Identifier) and node.name.lower() in ("stdin", "stdout", "pstdin", "pstdout"):
            return None
        if not node.is_string:
            raise UnknownSqlError("a file's path, or the work of a program, is not in the statement")
        return location(node.name)


def files_of(node: exp.Expr) -> list[exp.Expr]:
    """Returns the files that a statement names in a LOCATION or in BigQuery's `uris`."""
    options = [each.args["value"] for each in node.find_all(exp.Property) if each.name.lower() == "uris"]
    return [each.this for each in node.find_all(exp.LocationProperty)] + [
        uri for each in options for uri in each.expressions
    ]


def table_and_columns(node: exp.Expr) -> tuple[exp.Expr, list[str]]:
    if isinstance(node, exp.Schema):
        listed = (exp.Identifier, exp.ColumnDef, exp.Column)
        return node.this, [each.name for each in node.expressions if isinstance(each, listed)]
    return node, node.alias_column_names


def _joined_tables(node: exp.Expr) -> list[exp.Expr]:
    return [node, *(join.this for join in node.args.get("joins") or ())]
