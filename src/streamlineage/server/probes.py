"""/metrics, /healthz and /readyz."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, generate_latest

from streamlineage.server.feed import Feed

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def probes_router(feed: Feed, registry: CollectorRegistry) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=_TEXT_FORMAT)

    # These two are async so that they need no thread, which slow requests could use up.
    @router.get("/healthz")
    async def healthz() -> Response:
        return _verdict(feed.unhealthy())

    @router.get("/readyz")
    async def readyz() -> Response:
        return _verdict(feed.not_ready())

    return router


def _verdict(problem: str | None) -> Response:
    return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)
