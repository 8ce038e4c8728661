"""A value on its way to or from a node. Its bulk waits on shared storage, where there is any."""

from __future__ import annotations

import os
import pickle
import tempfile
import weakref
from contextlib import suppress
from typing import Any

from msgspec import Struct

from rowlift.io.files.file_buffer import WORTH_A_FILE, FileBuffer, append, in_file, mapped
from rowlift.model.errors import Place, RunError


class Spilled(Struct, frozen=True):
    body: bytes
    buffers: list[bytes | tuple[str, int]]
    """Each buffer's bytes, or the name of the file that starts with them and their size."""


def pack_result(result: object, scratch: str | None) -> Spilled:
    """Pack a result on a node, writing large buffers to the scratch folder."""
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(result, 5, buffer_callback=buffers.append)
    views = [it.raw() for it in buffers]
    large = [scratch if len(it) >= WORTH_A_FILE else None for it in views]
    return Spilled(
        body, [_saved(it, at) if at else bytes(it) for it, at in zip(views, large, strict=True)]
    )


def unpack_result(spilled: Spilled, scratch: str) -> Any:
    """Unpack a result in the driver. Each file lasts as long as its buffer, for nodes to reuse."""
    buffers = [it if isinstance(it, bytes) else _owned(scratch, *it) for it in spilled.buffers]
    return pickle.loads(spilled.body, buffers=buffers)


def pack_arguments(arguments: object, scratch: str | None) -> Spilled:
    """Pack arguments in the driver. Buffers on shared storage go by name, and the rest inline."""
    named: list[bytes | tuple[str, int]] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        if not (scratch and (file := in_file(buffer)) and file.path):
            return True
        named.append((os.path.basename(file.path), len(file)))
        return False

    return Spilled(pickle.dumps(arguments, 5, buffer_callback=stays_in_pickle), named)


class SealedArguments(Struct, frozen=True):
    """Arguments that a node passes on unopened, since unpickling a chunk can be costly."""

    spilled: Spilled
    scratch: str

    def __reduce__(self) -> tuple[Any, ...]:
        names = (it for it in self.spilled.buffers if not isinstance(it, bytes))
        buffers = [_opened(os.path.join(self.scratch, name), size) for name, size in names]
        return _loaded, (pickle.PickleBuffer(self.spilled.body), buffers)


def _loaded(body: bytes, buffers: list[Any]) -> Any:
    return pickle.loads(body, buffers=buffers)


def _saved(data: memoryview, scratch: str) -> tuple[str, int]:
    try:
        descriptor, path = tempfile.mkstemp(dir=scratch)
        with open(descriptor, "wb") as file:
            append(file, data)
    except OSError as error:
        cause = f"cannot hold records here: {error.strerror}"
        raise RunError(cause, "free some space", Place(scratch)) from None
    return os.path.basename(path), len(data)


def _opened(path: str, size: int) -> FileBuffer | bytes:
    return mapped(os.open(path, os.O_RDONLY), size)


def _owned(scratch: str, name: str, size: int) -> FileBuffer | bytes:
    buffer = _opened(path := os.path.join(scratch, name), size)
    if isinstance(buffer, FileBuffer):
        buffer.path = path
        weakref.finalize(buffer, _remove, path, os.getpid())
    else:
        _remove(path, os.getpid())
    return buffer


def _remove(path: str, owner: int) -> None:
    # A forked child has copies of the buffers, and its exit must not take the parent's files.
    if os.getpid() == owner:
        with suppress(OSError):
            os.unlink(path)
