"""diff and history, and what the routes that take `at` share."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query

from streamlineage.decisions import changes
from streamlineage.decisions.past import MOMENT, graph_at, time_of
from streamlineage.decisions.results import Answer
from streamlineage.elements.parts import NodeType
from streamlineage.graph.model import Graph
from streamlineage.records.decoded import Row
from streamlineage.records.times import LATEST, NEVER
from streamlineage.server.api.common import Access, Namespace, NodeName, api_router
from streamlineage.server.api.decision_models import Changes
from streamlineage.server.api.paging import Pages, Wanted, few_at_once

MOST_CHANGES = 100_000
"""The changes that one request may go through."""

AsOf = Annotated[str | None, Query(min_length=1, description=f"The graph as it was then: {MOMENT}.")]
_PeriodEnd = Annotated[str | None, Query(min_length=1, description=f"Only changes up to then: {MOMENT}.")]
_OfType = Annotated[NodeType | None, Query(description="Needed only where a dataset and a job have the name.")]
_SINCE = Query(min_length=1, description=f"Only changes after then: {MOMENT}.")


def as_of(graph: Graph, at: str | None) -> Graph:
    """Returns the graph that the parameter `at` asks for."""
    return graph if at is None else graph_at(graph, time_of(graph.reader, at))


def history_router() -> APIRouter:
    router, pages = api_router("history"), Pages()
    router.dependencies.append(Depends(few_at_once(), scope="function"))

    @router.get("/diff", response_model=Changes)
    def diff(
        access: Access,
        wanted: Wanted,
        since: Annotated[str, _SINCE],
        until: _PeriodEnd = None,
        name: Annotated[str | None, Query(min_length=1, description="Only around this dataset or job.")] = None,
        namespace: Namespace = None,
        type: _OfType = None,
    ) -> Row:
        """The net changes between two moments, in all or around one dataset or job, oldest first."""

        def find() -> Answer[Any, Any]:
            with access.graph() as graph:
                node = changes.find_with_history(graph, name, namespace, type) if name else None
                return changes.diff(graph, *_period(graph, since, until), node, MOST_CHANGES)

        return pages.page(access.grants, wanted, None, find)

    @router.get("/history", response_model=Changes)
    def history(
        access: Access,
        wanted: Wanted,
        name: NodeName,
        namespace: Namespace = None,
        type: _OfType = None,
        since: Annotated[str | None, _SINCE] = None,
        until: _PeriodEnd = None,
        newest_first: bool = False,
    ) -> Row:
        """Each change around a dataset or job, oldest first."""

        def find() -> Answer[Any, Any]:
            with access.graph() as graph:
                node = changes.find_with_history(graph, name, namespace, type)
                answer = changes.history(graph, node, *_period(graph, since, until), MOST_CHANGES)
            if newest_first:
                answer["rows"].reverse()
            return answer

        return pages.page(access.grants, wanted, None, find)

    return router


def _period(graph: Graph, since: str | None, until: str | None) -> tuple[int, int]:
    return time_of(graph.reader, since) if since else NEVER, time_of(graph.reader, until) if until else LATEST
