"""Syncs files and folders. A new or renamed file outlasts a power cut only if both are synced."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_PATHS_FOR_A_THREAD, _MOST_THREADS = 8, 16
_BYTES_BETWEEN_SYNCS = 16 << 20


class EarlySync:
    """Syncs a growing file on a thread, so that its last sync has little to wait for.

    Writing pages back is not enough, since a disk may keep them in its own cache until a sync.
    """

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._synced = 0
        self._error: OSError | None = None

    def grown(self, descriptor: int, size: int) -> None:
        if size - self._synced < _BYTES_BETWEEN_SYNCS or (self._thread and self._thread.is_alive()):
            return
        # The caller may close its descriptor while the thread still waits for the disk.
        self._thread = threading.Thread(target=self._sync, args=[os.dup(descriptor)], daemon=True)
        self._synced = size
        self._thread.start()

    def _sync(self, descriptor: int) -> None:
        try:
            os.fsync(descriptor)
        except OSError as error:
            self._error = error
        finally:
            os.close(descriptor)

    def finish(self) -> None:
        """Raise if a sync failed. The system reports a lost write once, so no later sync will."""
        if self._thread:
            self._thread.join()
        if self._error:
            raise self._error


@contextmanager
def synced(path: str) -> Iterator[int]:
    """A descriptor of the folder or file, which is synced if the block ends well."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync(path: str) -> None:
    with synced(path):
        pass


def sync_all(paths: Sequence[str]) -> None:
    """Sync many at once, since each mostly waits, and the disk serves them with one flush."""

    def sync_each(start: int) -> None:
        for path in paths[start::threads]:
            sync(path)

    if (threads := min(len(paths) // _PATHS_FOR_A_THREAD + 1, _MOST_THREADS)) == 1:
        return sync_each(0)
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(sync_each, range(threads)))
