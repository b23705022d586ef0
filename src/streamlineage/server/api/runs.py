"""The runs of a job or dataset, and one run."""

from itertools import islice
from typing import Annotated

from fastapi import HTTPException, Query

from streamlineage.elements.parts import NodeType
from streamlineage.graph import pipelines
from streamlineage.graph.runs import newest_runs
from streamlineage.reading.parsing.times import read_run_id
from streamlineage.records.decoded import Record, Row
from streamlineage.records.models import Outcome, Run, RunState
from streamlineage.records.times import LATEST, NEVER
from streamlineage.server.api.common import (
    Access,
    Cursor,
    Limit,
    Namespace,
    NodeName,
    api_router,
    cursor_of,
    position_in,
)
from streamlineage.server.api.health_models import Runs

router = api_router("runs")


@router.get("/runs", response_model=Runs)
def runs(
    access: Access,
    name: Annotated[str | None, Query(min_length=1, description="A job or dataset. By default, all jobs.")] = None,
    namespace: Namespace = None,
    type: NodeType | None = None,
    state: Annotated[tuple[RunState, ...], Query(description="Only runs in one of these states.")] = (),
    outcome: Annotated[tuple[Outcome, ...], Query(description="Only runs with one of these outcomes.")] = (),
    members: Annotated[bool, Query(description="Of a pipeline, the runs of its jobs too.")] = False,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Row:
    """A job's runs, or those that used a dataset under any name. The one with the newest event comes first."""
    if before := position_in(cursor, tuple[int, bytes]):
        before = max(NEVER, min(LATEST, before[0])), before[1]
    with access.graph() as graph:
        node = None if name is None else pipelines.find_any(graph, name, namespace, type)
        jobs = pipelines.members(graph, node) if node and members else ()
        listed = newest_runs(graph, node, state, outcome, before, jobs)
        wanted = (each for each in listed if node or namespace in (None, each[1]["job"]["namespace"]))
        found = list(islice(wanted, limit + 1))
    next_cursor = cursor_of(found[limit - 1][0]) if len(found) > limit else None
    return {"items": [run for _, run in found[:limit]], "next_cursor": next_cursor}


@router.get("/run", response_model=Run)
def run(access: Access, job: NodeName, run_id: str, namespace: Namespace = None) -> Record:
    """One run, with its events in event-time order."""
    with access.graph() as graph:
        node = graph.find(job, namespace, "job")
        if found := graph.reader.record_at("runs", (node.namespace, node.name, read_run_id(run_id))):
            return found
    raise HTTPException(404, f"the job {node} has no retained run {run_id!r}")
