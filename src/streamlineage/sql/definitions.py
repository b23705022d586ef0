"""Runs one statement against a session. Those that define, rename and drop tables are here."""

import re
from dataclasses import replace
from functools import partial

from sqlglot import exp

from streamlineage.sql.catalog import Alteration, SearchPath
from streamlineage.sql.changes import WriteTracer, files_of, table_and_columns
from streamlineage.sql.effort import UnknownSqlError, guarded
from streamlineage.sql.flows import NOTHING, Content, Relation, SqlColumn, doubt
from streamlineage.sql.names import PLACEHOLDER, Parts, file_in, is_template, location, parts_of
from streamlineage.sql.scopes import ColumnReferences, Scope
from streamlineage.sql.session import RESULT, SqlSession, emptied
from streamlineage.sql.statements import Statement

_SHOWS_OTHERS = re.compile(r"jdbc|distributed|merge|buffer|kafka|mysql|postgresql|url|s3|federated", re.IGNORECASE)
_HOUSEKEEPING = re.compile(r"pg_|system\$|(set|next|curr|last)val|current_|txid_|version|set_config", re.IGNORECASE)
_LOST = "a temporary table is made by a statement that is not understood"


def run(statement: Statement, session: SqlSession, first: SearchPath, destination: Parts | None = None) -> None:
    """Runs a statement, and records its reads, writes and problems in the session.

    `first` is the search path to reset to. `destination` is where the engine was told, outside the SQL, to put a
    query's result.
    """
    if statement.body is not None:
        _run_body(statement, session, first)
        return
    tracer = WriteTracer(session)
    session.variables.update(map(str.lower, statement.variables))
    try:
        with guarded():
            if statement.problem:
                if statement.temporary:
                    lost = Content(Relation(rest=doubt(_LOST)), gaps=frozenset({_LOST}))
                    session.temporaries[session.temporary_key(Parts(None, None, statement.temporary))] = lost
                raise UnknownSqlError(statement.problem)
            if statement.search_path is not None:
                session.catalog.search_path = SearchPath(
                    session.catalog.search_path.database, statement.search_path or first.schemas
                )
            elif statement.stage:
                session.catalog.define_stage(*statement.stage)
            elif destination and isinstance(statement.tree, exp.Query):
                tracer.write(session.catalog.name(*destination), tracer.query(statement.tree, Scope(tracer.language)))
            elif statement.tree:
                tracer.note_hidden_reads(statement.tree)
                _run(statement.tree, tracer)
    except UnknownSqlError as error:
        tracer.gaps.add(str(error))
    for reason in sorted(tracer.gaps):
        session.problem(reason)
    if tracer.inputs:
        session.reads.setdefault(session.label, set()).update(tracer.inputs)


def _run_body(statement: Statement, session: SqlSession, first: SearchPath) -> None:
    path, _, line = session.where.rpartition(":")
    variables, temporaries, search_path = set(session.variables), dict(session.temporaries), session.catalog.search_path
    session.variables.update(map(str.lower, statement.variables))
    for inner in statement.body or ():
        if line == str(statement.line):
            session.where = f"{path}:{inner.line}"
        before = dict(session.temporaries) if inner.is_conditional else {}
        run(inner, session, first)
        session.keep_possible(before)
    session.variables = variables
    if statement.is_definition:
        session.temporaries, session.catalog.search_path = temporaries, search_path


def _run(node: exp.Expr, tracer: WriteTracer) -> None:
    session, scope = tracer.session, Scope(tracer.language, variables=frozenset(tracer.session.variables))
    if session.references is not None:
        scope.references = session.references.setdefault(session.label, ColumnReferences())
    match node:
        case exp.Use():
            parts = node.this.parts if isinstance(node.this, exp.Table) else [node.this]
            names = [part.name if isinstance(part, exp.Identifier) else PLACEHOLDER for part in parts]
            session.catalog.use(node.text("kind").upper(), names)
        case exp.Create() if node.kind in ("TABLE", "VIEW"):
            _create(node, tracer, scope)
        case exp.Cache():
            if node.expression:
                _define(tracer, node.this, tracer.query(node.expression, scope), is_temporary=True)
        case exp.Alter():
            for action in node.args.get("actions") or ():
                _alter(node, action, tracer)
        case exp.Drop():
            for target in map(tracer.target, node.args.get("tables") or ()):
                if isinstance(target, Parts):
                    session.temporaries.pop(target, None)
                else:
                    session.drop(target)
        case exp.TruncateTable():
            for table in node.expressions:
                is_in_part = node.args.get("partition") or table.args.get("partition")
                tracer.write(tracer.target(table), Relation(), replaces=not is_in_part)
        case _:
            result = tracer.query(node, scope)
            while isinstance(node, exp.SetOperation):
                node = node.this
            if tracer.language.is_a("tsql") and isinstance(node, exp.Select) and any(map(_assigns, node.expressions)):
                raise UnknownSqlError("what a query puts into a variable is not followed")
            if isinstance(node, exp.Select) and not node.args.get("from_") and any(map(_is_call, node.expressions)):
                raise UnknownSqlError("a function that is called for its own sake may read or write tables")
            if (into := node.args.get("into")) and into.this:
                if tracer.language.is_a("mysql", "oracle"):
                    raise UnknownSqlError("what a query puts into a variable or file is not followed")
                _define(tracer, into.this, result, is_temporary=bool(into.args.get("temporary")))
            elif session.keeps_results and not isinstance(node, exp.DML) and result != Relation():
                session.write(RESULT, Content(result, frozenset(tracer.inputs), frozenset(tracer.gaps)))


def _is_call(item: exp.Expr) -> bool:
    item = item.expression if isinstance(item, exp.Dot) else item
    return isinstance(item, exp.Anonymous) and not _HOUSEKEEPING.match(item.name)


def _assigns(item: exp.Expr) -> bool:
    return isinstance(item, exp.EQ) and isinstance(item.this, exp.Parameter)


def _create(node: exp.Create, tracer: WriteTracer, scope: Scope) -> None:
    table, names = table_and_columns(node.this)
    properties = node.args["properties"].expressions if node.args.get("properties") else []
    is_temporary = any(isinstance(each, exp.TemporaryProperty | exp.VolatileProperty) for each in properties)
    source = node.expression or (node.args["clone"].this if node.args.get("clone") else None)
    is_view, replaces = node.kind == "VIEW", node.kind == "TABLE" and bool(node.args.get("replace"))
    if source is None and is_temporary and node.find(exp.FileFormatProperty) and tracer.language.is_a("spark"):
        _define(tracer, table, _external(node, names, tracer), is_temporary=True)
        return
    if any(isinstance(each, exp.ExecuteAsProperty) for each in properties):
        raise UnknownSqlError("the statement runs SQL that is dynamic or kept elsewhere")
    if isinstance(node.expression, exp.Table) and tracer.language.is_a("clickhouse"):
        # It takes the other table's columns, and none of its rows.
        source, properties = None, [*properties, exp.LikeProperty(this=node.expression.copy())]
        node = exp.Create(this=node.this.copy(), kind="TABLE", properties=exp.Properties(expressions=properties[-1:]))
    if source is None:
        kinds = (exp.FileFormatProperty, exp.EngineProperty)
        if any(
            isinstance(each, kinds) and each.this and _SHOWS_OTHERS.fullmatch(each.this.name) for each in properties
        ):
            tracer.gaps.add("the table shows the rows of another table or system, which is not followed")
        # In Hive and its kin, a location is where the table is stored, and not something that feeds it.
        is_external = any(isinstance(each, exp.ExternalProperty) for each in properties)
        if is_external and not tracer.language.is_a("hive", "athena") and (files := files_of(node)):
            tracer.inputs.update(filter(None, map(tracer.file, files)))
        empty = _declared(node, names, properties, tracer.session)
        exists = bool(node.args.get("exists"))
        _define(
            tracer,
            table,
            empty,
            is_temporary=is_temporary,
            is_filled=bool(tracer.inputs),
            may_exist=exists,
            replaces=replaces,
        )
        return
    tracer.bind_ctes(node, scope)
    result = tracer.query(source, scope)
    if tracer.language.is_a("mysql") and node.kind == "TABLE" and names:
        # MySQL pairs the listed columns with the query's by name.
        own = tuple(SqlColumn(name, NOTHING) for name in names if not scope.listed(result, name))
        result = replace(result, fields=own + result.fields)
    else:
        result = result.renamed(names)
    if fed := next((each for each in properties if isinstance(each, exp.ToTableProperty)), None):
        tracer.write(tracer.target(table_and_columns(fed.this)[0]), result)
    elif any(isinstance(each, exp.WithDataProperty) and each.args.get("no") for each in properties) and (
        node.kind == "TABLE"
    ):
        tracer.inputs.clear()
        _define(
            tracer,
            table,
            emptied(Content(result)).relation,
            is_temporary=is_temporary,
            is_filled=False,
            replaces=replaces,
        )
    else:
        _define(tracer, table, result, is_temporary=is_temporary, is_view=is_view, replaces=replaces)


def _external(node: exp.Create, names: list[str], tracer: WriteTracer) -> Relation:
    """Returns the relation that Spark's `CREATE TEMPORARY VIEW ... USING` shows."""
    paths = [each.text("value") for each in node.find_all(exp.Property) if each.name.lower() == "path"]
    if not paths:
        return tracer.unknown_source("a temporary view reads a source that is named by options other than a path")
    try:
        file = location(paths[0])
    except UnknownSqlError as error:
        return tracer.unknown_source(str(error))
    tracer.inputs.add(file)
    return Relation.of_dataset(file, names or None)


def _declared(node: exp.Create, names: list[str], properties: list[exp.Expr], session: SqlSession) -> Relation:
    """Returns the columns of a table that is created empty."""
    models = [each.this for each in node.find_all(exp.LikeProperty, exp.PartitionedOfProperty)]
    for each in properties:
        if isinstance(each, exp.InheritsProperty):
            models += each.expressions
        elif isinstance(each, exp.PartitionedByProperty) and isinstance(each.this, exp.Schema):
            names = names + [column.name for column in each.this.expressions if isinstance(column, exp.ColumnDef)]
    copied = [WriteTracer(session).table(parts_of(table_and_columns(model)[0])) for model in models]
    is_like_first = not names or not node.this.find(exp.LikeProperty) or node.this.expressions[0].key == "likeproperty"
    is_known = is_like_first and all(each.rest is None for each in copied) and not any(map(is_template, names))
    columns = dict.fromkeys([*(field.name for each in copied for field in each.fields), *names])
    return Relation(tuple(SqlColumn(name, NOTHING) for name in columns), None if is_known and columns else NOTHING)


def _define(
    tracer: WriteTracer,
    table: exp.Expr,
    result: Relation,
    *,
    is_temporary: bool,
    is_filled: bool = True,
    is_view: bool = False,
    may_exist: bool = False,
    replaces: bool = False,
) -> None:
    session, parts = tracer.session, parts_of(table)
    content = Content(result, frozenset(tracer.inputs), frozenset(tracer.gaps))
    if is_temporary or parts.table.startswith("#"):
        session.temporaries[session.temporary(parts) or session.temporary_key(parts)] = content
        session.made_temporary.add(parts)
        return
    name = (tracer.language.is_a("spark") and file_in(table, tracer.language)) or session.catalog.name(
        *parts, is_new=True
    )
    columns = tuple(each.name for each in result.fields if each.name)
    if replaces:
        content = session.replacing(name, content)
    if not may_exist:
        session.made[name] = session.label
    session.catalog.define(name, columns if result.rest is None and len(columns) == len(result.fields) else None)
    session.redefined.append((session.where, name))
    if is_filled:
        session.write(name, content, is_view=is_view, replaces=True)


def _alter(node: exp.Alter, action: exp.Expr, tracer: WriteTracer) -> None:
    session, target = tracer.session, tracer.target(node.this)
    if isinstance(action, exp.Query):
        _define(tracer, node.this, tracer.query(action, Scope(tracer.language)), is_temporary=isinstance(target, Parts))
    elif isinstance(action, exp.AlterRename):
        old, new = parts_of(node.this), parts_of(action.this)
        if not new.schema and not tracer.language.is_a("mysql", "snowflake", "clickhouse"):
            new = old._replace(table=new.table)
        if isinstance(target, Parts):
            session.temporaries[session.temporary_key(new)] = session.temporaries.pop(target)
        elif new.schema or tracer.language.is_a("mysql", "snowflake", "clickhouse"):
            session.rename(target, session.catalog.name(*new, is_new=True))
        else:
            session.rename(target, (target[0], target[1].removesuffix(old.table) + new.table))
    elif isinstance(action, exp.SwapTable):
        other = tracer.target(action.this)
        if isinstance(target, Parts) or isinstance(other, Parts):
            raise UnknownSqlError("a swap with a temporary table is not followed")
        session.swap(target, other)
    elif isinstance(action, exp.AlterColumn) and action.args.get("using"):
        if not session.rework(target, partial(_converted, action, tracer)):
            converted = _converted(action, tracer, tracer.present(target))
            tracer.write(target, Relation((Scope(tracer.language).field_of(converted, action.name),)))
    else:
        for alteration in _alterations(action):
            if isinstance(target, Parts) or alteration.old:
                session.rework(target, partial(_altered, alteration, tracer))
            if not isinstance(target, Parts):
                session.catalog.alter(target, alteration)
                session.redefined.append((session.where, target))


def _alterations(action: exp.Expr) -> list[Alteration]:
    match action:
        case exp.ColumnDef() if not action.args.get("position"):
            return [Alteration(None, action.name)]
        case exp.Schema():
            return [alteration for each in action.expressions for alteration in _alterations(each)]
        case exp.Drop():
            return [Alteration(each.name, None) for each in action.args["tables"] if action.kind == "COLUMN"]
        case exp.RenameColumn():
            return [Alteration(action.this.name, action.args["to"].name)]
        case exp.AddConstraint() | exp.AlterColumn() | exp.AlterSet() | exp.AddPartition() | exp.DropPartition():
            return []
    return [Alteration(None, None)]


def _altered(alteration: Alteration, tracer: WriteTracer, relation: Relation) -> Relation:
    (old, new), scope = alteration, Scope(tracer.language)
    if old is None:
        return replace(relation, fields=(*relation.fields, SqlColumn(new, NOTHING))) if new else relation
    if relation.rest is None and not scope.listed(relation, old):
        return relation
    moved = scope.field_of(relation, old)
    return _exchanged(relation, moved, SqlColumn(new, moved.flow) if new else None)


def _converted(action: exp.AlterColumn, tracer: WriteTracer, relation: Relation) -> Relation:
    """Returns the relation after `ALTER COLUMN ...

    USING`, which computes each value anew. A column that it does not list is one that the job left empty.
    """
    whole = replace(relation, rest=relation.rest or NOTHING)
    scope = Scope(tracer.language, joined=whole)
    old = scope.field_of(whole, action.name)
    return _exchanged(relation, old, SqlColumn(old.name, tracer.flow(action.args["using"], scope)))


def _exchanged(relation: Relation, old: SqlColumn, new: SqlColumn | None) -> Relation:
    fields = relation.fields if old in relation.fields else (*relation.fields, old)
    return replace(relation, fields=tuple(filter(None, (new if each == old else each for each in fields))))
