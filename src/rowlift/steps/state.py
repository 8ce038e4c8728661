"""What a step remembers by key, spilled to disk so that memory stays flat.

A step reads its own changes first, and then what earlier epochs saved. Only the supervisor saves,
in the commit that moves the source's position, so changes are handed over with each result.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from rowlift.model.errors import Place, RunError
from rowlift.model.functions import Change
from rowlift.steps.scratch import Scratch

if TYPE_CHECKING:
    from sqlite3 import Connection

    from rowlift.model.messages import Message

_MOST_BYTES_IN_MEMORY = 48 << 20
_BYTES_FOR_AN_ENTRY = 150
_KEYS_FOR_A_QUERY = 500
_TABLE = "CREATE TABLE own (key BLOB PRIMARY KEY, value) WITHOUT ROWID"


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
    """Maps keys to values. None stands for a key that has no value, or no longer has one."""

    def __init__(self, entry: str, keyed_by: object) -> None:
        """Saved state survives any edit that leaves the step's name and `keyed_by` unchanged."""
        self.identity, self._entry = f"{entry} {keyed_by!a}", entry
        self._recent: dict[bytes, Any] = {}
        self._bytes = 0
        self.room = 1
        """How many times the usual memory it may fill before it spills."""
        self._spilled: Scratch | None = None
        self._saved: Connection | None = None
        self._path = self._owner = ""
        self._changes: list[Change] = []
        self.lent = False
        """Whether the supervisor holds the state, and lends each task the keys that it needs."""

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
        self._recent, self._bytes, self._spilled, self._changes = {}, 0, None, []

    def get(self, key: bytes) -> Any:
        if key in self._recent:
            return self._recent[key]
        if self._spilled:
            found = self._spilled.run("SELECT value FROM own WHERE key = ?", (key,)).fetchone()
            if found:
                return found[0]
        rows = self._read_saved("key = ?", (key,)) if self._saved else ()
        return rows[0][1] if rows else None

    def get_many(self, keys: Sequence[bytes]) -> list[Any]:
        if not (self._spilled or self._saved):
            return list(map(self._recent.get, keys))
        found = {key: self._recent[key] for key in keys if key in self._recent}
        # Keys in order read each page of the table once.
        others = sorted(key for key in keys if key not in found)
        for start in range(0, len(others), _KEYS_FOR_A_QUERY):
            some = tuple(others[start : start + _KEYS_FOR_A_QUERY])
            among = f"key IN ({','.join('?' * len(some))})"
            if self._saved:
                found.update(self._read_saved(among, some))
            if self._spilled:
                found.update(self._spilled.run(f"SELECT key, value FROM own WHERE {among}", some))
        return list(map(found.get, keys))

    def put(self, key: bytes, value: int | str) -> None:
        self._recent[key] = value
        if self._saved:
            self._changes.append((key, value))
        self._count(_BYTES_FOR_AN_ENTRY)

    def store(self, changes: list[tuple[bytes, Any]], *, sweep: bool = True) -> None:
        """Take a task's changes. `sweep` allows keys that have expired to be deleted too."""
        self.put_many(changes)

    def put_many(self, changes: Sequence[tuple[bytes, Any]]) -> None:
        before = len(self._recent)
        self._recent.update(changes)
        if self._saved:
            self._changes += changes
        if changes:
            size = sum(len(value) for _, value in changes if value) // len(changes)
            # Keys that were here before may have grown, so all are taken to be as large as these.
            grown = max((size + _BYTES_FOR_AN_ENTRY) * len(self._recent) - self._bytes, 0)
            self._count(max(grown, (len(self._recent) - before) * _BYTES_FOR_AN_ENTRY))

    def sweep(self, count: int, is_stale: Callable[[Any], bool]) -> None:
        """Look at that many saved keys, from a random one on, and delete those that are stale."""
        if self._saved:
            rows = self._read_saved("key >= ? ORDER BY key LIMIT ?", (os.urandom(4), count))
            rows += self._read_saved("key >= ? ORDER BY key LIMIT ?", (b"", count - len(rows)))
            # A key may have been used again since it was last saved.
            keys = list({key for key, value in rows if is_stale(value)})
            now = zip(keys, self.get_many(keys), strict=True)
            self.put_many([(key, None) for key, value in now if value and is_stale(value)])

    def take_changes(self) -> list[Change]:
        changes, self._changes = self._changes, []
        return changes

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._bytes > _MOST_BYTES_IN_MEMORY * self.room:
            self._spilled = self._spilled or Scratch(self._entry, _TABLE)
            self._spilled.run_many("REPLACE INTO own VALUES (?, ?)", sorted(self._recent.items()))
            self._recent, self._bytes = {}, 0

    def _read_saved(self, condition: str, values: tuple[Any, ...]) -> list[Any]:
        assert self._saved
        query = f"SELECT key, value FROM step_state WHERE owner = ? AND {condition}"
        try:
            return self._saved.execute(query, (self._owner, *values)).fetchall()
        except self._saved.Error as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> RunError:
        fix = "check the file, which must be on the same machine as the worker"
        return RunError(f"cannot read the saved state: {error}", fix, Place(self._path))


class SeenKeys(KeyedState):
    """The keys that `dedupe` has met, each with the id of its first message, or else 0."""

    def __init__(self, keyed_by: object) -> None:
        super().__init__("dedupe", keyed_by)
        self.undecided: list[tuple[bytes, Message | None]] = []
        """Where the state is lent, the records that have passed for now, in order."""

    def add(self, key: bytes, message: Message | None) -> bool:
        """Whether the record is the first of its key."""
        if self.lent:
            self.undecided.append((key, message))
            return True
        if (first := self.get(key)) is None:
            self.put(key, message.id if message else 0)
        return first is None or _is_replay(message, first)

    def decide(self, firsts: dict[bytes, Any]) -> tuple[list[bool], list[tuple[bytes, Any]]]:
        """Given the values of their keys, say which undecided records stay, and what changes."""
        stay, changes = [], []
        for key, message in self.undecided:
            if (first := firsts[key]) is None:
                firsts[key] = value = message.id if message else 0
                changes.append((key, value))
            stay.append(first is None or _is_replay(message, first))
        self.undecided.clear()
        return stay, changes


def _is_replay(message: Message | None, first: Any) -> bool:
    """Whether this is the key's first message again, which a later step had rejected."""
    return bool(message and message.replayed and first == message.id)
