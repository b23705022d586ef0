"""GET /api/v1/export. It works on a copy of the caller's graph, so that a slow download holds no snapshot."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from threading import Lock
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from streamlineage.access.grants import Grants
from streamlineage.errors import MissingExtraError, StreamlineageError
from streamlineage.exports.documents import ExportRequest, ExportTooLargeError, Standard, Syntax
from streamlineage.exports.inventory import Inventory, graph_of
from streamlineage.exports.resources import DEFAULT_BASE
from streamlineage.reading.naming.names import NameSettings
from streamlineage.readmodel.reader import Reader
from streamlineage.server.api.common import Access, Problem, ReadAccess, api_router
from streamlineage.server.following.live_model import LiveModel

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


def export_router(model: LiveModel) -> APIRouter:
    router = api_router("exports")
    locks: defaultdict[Grants, Lock] = defaultdict(Lock)

    @router.get("/export", response_class=StreamingResponse, responses=_RESPONSES)
    def export(
        access: Access,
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
        if not (lock := locks[access.grants]).acquire(blocking=False):
            raise HTTPException(429, "another export is being written: try again", {"Retry-After": "10"})
        try:
            return _Download(wanted, _written(wanted, access, model.names), lock)
        except BaseException:
            lock.release()
            raise

    return router


def _written(wanted: ExportRequest, access: ReadAccess, names: NameSettings) -> Iterator[bytes]:
    try:
        with access.graph() as graph:
            _check_size(graph.reader, MOST_EDGES, "edges")
            _check_size(graph.reader, MOST_OTHER_RECORDS, "datasets", "jobs", "columns")
            copy = graph_of(graph.reader.records)
        return wanted.write(Inventory(copy), names, MOST_DERIVATIONS)
    except ExportTooLargeError as problem:
        raise HTTPException(413, f"{problem}. `streamlineage export` takes larger graphs") from None


def _check_size(reader: Reader, most: int, *topics: str) -> None:
    """Raises if the caller may see more records than that. Counting the hidden ones would tell of them."""
    if any(islice(chain.from_iterable(map(reader.records, topics)), most, most + 1)):
        raise ExportTooLargeError(f"the graph's records of {', '.join(topics)} are past the limit of {most:,}")


class _Download(StreamingResponse):
    """Releases its role's lock however it ends, and ends if the client stops reading."""

    def __init__(self, wanted: ExportRequest, pieces: Iterator[bytes], lock: Lock) -> None:
        media, ending = _FILES[wanted.syntax]
        headers = {"Content-Disposition": f'attachment; filename="{wanted.standard}.{ending}"'}
        super().__init__(_gathered(pieces), headers=headers, media_type=media)
        self._lock = lock

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(STALL_SECONDS):
                await send(message)

        try:
            await super().__call__(scope, receive, send_in_time)
        except* TimeoutError:
            log.warning("broke off an export whose client read nothing for %g s", STALL_SECONDS)
        finally:
            self._lock.release()


def _gathered(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Joins small pieces, since each piece of a response costs a trip to a thread."""
    gathered = bytearray()
    for piece in pieces:
        gathered += piece
        if len(gathered) >= _PIECE_BYTES:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered)
