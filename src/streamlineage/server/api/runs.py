"""The runs of a job or dataset, and one run."""

from collections.abc import Collection, Iterator
from heapq import merge
from itertools import groupby, islice
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from streamlineage.graph.model import Graph
from streamlineage.graph.parts import Node, NodeType
from streamlineage.graph.search import concerns
from streamlineage.health.run_listings import Kind, Listing
from streamlineage.reading.parsing.times import read_run_id
from streamlineage.records.decoded import Record, Row, name_of
from streamlineage.records.models import Outcome, Run
from streamlineage.server.api.common import Cursor, Limit, Name, Namespace, Seen, api_router, cursor_of, place_of
from streamlineage.server.api.graph_models import RunState
from streamlineage.server.api.health_models import Runs
from streamlineage.server.following.shelf import Shelf
from streamlineage.server.following.turns import in_turns
from streamlineage.server.following.view import View


def runs_router(view: View) -> APIRouter:
    router = api_router("runs")

    @router.get("/runs", response_model=Runs)
    def runs(
        seen: Seen,
        name: Name,
        namespace: Namespace = None,
        type: NodeType | None = None,
        state: Annotated[tuple[RunState, ...], Query(description="Only runs in one of these states.")] = (),
        outcome: Annotated[tuple[Outcome, ...], Query(description="Only runs with one of these outcomes.")] = (),
        limit: Limit = 50,
        cursor: Cursor = None,
    ) -> Row:
        """A job's runs, or those that used a dataset under any name. The one with the newest event comes first."""
        until = place_of(cursor, bytes) or b"\xff"
        graph = in_turns(seen)
        node = graph.find(name, namespace, type)
        with view.whole():
            listed = _newest_first(Shelf(view.runs, seen.sight), graph, node, state, until)
            found = list(islice((each for each in listed if not outcome or each[1]["outcome"] in outcome), limit + 1))
        next_cursor = cursor_of(found[limit - 1][0]) if len(found) > limit else None
        return {"items": [run for _, run in found[:limit]], "next_cursor": next_cursor}

    @router.get("/run", response_model=Run)
    def run(seen: Seen, job: Name, run_id: str, namespace: Namespace = None) -> Record:
        """One run, with its events in event-time order."""
        with seen.graph() as graph:
            node = graph.find(job, namespace, "job")
        if found := seen.run((node.namespace, node.name), read_run_id(run_id)):
            return found
        raise HTTPException(404, f"the job {node} has no retained run {run_id!r}")

    return router


def _newest_first(
    shelf: Shelf, graph: Graph, node: Node, states: Collection[str], until: bytes
) -> Iterator[tuple[bytes, Record]]:
    kind = Kind.JOB if node.type == "job" else Kind.DATASET
    listings = [shelf.listed(Listing(kind, name), high=until) for name in _names_ever(graph, node)]
    for each, _ in groupby(merge(*listings, reverse=True)):
        if (not states or each.state in states) and (run := shelf.at(each.key)) and concerns(run, graph, node):
            yield each.place, run


def _names_ever(graph: Graph, node: Node) -> set[tuple[str, str]]:
    """Also the former names that another dataset has taken since."""
    found: set[tuple[str, str]] = set()
    pending = [(node.namespace, node.name)]
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            named = Node(node.type, *name)
            pending += [(each.namespace, each.name) for each in graph.names(named)]
            pending += [name_of(alias) for record in graph.records(named) for alias in record.get("aliases", ())]
    return found
