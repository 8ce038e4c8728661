"""Bytes that wait in a file, which can join another file without passing through this process."""

from __future__ import annotations

import mmap
import os
import weakref
from contextlib import suppress
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class FileBuffer(mmap.mmap):
    descriptor: int

    @classmethod
    def of(cls, path: str) -> FileBuffer:
        descriptor = os.open(path, os.O_RDONLY)
        parked = cls(descriptor, 0, access=mmap.ACCESS_READ)
        parked.descriptor = descriptor
        weakref.finalize(parked, os.close, descriptor)
        return parked


def append(file: IO[bytes], data: ReadableBuffer) -> None:
    """Write to a regular file. A file server copies what is parked on it by itself."""
    view, done = memoryview(data), 0
    if isinstance(parked := view.obj, FileBuffer) and view.nbytes == len(parked):
        file.flush()
        start = file.tell()
        # Not between every two file systems. A full disk shows again in the plain write.
        with suppress(OSError):
            while copied := os.copy_file_range(
                parked.descriptor, file.fileno(), len(parked) - done, done, start + done
            ):
                done += copied
        file.seek(start + done)
    file.write(view[done:] if done else data)
