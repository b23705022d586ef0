"""check. It is a POST only because a branch does not fit in a URL: it reads, and changes nothing."""

from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request

from streamlineage.decisions.check.answer import check as check_branch
from streamlineage.decisions.check.proposal import Proposal
from streamlineage.decisions.check.results import BranchChange, CheckSubject
from streamlineage.records.decoded import Row
from streamlineage.records.times import format_time
from streamlineage.server.api.common import Access, Exclude, Problem, api_router
from streamlineage.server.api.concurrency import RETRY
from streamlineage.server.api.decision_models import Decision
from streamlineage.server.api.decisions import dated
from streamlineage.server.api.paging import MostNames, blind_spots, few_at_once
from streamlineage.server.guard import reader
from streamlineage.server.push.bodies import Bodies
from streamlineage.server.push.refusals import RefusedError
from streamlineage.server.watching.coverage import CoverageWatch

BRANCH_BYTES = 64 * 2**20

_BODY = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {"type": "object", "description": "The branch, as `streamlineage check --server` sends it."}
        }
    },
}
_PROBLEMS = {408: "The body came too slowly.", 413: "The body is too large.", 415: "The body's encoding is not gzip."}


class CheckedBranch(Decision):
    subject: CheckSubject
    items: list[BranchChange]


def check_router(coverage: CoverageWatch) -> APIRouter:
    router, bodies = api_router("decisions"), Bodies(BRANCH_BYTES, 2 * BRANCH_BYTES)

    async def body(request: Request, _: Annotated[object, Depends(reader)]) -> AsyncIterator[bytes]:
        """It is read after the key is known, and before the request takes a turn that a slow sender would hold."""
        try:
            async with bodies.read(request) as content:
                yield content
        except RefusedError as refusal:
            raise HTTPException(refusal.status, str(refusal), RETRY if refusal.retriable else None) from None

    read_body = Depends(body, scope="function")

    @router.post(
        "/check",
        response_model=CheckedBranch,
        dependencies=[read_body, Depends(few_at_once(), scope="function")],
        responses={status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()},
        openapi_extra={"requestBody": _BODY},
    )
    def check(
        access: Access,
        content: Annotated[bytes, read_body],
        production: Annotated[
            tuple[str, ...],
            Query(max_length=100, description="Shell patterns of a dbt project's tables in production."),
        ] = (),
        exclude: Exclude = (),
        names: MostNames = 100,
    ) -> Row:
        """What a branch of dbt models or SQL files would break. The whole answer is one page."""
        try:
            proposal = msgspec.json.decode(content, type=Proposal)
        except (ValueError, msgspec.DecodeError, RecursionError) as problem:
            raise HTTPException(422, f"the body is not a branch as `check` sends it: {problem}") from None
        measured = coverage.freshest(access.grants)
        with access.graph() as graph:
            activity = measured.activity if measured else None
            found = check_branch(graph, proposal, production=production, exclude=exclude, activity=activity)
        return {
            "subject": found["subject"],
            "items": found["rows"],
            "total": len(found["rows"]),
            "next_cursor": None,
            "blind_spots": blind_spots(access.grants, dated(found, measured)["blind_spots"], names),
            "surveyed_time": format_time(measured.time) if measured else None,
        }

    return router
