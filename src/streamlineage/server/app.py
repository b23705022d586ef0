"""The HTTP application, and the socket that it is served on."""

import socket
from collections.abc import Iterable
from importlib.metadata import version

from fastapi import APIRouter, FastAPI

from streamlineage.errors import StreamlineageError


def create_app(routers: Iterable[APIRouter]) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another site.
    app = FastAPI(title="streamlineage", version=version("streamlineage"), docs_url=None, redoc_url=None)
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
