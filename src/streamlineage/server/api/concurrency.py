"""Lets a few requests through at a time. The others wait without a thread, which pushes and probes need."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException

WAIT_SECONDS = 30.0
RETRY = {"Retry-After": "1"}


class ConcurrencyLimit:
    def __init__(self, count: int, refusal: str, most_waiting: float = math.inf) -> None:
        self._free = asyncio.Semaphore(count)
        self._refusal = refusal
        self._most_waiting = most_waiting
        self._waiting = 0

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        """Answers 503 to a request that is one too many, or that waits too long."""
        busy = HTTPException(503, f"{self._refusal}: try again", RETRY)
        if self._waiting >= self._most_waiting:
            raise busy
        self._waiting += 1
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                await self._free.acquire()
        except TimeoutError:
            raise busy from None
        finally:
            self._waiting -= 1
        try:
            yield
        finally:
            self._free.release()
