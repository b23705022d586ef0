"""Compares an event's datasets with the SQL in its `sql` facet."""

from collections.abc import Iterable
from itertools import chain
from typing import NotRequired

import orjson
from pydantic import OnErrorOmit

from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import Envelope, SentJob
from streamlineage.reading.queries import OwnDatasets, SqlQuery, TableParts, dialect_of, read_query
from streamlineage.records.decoded import Name
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.metadata.merging import DELETED


class _Sql(facets.Facet):
    query: str
    dialect: NotRequired[OnErrorOmit[facets.Text]]


_read_sql = facets.FacetReader("sql", _Sql)


class EventSql:
    """The SQL of one event.

    Its tables are matched with datasets as the event spells them, since a name rule may change a name altogether.
    """

    def __init__(self, text: str, dialect: str | None, sent: Envelope, names: Names) -> None:
        self.text, self._names = text, names
        self._sent = sorted({(each.namespace, each.name) for each in chain(sent.inputs or (), sent.outputs or ())})
        self._dialect = dialect_of(dialect, *(namespace for namespace, _ in self._sent))
        self.datasets = OwnDatasets(self._sent)

    def read(self, *, with_columns: bool, schemas_of: Observation | None = None) -> SqlQuery:
        """Parses the SQL. Pass the event as `schemas_of` if its schemas list every column in order."""
        schemas = {name: known for name in self._sent if schemas_of and (known := self._columns(name, schemas_of))}
        return read_query(self.text, self._dialect, with_columns=with_columns, schemas=schemas)

    def name(self, table: TableParts) -> Name | None:
        """Returns a table's normalised dataset name, or None if it cannot be named or is ignored."""
        spelled = self.datasets.name(table)
        return spelled and self._names.dataset(spelled)

    def names(self, tables: Iterable[TableParts]) -> set[Name]:
        return {name for table in tables if (name := self.name(table))}

    def can_name(self, tables: Iterable[TableParts]) -> bool:
        return all(map(self.datasets.name, tables))

    def _columns(self, spelled: Name, event: Observation) -> list[str]:
        name = self._names.dataset(spelled) or spelled
        schema = event.output_metadata.get(name, {}).get("schema") or event.input_metadata.get(name, {}).get("schema")
        # A nested field is listed after its column, with a dot.
        return [row[0] for row in orjson.loads(schema) if "." not in row[0]] if schema and schema != DELETED else []


def script_of(sent: Envelope, job: SentJob, names: Names, budget: Budget) -> EventSql | None:
    """Returns the event's SQL, or None if it has no usable `sql` facet."""
    sql = _read_sql(job.facets.sql, budget) if job.facets and job.facets.sql else None
    return EventSql(sql["query"], sql.get("dialect"), sent, names) if sql else None


def change_inputs(event: Observation, add: Iterable[Name] = (), remove: Iterable[Name] = ()) -> None:
    for name in remove:
        event.inputs.pop(name, None)
        event.input_metadata.pop(name, None)
    event.inputs = {name: event.inputs.get(name, {}) for name in sorted({*event.inputs, *add})}
