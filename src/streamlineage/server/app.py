"""The HTTP application, and the socket that it is served on."""

import json
import re
import socket
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI

from streamlineage.errors import StreamlineageError

_RELEASED_SCHEMA_NAMES = {
    "CoveragePage": "Coverage",
    "GraphStatus": "Status",
    "NeighbourRow": "Neighbour",
    "PagedBlindSpot": "BlindSpot",
    "PagedCoverageRow": "CoverageRow",
}
"""Generated clients name their classes after the schemas, so those keep their names when ours change."""


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = json.dumps(super().openapi())
        for ours, released in _RELEASED_SCHEMA_NAMES.items():
            document = re.sub(rf'(?<=["/]){ours}(?=")', released, document)
        return dict(json.loads(document))


def create_app(routers: Iterable[APIRouter]) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another site.
    app = _App(title="streamlineage", version=version("streamlineage"), docs_url=None, redoc_url=None)
    for router in routers:
        app.include_router(router)
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise StreamlineageError(
            f"cannot listen on {host}:{port}: {cause}; check --http-host and --http-port"
        ) from None
    # asyncio sets this only on sockets of its own making. Without it, a kept-alive request waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
