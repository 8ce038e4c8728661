"""Carries one message at a time between the supervisor and a worker.

Only lengths cross the socket. The pickle and its bulk buffers go through a file in memory, which
is reused, because a pipe takes megabytes only in many small turns.
"""

from __future__ import annotations

import os
import pickle
import socket
import tempfile
from typing import Any

_LENGTH_BYTES = 8


def memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("rowlift")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Channel:
    def __init__(self, connection: socket.socket, memory: int) -> None:
        self._connection, self._memory = connection, memory

    def fileno(self) -> int:
        return self._connection.fileno()

    def send(self, message: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        body = pickle.dumps(message, 5, buffer_callback=buffers.append)
        views = [memoryview(body), *(buffer.raw() for buffer in buffers)]
        offset = 0
        for view in views:
            while view:
                written = os.pwrite(self._memory, view, offset)
                view, offset = view[written:], offset + written
        lengths = [len(views), *map(len, views)]
        self._connection.sendall(b"".join(it.to_bytes(_LENGTH_BYTES) for it in lengths))

    def receive(self, *, relay: bool = False) -> Any:
        """Raises EOFError if the other side has gone. `relay` keeps buffers fit to be sent on."""
        lengths = [self._length() for _ in range(self._length())]
        pieces, offset = [], 0
        for length in lengths:
            pieces.append(os.pread(self._memory, length, offset))
            offset += length
        buffers = map(pickle.PickleBuffer, pieces[1:]) if relay else pieces[1:]
        return pickle.loads(pieces[0], buffers=buffers)

    def _length(self) -> int:
        data = self._connection.recv(_LENGTH_BYTES, socket.MSG_WAITALL)
        if len(data) < _LENGTH_BYTES:
            raise EOFError
        return int.from_bytes(data)

    def hang_up(self) -> None:
        self._connection.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._connection.close()
        os.close(self._memory)
