"""What a step remembers by key, on disk so that memory stays flat.

A step reads its own changes first, and then what earlier epochs saved. Only the supervisor saves,
in the commit that moves the source's position, so a worker hands its changes over with each result.
"""

from __future__ import annotations

import os
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from rowlift.model.errors import Place, RunError
from rowlift.model.functions import Change
from rowlift.steps.scratch import Scratch

if TYPE_CHECKING:
    from sqlite3 import Connection


@lru_cache(maxsize=4)
def _reader(path: str, inode: int) -> Connection:
    """One for all the steps in a worker, which may serve more pipelines than it can open files.

    The inode tells a file that was deleted and made again from the old one.
    """
    import sqlite3
    from urllib.parse import quote

    return sqlite3.connect(
        f"file:{quote(path)}?mode=ro", timeout=60, uri=True, check_same_thread=False
    )


class KeyedState:
    def __init__(self, entry: str, keyed_by: object) -> None:
        """Saved state survives any edit that leaves the step's name and `keyed_by` unchanged."""
        self.identity = f"{entry} {keyed_by!a}"
        table = "CREATE TABLE own (key BLOB PRIMARY KEY, value) WITHOUT ROWID"
        self._own = Scratch(entry, table)
        self._saved: Connection | None = None
        self._path = self._owner = ""
        self._changes: list[Change] = []

    def resume(self, path: str, owner: str) -> None:
        """From now on, also read the saved state in this database, and keep a list of changes."""
        import sqlite3

        if self._saved is None:
            self._path, self._owner = path, owner
            try:
                self._saved = _reader(path, os.stat(path).st_ino)
            except (OSError, sqlite3.Error) as error:
                raise self._unreadable(error) from None

    def reset(self) -> None:
        """Forget every change that has not been saved."""
        self._own.run("DELETE FROM own", ())
        self._changes = []

    def get(self, key: bytes) -> Any:
        found = self._own.run("SELECT value FROM own WHERE key = ?", (key,)).fetchone()
        return found[0] if found else self._get_saved(key)

    def put(self, key: bytes, value: int | str) -> None:
        self._own.run("REPLACE INTO own VALUES (?, ?)", (key, value))
        if self._saved:
            self._changes.append((key, value))

    def add(self, key: bytes, value: int | str) -> bool:
        """Set the key unless it has a value, and say whether it was set."""
        if self._saved and self._get_saved(key) is not None:
            return False
        added = self._own.run("INSERT OR IGNORE INTO own VALUES (?, ?)", (key, value)).rowcount
        if added and self._saved:
            self._changes.append((key, value))
        return bool(added)

    def take_changes(self) -> list[Change]:
        changes, self._changes = self._changes, []
        return changes

    def _get_saved(self, key: bytes) -> Any:
        if self._saved is None:
            return None
        query = "SELECT value FROM step_state WHERE owner = ? AND key = ?"
        try:
            found = self._saved.execute(query, (self._owner, key)).fetchall()
        except self._saved.Error as error:
            raise self._unreadable(error) from None
        return found[0][0] if found else None

    def _unreadable(self, error: Exception) -> RunError:
        fix = "check the file, which must be on the same machine as the worker"
        return RunError(f"cannot read the saved state: {error}", fix, Place(self._path))
