"""A file that grows by whole lines, each write synced before it returns.

- Writers take turns under a lock, and open the file anew each time, so that it can be rotated.
- While one is at work, a hidden marker beside the file says where it began. A marker that is still
  there after a kill shows that an unfinished last record is torn, and not just short of a line end.
- Torn bytes were never confirmed, so they will come again. They are moved to `NAME.torn`.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from rowlift.io.files.syncing import sync
from rowlift.model.delivery import Outage
from rowlift.model.specs import MIB


class GrowingFile:
    def __init__(
        self, path: str, line_end: bytes, is_whole: Callable[[bytes], bool], *, quotes: bool
    ) -> None:
        """`is_whole` judges a last line with no end. With `quotes`, a cell may hold line ends."""
        self._path, self._line_end = os.path.realpath(path), line_end
        self._is_whole, self._quotes = is_whole, quotes
        folder, name = os.path.split(self._path)
        self._marker = os.path.join(folder, f".{name}.appending")
        self._left: tuple[int, int] | None = None
        """The file's inode and size after the last write."""

    @contextmanager
    def locked(self) -> Iterator[BinaryIO]:
        """Lock the file and repair its last line.

        What is then written lasts in full or not at all.
        """
        try:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            with open(self._path, "a+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                if _state_of(file) != self._left or not os.path.exists(self._marker):
                    self._mend(file)
                    self._mark(file)
                self._left = _state_of(file)
                try:
                    yield file
                    os.fsync(file.fileno())
                except BaseException:
                    file.truncate(self._left[1])
                    raise
                self._left = _state_of(file)
        except OSError as error:
            raise Outage(f"cannot write {self._path}: {error.strerror or error}") from None

    def close(self) -> None:
        if self._left:
            with suppress(OSError), open(self._path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                if _state_of(file) == self._left:
                    os.unlink(self._marker)

    def _mark(self, file: BinaryIO) -> None:
        with open(self._marker, "w") as marker:
            marker.write("{} {}".format(*_state_of(file)))
            marker.flush()
            os.fsync(marker.fileno())
        sync(os.path.dirname(self._path))

    def _began(self, file: BinaryIO) -> int | None:
        with suppress(FileNotFoundError, ValueError), open(self._marker) as marker:
            inode, start = map(int, marker.read().split())
            # The file may have been replaced or edited since.
            at_line = not start or os.pread(file.fileno(), 1, start - 1) == b"\n"
            return start if inode == _state_of(file)[0] and at_line else None
        return None

    def _mend(self, file: BinaryIO) -> None:
        size = _state_of(file)[1]
        began = self._began(file)
        if began is not None and self._quotes:
            end = _last_record_end(file, began)
        else:
            end = last_line_end(file, size)
        if end == size:
            return
        file.seek(end)
        rest = file.read()
        if began is None and self._is_whole(rest):
            write_all(file, self._line_end)
            return
        with open(os.open(f"{self._path}.torn", os.O_WRONLY | os.O_CREAT, 0o600), "ab") as torn:
            torn.write(rest + b"\n")
            torn.flush()
            os.fsync(torn.fileno())
        file.truncate(end)


def write_all(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _state_of(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size


def last_line_end(file: BinaryIO, size: int) -> int:
    for stop in range(size, 0, -MIB):
        start = file.seek(max(stop - MIB, 0))
        if (at := file.read(stop - start).rfind(b"\n")) >= 0:
            return start + at + 1
    return 0


def _last_record_end(file: BinaryIO, start: int) -> int:
    """The offset after the last line end outside quotes. A record begins at `start`."""
    end, inside = file.seek(start), 0
    while block := file.read(MIB):
        inside ^= block.count(b'"') & 1
        state, stop = inside, len(block)
        while (at := block.rfind(b"\n", 0, stop)) >= 0:
            state, stop = state ^ block.count(b'"', at, stop) & 1, at
            if not state:
                end = start + at + 1
                break
        start += len(block)
    return end
