"""The HTTP server under the stand-ins for other people's services."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class JsonServer:
    """Listens on loopback. A subclass's `answer` returns a status and a body, which for a 302 is the address."""

    def __init__(self, tls=None):
        self.is_down, self.asked = False, []
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body, url = self.rfile.read(int(self.headers.get("content-length", 0))).decode(), urlsplit(self.path)
                if stand_in.is_down:
                    return
                stand_in.asked.append((self.command, url.path))
                status, reply = stand_in.answer(url.path, dict(parse_qsl(url.query)), self.headers, body)
                self.send_response(status)
                self.send_header(*(("location", reply) if status == 302 else ("content-type", "application/json")))
                self.send_header("content-length", str(len(text := json.dumps(reply).encode())))
                self.end_headers()
                self.wfile.write(text)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
