"""The one way in which a finished file or folder takes its place."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from rowlift.io.files.syncing import sync, synced
from rowlift.model.errors import Place, RunError


def is_stream(path: str) -> bool:
    """Whether the path is standard output, a pipe or a device, which cannot be replaced."""
    return path == "-" or (
        os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    )


def hidden_name(parent: str) -> str:
    """A new path for something unfinished, which readers of the folder ignore."""
    return os.path.join(parent, f".rowlift-{os.urandom(6).hex()}.tmp")


@contextmanager
def failures(action: str, name: str) -> Iterator[None]:
    """Report a failure of the file system as an error that names the user's own path."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        fix = "check the path, its permissions and the free space, then run again"
        raise RunError(f"cannot {action}: {error.strerror or error}", fix, Place(name)) from error


def publish(staged: str, target: str) -> None:
    """Move a synced file, or a folder of them, in one step that outlasts a power cut."""
    with synced(os.path.dirname(target)):
        os.replace(staged, target)


def exchange(one: str, other: str) -> bool:
    """Swap two names in one step. False if the system or the file system cannot."""
    import ctypes

    here, flag = -100, 2
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return rename is not None and not rename(here, os.fsencode(one), here, os.fsencode(other), flag)


def publish_over_folder(staged: str, folder: str) -> None:
    """Put a synced file where a folder is. The folder ends up where the file was."""
    if not exchange(staged, folder):
        # Where two names cannot be exchanged, a kill between these steps leaves the parts aside.
        os.rename(folder, aside := f"{folder}.original-{os.urandom(4).hex()}")
        os.rename(staged, folder)
        os.rename(aside, staged)
    sync(os.path.dirname(folder))
