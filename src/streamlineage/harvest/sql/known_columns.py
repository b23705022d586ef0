"""The columns that the graph knows, for an INSERT that lists none."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from streamlineage.reading.naming.names import Names
from streamlineage.records.decoded import Name
from streamlineage.rules.limits import TooLargeError


class GraphColumns:
    """Looks up a table's columns in the graph. It reads the datasets' records only when it is first asked."""

    def __init__(self, records: Callable[[], Iterable[dict[str, Any]]], names: Names) -> None:
        self._records = records
        self._names = names

    def __call__(self, table: Name) -> tuple[str, ...] | None:
        try:
            name = self._names.dataset(table)
        except TooLargeError:
            return None
        return self._columns.get(name) if name else None

    @cached_property
    def _columns(self) -> dict[Name, tuple[str, ...]]:
        known = {}
        for record in self._records():
            listed = dict.fromkeys(column["name"] for column in record["columns"])
            # A struct's members are listed after it, by their paths.
            if own := tuple(name for name in listed if "." not in name or name.partition(".")[0] not in listed):
                known[record["namespace"], record["name"]] = own
        return known
