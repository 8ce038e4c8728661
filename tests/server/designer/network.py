"""A network between a browser and a server, which a test can cut, slow down or lead elsewhere."""

import socket
import threading
import time
from contextlib import suppress


class Network:
    """Relays each connection to `self.port` on the loopback address."""

    def __init__(self, port):
        self.port, self.delay = port, 0
        self.loses_answer_to = None
        """The start of a request, which the server gets and whose answer the browser does not."""
        self._is_cut, self._sockets = False, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_cut = True
        _end(*self._sockets)

    def mend(self):
        self._is_cut = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _end(self._listener, *self._sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                browser, _ = self._listener.accept()
                server, doomed = socket.socket(), threading.Event()
                self._sockets += [browser, server]
                if self._is_cut or server.connect_ex(("127.0.0.1", self.port)):
                    _end(browser, server)
                    continue
                for relay in self._requests, self._answers:
                    threading.Thread(
                        target=relay, args=(browser, server, doomed), daemon=True
                    ).start()

    def _requests(self, browser, server, doomed):
        with suppress(OSError):
            while data := browser.recv(1 << 16):
                if self.loses_answer_to and data.startswith(self.loses_answer_to):
                    doomed.set()
                time.sleep(self.delay)
                server.sendall(data)
        _end(browser, server)

    def _answers(self, browser, server, doomed):
        with suppress(OSError):
            while (data := server.recv(1 << 16)) and not doomed.is_set():
                browser.sendall(data)
        _end(browser, server)


def _end(*sockets):
    for it in sockets:
        with suppress(OSError):
            it.shutdown(socket.SHUT_RDWR)
        it.close()
