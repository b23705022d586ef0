"""What the routes share: the caller's graph, names in queries, paging, and errors as statuses."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from streamlineage.access.grants import Grants
from streamlineage.access.keys import Caller
from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.graph.descriptions import named
from streamlineage.graph.lookup import AmbiguousNameError, UnknownNameError
from streamlineage.graph.model import Graph
from streamlineage.readmodel.database import DatabaseUnavailableError
from streamlineage.records.models import Node, Part
from streamlineage.server.api.concurrency import RETRY, WAIT_SECONDS, ConcurrencyLimit
from streamlineage.server.following.live_model import LiveModel, NotReadyError
from streamlineage.server.guard import reader

T = TypeVar("T")

_AT_ONCE = 4
"""Requests of one set of grants that may have a thread. More would gain nothing, and leave /metrics none."""
_MOST_CANDIDATES = 100

NodeName = Annotated[
    str, Query(min_length=1, description="Bare, or NAMESPACE/NAME. An alias or a former name will do.")
]
Namespace = Annotated[str | None, Query(description="Needed only where several namespaces have the name.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")]
Exclude = Annotated[
    tuple[str, ...], Query(max_length=100, description="Shell patterns of nodes to walk through and not list.")
]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]


class Problem(Part):
    detail: str
    candidates: tuple[Node, ...] = ()
    """For a name that is unknown or ambiguous: what may have been meant."""


_PROBLEMS = {
    400: "The request makes no sense for this graph.",
    401: "A key is needed, and none that is known was sent.",
    403: "The key may not read.",
    404: "Nothing has that name.",
    409: "Several datasets or jobs have that name.",
    422: "A parameter is missing, unknown or malformed.",
    503: "The server is catching up, or is too busy. Try again.",
}


def api_router(tag: str) -> APIRouter:
    problems: dict[int | str, dict[str, Any]] = {
        status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()
    }
    return APIRouter(prefix="/api/v1", tags=[tag], responses=problems)


def _parameters(taker: Dependant) -> Iterator[str]:
    yield from (field.alias for field in taker.query_params)
    for each in taker.dependencies:
        yield from _parameters(each)


def _refuse_unknown_parameters(request: Request) -> None:
    """Answers 422 to a parameter that the route does not take. Passed over, it would change the question."""
    known = dict.fromkeys(_parameters(request.scope["route"].dependant))
    for name in request.query_params:
        if name not in known:
            raise HTTPException(422, f"{name}: no such parameter; this route takes {', '.join(known) or 'none'}")


class ReadAccess(NamedTuple):
    """A route's only way to the graph. It carries the caller's grants."""

    grants: Grants
    model: LiveModel

    def graph(self, snapshot: bool = True) -> AbstractContextManager[Graph]:
        return self.model.graph(self.grants, snapshot)


async def _access(request: Request, caller: Annotated[Caller, Depends(reader)]) -> AsyncIterator[ReadAccess]:
    _refuse_unknown_parameters(request)
    assert caller.grants
    request.state.grants = caller.grants
    async with request.app.state.limits[caller.grants].taken():
        yield ReadAccess(caller.grants, request.app.state.model)


Access = Annotated[ReadAccess, Depends(_access, scope="function")]
"""Take it in a plain `def`, which runs on a thread."""


def cursor_of(position: object) -> str:
    """A cursor that holds the sort key of a page's last item, so changes shift no other item across pages."""
    return urlsafe_b64encode(msgspec.json.encode(position)).decode()


def position_in(cursor: str | None, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(urlsafe_b64decode(cursor), type=shape) if cursor else None
    except (ValueError, msgspec.DecodeError):
        raise HTTPException(422, "cursor: send the next_cursor of the page before, as it was given") from None


def serve_model(app: FastAPI, model: LiveModel) -> None:
    app.state.model = model
    app.state.limits = defaultdict(
        lambda: ConcurrencyLimit(_AT_ONCE, f"other requests kept the server busy for {WAIT_SECONDS:g} s")
    )
    app.add_exception_handler(StreamlineageError, _refused)
    app.add_exception_handler(RequestValidationError, _malformed)


async def _refused(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, UnknownNameError | AmbiguousNameError):
        candidates = [named(node) for node in error.candidates[:_MOST_CANDIDATES]]
        status = 404 if isinstance(error, UnknownNameError) else 409
        return JSONResponse({"detail": str(error), "candidates": candidates}, status)
    if isinstance(error, NotReadyError | DatabaseUnavailableError | KafkaUnavailableError):
        # The cause may name brokers, topics and records, and how much is left tells the size of the whole graph.
        grants = getattr(request.state, "grants", None)
        detail = str(error) if grants and grants.is_unrestricted else "the server is not ready: try again"
        return JSONResponse({"detail": detail}, 503, RETRY)
    return JSONResponse({"detail": str(error)}, 400)


async def _malformed(_: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    problems = (f"{'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}" for problem in error.errors())
    return JSONResponse({"detail": "; ".join(problems)}, 422)
