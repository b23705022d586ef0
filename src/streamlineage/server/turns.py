"""A Catalog's graph for long work, which must not keep it from the feed and from quick requests."""

from collections.abc import Callable, Iterator
from typing import Any, cast

from streamlineage.graph.model import Graph
from streamlineage.server.catalog import Catalog


class _Turns:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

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
