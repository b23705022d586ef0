"""Reads a request's body, gzipped or not, within limits on its size, its time and the memory of all requests.

A sender that stalls must not cost the others their room. So a body is unzipped only once all of it has come, and when
memory runs short, the bodies that have been arriving for longest are refused to make room.
"""

import asyncio
import zlib
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import takewhile

from starlette.requests import ClientDisconnect, Request

from streamlineage.rules.limits import EVENT_BYTES
from streamlineage.server.push.refusals import RefusedError

HELD_BYTES = 2 * EVENT_BYTES
BODY_SECONDS = 30.0
_REQUEST_BYTES = 32 * 1024
"""About what a waiting request costs besides its body."""
_STEP_BYTES = 256 * 1024
_ZIPPED_BYTES = 64 * 1024
_DISPLACED = "the body was still arriving when the server needed its memory for newer ones"
_GZIP = zlib.MAX_WBITS | 16


@dataclass(eq=False)
class _RequestBody:
    deadline: asyncio.Timeout
    content: bytearray = field(default_factory=bytearray)
    zipped: deque[bytes] = field(default_factory=deque)
    held_bytes: int = 0
    displaced: bool = False


class Bodies:
    """Reads request bodies within limits of size, time and shared memory. Use it from one event loop."""

    def __init__(self, most_bytes: int = EVENT_BYTES, held_bytes: int = HELD_BYTES, seconds: float = BODY_SECONDS):
        self._most_bytes = most_bytes
        self._free_bytes = held_bytes
        self._seconds = seconds
        self._arriving: dict[_RequestBody, None] = {}
        """Oldest first."""

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        """Gives a request's body. It counts against the memory of all requests until the block is left."""
        body = _RequestBody(asyncio.timeout(self._seconds))
        try:
            try:
                async with body.deadline:
                    self._arriving[body] = None
                    await self._receive(request, body)
            except TimeoutError:
                if not body.displaced:
                    raise RefusedError("invalid", f"the body did not arrive within {self._seconds:g} s", 408) from None
            except ClientDisconnect:
                raise RefusedError("invalid", "the sender hung up before the end of the body") from None
            finally:
                self._arriving.pop(body, None)
            if body.displaced:
                raise RefusedError("unavailable", _DISPLACED)
            content = bytes(body.content)
            body.content.clear()
            if content.startswith(b"\x1f\x8b"):
                raise RefusedError("invalid", "the body is gzip data: zip it once, and send Content-Encoding: gzip")
            yield content
        finally:
            self._release(body)

    async def _receive(self, request: Request, body: _RequestBody) -> None:
        encoding = request.headers.get("content-encoding", "").strip().lower()
        if encoding not in ("", "identity", "gzip", "x-gzip"):
            raise RefusedError("invalid", "Content-Encoding: send gzip, or leave it out", 415)
        self._check_size(int(request.headers.get("content-length", 0)))
        self._hold(body, _REQUEST_BYTES)
        async for chunk in request.stream():
            self._check_size(len(body.content) + len(chunk))
            self._hold(body, len(chunk))
            body.content += chunk
        if encoding.endswith("gzip"):
            await self._unzip(body)

    async def _unzip(self, body: _RequestBody) -> None:
        body.zipped.extend(
            bytes(body.content[at : at + _ZIPPED_BYTES]) for at in range(0, len(body.content), _ZIPPED_BYTES)
        )
        body.content.clear()
        unzipper, steps = _Unzipper(), 0
        while body.zipped:
            chunk = body.zipped.popleft()
            self._hold(body, -len(chunk))
            for part in unzipper.unzip(chunk):
                if steps:
                    await asyncio.sleep(0)  # A few bytes can unzip to the whole limit. Let other requests in.
                steps += 1
                self._check_size(len(body.content) + len(part), " once unzipped")
                self._hold(body, len(part))
                body.content += part
        if not unzipper.ended:
            raise RefusedError("invalid", "the body ends in the middle of its gzip data")

    def _check_size(self, size: int, when: str = "") -> None:
        if size > self._most_bytes:
            raise RefusedError("too_large", f"the body is past the limit of {self._most_bytes:,} bytes{when}")

    def _hold(self, body: _RequestBody, size: int) -> None:
        if body.displaced:
            raise RefusedError("unavailable", _DISPLACED)
        if size > self._free_bytes:
            older = list(takewhile(lambda other: other is not body, self._arriving))
            if size > self._free_bytes + sum(other.held_bytes for other in older):
                raise RefusedError("unavailable", "the server holds as many unacknowledged events as it may")
            for other in takewhile(lambda _: size > self._free_bytes, older):
                self._displace(other)
        self._free_bytes -= size
        body.held_bytes += size

    def _displace(self, body: _RequestBody) -> None:
        del self._arriving[body]
        body.displaced = True
        self._release(body)
        if not body.deadline.expired():
            body.deadline.reschedule(asyncio.get_running_loop().time())

    def _release(self, body: _RequestBody) -> None:
        body.content.clear()
        body.zipped.clear()
        self._free_bytes += body.held_bytes
        body.held_bytes = 0


class _Unzipper:
    """Unpacks gzip piece by piece, which the gzip module cannot: it wants a file that blocks."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP)

    @property
    def ended(self) -> bool:
        return self._member.eof

    def unzip(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._member.eof:
                self._member = zlib.decompressobj(_GZIP)
            try:
                yield self._member.decompress(data, _STEP_BYTES)
            except zlib.error:
                raise RefusedError("invalid", "Content-Encoding says gzip, but the body is not valid gzip") from None
            data = self._member.unused_data or self._member.unconsumed_tail
