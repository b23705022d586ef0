"""A Catalog's graph for long work, which must not keep it from the feed and from quick requests."""

from collections.abc import Callable, Iterator
from typing import Any, cast

from streamlineage.graph.model import Graph
from streamlineage.graph.parts import Node
from streamlineage.server.following.catalog import Catalog

_NODES_A_TURN = 2000


class _Turns:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def datasets(self, *, include_dropped: bool = False) -> Iterator[Node]:
        after = None
        while True:
            with self._catalog.graph() as graph:
                nodes = graph.directory.page(after, _NODES_A_TURN)
                datasets = [node for node in nodes if node.type == "dataset"]
                kept = [node for node in datasets if include_dropped or not graph.is_dropped(node)]
            yield from kept
            if len(datasets) < _NODES_A_TURN:  # Jobs sort after them.
                return
            after = nodes[-1]

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            with self._catalog.graph() as graph:
                result = getattr(graph, method)(*arguments, **options)
                return iter(list(result)) if isinstance(result, Iterator) else result

        setattr(self, method, call)
        return call


def in_turns(catalog: Catalog) -> Graph:
    """Holds the graph for one call at a time. So two calls may see it at different moments."""
    return cast(Graph, _Turns(catalog))
