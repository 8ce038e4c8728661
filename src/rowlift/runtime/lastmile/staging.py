"""Private folders for unfinished files, and the step from there to their place."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from rowlift.io.files.output_file import OutputFile
from rowlift.io.files.syncing import sync
from rowlift.model.errors import Place, RunError
from rowlift.model.specs import Limits, WriteOptions, is_address

_JANITOR = "import sys; sys.stdin.read(); import shutil; shutil.rmtree(sys.argv[1], True)"


def is_stream(path: str) -> bool:
    return path == "-" or (
        os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    )


@contextmanager
def failures(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        fix = "check the path, its permissions and the free space"
        raise RunError(f"cannot {action}: {error.strerror or error}", fix, Place(path)) from None


@contextmanager
def private_folder(target: str) -> Iterator[str]:
    """A hidden, owner-only folder on the target's disk, which not even a kill leaves behind."""
    has_disk = not (is_stream(target) or is_address(target))
    parent = os.path.dirname(os.path.realpath(target)) if has_disk else tempfile.gettempdir()
    folder = os.path.join(os.path.realpath(parent), f".rowlift-{os.urandom(6).hex()}.tmp")
    # User code needs paths, so these files cannot be nameless. They may hold what is yet to be
    # encrypted, so a process waits to remove them as soon as this one has gone.
    command = [sys.executable, "-I", "-S", "-c", _JANITOR, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as janitor:
        try:
            with failures("write", target):
                os.makedirs(folder, 0o700)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            janitor.kill()


class Staged(OutputFile):
    """An output whose bytes are already in a file of its private folder."""

    def __init__(self, staged: str, target: str, mode: int | None = None) -> None:
        self._staged = staged
        super().__init__(target, WriteOptions(compression="none"), Limits(), mode=mode)

    def _create(self) -> int:
        self._temporary = self._staged
        return os.open(self._staged, os.O_RDWR)

    def commit(self) -> None:
        if self.immediate:
            with self.failures(), open(self._staged, "rb") as file:
                shutil.copyfileobj(file, self._file)
        super().commit()


def replace_folder(folder: str, staged: str) -> None:
    """Put a synced file where a folder is. The folder ends up in the file's private folder."""
    import ctypes

    here, exchange = -100, 2
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if not rename or rename(here, os.fsencode(staged), here, os.fsencode(folder), exchange):
        # Where two names cannot be exchanged, a kill between these steps leaves the parts aside.
        os.rename(folder, aside := f"{folder}.original-{os.urandom(4).hex()}")
        os.rename(staged, folder)
        os.rename(aside, staged)
    sync(os.path.dirname(folder))
