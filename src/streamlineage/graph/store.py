"""The records as they were published, indexed by the names that they use. Nothing is resolved here."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Any

import orjson
from msgspec.structs import replace

from streamlineage.graph.parts import Link, Node, NodeType, Source
from streamlineage.graph.qualities import Qualities, rated
from streamlineage.records.times import to_micros
from streamlineage.rules.columns import WHOLE_DATASET

Uses = dict["Lineage", tuple[tuple[str, Qualities], ...]]
"""Where one column is used: the output columns that each lineage makes from it, in order."""
KEPT_SORTED = 16
"""A node with at most this many edges on a side has them in order, which spares a query most of its sorting."""


class Lineage(dict[str, tuple[Source, ...]]):
    """One job's column lineage for one output, by output column. As a key it stands for itself, which is quick."""

    __slots__ = ("job", "output")
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, job: Node, output: Node) -> None:
        self.job, self.output = job, output


NO_LINEAGE = Lineage(Node("job", "", ""), Node("dataset", "", ""))


@lru_cache(maxsize=4096)
def micros(time: str) -> int:
    return to_micros(datetime.fromisoformat(time))


class Store:
    def __init__(self) -> None:
        self.into: dict[Node, dict[Node, Link]] = {}
        self.out_of: dict[Node, dict[Node, Link]] = {}
        self.lineage: dict[tuple[Node, Node], Lineage] = {}
        """By job and output."""
        self.cited_by: dict[Node, dict[Lineage, int]] = {}
        """How often each lineage names a dataset as an input."""
        self.uses: dict[Node, dict[str, Uses]] = {}
        """The lineage turned round: by input and column."""
        self.columns_named: dict[Node, dict[str, int]] = {}
        """For each dataset that lineage has named: how often lineage and the schema name each of its columns."""
        self.oddly_named: set[Node] = set()
        """Those of them that have had a column with a dot or a capital letter."""
        self.schemas: dict[Node, tuple[str, ...]] = {}
        """The column names in each record that has any, so that a query decodes no record."""
        self.namespaces: set[str] = set()
        self._records: dict[Node, bytes] = {}
        self._shared: dict[Node, Node] = {}

    def __contains__(self, name: Node) -> bool:
        return name in self._records or name in self.into or name in self.out_of or name in self.cited_by

    def __iter__(self) -> Iterator[Node]:
        return iter(self._shared)

    def record(self, name: Node) -> dict[str, Any] | None:
        return orjson.loads(self._records[name]) if name in self._records else None

    def set_record(self, name: Node, record: dict[str, Any] | None) -> None:
        before = self.schemas.pop(name, ())
        if record is None:
            self._records.pop(name, None)
            self._release(name)
        else:
            # orjson's own result keeps a buffer of a kilobyte or more.
            self._records[self._share(name)] = bytes(memoryview(orjson.dumps(record)))
            if columns := record.get("columns"):
                self.schemas[name] = _first_equal(tuple(intern(column["name"]) for column in columns))
        if name in self.columns_named and before != (now := self.schemas.get(name, ())):
            for schema, change in (now, 1), (before, -1):
                for column in {*schema} - {WHOLE_DATASET}:
                    self._name_column(name, column, change)

    def set_edge(self, source: Node, target: Node, record: dict[str, Any] | None) -> None:
        if record is None:
            _discard(self.out_of, source, target)
            _discard(self.into, target, source)
            self._release(source)
            self._release(target)
        else:
            source, target = self._share(source), self._share(target)
            link = self._link(source, target, record)
            self.out_of.setdefault(source, {})[target] = self.into.setdefault(target, {})[source] = link
        for index, node in ((self.out_of, source), (self.into, target)):
            if 1 < len(index.get(node, ())) <= KEPT_SORTED:
                index[node] = {other: index[node][other] for other in sorted(index[node])}

    def set_column(self, job: Node, output: Node, column: str, record: dict[str, Any] | None) -> None:
        place = self._shared.get(job, job), self._shared.get(output, output)
        column = intern(column)
        lineage = self.lineage.setdefault(place, Lineage(*place))
        before = lineage.pop(column, None)
        for source in before or ():
            self._uncite(source, lineage, column)
        if record is not None:
            lineage[column] = tuple(self._source(entry, column) for entry in record["inputs"])
            for source in lineage[column]:
                self._cite(source, lineage, column)
        elif not lineage:
            del self.lineage[place]
        self._count_column(place[1], column, (record is not None) - (before is not None))

    def columns_used(self, name: Node) -> dict[Lineage, list[str]]:
        """The columns of an input that each lineage cites, in order."""
        used: dict[Lineage, list[str]] = {}
        for column, uses in sorted(self.uses.get(name, {}).items()):
            for lineage in uses:
                used.setdefault(lineage, []).append(column)
        return used

    def read_behind(self, name: Node, write: Link) -> Link:
        """Column lineage may name an input that no edge does. The write's run then stands as evidence of the read."""
        read = self.into.get(write.job, {}).get(name)
        return read or replace(write, kind="read", dataset=name, fed_by=None, operation=None, dataset_version=None)

    def node(self, type: NodeType, namespace: str, name: str) -> Node:
        node = Node(type, intern(namespace), name)
        return self._shared.get(node, node)

    def _link(self, source: Node, target: Node, record: dict[str, Any]) -> Link:
        job, dataset = (source, target) if source.type == "job" else (target, source)
        declared = tuple((intern(entry["method"]), micros(entry["event_time"])) for entry in record["declared"])
        if (seen := record["observed"]) is None:
            return Link("write" if job is source else "read", job, dataset, declared)
        fed_by = [self.node("dataset", read["namespace"], read["name"]) for read in seen["fed_by"] or ()]
        return Link(
            "write" if job is source else "read",
            job,
            dataset,
            declared,
            micros(seen["event_time"]),
            seen["run_id"],
            seen["conflicting_outcomes"],
            frozenset(fed_by) or None,
            _interned(seen["operation"]),
            seen["dataset_version"],
            seen["code_version"],
            _interned(seen["producer"]),
        )

    def _source(self, entry: dict[str, Any], output: str) -> Source:
        steps = tuple((step["type"], step["subtype"], step["masking"]) for step in entry["transformations"])
        dataset = self._share(self.node("dataset", entry["namespace"], entry["name"]))
        return Source(dataset, intern(entry["column"]), _first_equal(steps), rated(steps, output == WHOLE_DATASET))

    def _cite(self, source: Source, lineage: Lineage, output: str) -> None:
        uses = self.uses.setdefault(source.dataset, {}).setdefault(source.column, {})
        uses[lineage] = _first_equal(tuple(sorted([*uses.get(lineage, ()), (output, source.qualities)])))
        _count(self.cited_by, source.dataset, lineage, 1)
        self._count_column(source.dataset, source.column, 1)

    def _uncite(self, source: Source, lineage: Lineage, output: str) -> None:
        uses = self.uses.get(source.dataset, {}).get(source.column, {})
        if others := tuple(use for use in uses.pop(lineage, ()) if use[0] != output):
            uses[lineage] = others
        elif not uses:
            _discard(self.uses, source.dataset, source.column)
        _count(self.cited_by, source.dataset, lineage, -1)
        self._count_column(source.dataset, source.column, -1)
        self._release(source.dataset)

    def _count_column(self, dataset: Node, column: str, change: int) -> None:
        if change and column != WHOLE_DATASET:
            if dataset not in self.columns_named:
                for name in {*self.schemas.get(dataset, ())} - {WHOLE_DATASET}:
                    self._name_column(dataset, name, 1)
            self._name_column(dataset, column, change)

    def _name_column(self, dataset: Node, column: str, change: int) -> None:
        _count(self.columns_named, dataset, column, change)
        if dataset not in self.columns_named:
            self.oddly_named.discard(dataset)
        elif "." in column or column != column.casefold():
            self.oddly_named.add(dataset)

    def _share(self, name: Node) -> Node:
        self.namespaces.add(name.namespace)
        return self._shared.setdefault(name, name)

    def _release(self, name: Node) -> None:
        if name not in self:
            self._shared.pop(name, None)


@lru_cache(maxsize=1024)
def _first_equal(value: Any) -> Any:
    return value


def _interned(text: str | None) -> str | None:
    return text and intern(text)


def _count(index: dict[Node, dict[Any, int]], dataset: Node, item: object, change: int) -> None:
    if count := index.get(dataset, {}).get(item, 0) + change:
        index.setdefault(dataset, {})[item] = count
    else:
        _discard(index, dataset, item)


def _discard(index: dict[Any, dict[Any, Any]], outer: object, inner: object) -> None:
    if outer in index:
        index[outer].pop(inner, None)
        if not index[outer]:
            del index[outer]
