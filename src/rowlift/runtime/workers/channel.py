"""Carries one message at a time between the supervisor and a worker.

Only lengths and descriptors cross the socket. The pickle and its buffers go through a file in
memory, which is reused, because a pipe takes megabytes only in many small turns. A large buffer
of a result gets a file of its own, so that the supervisor can pass it on without reading it.
"""

from __future__ import annotations

import os
import pickle
import socket
import struct
from contextlib import ExitStack
from typing import Any, NamedTuple

from rowlift.io.files.file_buffer import (
    WORTH_A_FILE,
    Descriptor,
    FileBuffer,
    in_file,
    mapped,
    write_at,
)
from rowlift.runtime.workers.lent_files import LentFiles

_MOST_FILES = 32
"""How many buffers of one message get files of their own, each of which takes a descriptor."""
_COUNT = struct.Struct("q")
_PLACE = struct.Struct("qq?")
"""A buffer's size, its offset, and whether it is in a file whose descriptor follows.

A descriptor with no size is meant as an open file.
"""


class Request(NamedTuple):
    """What a worker sends in the middle of a task, to be given to the task's `answer`."""

    arguments: tuple[Any, ...]


class Channel:
    def __init__(self, connection: socket.socket, memory: int) -> None:
        self._connection, self._memory = connection, memory
        self.lent = LentFiles()

    def fileno(self) -> int:
        return self._connection.fileno()

    def send(self, message: Any, *, by_reference: bool = False) -> None:
        """Send a message.

        File buffers go by descriptor, as do large buffers with `by_reference`.
        """
        buffers: list[pickle.PickleBuffer] = []
        body = pickle.dumps(message, 5, buffer_callback=buffers.append)
        write_at(self._memory, body, 0)
        places, descriptors, offset = [(len(body), 0, False)], [], len(body)
        with ExitStack() as stack:
            for view in (buffer.raw() for buffer in buffers):
                if isinstance(view.obj, Descriptor):
                    descriptors.append(view.obj.number)
                    places.append((0, 0, True))
                elif source := in_file(view):
                    descriptors.append(source.descriptor)
                    places.append((len(view), source.offset, True))
                elif by_reference and len(view) >= WORTH_A_FILE and len(descriptors) < _MOST_FILES:
                    descriptors.append(self.lent.holding(view))
                    stack.callback(os.close, descriptors[-1])
                    places.append((len(view), 0, True))
                else:
                    write_at(self._memory, view, offset)
                    places.append((len(view), offset, False))
                    offset += len(view)
            header = [_COUNT.pack(len(places)), *(_PLACE.pack(*place) for place in places)]
            self._connection.sendall(b"".join(header))
            for descriptor in descriptors:
                socket.send_fds(self._connection, [b"\0"], [descriptor])

    def receive(self, *, relay: bool = False) -> Any:
        """Receive a message, or raise EOFError if the peer has gone. Use `relay` to forward it."""
        (count,) = _COUNT.unpack(self._read(_COUNT.size))
        places = _PLACE.iter_unpack(self._read(count * _PLACE.size))
        body, *buffers = (self._buffer(*place) for place in places)
        return pickle.loads(body, buffers=map(pickle.PickleBuffer, buffers) if relay else buffers)

    def _buffer(self, size: int, offset: int, own_file: bool) -> Any:
        if not own_file:
            return os.pread(self._memory, size, offset)
        _, descriptors, _, _ = socket.recv_fds(self._connection, 1, 1)
        if not descriptors:
            raise EOFError
        if not size:
            return Descriptor.owning(descriptors[0])
        if isinstance(buffer := mapped(descriptors[0], size, offset), FileBuffer):
            buffer.local = True
        return buffer

    def _read(self, size: int) -> bytes:
        data = self._connection.recv(size, socket.MSG_WAITALL)
        if len(data) < size:
            raise EOFError
        return data

    def hang_up(self) -> None:
        self._connection.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._connection.close()
        os.close(self._memory)
