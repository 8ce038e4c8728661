"""A new or renamed file outlasts a power cut only once its folder is synced too."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_PATHS_FOR_A_THREAD, _MOST_THREADS = 8, 16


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
