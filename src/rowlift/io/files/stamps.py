"""Tells whether a file has changed, without reading it."""

from __future__ import annotations

import os

from rowlift.model.errors import Place, RunError

Stamp = tuple[int, int, int]


def stamp_of(file: str | int) -> Stamp:
    """`file` is a path or a descriptor."""
    status = os.stat(file)
    # The device is left out, since each machine that mounts a shared disk numbers it differently.
    return status.st_ino, status.st_size, status.st_mtime_ns


def changed(path: str) -> RunError:
    cause = "the file was changed during the run"
    return RunError(cause, "run again once it is complete", Place(path))


def require_unchanged(descriptor: int, stamp: Stamp, path: str) -> None:
    """Call this after a read, so that it vouches for the bytes that were read."""
    if stamp_of(descriptor) != stamp:
        raise changed(path)
