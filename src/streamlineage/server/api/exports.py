"""GET /api/v1/export. It works on a graph of its own, made from the caller's records, and never takes the live one."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice
from threading import Lock
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from streamlineage.access.sight import Sight
from streamlineage.errors import MissingExtraError, StreamlineageError
from streamlineage.exports.documents import ExportRequest, ExportTooLargeError, Standard, Syntax
from streamlineage.exports.inventory import Inventory, graph_of
from streamlineage.exports.resources import DEFAULT_BASE
from streamlineage.reading.naming.names import NameSettings
from streamlineage.server.api.common import Problem, Seen, api_router
from streamlineage.server.following.catalog import Catalog

MOST_EDGES = 100_000
MOST_OTHER_RECORDS = 500_000
MOST_DERIVATIONS = 500_000
STALL_SECONDS = 60.0
_PIECE_BYTES = 256 * 1024
_FILES: dict[Syntax, tuple[str, str]] = {
    "turtle": ("text/turtle", "ttl"),
    "jsonld": ("application/ld+json", "jsonld"),
    "jsonl": ("application/x-ndjson", "jsonl"),
}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "The export.", "content": {media: {} for media, _ in _FILES.values()}},
    413: {"model": Problem, "description": "The graph is too large to export over HTTP."},
    429: {"model": Problem, "description": "Another export is being written for this role."},
    501: {"model": Problem, "description": "The server lacks the rdf extra."},
}

log = logging.getLogger(__name__)


def export_router(names: Callable[[], NameSettings]) -> APIRouter:
    router = api_router("exports")
    turns: defaultdict[Sight, Lock] = defaultdict(Lock)

    @router.get("/export", response_class=StreamingResponse, responses=_RESPONSES)
    def export(
        catalog: Seen,
        format: Annotated[Standard, Query(description="W3C PROV-O, DCAT 3, or OpenLineage job events.")],
        syntax: Annotated[Syntax | None, Query(description="By default turtle, and jsonl for openlineage.")] = None,
        base_iri: Annotated[str, Query(description="How each resource's IRI begins.")] = DEFAULT_BASE,
    ) -> StreamingResponse:
        """The whole graph in a standard form."""
        try:
            wanted = ExportRequest(format, syntax, base_iri)
        except StreamlineageError as problem:
            raise HTTPException(501 if isinstance(problem, MissingExtraError) else 422, str(problem)) from None
        # Each export holds a copy of the graph, and takes what a core can give.
        if not (turn := turns[catalog.sight]).acquire(blocking=False):
            raise HTTPException(429, "another export is being written: try again", {"Retry-After": "10"})
        try:
            return _Download(wanted, _written(wanted, catalog, names()), turn)
        except BaseException:
            turn.release()
            raise

    return router


def _written(wanted: ExportRequest, catalog: Catalog, names: NameSettings) -> Iterator[bytes]:
    try:
        _check_size(catalog, MOST_EDGES, "edges")
        _check_size(catalog, MOST_OTHER_RECORDS, "datasets", "jobs", "columns")
        return wanted.write(Inventory(graph_of(catalog.records)), names, MOST_DERIVATIONS)
    except ExportTooLargeError as problem:
        raise HTTPException(413, f"{problem}. `streamlineage export` takes larger graphs") from None


def _check_size(catalog: Catalog, most: int, *topics: str) -> None:
    """Only what the caller may see is counted, or a refusal would tell of the rest."""
    if any(islice(chain.from_iterable(map(catalog.records, topics)), most, most + 1)):
        raise ExportTooLargeError(f"the graph's records of {', '.join(topics)} are past the limit of {most:,}")


class _Download(StreamingResponse):
    """Gives up its turn however it ends, and ends if the client stops reading."""

    def __init__(self, wanted: ExportRequest, pieces: Iterator[bytes], turn: Lock) -> None:
        media, ending = _FILES[wanted.syntax]
        headers = {"Content-Disposition": f'attachment; filename="{wanted.standard}.{ending}"'}
        super().__init__(_gathered(pieces), headers=headers, media_type=media)
        self._turn = turn

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(STALL_SECONDS):
                await send(message)

        try:
            await super().__call__(scope, receive, send_in_time)
        except* TimeoutError:
            log.warning("broke off an export whose client read nothing for %g s", STALL_SECONDS)
        finally:
            self._turn.release()


def _gathered(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Each piece of a response costs a trip to a thread."""
    gathered = bytearray()
    for piece in pieces:
        gathered += piece
        if len(gathered) >= _PIECE_BYTES:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered)
