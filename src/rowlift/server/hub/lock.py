"""One server to a folder. The kernel holds the lock, so no crash can leave it behind."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from rowlift.model.errors import Place, RunError


@contextmanager
def locked(store_folder: str) -> Iterator[None]:
    """Lock the folder itself, which unlike a lock file needs no room on a full disk."""
    descriptor = os.open(store_folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            place = Place(os.path.dirname(store_folder))
            if isinstance(error, BlockingIOError):
                cause = "another server is using this folder"
                raise RunError(cause, "stop it first, or serve another folder", place) from None
            cause = f"cannot lock the store: {error.strerror}"
            raise RunError(cause, "keep the project on a local disk", place) from None
        yield
    finally:
        os.close(descriptor)
