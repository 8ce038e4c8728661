"""Adds a staged file to the end of another, so that a second attempt repeats nothing."""

from __future__ import annotations

import fcntl
import os
import shutil
from typing import BinaryIO

from rowlift.io.files.syncing import sync
from rowlift.model.specs import MIB


def size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def append_once(staged: str, path: str, at: int, *, mode: int = 0o666) -> None:
    """`at` is the size that the file had before the first attempt. Raises OSError."""
    with open(staged, "rb") as new:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "ab") as stream:
                shutil.copyfileobj(new, stream)
            return
        folder = os.path.dirname(os.path.realpath(path))
        os.makedirs(folder, exist_ok=True)
        with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(at)
            new.seek(_copied_already(new, file))
            shutil.copyfileobj(new, file)
            file.flush()
            os.fsync(file.fileno())
    sync(folder)


def _copied_already(new: BinaryIO, file: BinaryIO) -> int:
    """How much of `new` comes next in `file`. It is 0 if something else was written there."""
    done = 0
    while (expected := new.read(MIB)) and (found := file.read(len(expected))):
        if not expected.startswith(found):
            return 0
        done += len(found)
    return done
