"""Folders that are deleted once this process has gone, however it ends.

Files that other code must open by name cannot be nameless, and they may hold unmasked records.
"""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rowlift.io.files.publishing import hidden_name

# Ray kills the children of an actor, so the process that waits is a grandchild. A line of input
# cancels it, and the end of its input means that this process has gone. Its workers may add a
# last file while the folder is being deleted, so a failure is followed by a second try.
_SCRIPT = (
    'exec 3<&0; (read -r _ <&3 || rm -rf -- "$0" || { sleep 2; rm -rf -- "$0"; }) >/dev/null 2>&1 &'
)


class FolderCleaner:
    """Deletes a folder when this process ends, unless it has been cancelled."""

    def __init__(self, folder: str) -> None:
        command = ["/bin/sh", "-c", _SCRIPT, folder]
        shell = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        shell.wait()
        assert shell.stdin
        self._lifeline = shell.stdin

    def cancel(self) -> None:
        with self._lifeline, suppress(BrokenPipeError):
            self._lifeline.write(b"\n")


@contextmanager
def private_folder(parent: str) -> Iterator[str]:
    """A hidden, owner-only folder, which not even a kill leaves behind. Raises OSError."""
    cleaner = FolderCleaner(folder := hidden_name(parent))
    try:
        os.makedirs(folder, 0o700)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        cleaner.cancel()
