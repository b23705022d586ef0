"""What the routes share: the caller's Catalog, names in queries, paging, and errors as statuses."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from streamlineage.access.keys import Caller
from streamlineage.access.sight import Sight
from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.graph.facts import named
from streamlineage.graph.lookup import AmbiguousNameError, UnknownNameError
from streamlineage.health.run_index import IndexUnavailableError
from streamlineage.records.models import Node, Part
from streamlineage.server.api.places import RETRY, WAIT_SECONDS, Places
from streamlineage.server.following.catalog import Catalog
from streamlineage.server.following.view import NotReadyError
from streamlineage.server.guard import reader

T = TypeVar("T")

_AT_ONCE = 4
"""Requests of one Catalog that may have a thread. More would only wait for its graph, and leave /metrics none."""
_MOST_CANDIDATES = 100

Name = Annotated[str, Query(min_length=1, description="Bare, or NAMESPACE/NAME. An alias or a former name will do.")]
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
    """A misspelt one would be passed over, and the answer be to another question."""
    known = dict.fromkeys(_parameters(request.scope["route"].dependant))
    for name in request.query_params:
        if name not in known:
            raise HTTPException(422, f"{name}: no such parameter; this route takes {', '.join(known) or 'none'}")


async def _seen(request: Request, caller: Annotated[Caller, Depends(reader)]) -> AsyncIterator[Catalog]:
    _refuse_unknown_parameters(request)
    request.state.sight = caller.sight
    async with request.app.state.places[caller.sight].taken():
        yield request.app.state.catalogs[caller.sight]


Seen = Annotated[Catalog, Depends(_seen, scope="function")]
"""The caller's Catalog. Take it in a plain `def`, which runs on a thread."""


def cursor_of(place: object) -> str:
    """A cursor holds the sort key of a page's last item, so changes shift no other item across pages."""
    return urlsafe_b64encode(msgspec.json.encode(place)).decode()


def place_of(cursor: str | None, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(urlsafe_b64decode(cursor), type=shape) if cursor else None
    except (ValueError, msgspec.DecodeError):
        raise HTTPException(422, "cursor: send the next_cursor of the page before, as it was given") from None


def serve_catalogs(app: FastAPI, catalogs: Mapping[Sight, Catalog]) -> None:
    app.state.catalogs = catalogs
    app.state.places = defaultdict(lambda: Places(_AT_ONCE, f"other requests kept the graph for {WAIT_SECONDS:g} s"))
    app.add_exception_handler(StreamlineageError, _refused)
    app.add_exception_handler(RequestValidationError, _malformed)


async def _refused(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, UnknownNameError | AmbiguousNameError):
        candidates = [named(node) for node in error.candidates[:_MOST_CANDIDATES]]
        status = 404 if isinstance(error, UnknownNameError) else 409
        return JSONResponse({"detail": str(error), "candidates": candidates}, status)
    if isinstance(error, NotReadyError | IndexUnavailableError | KafkaUnavailableError):
        # The cause may name brokers, topics and records, and how much is left tells the size of the whole graph.
        sight = getattr(request.state, "sight", None)
        detail = str(error) if sight and sight.is_total else "the server is not ready: try again"
        return JSONResponse({"detail": detail}, 503, RETRY)
    return JSONResponse({"detail": str(error)}, 400)


async def _malformed(_: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    problems = (f"{'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}" for problem in error.errors())
    return JSONResponse({"detail": "; ".join(problems)}, 422)
