"""An MQTT 5 broker that gives the refusals which Mosquitto cannot be made to give."""

import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

from tests.services.programs import HOST

_CONNECT, _PUBLISH, _SUBSCRIBE = 1, 3, 8


class MqttStub(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.address = f"{HOST}:{self.server_address[1]}"
        self.connect_codes = []
        """The reason codes for the next connections."""
        self.publish_code = lambda payload: 0
        self.taken = []
        self.subscriber = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def hang_up(self):
        connection, self.subscriber = self.subscriber, None
        connection.shutdown(socket.SHUT_RDWR)


class _Handler(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            while (first := self.rfile.read(1)) and self._answer(first[0] >> 4, self._body()):
                pass

    def _body(self):
        length, shift, byte = 0, 0, 0x80
        while byte & 0x80:
            (byte,) = self.rfile.read(1)
            length, shift = length | (byte & 0x7F) << shift, shift + 7
        return self.rfile.read(length)

    def _send(self, first, body):
        self.wfile.write(bytes([first, len(body)]) + body)

    def _answer(self, kind, body):
        stub = self.server
        if kind == _CONNECT:
            code = stub.connect_codes.pop(0) if stub.connect_codes else 0
            self._send(0x20, bytes([0, code, 0]))
            return not code
        if kind == _SUBSCRIBE:
            self._send(0x90, body[:2] + b"\0\1")
            stub.subscriber = self.connection
            # One message at QoS 0, with the topic `t` and no properties.
            self._send(0x30, b"\0\1t\0{}")
        if kind == _PUBLISH:
            rest = body[2 + int.from_bytes(body[:2]) :]
            if not (code := stub.publish_code(payload := rest[3:])):
                stub.taken.append(payload)
            self._send(0x40, rest[:2] + bytes([code, 0]))
        return True
