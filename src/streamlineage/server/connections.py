"""Bounds the connections of `serve`, and the time that each may keep it waiting.

uvicorn has a deadline only between two requests, and its own limit turns newcomers away in favour of idle connections.
Here a connection that waits for its client is closed when its time is up, or when a newcomer needs its place. One that
waits for us, as a stream of changes does, is never closed.
"""

import asyncio
import logging
import resource
from collections import OrderedDict
from typing import Any, NamedTuple

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from streamlineage.server.push.bodies import BODY_SECONDS

MOST_CONNECTIONS = 2048
ACCEPTED_AT_ONCE = 16
"""A few rounds of these are open before the first is counted."""
HEADER_SECONDS = 10.0
UNREAD_SECONDS = 30.0
KEEP_ALIVE_SECONDS = 75
"""Longer than clients and load balancers keep a connection: a POST that meets our closing of one may be lost."""
_REPLY_SECONDS = 5.0
"""Lets the route refuse a late body in words, before the connection goes."""
_LOOK_SECONDS = 0.5
_LOG_SECONDS = 60.0

log = logging.getLogger(__name__)


class _Wait(NamedTuple):
    """What a client owes us. The time runs for as long as this stays the same."""

    what: str
    seconds: float
    progress: int


class Connections:
    """The open connections, quietest first, within their limit. Use it from one event loop."""

    def __init__(self) -> None:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        # The other half is for the read model, Kafka and the page's files.
        self._most = MOST_CONNECTIONS if files == resource.RLIM_INFINITY else min(MOST_CONNECTIONS, files // 2)
        self._quietest_first: OrderedDict[_HttpConnection, None] = OrderedDict()
        self._quiet_until = 0.0

    def protocol(self, **arguments: Any) -> asyncio.Protocol:
        """Stands in for uvicorn's protocol class."""
        return _HttpConnection(self, **arguments)

    def admit(self, newcomer: "_HttpConnection") -> None:
        self._quietest_first[newcomer] = None
        if len(self._quietest_first) <= self._most:
            return
        # If all the others are being answered, this finds the newcomer.
        next(connection for connection in self._quietest_first if connection.wait()).drop()
        if (now := newcomer.loop.time()) >= self._quiet_until:
            self._quiet_until = now + _LOG_SECONDS
            log.warning("%d connections are open, which is the limit: closing those that are quietest", self._most)

    def note_activity(self, connection: "_HttpConnection") -> None:
        if connection in self._quietest_first:
            self._quietest_first.move_to_end(connection)

    def forget(self, connection: "_HttpConnection") -> None:
        self._quietest_first.pop(connection, None)


class _HttpConnection(H11Protocol):
    """A connection with deadlines.

    It uses h11: httptools drops the body of a POST that offers HTTP/2, as Java's does.
    """

    def __init__(self, everyone: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._everyone = everyone
        self._replies = 0
        self._last_wait: _Wait | None = None
        self._waiting_since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look()
        self._everyone.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        self._everyone.forget(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._everyone.note_activity(self)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._replies += 1
        super().on_response_complete()

    def wait(self) -> _Wait | None:
        """What we are waiting for from the client, or None while it waits for us."""
        if unsent := self.transport.get_write_buffer_size():
            return _Wait("reading", UNREAD_SECONDS, unsent)
        if self.conn.their_state is h11.SEND_BODY:
            return _Wait("body", BODY_SECONDS + _REPLY_SECONDS, self._replies)
        if self.conn.their_state is not h11.IDLE:
            return None
        if self._replies and not self.conn.trailing_data[0]:
            return _Wait("request", KEEP_ALIVE_SECONDS, self._replies)
        return _Wait("headers", HEADER_SECONDS, self._replies)

    def drop(self) -> None:
        self._everyone.forget(self)
        # `close` would wait for a client that does not read.
        self.transport.abort()

    def _look(self) -> None:
        self._next_look = self.loop.call_later(_LOOK_SECONDS, self._look)
        wait, now = self.wait(), self.loop.time()
        if wait is None or wait != self._last_wait:
            self._last_wait, self._waiting_since = wait, now
            self._everyone.note_activity(self)
        elif now - self._waiting_since >= wait.seconds:
            self.drop()
