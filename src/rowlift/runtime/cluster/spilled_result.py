"""A result on its way from a node. Its bulk waits on shared storage, where there is any."""

from __future__ import annotations

import os
import pickle
import tempfile
from contextlib import suppress
from typing import Any

from msgspec import Struct

from rowlift.io.files.file_buffer import FileBuffer
from rowlift.model.errors import Place, RunError

_WORTH_A_FILE = 256 << 10


class SpilledResult(Struct, frozen=True):
    body: bytes
    buffers: list[bytes | str]
    """Each is itself, or the name of the file that holds it."""


def pack(result: object, scratch: str | None) -> SpilledResult:
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(result, 5, buffer_callback=buffers.append)
    return SpilledResult(body, [_kept(it.raw(), scratch) for it in buffers])


def _kept(data: memoryview, scratch: str | None) -> bytes | str:
    if scratch is None or len(data) < _WORTH_A_FILE:
        return bytes(data)
    try:
        descriptor, path = tempfile.mkstemp(dir=scratch)
        with open(descriptor, "wb") as file:
            file.write(data)
    except OSError as error:
        cause = f"cannot hold records here: {error.strerror}"
        raise RunError(cause, "free some space", Place(scratch)) from None
    return os.path.basename(path)


def unpack(parcel: SpilledResult, scratch: str) -> Any:
    buffers = [
        it if isinstance(it, bytes) else _claimed(os.path.join(scratch, it))
        for it in parcel.buffers
    ]
    return pickle.loads(parcel.body, buffers=buffers)


def _claimed(path: str) -> FileBuffer:
    parked = FileBuffer.of(path)
    with suppress(OSError):
        os.unlink(path)
    return parked
