"""One gzip stream, compressed on several cores.

Each block is deflated by itself, knowing the end of the one before. Blocks have one size, so the
bytes depend neither on the cores nor on how the writes were cut.
"""

from __future__ import annotations

import io
import struct
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

from zlib_ng import zlib_ng

from rowlift.io.files import threads

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
"""With no name and no time, so that equal records give equal bytes."""
_LEVEL = 6
_BLOCK_BYTES = 1 << 18
_WINDOW_BYTES = 1 << zlib_ng.MAX_WBITS


def _deflated(block: bytes, before: bytes, last: bool) -> bytes:
    codec = zlib_ng.compressobj(_LEVEL, wbits=-zlib_ng.MAX_WBITS, zdict=before)
    return codec.compress(block) + codec.flush(zlib_ng.Z_FINISH if last else zlib_ng.Z_SYNC_FLUSH)


class GzipWriter(io.BufferedIOBase):
    """Closing it leaves the file open."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._ahead: deque[Callable[[], bytes]] = deque()
        self._waiting, self._before = bytearray(), b""
        self._size = self._checksum = 0
        file.write(_HEADER)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: ReadableBuffer) -> int:
        size = memoryview(data).nbytes
        self._size, self._checksum = self._size + size, zlib_ng.crc32(data, self._checksum)
        self._waiting += data
        while len(self._waiting) >= _BLOCK_BYTES:
            block = bytes(self._waiting[:_BLOCK_BYTES])
            del self._waiting[:_BLOCK_BYTES]
            self._ahead.append(threads.started(_deflated, block, self._before, False))
            self._before = block[-_WINDOW_BYTES:]
            self._drain(2 * threads.COUNT)
        return size

    def _drain(self, left: int) -> None:
        while len(self._ahead) > left:
            self._file.write(self._ahead.popleft()())

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        self._drain(0)
        self._file.write(_deflated(bytes(self._waiting), self._before, True))
        self._file.write(struct.pack("<II", self._checksum, self._size % 2**32))
