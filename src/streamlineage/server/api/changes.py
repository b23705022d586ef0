"""Changes as server-sent events."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Annotated, Literal

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, format_sse_event
from starlette.types import Message, Receive, Scope, Send

from streamlineage.access.grants import Grants
from streamlineage.records.keys import to_json
from streamlineage.server.api.common import Access, ReadAccess, api_router
from streamlineage.server.api.concurrency import RETRY
from streamlineage.server.following.changes import ChangeLog
from streamlineage.server.guard import guard_of
from streamlineage.server.watching.freshness import Freshness

MOST_STREAMS = 100
"""For each set of grants, so that one role cannot use up another's."""
HEARTBEAT_SECONDS = 10.0
FRESHNESS_SECONDS = 3.0
SEND_SECONDS = 30.0
_LOOK_SECONDS = 0.05
_ADMITTED_SECONDS = 0.5
_AT_A_TIME = 500

EventKind = Literal["edge", "column", "dataset", "job", "run"]


class Streams:
    def __init__(self, freshness: Callable[[], Freshness]) -> None:
        self.freshness = freshness
        self.closing = Event()
        self.open: Counter[Grants] = Counter()

    def router(self) -> APIRouter:
        router = api_router("graph")
        fields = {"event": {"type": "string"}, "id": {"type": "string"}, "data": {"type": "string"}}
        event = {"type": "object", "description": "Each event. Its data is JSON.", "properties": fields}
        stream = {"content": {"text/event-stream": {"schema": event}}}

        # FastAPI's own form, a generator, could neither refuse a request nor drop a client that has stopped reading.
        @router.get("/changes", response_class=Response, responses={200: stream})
        async def changes(
            request: Request,
            access: Access,
            only: Annotated[
                list[EventKind], Query(default_factory=list, description="Events to send. By default, all.")
            ],
            routine: Annotated[bool, Query(description="Whether to send the updates of a mere rerun.")] = True,
            freshness: Annotated[bool, Query(description="Every 3 s, send how old the answers are, and why.")] = False,
            last_event_id: Annotated[str | None, Header(description="Resume after this event.")] = None,
        ) -> Response:
            """Each change from now on. The first event is `ready`, or `reload` if changes were missed."""
            log = await run_in_threadpool(access.model.changes.of, access.grants)
            access.model.check_ready()
            if self.open[access.grants] >= MOST_STREAMS:
                raise HTTPException(503, f"{MOST_STREAMS} streams are open, which is the limit: close one", RETRY)
            start = log.position_of(last_event_id) if last_event_id else log.end
            is_admitted = partial(guard_of(request).still_admits, request)
            return _Stream(
                self._events(access, log, start, only, routine, freshness, is_admitted), self.open, access.grants
            )

        return router

    async def _events(
        self,
        access: ReadAccess,
        log: ChangeLog,
        start: int | None,
        only: Collection[str],
        routine: bool,
        freshness: bool,
        is_admitted: Callable[[], bool],
    ) -> AsyncIterator[bytes]:
        position, sent_at = log.end if start is None else start, time.monotonic()
        freshness_at = sent_at if freshness else math.inf

        def notice(name: str, reason: str | None = None) -> bytes:
            return format_sse_event(event=name, id=log.id_of(position), data_str=to_json({"reason": reason}).decode())

        yield notice("reload", "unknown-id") if start is None else notice("ready")
        admitted_at = sent_at
        while not self.closing.is_set():
            if time.monotonic() - admitted_at >= _ADMITTED_SECONDS:
                if not is_admitted():
                    yield notice("reload", "access-changed")
                    return
                admitted_at = time.monotonic()
            if (events := log.read(position, _AT_A_TIME)) is None or not access.model.changes.is_kept(log):
                position = log.end
                yield notice("reload", "too-slow" if events is None else "restarted")
                return
            wanted = b"".join(
                format_sse_event(event=event.name, id=log.id_of(after), data_str=event.data.decode())
                for after, event in enumerate(events, position + 1)
                if (not only or event.name in only) and (routine or not event.routine)
            )
            position += len(events)
            # A heartbeat has an id, so that a client that filters most events out can still resume.
            if wanted or time.monotonic() - sent_at >= HEARTBEAT_SECONDS:
                yield wanted or notice("heartbeat")
                sent_at = time.monotonic()
            if time.monotonic() >= freshness_at:
                yield format_sse_event(event="freshness", data_str=self.freshness().model_dump_json())
                freshness_at = time.monotonic() + FRESHNESS_SECONDS
            await asyncio.sleep(0 if len(events) == _AT_A_TIME else _LOOK_SECONDS)


class _Stream(EventSourceResponse):
    """Counts toward MOST_STREAMS while it is open, and ends if the client stops reading."""

    def __init__(self, events: AsyncIterator[bytes], taken: Counter[Grants], grants: Grants) -> None:
        super().__init__(events, headers={"X-Accel-Buffering": "no"})
        self._taken, self._grants = taken, grants
        taken[grants] += 1

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def promptly(message: Message) -> None:
            async with asyncio.timeout(SEND_SECONDS):
                await send(message)

        try:
            with suppress(TimeoutError):
                await super().__call__(scope, receive, promptly)
        finally:
            self._taken[self._grants] -= 1
