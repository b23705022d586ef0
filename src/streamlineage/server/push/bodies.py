"""Reads a request's body, gzipped or not, within limits on its size, its time and the memory of all requests."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect, Request

from streamlineage.rules.limits import EVENT_BYTES
from streamlineage.server.push.refusals import RefusedError

HELD_BYTES = 2 * EVENT_BYTES
BODY_SECONDS = 30.0
_REQUEST_BYTES = 32 * 1024
"""About what a waiting request costs besides its body."""
_STEP_BYTES = 256 * 1024
_GZIP = zlib.MAX_WBITS | 16


class Bodies:
    """Use it from one event loop."""

    def __init__(self, most_bytes: int = EVENT_BYTES, held_bytes: int = HELD_BYTES, seconds: float = BODY_SECONDS):
        self._most_bytes = most_bytes
        self._free_bytes = held_bytes
        self._seconds = seconds

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        """The body counts against the memory of all requests until the block is left."""
        held, parts = 0, []
        try:
            held += self._hold(_REQUEST_BYTES)
            try:
                async with asyncio.timeout(self._seconds):
                    async for part in self._parts(request):
                        self._check_size(held - _REQUEST_BYTES + len(part), " once unzipped")
                        held += self._hold(len(part))
                        parts.append(part)
            except TimeoutError:
                raise RefusedError("invalid", f"the body did not arrive within {self._seconds:g} s", 408) from None
            except ClientDisconnect:
                raise RefusedError("invalid", "the sender hung up before the end of the body") from None
            body = b"".join(parts)
            parts.clear()
            if body.startswith(b"\x1f\x8b"):
                raise RefusedError("invalid", "the body is gzip data: zip it once, and send Content-Encoding: gzip")
            yield body
        finally:
            parts.clear()
            self._free_bytes += held

    async def _parts(self, request: Request) -> AsyncIterator[bytes]:
        encoding = request.headers.get("content-encoding", "").strip().lower()
        if encoding not in ("", "identity", "gzip", "x-gzip"):
            raise RefusedError("invalid", "Content-Encoding: send gzip, or leave it out", 415)
        self._check_size(int(request.headers.get("content-length", 0)))
        unzipper = _Unzipper() if encoding.endswith("gzip") else None
        received = 0
        async for chunk in request.stream():
            self._check_size(received := received + len(chunk))
            if unzipper is None:
                yield chunk
                continue
            for step, part in enumerate(unzipper.unzip(chunk)):
                if step:
                    await asyncio.sleep(0)  # One chunk can unzip to the whole limit. Let other requests in.
                yield part
        if unzipper and not unzipper.ended:
            raise RefusedError("invalid", "the body ends in the middle of its gzip data")

    def _check_size(self, size: int, when: str = "") -> None:
        if size > self._most_bytes:
            raise RefusedError("too_large", f"the body is past the limit of {self._most_bytes:,} bytes{when}")

    def _hold(self, size: int) -> int:
        if size > self._free_bytes:
            raise RefusedError("unavailable", "the server holds as many unacknowledged events as it may")
        self._free_bytes -= size
        return size


class _Unzipper:
    """The gzip module wants a file that blocks, and cannot be fed."""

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
