"""Finds what lies downstream of a change, in a graph whose records the store keeps too."""

from collections.abc import Iterable
from typing import Any

from streamlineage.graph.model import Graph
from streamlineage.notify.memory import MemoryEntry, Writes
from streamlineage.notify.news import NewsSubject
from streamlineage.records.codecs import decode

LISTED = 50


class Dependents:
    def __init__(self, writes: Writes, entries: Iterable[MemoryEntry]) -> None:
        self._writes = writes
        self._graph = Graph()
        for topic, key, value in entries:
            self._graph.apply(topic, key, decode(value, topic))

    def apply(self, topic: str, key: bytes, value: bytes | None) -> None:
        self._graph.apply(topic, key, None if value is None else decode(value, topic))
        self._writes[topic, key] = value

    def of(self, subjects: list[NewsSubject]) -> dict[str, Any]:
        """Returns what is downstream of one dataset or job, or of the edge between two.

        An edge's target is the first to depend on it.
        """
        kind, namespace, name = subjects[-1]
        start = self._graph.resolve("job" if kind == "job" else "dataset", namespace, name)
        found = [(start, 1)] if len(subjects) > 1 else []
        further = len(found)
        found += [(each.node, each.depth + further) for each in self._graph.downstream(start)]
        nodes = [
            {"type": node.type, "namespace": node.namespace, "name": node.name, "depth": depth}
            for node, depth in found[:LISTED]
        ]
        return {"count": len(found), "nodes": nodes}
