"""A webhook on loopback that records what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

HANG = "hang"


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int | str

    @property
    def json(self):
        return json.loads(self.body)


class LocalWebhook:
    """Gives its `answers` in turn, and then always `status`. HANG never answers."""

    def __init__(self, *answers, status=200):
        self.answers, self.status, self.requests = list(answers), status, []
        self._closing = threading.Event()
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status = webhook.answers.pop(0) if webhook.answers else webhook.status
                webhook.requests.append(Request(self.path, dict(self.headers), body, status))
                if status == HANG:
                    webhook._closing.wait()
                    return
                self.send_response(status)
                self.send_header("location", "/elsewhere")
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hush-hush"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def taken(self):
        return [request.json for request in self.requests if request.status == 200]
