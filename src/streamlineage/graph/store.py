"""The records as they were published, indexed by the names that they use. Nothing is resolved here."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Any, Literal, TypeVar

import orjson
from msgspec.structs import replace

from streamlineage.graph.parts import Link, Node, NodeType
from streamlineage.graph.qualities import Qualities, rated
from streamlineage.graph.vertices import KEPT_SORTED, NO_LINEAGE, NOTHING, Input, Lineage, Vertex, in_order
from streamlineage.records.times import to_micros
from streamlineage.rules.edges.published import INFERRED
from streamlineage.rules.events.columns import WHOLE_DATASET

Key = TypeVar("Key")
Value = TypeVar("Value")


@lru_cache(maxsize=4096)
def micros(time: str) -> int:
    return to_micros(datetime.fromisoformat(time))


class Store:
    def __init__(self) -> None:
        self.namespaces: set[str] = set()
        self._vertices: dict[Node, Vertex] = {}

    def __del__(self) -> None:
        for vertex in self._vertices.values():
            vertex.clear()

    def __contains__(self, name: Node) -> bool:
        return (vertex := self._vertices.get(name)) is not None and vertex.is_named

    def __iter__(self) -> Iterator[Node]:
        return (name for name, vertex in self._vertices.items() if vertex.is_named)

    def at(self, name: Node) -> Vertex:
        """If nothing is stored under the name, a blank one that is not kept."""
        return self._vertices.get(name) or Vertex.blank(name)

    def record(self, name: Node) -> dict[str, Any] | None:
        return orjson.loads(record) if (record := self.at(name).record) else None

    def lineage(self, job: Node, output: Node) -> Lineage:
        return self.at(job).lineage.get(self.at(output), NO_LINEAGE)

    def set_record(self, name: Node, record: dict[str, Any] | None) -> None:
        vertex = self._keep(name)
        before, columns = vertex.schema, record.get("columns") if record else None
        # orjson's own result keeps a buffer of a kilobyte or more.
        vertex.record = None if record is None else bytes(memoryview(orjson.dumps(record)))
        vertex.schema = _first_equal(tuple(intern(column["name"]) for column in columns)) if columns else ()
        if vertex.columns and before != vertex.schema:
            for schema, change in (vertex.schema, 1), (before, -1):
                for column in {*schema} - {WHOLE_DATASET}:
                    _name_column(vertex, column, change)
        self._release(vertex)

    def set_joined(self, name: Node, is_joined: bool) -> None:
        vertex = self._keep(name)
        vertex.is_joined = is_joined
        vertex.sum_up_columns()
        self._release(vertex)

    def set_edge(self, source: Node, target: Node, record: dict[str, Any] | None) -> None:
        start, end = self._keep(source), self._keep(target)
        before, link = start.out_of.get(end), None if record is None else self._link(start.name, end.name, record)
        start.out_of, end.into = _with_edge(start.out_of, end, link), _with_edge(end.into, start, link)
        job = start if start.is_job else end
        for edge, change in (link, 1), (before, -1):
            if edge and (edge.is_inferred or edge.has_pairs):
                job.ties += change
                job.inferred_edges += change * edge.is_inferred
        start.sum_up_writes()
        if link is None:
            self._release(start)
            self._release(end)

    def set_column(self, job: Node, output: Node, column: str, record: dict[str, Any] | None) -> None:
        writer, written, column = self._keep(job), self._keep(output), intern(column)
        if (lineage := writer.lineage.get(written)) is None:
            lineage = Lineage(writer.name, written.name)
            writer.lineage = _with(writer.lineage, written, lineage)
            written.described_by += 1
        before = lineage.pop(column, None)
        for source in before or ():
            _uncite(source, lineage, column)
        if record is not None:
            lineage[column] = tuple(self._input(entry, column) for entry in record["inputs"])
            for source in lineage[column]:
                _cite(source, lineage, column)
        elif not lineage:
            writer.lineage = _with(writer.lineage, written, None)
            written.described_by -= 1
        writer.sum_up_writes()
        _count_column(written, column, (record is not None) - (before is not None))
        for vertex in writer, written, *(source.dataset for source in before or ()):
            self._release(vertex)

    def columns_used(self, name: Node) -> dict[Lineage, list[str]]:
        """The columns of an input that each lineage cites, in order."""
        used: dict[Lineage, list[str]] = {}
        for column, uses in sorted(self.at(name).uses.items()):
            for lineage in uses:
                used.setdefault(lineage, []).append(column)
        return used

    def read_behind(self, name: Node, write: Link) -> Link:
        """Column lineage may name an input that no edge does. The write's run then stands as evidence of the read."""
        read = self.at(write.job).into.get(self.at(name))
        return read or replace(
            write, kind="read", dataset=name, fed_by=None, declared_feeds=(), operation=None, dataset_version=None
        )

    def node(self, type: NodeType, namespace: str, name: str) -> Node:
        node = Node("job" if type == "job" else "dataset", intern(namespace), name)
        return vertex.name if (vertex := self._vertices.get(node)) else node

    def _link(self, source: Node, target: Node, record: dict[str, Any]) -> Link:
        job, dataset = (source, target) if source.type == "job" else (target, source)
        declared = tuple((intern(entry["method"]), micros(entry["event_time"])) for entry in record["declared"])
        kind: Literal["read", "write"] = "write" if job is source else "read"
        feeds: tuple[tuple[str, frozenset[Node]], ...] = ()
        inference = None
        # A caller's own consumer may hand over an older release's record, without these fields.
        for entry in record["declared"]:
            if entry.get("fed_by") is not None:
                feeds += ((intern(entry["method"]), self._datasets(entry["fed_by"])),)
            if entry["method"] == INFERRED:
                inference = _interned(entry.get("reason"))
        if (seen := record["observed"]) is None:
            return Link(kind, job, dataset, declared, declared_feeds=feeds, inference=inference)
        return Link(
            kind,
            job,
            dataset,
            declared,
            micros(seen["event_time"]),
            seen["run_id"],
            seen["conflicting_outcomes"],
            None if seen["fed_by"] is None else self._datasets(seen["fed_by"]),
            _interned(seen["operation"]),
            seen["dataset_version"],
            seen["code_version"],
            _interned(seen["producer"]),
            feeds,
            inference,
        )

    def _datasets(self, names: list[dict[str, str]]) -> frozenset[Node]:
        return frozenset(self.node("dataset", each["namespace"], each["name"]) for each in names)

    def _input(self, entry: dict[str, Any], output: str) -> Input:
        steps = tuple((step["type"], step["subtype"], step["masking"]) for step in entry["transformations"])
        dataset = self._keep(Node("dataset", intern(entry["namespace"]), entry["name"]))
        return Input(dataset, intern(entry["column"]), rated(steps, output == WHOLE_DATASET), _first_equal(steps))

    def _keep(self, name: Node) -> Vertex:
        if (vertex := self._vertices.get(name)) is None:
            vertex = self._vertices[name] = Vertex.blank(name)
            self.namespaces.add(name.namespace)
        return vertex

    def _release(self, vertex: Vertex) -> None:
        if not (vertex.is_named or vertex.is_joined or vertex.lineage or vertex.described_by):
            self._vertices.pop(vertex.name, None)


def _cite(source: Input, lineage: Lineage, output: str) -> None:
    uses = source.dataset.uses.get(source.column, NOTHING).get(lineage, ())
    _set_uses(source, lineage, _first_equal(tuple(sorted([*uses, (output, source.qualities)]))), 1)


def _uncite(source: Input, lineage: Lineage, output: str) -> None:
    uses = source.dataset.uses.get(source.column, NOTHING).get(lineage, ())
    _set_uses(source, lineage, tuple(use for use in uses if use[0] != output), -1)


def _set_uses(source: Input, lineage: Lineage, uses: tuple[tuple[str, Qualities], ...], change: int) -> None:
    dataset, column = source.dataset, source.column
    dataset.uses = _with(dataset.uses, column, _with(dataset.uses.get(column, NOTHING), lineage, uses or None) or None)
    dataset.cited_by = _counted(dataset.cited_by, lineage, change)
    _count_column(dataset, column, change)


def _count_column(dataset: Vertex, column: str, change: int) -> None:
    if change and column != WHOLE_DATASET:
        if not dataset.columns:
            for name in {*dataset.schema} - {WHOLE_DATASET}:
                _name_column(dataset, name, 1)
        _name_column(dataset, column, change)


def _name_column(dataset: Vertex, column: str, change: int) -> None:
    dataset.columns = _counted(dataset.columns, column, change)
    dataset.is_odd = bool(dataset.columns) and (dataset.is_odd or "." in column or column != column.casefold())
    dataset.sum_up_columns()


@lru_cache(maxsize=1024)
def _first_equal(value: Any) -> Any:
    return value


def _interned(text: str | None) -> str | None:
    return text and intern(text)


def _with(index: dict[Key, Value], key: Key, value: Value | None) -> dict[Key, Value]:
    """The index with the key set, or for None without it. Use the result: an empty index is shared."""
    if value is None:
        index.pop(key, None)
    elif index:
        index[key] = value
    else:
        return {key: value}
    return index or NOTHING


def _with_edge(edges: dict[Vertex, Link], other: Vertex, link: Link | None) -> dict[Vertex, Link]:
    before = len(edges)
    edges = _with(edges, other, link)
    return in_order(edges) if len(edges) != before and 1 < len(edges) <= KEPT_SORTED else edges


def _counted(counts: dict[Key, int], key: Key, change: int) -> dict[Key, int]:
    return _with(counts, key, counts.get(key, 0) + change or None)
