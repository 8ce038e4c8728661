"""Objects that wait on disk, in an owner-only file with no name, which a kill cannot leave."""

from __future__ import annotations

import mmap
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Generic, Self, TypeVar

from rowlift.io.files.file_buffer import FileBuffer, append, in_file, mapped
from rowlift.model.errors import RunError

T = TypeVar("T")


@contextmanager
def _temporary_failures() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        import tempfile

        cause = f"cannot hold records in {tempfile.gettempdir()}: {error.strerror}"
        raise RunError(cause, "free some space, or set TMPDIR") from error


class Spool(Generic[T]):
    """A list of objects on disk. File buffers within them are stored without being read."""

    def __init__(
        self,
        folder: str | None = None,
        failures: Callable[[], AbstractContextManager[None]] = _temporary_failures,
    ) -> None:
        """`failures` turns an OSError into an error that tells the user which disk it was."""
        import tempfile

        self._failures = failures
        with failures():
            self._file = tempfile.TemporaryFile(dir=folder)
        self._items: list[tuple[int, list[tuple[int, int]]]] = []
        """Where each pickle starts, with the size and offset of each of its file buffers."""

    def add(self, item: T) -> int:
        """Store an item and return its index."""
        buffers: list[FileBuffer] = []

        def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            if (found := in_file(buffer)) is not None:
                buffers.append(found)
            return found is None

        with self._failures():
            start, places = self._file.seek(0, os.SEEK_END), []
            pickle.dump(item, self._file, 5, buffer_callback=stays_in_pickle)
            for buffer in buffers:
                padding = -self._file.tell() % mmap.ALLOCATIONGRANULARITY
                places.append((len(buffer), self._file.seek(padding, os.SEEK_CUR)))
                append(self._file, buffer)
            self._file.flush()
        self._items.append((start, places))
        return len(self._items) - 1

    def __getitem__(self, index: int) -> T:
        start, places = self._items[index]
        with self._failures():
            self._file.seek(start)
            buffers = [mapped(os.dup(self._file.fileno()), *place) for place in places]
            item: T = pickle.load(self._file, buffers=buffers)
        return item

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self._items)))

    def drain(self) -> Iterator[T]:
        """Every item in order, after which the spool is closed."""
        with self:
            yield from self

    def close(self) -> None:
        # On a full disk, closing fails again on what could not be flushed.
        with suppress(OSError):
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
