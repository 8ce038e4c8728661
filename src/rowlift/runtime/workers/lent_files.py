"""Files in memory that carry a worker's results, and are used again once all have let go of them.

Taking new pages for each result, and freeing them, costs more than copying its bytes.
"""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from rowlift.io.files.file_buffer import write_at

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_MOST_KEPT, _LARGEST_KEPT = 8, 16 << 20


def memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("rowlift")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class LentFiles:
    def __init__(self) -> None:
        self._kept: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._kept)

    def holding(self, data: ReadableBuffer) -> int:
        """A descriptor of a file that starts with these bytes. The caller closes it."""
        own = next(filter(_is_unused, self._kept), None)
        if own is None:
            self._kept.append(own := memory_file())
        write_at(own, data, 0)
        # A lock lasts until the last copy or map of its descriptor is gone, in whichever process.
        with suppress(OSError):
            if len(self._kept) <= _MOST_KEPT and memoryview(data).nbytes <= _LARGEST_KEPT:
                lent = os.open(f"/proc/self/fd/{own}", os.O_RDONLY)
                try:
                    fcntl.flock(lent, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except OSError:
                    os.close(lent)
                    raise
                return lent
        self._kept.remove(own)
        return own

    def release(self) -> None:
        """Keep no file. Those that are still lent last until their holders close them."""
        while self._kept:
            os.close(self._kept.pop())


def _is_unused(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return True
