"""Tells whether a file has changed, without reading it."""

from __future__ import annotations

import os

from rowlift.model.errors import Place, RunError

Stamp = tuple[int, ...]
GROWING = (0,)
"""Ends the stamp of a file that may grow while its start is read."""


def stamp_of(file: str | int) -> Stamp:
    """The stamp of a file, given as a path or a descriptor."""
    return _content_stamp(os.stat(file))


def stamp_if_present(path: str) -> Stamp | None:
    """A stamp for a watched file.

    It also changes with permissions, and if an edit keeps the mtime.
    """
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return *_content_stamp(status), status.st_ctime_ns


def _content_stamp(status: os.stat_result) -> Stamp:
    # The device is left out, since each machine that mounts a shared disk numbers it differently.
    return status.st_ino, status.st_size, status.st_mtime_ns


def changed(path: str) -> RunError:
    cause = "the file was changed during the run"
    return RunError(cause, "run again once it is complete", Place(path))


def require_unchanged(descriptor: int, stamp: Stamp, path: str) -> None:
    """Raise if the file has changed. Call this after a read, to cover the bytes that were read."""
    now = stamp_of(descriptor)
    grown = stamp[3:] == GROWING and now[0] == stamp[0] and now[1] > stamp[1]
    if now != stamp[:3] and not grown:
        raise changed(path)
