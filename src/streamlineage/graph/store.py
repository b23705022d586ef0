"""The records as they were published, indexed by the names that they use. Nothing is resolved here."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Any

import orjson

from streamlineage.graph.parts import Link, Node, NodeType, Source
from streamlineage.records.times import to_micros

Lineage = dict[str, tuple[Source, ...]]
"""One job's column lineage for one output, by output column."""
KEPT_SORTED = 16
"""A node with at most this many edges on a side has them in order, which spares a query most of its sorting."""


@lru_cache(maxsize=4096)
def micros(time: str) -> int:
    return to_micros(datetime.fromisoformat(time))


class Store:
    def __init__(self) -> None:
        self.into: dict[Node, dict[Node, Link]] = {}
        self.out_of: dict[Node, dict[Node, Link]] = {}
        self.lineage: dict[tuple[Node, Node], Lineage] = {}
        """By job and output."""
        self.cited_by: dict[Node, dict[tuple[Node, Node], dict[str, tuple[str, ...]]]] = {}
        """The lineage turned round: by input, job and output, and input column, the output columns."""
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
        self.schemas.pop(name, None)
        if record is None:
            self._records.pop(name, None)
            self._release(name)
        else:
            # orjson's own result keeps a buffer of a kilobyte or more.
            self._records[self._share(name)] = bytes(memoryview(orjson.dumps(record)))
            if columns := record.get("columns"):
                self.schemas[name] = _first_equal(tuple(intern(column["name"]) for column in columns))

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
        before = self.lineage.get(place, {}).get(column, ())
        sources = () if record is None else tuple(map(self._source, record["inputs"]))
        if record is None:
            _discard(self.lineage, place, column)
        else:
            self.lineage.setdefault(place, {})[column] = sources
        cited, now = ({(source.dataset, source.column) for source in each} for each in (before, sources))
        for dataset, used in now - cited:
            uses = self.cited_by.setdefault(dataset, {}).setdefault(place, {})
            uses[used] = (*uses.get(used, ()), column)
        for dataset, used in cited - now:
            uses = self.cited_by[dataset][place]
            if others := tuple(other for other in uses.pop(used) if other != column):
                uses[used] = others
            elif not uses:
                _discard(self.cited_by, dataset, place)
                self._release(dataset)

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

    def _source(self, entry: dict[str, Any]) -> Source:
        steps = tuple((step["type"], step["subtype"], step["masking"]) for step in entry["transformations"])
        dataset = self._share(self.node("dataset", entry["namespace"], entry["name"]))
        return Source(dataset, intern(entry["column"]), _first_equal(steps))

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


def _discard(index: dict[Any, dict[Any, Any]], outer: object, inner: object) -> None:
    if outer in index:
        index[outer].pop(inner, None)
        if not index[outer]:
            del index[outer]
