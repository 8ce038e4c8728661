"""An HTTP server on loopback that keeps what it is sent, and answers as a test tells it to."""

import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from rowlift.catalog.declaration import entries_in
from rowlift.io import connectors
from rowlift.model.delivery import Project, Site
from rowlift.model.specs import Limits

HANG_UP = None
"""As an answer: close the connection without one."""


def answer(status=200, body=b"", **headers):
    """Underscores in the names of headers stand for hyphens."""
    return status, body, {name.replace("_", "-"): value for name, value in headers.items()}


class Stub(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, respond=lambda request: answer()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests = []
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def script(self, *answers):
        """These in turn, and then the last one for ever."""
        left = list(answers)
        self.respond = lambda request: left.pop(0) if len(left) > 1 else left[0]

    @property
    def bodies(self):
        return [request.body for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        request = SimpleNamespace(
            method=self.command,
            path=self.path,
            headers=self.headers,
            body=self.rfile.read(length),
            peer=self.client_address,
        )
        self.close_connection = True
        if len(request.body) < length:
            return
        self.server.requests.append(request)
        if (reply := self.server.respond(request)) is HANG_UP:
            return
        status, body, headers = reply
        self.close_connection = False
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = do_POST

    def log_message(self, *arguments):
        pass


def writer(key, /, **parameters):
    """A built-in destination, opened with these parameters as a pipeline would write them."""
    (entry,) = (it for it in entries_in(connectors, key) if it.use == "destination")
    with entry.blamed(None):
        config = entry.configure("destination", parameters, ".")
    return entry.function(config, Site(".", Project(), Limits()))
