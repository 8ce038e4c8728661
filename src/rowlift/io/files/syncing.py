"""A new or renamed file outlasts a power cut only once its folder is synced too."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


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
