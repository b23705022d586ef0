"""/metrics, /healthz and /readyz."""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, generate_latest

from streamlineage.server.following.feed import Feed
from streamlineage.server.guard import guard_of, scraper

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def probes_router(feed: Feed, registry: CollectorRegistry) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/metrics", dependencies=[Depends(scraper)])
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=_TEXT_FORMAT)

    # These two are async so that they need no thread, which slow requests could use up.
    @router.get("/healthz")
    async def healthz(request: Request) -> Response:
        return _verdict(request, feed.unhealthy())

    @router.get("/readyz")
    async def readyz(request: Request) -> Response:
        return _verdict(request, feed.not_ready())

    return router


def _verdict(request: Request, problem: str | None) -> Response:
    # A probe needs no key, and a problem may name brokers, topics and records.
    if problem and not guard_of(request).keyring.is_open:
        problem = "not ready: see the log"
    return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)
