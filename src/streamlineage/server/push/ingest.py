"""OpenLineage's HTTP API: events are checked, sent to the input topic, and answered for once Kafka holds them."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute

from streamlineage.access.keys import Caller, NotGrantedError, UnknownCallerError
from streamlineage.kafka.sender import AsyncSender, PushedEvent
from streamlineage.reading.senders import sender_of
from streamlineage.records.times import now_micros
from streamlineage.server.guard import guard_of
from streamlineage.server.metrics import Metrics, Sample
from streamlineage.server.push.bodies import Bodies
from streamlineage.server.push.intake import Intake, StandInTimes
from streamlineage.server.push.refusals import STATUSES, RecentRefusals, RefusedError
from streamlineage.server.signin.provider import ProviderUnavailableError
from streamlineage.settings import Settings

_INLINE_BYTES = 64 * 1024
"""A larger body is read on a thread, where it does not hold up small ones or the probes."""
_LOG_SECONDS = 10.0
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 415: {"Accept-Encoding": "gzip"}, 503: {"Retry-After": "1"}}
_REPLIES: dict[int | str, dict[str, Any]] = {
    400: {"description": "The body cannot be used. `detail` names the field."},
    401: {"description": "The key or token is missing, unknown or no longer good."},
    403: {"description": "The key's role may not push or not correct, or a web page pushed without a key."},
    408: {"description": "The body came too slowly."},
    413: {"description": "Past a limit, as sent or once unzipped."},
    415: {"description": "The Content-Encoding is not gzip."},
    503: {"description": "Kafka has not acknowledged. Send it again after Retry-After."},
}

Reading = Callable[[Intake, bytes, int, bool], list[PushedEvent | RefusedError]]

log = logging.getLogger(__name__)


class _BareRoute(APIRoute):
    """Described like any route, but its function is just handed the request: FastAPI's dependencies do not run."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        return self.endpoint


class Ingest(Metrics):
    """The routes that take pushed events, and their metrics."""

    declared: ClassVar = {
        "pushed_events_total": ("Events pushed over HTTP. A request that is refused whole counts as one.", "outcome"),
    }

    def __init__(self, settings: Settings, sender: AsyncSender, bodies: Bodies | None = None) -> None:
        self._sender = sender
        self._bodies = bodies or Bodies()
        times = StandInTimes()
        self._inline, self._aside = Intake(settings, times), Intake(settings, times)
        self._thread = ThreadPoolExecutor(1, "intake")
        self._counts = Counter(dict.fromkeys(("accepted", *STATUSES), 0))
        self._quiet_until: dict[str, float] = {}
        self.refusals = RecentRefusals()

    def samples(self) -> Iterator[Sample]:
        return (("pushed_events_total", (outcome,), count) for outcome, count in self._counts.items())

    def router(self) -> APIRouter:
        router = APIRouter(tags=["push"], responses=_REPLIES, route_class=_BareRoute)
        event = {"type": "object", "description": "An OpenLineage run, job or dataset event, or a short event."}

        @router.post("/api/v1/lineage", response_class=Response, openapi_extra=_takes(event))
        async def push_event(request: Request) -> Response:
            """Takes one event, and answers once Kafka has acknowledged it."""
            try:
                [refusal] = await self._take(request, Intake.one)
            except RefusedError as whole:
                return self._refuse(request, whole)
            return self._refuse(request, refusal) if refusal else self._accept()

        @router.post("/api/v1/lineage/batch", openapi_extra=_takes({"type": "array", "items": event}))
        async def push_batch(request: Request) -> Response:
            """Takes an array of events. One that cannot be used is reported by its index, and the rest are kept."""
            try:
                return self._report(request, await self._take(request, Intake.batch))
            except RefusedError as whole:
                return self._refuse(request, whole)

        return router

    async def _take(self, request: Request, read: Reading) -> list[RefusedError | None]:
        may_correct = (await self._admit(request)).role.correct
        async with self._bodies.read(request) as body:
            if len(body) <= _INLINE_BYTES:
                judged = read(self._inline, body, now_micros(), may_correct)
            else:
                judged = await asyncio.wrap_future(
                    self._thread.submit(read, self._aside, body, now_micros(), may_correct)
                )
            records = {index: each for index, each in enumerate(judged) if isinstance(each, PushedEvent)}
            refusals = [None if isinstance(each, PushedEvent) else each for each in judged]
            sent = [record._replace(pushed_by=request.state.key_name) for record in records.values()]
            for index, failure in zip(records, await self._sender.send(sent), strict=True):
                if failure:
                    refusal = RefusedError("too_large" if failure.too_large else "unavailable", failure.message)
                    refusals[index], refusal.sender = refusal, sender_of(records[index].value)
            return refusals

    async def _admit(self, request: Request) -> Caller:
        guard = guard_of(request)
        # Browsers mark every POST so, and engines never do. An origin equal to the host proves nothing: a site can
        # point its own name at 127.0.0.1. A key is proof enough, as no browser adds one by itself.
        if guard.keyring.is_open and ("origin" in request.headers or "sec-fetch-site" in request.headers):
            raise RefusedError("forbidden", "a web page may not push to a server without keys")
        try:
            caller = await guard.identify(request)
            request.state.key_name = caller.key_name or (caller.principal and caller.principal.name)
            caller.check_push()
        except UnknownCallerError as problem:
            raise RefusedError("unauthorized", str(problem)) from None
        except NotGrantedError as problem:
            raise RefusedError("forbidden", str(problem)) from None
        except ProviderUnavailableError as problem:
            raise RefusedError("unavailable", str(problem)) from None
        return caller

    def _accept(self) -> Response:
        self._counts["accepted"] += 1
        return Response()

    def _refuse(self, request: Request, refusal: RefusedError) -> Response:
        self._note(request, refusal)
        if not refusal.retriable:
            guard_of(request).record(request, refusal.status)
        return JSONResponse({"detail": str(refusal)}, refusal.status, _HEADERS.get(refusal.status))

    def _report(self, request: Request, refusals: Sequence[RefusedError | None]) -> Response:
        failed = {index: refusal for index, refusal in enumerate(refusals) if refusal}
        retriable = sum(refusal.retriable for refusal in failed.values())
        self._counts["accepted"] += len(refusals) - len(failed)
        for refusal in failed.values():
            self._note(request, refusal)
        report = {
            "status": "partial_success" if failed else "success",
            "summary": {
                "received": len(refusals),
                "successful": len(refusals) - len(failed),
                "failed": len(failed),
                "retriable": retriable,
                "non_retriable": len(failed) - retriable,
            },
            "failed_events": [
                {"index": index, "reason": str(refusal), "retriable": refusal.retriable}
                for index, refusal in failed.items()
            ],
        }
        # With a 200, a sender that looks only at the status would lose good events.
        return JSONResponse(report, 503, _HEADERS[503]) if retriable else JSONResponse(report)

    def _note(self, request: Request, refusal: RefusedError) -> None:
        """Logs a refusal, and keeps it for Health. Engines seldom show the reply, and it leaves no dead letter."""
        self._counts[refusal.outcome] += 1
        client = request.client.host if request.client else None
        self.refusals.add(refusal, client, getattr(request.state, "key_name", None), now_micros())
        if (now := time.monotonic()) >= self._quiet_until.get(refusal.outcome, 0):
            self._quiet_until[refusal.outcome] = now + _LOG_SECONDS
            log.warning("refused a push from %s with %d: %s", client or "an unknown address", refusal.status, refusal)


def _takes(schema: dict[str, Any]) -> dict[str, Any]:
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
    return {"requestBody": body, "security": [{"HTTPBearer": []}]}
