"""Turns a catalog into findings: a dataset for each relation, and a job for each view. It does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect

from streamlineage.harvest.database.catalog import MATERIALIZED_VIEW, VIEW, CatalogRelation, DatabaseCatalog, TableKey
from streamlineage.harvest.database.engines import DatabaseKind
from streamlineage.harvest.findings import Findings, FoundDataset, FoundJob, SqlLineage, Unknown
from streamlineage.records.decoded import Name
from streamlineage.rules.events.columns import WHOLE_DATASET
from streamlineage.sql.dialects import language
from streamlineage.sql.effort import UnknownSqlError, guarded
from streamlineage.sql.parsing import parse_text
from streamlineage.sql.query import Analysis, analyse_query

METHOD = "crawler"


def findings_of(catalog: DatabaseCatalog, engine: DatabaseKind, namespace: str, source: str) -> Findings:
    findings, names = Findings(METHOD, source), _CatalogNames(catalog, engine, namespace)
    for key, relation in sorted(catalog.relations.items()):
        name, problems = names.of(key), [relation.problem] if relation.problem else []
        findings.datasets[name] = FoundDataset(relation.type, relation.comment, relation.columns, is_whole=not problems)
        if relation.type in (VIEW, MATERIALIZED_VIEW):
            analysis = _analyse(relation, engine, _ViewScope(names, key[0]))
            problems += analysis.unknown
            is_whole = analysis.has_all_inputs and not relation.problem
            # The suffix lets a command tell the job from the dataset by name alone.
            findings.jobs[namespace, f"{name[1]}.view"] = FoundJob(
                analysis.inputs | (set() if is_whole else {names.of(read) for read in relation.reads}),
                {name: _under_own_names(analysis, [column.name for column in relation.columns])},
                type=relation.type,
                integration=engine.scheme.upper(),
                is_whole=is_whole,
            )
        findings.unknown += [Unknown(name[1], problem) for problem in problems]
    return findings


def _analyse(view: CatalogRelation, engine: DatabaseKind, scope: "_ViewScope") -> Analysis:
    sql, dialect = view.definition, engine.dialect if Dialect.get(engine.dialect) else ""
    if not sql:
        return Analysis(unknown=[] if view.problem else ["the database does not show this role the view's definition"])
    if sql.lstrip()[:6].lower() == "create":
        try:
            with guarded():
                statement = parse_text(sql, language(dialect))
                if not isinstance(statement, exp.Create) or not statement.expression:
                    raise UnknownSqlError("the view's definition cannot be parsed")
                sql = statement.expression.sql(dialect=dialect)
        except UnknownSqlError as error:
            return Analysis(unknown=[str(error)])
    return analyse_query(sql, dialect, scope)


def _under_own_names(analysis: Analysis, columns: list[str]) -> SqlLineage:
    """Returns a view's lineage under the catalog's names of its columns. A view may rename its query's columns."""
    if analysis.columns is not None and len(analysis.columns) == len(columns):
        own = dict(zip(analysis.columns, columns, strict=True))
    else:
        own = {name: column for column in columns for name in (column.lower(), column.upper())}
        own |= {column: column for column in columns}
    own[WHOLE_DATASET] = WHOLE_DATASET
    return {own[column]: inputs for column, inputs in analysis.lineage.items() if column in own}


class _CatalogNames:
    def __init__(self, catalog: DatabaseCatalog, engine: DatabaseKind, namespace: str) -> None:
        self.catalog, self._parts, self._namespace = catalog, engine.parts, namespace
        self.columns = {self.of(key): [c.name for c in each.columns] for key, each in catalog.relations.items()}
        # PostgreSQL prints names exactly. Elsewhere a view keeps them as its author typed them.
        is_exact = engine.scheme == "postgres"
        self._folded = {} if is_exact else {_folded(key): key for key in catalog.relations}

    def of(self, key: TableKey, database: str | None = None) -> Name:
        parts = [database or self.catalog.database, *self.catalog.partitions.get(key, key)]
        return self._namespace, ".".join(filter(None, parts[-self._parts :]))

    def find(self, key: TableKey) -> TableKey | None:
        return key if key in self.catalog.relations else self._folded.get(_folded(key))


@dataclass
class _ViewScope:
    """What the names in the views of one schema mean."""

    names: _CatalogNames
    schema: str

    def name(self, catalog: str | None, schema: str | None, table: str) -> Name:
        own = self.names.catalog
        if catalog and catalog.lower() != (own.database or "").lower():
            return self.names.of((schema or self.schema, table), catalog)
        schemas = [schema] if schema else [self.schema, *own.implied_schemas]
        if schema and schema.lower() == (own.database or "").lower():
            # DuckDB takes DATABASE.TABLE too.
            schemas = [schema, *(name for name in own.implied_schemas if self.names.find((name, table)))]
        found = filter(None, (self.names.find((name, table)) for name in schemas))
        return self.names.of(next(found, (schemas[-1], table)))

    def columns(self, name: Name) -> Sequence[str] | None:
        return self.names.columns.get(name) or None


def _folded(key: TableKey) -> TableKey:
    return key[0].lower(), key[1].lower()
