"""The graph that a server keeps."""

from collections.abc import Iterable
from typing import Any

import orjson

from streamlineage.graph.adjacency import Adjacency
from streamlineage.graph.directory import Directory
from streamlineage.graph.model import TOPICS, Graph
from streamlineage.graph.parts import Node
from streamlineage.settings import Settings


class LiveGraph(Graph):
    """A Graph that pays a little at each update, so that a search or a wrong name does not cost a pass over it."""

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings=settings)
        self.adjacency = Adjacency(self._store, self._identity)
        self.directory = Directory(self._store, self._identity)

    def apply(self, topic: str, key: bytes, record: dict[str, Any] | None) -> None:
        store, touch, parts = self._store, self.directory.touch, orjson.loads(key) if topic in TOPICS else []
        if topic == "edges":
            names = [Node(*parts[:3]), Node(*parts[3:])]
            if self._identity.has_ended(dataset := names[0] if names[1].type == "job" else names[1]):
                touch(dataset)  # An edge may bring a former name back.
        elif topic == "columns":
            lineage = store.lineage(Node("job", *parts[:2]), Node("dataset", *parts[2:4]))
            names = [source.dataset.name for source in lineage.get(parts[4], ())]
            names += [Node("dataset", each["namespace"], each["name"]) for each in (record["inputs"] if record else ())]
        elif topic in ("datasets", "jobs"):
            touch(name := store.node("job" if topic == "jobs" else "dataset", *parts))
            names = []
            for told in filter(None, (store.record(name), record)) if topic == "datasets" else ():
                for alias in filter(None, (*told["aliases"], told["renamed_to"])):
                    touch(store.node("dataset", alias["namespace"], alias["name"]))
        else:
            names = []
        known = [name in store for name in names]
        super().apply(topic, key, record)
        for name, was_known in zip(names, known, strict=True):
            if not was_known or name not in store:
                touch(store.node(name.type, name.namespace, name.name))

    def is_empty(self) -> bool:
        return not any(self._store)

    def _alike(self, name: str) -> Iterable[Node]:
        return self.directory.alike(name)
