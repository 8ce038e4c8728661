"""Bytes that wait in a file, so that a process can pass them on without reading them."""

from __future__ import annotations

import mmap
import os
import pickle
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, SupportsIndex

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

WORTH_A_FILE = 256 << 10
"""Fewer bytes than this cost less to copy than to keep in a file."""

_mapped: weakref.WeakSet[FileBuffer] = weakref.WeakSet()


class FileBuffer(mmap.mmap):
    """A read-only map of part of a file. Pages that nobody reads take no memory of this process."""

    descriptor: int
    offset: int
    local = False
    """Whether the buffer came from a worker on this machine, which can be given an open file."""
    path: str | None = None
    """Set if the bytes are at the start of a file that other machines can open."""
    whole: FileBuffer | None = None
    """The buffer of which this is the start. It is kept because it deletes the file at `path`."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _same, (pickle.PickleBuffer(self) if int(protocol) >= 5 else bytes(self),)


class Descriptor(bytes):
    """An open file for a local worker. It subclasses bytes so that pickle sends it out of band."""

    number: int

    @classmethod
    def owning(cls, number: int) -> Descriptor:
        descriptor = cls(b"\0")
        descriptor.number = number
        return descriptor

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _same, (pickle.PickleBuffer(self),)

    def __del__(self) -> None:
        os.close(self.number)


def _same(data: Any) -> Any:
    return data


def mapped(descriptor: int, size: int, offset: int = 0) -> FileBuffer | bytes:
    """Map a file and close `descriptor`. If descriptors are running short, read it instead."""
    try:
        # Each buffer costs two descriptors, and the rest of the process needs its share.
        if len(_mapped) >= os.sysconf("SC_OPEN_MAX") // 8:
            return os.pread(descriptor, size, offset)
        buffer = FileBuffer(descriptor, size, access=mmap.ACCESS_READ, offset=offset)
        buffer.descriptor, buffer.offset = os.dup(descriptor), offset
    finally:
        os.close(descriptor)
    weakref.finalize(buffer, os.close, buffer.descriptor)
    _mapped.add(buffer)
    return buffer


def in_file(data: ReadableBuffer) -> FileBuffer | None:
    """The file buffer, if `data` is the whole of one or a view of the whole of one."""
    view = memoryview(data)
    return view.obj if isinstance(view.obj, FileBuffer) and view.nbytes == len(view.obj) else None


def shortened(data: ReadableBuffer, by: int) -> ReadableBuffer:
    """All but the last bytes. Unlike a slice, it is still in a file if `data` was."""
    if (whole := in_file(data)) is None:
        return memoryview(data)[:-by]
    start = mapped(os.dup(whole.descriptor), len(whole) - by, whole.offset)
    if isinstance(start, FileBuffer):
        start.local, start.path, start.whole = whole.local, whole.path, whole
    return start


def write_at(descriptor: int, data: ReadableBuffer, offset: int) -> None:
    view = memoryview(data)
    while view:
        written = os.pwrite(descriptor, view, offset)
        view, offset = view[written:], offset + written


def append(file: IO[bytes], data: ReadableBuffer) -> None:
    """Write to a regular file. The kernel, or a file server, copies a file buffer by itself."""
    if (source := in_file(data)) is None:
        file.write(data)
        return
    file.flush()
    start, done = file.tell(), 0
    for copy in _copiers(source.descriptor, file.fileno()):
        # Not every method works between all file systems. A full disk fails again in the plain
        # write.
        with suppress(AttributeError, OSError):
            while done < len(source) and (copied := copy(source.offset + done, len(source) - done)):
                done += copied
    file.seek(start + done)
    file.write(memoryview(source)[done:])


def _copiers(source: int, target: int) -> Iterator[Callable[[int, int], int]]:
    yield lambda offset, size: os.copy_file_range(source, target, size, offset)
    yield lambda offset, size: os.sendfile(target, source, offset, size)
