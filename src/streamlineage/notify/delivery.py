"""Empties one webhook's queue. A log line names the webhook, never its URL."""

import asyncio
import logging
import random
import ssl
import time
from typing import NamedTuple

import httpx

from streamlineage.notify.config import Receiver
from streamlineage.notify.formats import request_for
from streamlineage.notify.store import NotifierStore, Queued
from streamlineage.records.times import now_micros

FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 300.0
SET_ASIDE_SECONDS = 900
_IDLE_SECONDS = 0.2
_ABOUT_THE_BODY = (400, 413, 422)

log = logging.getLogger(__name__)


class Failure(NamedTuple):
    reason: str
    status: int = 0
    retry_after_seconds: float = 0.0


def pause_after(failures: int, asked_seconds: float = 0.0) -> float:
    doubled = min(FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 30), LONGEST_PAUSE_SECONDS)
    return max(doubled * random.uniform(0.8, 1), min(asked_seconds, LONGEST_PAUSE_SECONDS))


async def deliver(receiver: Receiver, store: NotifierStore) -> None:
    """Posts a webhook's queued notifications until it is cancelled. One leaves the queue only after a 2xx answer."""
    failures = 0
    async with httpx.AsyncClient(follow_redirects=False, timeout=None, headers={"user-agent": "streamlineage"}) as http:
        while True:
            queued = store.next_for(receiver.name, now_micros())
            if queued is None:
                await asyncio.sleep(_IDLE_SECONDS)
                continue
            failure = await _post(http, receiver, queued)
            if failure is None:
                store.delivered(queued)
                log.info("the webhook %s took %s", receiver.name, queued.id)
                failures = 0
                continue
            failures += 1
            pause = again = pause_after(failures, failure.retry_after_seconds)
            if failure.status in _ABOUT_THE_BODY:
                # The receiver may never take this one, and it must not block the rest.
                again = SET_ASIDE_SECONDS
                store.postpone(queued, now_micros() + again * 1_000_000)
            log.warning("the webhook %s %s: trying %s again in %.0f s", receiver.name, failure.reason, queued.id, again)
            await asyncio.sleep(pause)


async def _post(http: httpx.AsyncClient, receiver: Receiver, queued: Queued) -> Failure | None:
    body, headers = request_for(receiver, queued.id, queued.body, int(time.time()))
    try:
        # httpx's own timeouts start again with each byte. The answer's body is never read.
        async with (
            asyncio.timeout(receiver.timeout_seconds),
            http.stream("POST", receiver.url, content=body, headers=headers) as answer,
        ):
            status, asked = answer.status_code, answer.headers.get("retry-after", "")
    except TimeoutError:
        return Failure(f"did not answer within {receiver.timeout_seconds:g} s")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        return Failure(f"could not be reached ({_cause(error)})")
    if 200 <= status < 300:
        return None
    note = ", and redirects are not followed" if 300 <= status < 400 else ""
    return Failure(f"answered {status}{note}", status, float(asked) if asked.isdecimal() else 0.0)


def _cause(error: BaseException) -> str:
    """Names the cause of an error by its class, since its text may quote the URL."""
    while (deeper := error.__cause__ or error.__context__) and not isinstance(error, ssl.SSLError):
        error = deeper
    return type(error).__name__
