"""A worker's HTTP port: /metrics, /healthz and /readyz."""

import errno
import logging
import socket
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from socketserver import ThreadingMixIn
from threading import Lock, Thread
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from prometheus_client import CollectorRegistry, make_wsgi_app

from streamlineage.errors import StreamlineageError

DEFAULT_PORT = 9464
MOST_CONNECTIONS = 64
"""Each costs a thread, and a file that the state may need."""
CONNECTION_SECONDS = 15.0

ProbeCheck = Callable[[], str | None]
"""A probe's test. It returns what is wrong, or None."""

log = logging.getLogger(__name__)


class _ProbeServer(ThreadingMixIn, WSGIServer):
    """An HTTP server with one request for each connection.

    The oldest connection is cut when its time is up, or when a new one needs its place.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, *arguments: Any) -> None:
        self._deadlines: dict[socket.socket, float] = {}
        self._lock = Lock()
        super().__init__(*arguments)

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._lock:
            self._deadlines[request] = time.monotonic() + CONNECTION_SECONDS
        super().process_request(request, client_address)

    def service_actions(self) -> None:
        """Cuts the connections that are overdue or too many.

        It is called after each new one, and several times a second.
        """
        with self._lock:
            for connection, deadline in list(self._deadlines.items()):
                if len(self._deadlines) <= MOST_CONNECTIONS and time.monotonic() < deadline:
                    break
                del self._deadlines[connection]
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)  # It wakes the thread, which closes it.

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._deadlines.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):
            log.exception("could not answer a probe")


class _Handler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing. Probes come every few seconds, and would drown the log."""


@contextmanager
def serving_probes(
    host: str, port: int | None, registry: CollectorRegistry, checks: Mapping[str, ProbeCheck]
) -> Iterator[None]:
    """Serves the metrics and the probes for the `with` block.

    Without a port it takes the default one, or any free one if another worker has that.
    """
    metrics = make_wsgi_app(registry)

    def route(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics(environ, start_response)  # type: ignore[no-any-return]
        if path not in checks:
            status, text = "404 Not Found", f"try /metrics, {', '.join(checks)}"
        elif problem := checks[path]():
            status, text = "503 Service Unavailable", problem
        else:
            status, text = "200 OK", "ok"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    with _listen(host, port, route) as server:
        Thread(target=server.serve_forever, args=(0.2,), name="probes", daemon=True).start()
        log.info("serving /metrics, /healthz and /readyz at http://%s:%d", host, server.server_port)
        try:
            yield
        finally:
            server.shutdown()


def _listen(host: str, port: int | None, app: Any) -> WSGIServer:
    try:
        return make_server(host, DEFAULT_PORT if port is None else port, app, _ProbeServer, _Handler)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(host, 0, app)
        raise StreamlineageError(
            f"cannot listen on {host}:{port or DEFAULT_PORT}: {error.strerror}; check --http-host and --http-port"
        ) from None
