"""A TCP relay in front of a server, which a test shuts to cause an outage."""

import socket
import threading
from contextlib import suppress

from tests.services.programs import HOST


class TcpProxy:
    """Listens on `port`. While shut, it cuts every connection, old or new."""

    def __init__(self, target_port):
        self._target = HOST, target_port
        self._listener = socket.create_server((HOST, 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self.turned_away = 0
        """Connections that came while it was shut."""
        self.forwarded = 0
        """Bytes that clients have sent through it."""
        self._allowance = float("inf")
        self._sockets = set()
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        _cut(self._listener)
        self._listener.close()
        self.shut()

    @property
    def is_open(self):
        return self.forwarded < self._allowance

    def open(self):
        self._allowance = float("inf")

    def shut(self):
        with self._lock:
            self._allowance = 0
            for connection in self._sockets:
                _cut(connection)

    def shut_after(self, count):
        """Once clients have sent that many more bytes, which is in the middle of their work."""
        self._allowance = self.forwarded + count

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server:
            with self._lock:
                if not self.is_open:
                    self.turned_away += 1
                    return
                if server.connect_ex(self._target):
                    return
                self._sockets |= {client, server}
            replies = threading.Thread(target=self._relay, args=(server, client), daemon=True)
            replies.start()
            self._relay(client, server, counted=True)
            replies.join()
            with self._lock:
                self._sockets -= {client, server}

    def _relay(self, source, sink, counted=False):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                with self._lock:
                    self.forwarded += len(data) if counted else 0
                if not self.is_open:
                    self.shut()
                    break
                sink.sendall(data)
        _cut(source)
        _cut(sink)


def _cut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
