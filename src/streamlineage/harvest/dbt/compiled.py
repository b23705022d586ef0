"""Column lineage from compiled SQL. Models are read parents first, so that each `*` finds its columns."""

from collections.abc import Sequence

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.dbt.artifacts import Artifacts, DbtNode
from streamlineage.harvest.dbt.naming import dotted, relation_name
from streamlineage.harvest.dbt.snapshots import added_columns
from streamlineage.harvest.findings import SqlLineage
from streamlineage.reading.dbt_names import EPHEMERAL
from streamlineage.records.decoded import Name
from streamlineage.rules.events.columns import WHOLE_DATASET
from streamlineage.sql.dialects import language
from streamlineage.sql.query import Analysis, analyse_query

# By adapter, where sqlglot has another name for its dialect.
_DIALECTS = {"glue": "spark", "greenplum": "postgres", "synapse": "tsql", "watsonx_presto": "presto"}


def dialect_of(adapter: str) -> str:
    dialect = _DIALECTS.get(adapter, adapter)
    try:
        language(dialect)
    except StreamlineageError:
        raise StreamlineageError(f"the adapter {adapter} has no SQL dialect: give the nearest as --dialect") from None
    return dialect


class Relations:
    """The project's tables and views, as its queries name them."""

    def __init__(self, artifacts: Artifacts, nodes: dict[str, DbtNode], namespace: str, dialect: str) -> None:
        self._namespace = namespace
        self._dialect = dialect
        self._by_name: dict[str, Name] = {}
        self._columns: dict[Name, Sequence[str]] = {}
        self._parents: dict[str, Name] = {}
        self._database: str | None = None
        for unique_id, node in nodes.items():
            name = self._by_name[relation_name(node).casefold()] = self.of(node)
            if catalogued := artifacts.catalog.get(unique_id):
                self._columns[name] = [column.name for column in catalogued]
            elif node.contract and node.contract.enforced:
                self._columns[name] = list(node.columns)

    def of(self, node: DbtNode) -> Name:
        return self._namespace, relation_name(node)

    def name(self, catalog: str | None, schema: str | None, table: str) -> Name:
        written = dotted(catalog, schema, table)
        whole = dotted(catalog or self._database, schema, table) if schema else written
        known = self._parents.get(written.casefold()) or self._by_name.get(whole.casefold())
        return known or (self._namespace, whole)

    def columns(self, name: Name) -> Sequence[str] | None:
        return self._columns.get(name)

    def analyse(self, node: DbtNode, parents: Sequence[DbtNode]) -> Analysis:
        """Returns the lineage of a node's SQL.

        It also learns the node's columns, as its SQL is newer than any catalog.
        """
        self._database, self._parents = node.database, {}
        for parent in parents:
            # Some adapters leave the database out of a reference.
            self._parents[dotted(parent.schema, parent.identifier or parent.alias).casefold()] = self.of(parent)
            if parent.config.materialized == "ephemeral":
                for word in parent.name, parent.alias:
                    self._parents[f"{EPHEMERAL}{word}".casefold()] = self.of(parent)
        analysis, own = analyse_query(_without_ephemerals(node), self._dialect, self), self.of(node)
        if node.extra_ctes:
            self._look_through_ephemerals(node, analysis.lineage)
        if node.resource_type == "snapshot":
            added = added_columns(node.config, analysis.lineage)
            analysis.lineage |= added
            analysis.columns = analysis.columns and [*analysis.columns, *added]
        stored = {column.casefold(): column for column in self._columns.get(own, ())}
        if analysis.columns:
            self._columns[own] = [stored.get(column.casefold(), column) for column in analysis.columns]
        # An incremental model reads itself or not, by whether its table existed when it was compiled.
        analysis.inputs.discard(own)
        analysis.lineage = {
            stored.get(column.casefold(), column): {each: steps for each, steps in inputs.items() if each[0] != own}
            for column, inputs in analysis.lineage.items()
        }
        return analysis

    def _look_through_ephemerals(self, node: DbtNode, lineage: SqlLineage) -> None:
        """Adds the masked and indirect lineage from a node's columns to the tables behind its ephemeral models.

        dbt-ol may link a column to such a table without saying how. That second path would hide that the value is
        masked on the way, or does not flow at all.
        """
        for column, inputs in analyse_query(node.compiled_code or "", self._dialect, self).lineage.items():
            for source, steps in inputs.items():
                if column != WHOLE_DATASET and all(step.masking or step.type == "INDIRECT" for step in steps):
                    lineage.setdefault(column, {}).setdefault(source, set()).update(steps)


def _without_ephemerals(node: DbtNode) -> str:
    """Returns a node's SQL without the CTEs that dbt pasted in for ephemeral models, which then read like tables."""
    sql = node.compiled_code or ""
    # One may hold another.
    pasted = sorted((cte.sql for cte in node.extra_ctes or [] if cte.sql), key=len, reverse=True)
    for number, cte in enumerate(pasted):
        sql = sql.replace(cte, f" dbt_unused_{number} as (select 1 as unused)")
    return sql
