"""Compressed output, which workers compress a span at a time.

Spans have one size, so the bytes depend neither on the workers nor on how the writes were cut.
"""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Callable
from importlib import import_module
from pickle import PickleBuffer
from typing import TYPE_CHECKING, Any

from rowlift.io.files.compression import zstd
from rowlift.io.files.file_buffer import in_file
from rowlift.io.files.tasks import OrderedTasks
from rowlift.model.flow import Workers
from rowlift.model.specs import MIB

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
"""The header has no name and no time, so that equal records give equal bytes."""
_GZIP_LEVEL = 6
_BLOCK_BYTES = 1 << 18
_WINDOW_BYTES = 1 << 15

_Slice = tuple[Any, int, int]
"""A buffer, with the start and the stop of the bytes that are meant."""


class Compressor:
    """Cuts what is written into spans. A subclass says how one is compressed."""

    span_bytes: int
    _overlap = 0
    """How many bytes of the previous span the codec needs to see."""

    def __init__(self, write: Callable[[ReadableBuffer], None]) -> None:
        self._write = write
        self._tasks = OrderedTasks[Any](self._deliver)
        self._waiting: deque[_Slice] = deque()
        self._size = self._done = 0

    def _task(self, slices: list[_Slice], last: bool) -> tuple[Any, ...]:
        """The function that compresses a span, followed by its arguments."""
        raise NotImplementedError

    def _deliver(self, result: Any) -> None:
        self._write(result)

    def write(self, data: ReadableBuffer, workers: Workers | None) -> None:
        # Copy anything but a file buffer, since the caller may reuse its buffer.
        kept = in_file(data) or bytes(data)
        self._waiting.append((kept, 0, len(kept)))
        self._size += len(kept)
        while self._size - self._done >= self.span_bytes:
            self._submit(self.span_bytes, workers, last=False)

    def _submit(self, size: int, workers: Workers | None, *, last: bool) -> None:
        wanted = size + min(self._overlap, self._done)
        slices = self._take(wanted)
        self._tasks.add(workers, *self._task(list(map(_sendable, slices)), last))
        self._done += size
        again = self._overlap
        while again and slices:
            data, start, stop = slices.pop()
            self._waiting.appendleft((data, max(start, stop - again), stop))
            again -= min(again, stop - start)

    def _take(self, size: int) -> list[_Slice]:
        slices = []
        while size:
            data, start, stop = self._waiting.popleft()
            if stop - start > size:
                self._waiting.appendleft((data, start + size, stop))
                stop = start + size
            slices.append((data, start, stop))
            size -= stop - start
        return slices

    def finish(self, workers: Workers | None) -> None:
        # A small output is compressed here sooner than a worker could be asked.
        workers = workers if self._tasks.used_workers else None
        self._submit(self._size - self._done, workers, last=True)
        self._tasks.finish()

    def cancel(self) -> None:
        self._tasks.cancel()
        self._waiting.clear()


def _sendable(piece: _Slice) -> _Slice:
    """Prepare a slice for a worker: a file buffer by reference, and any other as just its bytes."""
    data, start, stop = piece
    return piece if in_file(data) else (PickleBuffer(memoryview(data)[start:stop]), 0, stop - start)


def _joined(slices: list[_Slice]) -> memoryview:
    views = [memoryview(data)[start:stop] for data, start, stop in slices]
    return views[0] if len(views) == 1 else memoryview(b"".join(views))


class GzipCompressor(Compressor):
    """Writes one gzip member. Each block is deflated separately, primed with the previous one."""

    span_bytes = 16 * _BLOCK_BYTES
    _overlap = _WINDOW_BYTES

    def __init__(self, write: Callable[[ReadableBuffer], None]) -> None:
        super().__init__(write)
        self._checksum = 0
        write(_GZIP_HEADER)

    def _task(self, slices: list[_Slice], last: bool) -> tuple[Any, ...]:
        return _deflated, slices, min(self._overlap, self._done), last

    def _deliver(self, result: tuple[ReadableBuffer, int, int]) -> None:
        from zlib_ng import zlib_ng

        data, checksum, size = result
        self._checksum = zlib_ng.crc32_combine(self._checksum, checksum, size)
        self._write(data)

    def finish(self, workers: Workers | None) -> None:
        super().finish(workers)
        self._write(struct.pack("<II", self._checksum, self._size % 2**32))


def _deflated(slices: list[_Slice], start: int, last: bool) -> tuple[PickleBuffer, int, int]:
    """The deflated bytes from `start` on, with the checksum and the size of the plain ones."""
    from zlib_ng import zlib_ng

    data, blocks = _joined(slices), list[bytes]()
    # The stream ends in a block that is not full, even if that leaves it empty.
    for at in range(start, len(data) + last, _BLOCK_BYTES):
        block, before = data[at : at + _BLOCK_BYTES], bytes(data[max(at - _WINDOW_BYTES, 0) : at])
        codec = zlib_ng.compressobj(_GZIP_LEVEL, wbits=-zlib_ng.MAX_WBITS, zdict=before)
        ending = zlib_ng.Z_SYNC_FLUSH if len(block) == _BLOCK_BYTES else zlib_ng.Z_FINISH
        blocks += codec.compress(block), codec.flush(ending)
    return PickleBuffer(b"".join(blocks)), zlib_ng.crc32(data[start:]), len(data) - start


class ZstdCompressor(Compressor):
    """Writes a frame for each span. The format defines a file as any number of frames."""

    span_bytes = 8 * MIB

    def _task(self, slices: list[_Slice], last: bool) -> tuple[Any, ...]:
        return _frame, slices


def _frame(slices: list[_Slice]) -> PickleBuffer:
    codec = zstd().ZstdCompressor()
    blocks = [codec.compress(memoryview(data)[start:stop]) for data, start, stop in slices]
    return PickleBuffer(b"".join([*blocks, codec.flush()]))


class Bz2Compressor(Compressor):
    """Writes a stream for each span. Both bz2 and xz define a file as any number of streams."""

    span_bytes = 4 * MIB
    module = "bz2"

    def _task(self, slices: list[_Slice], last: bool) -> tuple[Any, ...]:
        return _stream, self.module, slices


class XzCompressor(Bz2Compressor):
    module = "lzma"


def _stream(module: str, slices: list[_Slice]) -> PickleBuffer:
    return PickleBuffer(import_module(module).compress(_joined(slices)))


COMPRESSORS = {
    "gzip": GzipCompressor,
    "zstd": ZstdCompressor,
    "bz2": Bz2Compressor,
    "xz": XzCompressor,
}
