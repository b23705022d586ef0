"""An HTTP server on loopback that stands in for Connect or a Schema Registry."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace


@contextmanager
def answering(routes, missing=None, tls=None):
    """`routes` maps a path to its answer, a status, or a tuple of those to give in turn. Any other path gives 404."""
    service = SimpleNamespace(routes=routes, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            service.requests.append((path, self.headers["Authorization"]))
            answer = routes.get(path, 404)
            if isinstance(answer, tuple):
                answer, routes[path] = answer[0], answer[1:] or answer[0]
            status = answer if isinstance(answer, int) else 200
            if status != 200:
                answer = missing if status == 404 and missing else {"error_code": status, "message": "hunter2"}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        service.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        try:
            yield service
        finally:
            server.shutdown()
