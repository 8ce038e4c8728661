"""Temporary folders that hold users' data, and so are bounded in number, size and time."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from rowlift.model.errors import RunError
from rowlift.model.specs import MIB
from rowlift.server.hub.lock import locked

KEPT_HOURS = 8
KEPT_BYTES = 2048 * MIB

_PREFIX = "rowlift-samples-"
_LOCKED_SIGN = "locked"

_Item = TypeVar("_Item")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An owner-only temporary folder. The next server removes one that a killed server left."""
    for sign in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCKED_SIGN}"):
        with suppress(OSError, RunError), locked(str(sign.parent)):
            shutil.rmtree(sign.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, locked(folder):
        # Create the sign only once the folder is locked, or another server could take it for
        # abandoned.
        Path(folder, _LOCKED_SIGN).touch()
        yield Path(folder)


class _Entry(Struct, Generic[_Item]):
    item: _Item
    size: int
    ends: float


class Kept(Generic[_Item]):
    """Items that each have a folder, named by their id.

    The least recently used is evicted first.
    """

    def __init__(self, folder: Path, most: int) -> None:
        self.folder, self._most = folder, most
        folder.mkdir()
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry[_Item]] = {}

    def new_folder(self) -> Path:
        """A path for a new item's folder.

        It is not created, and counts only once the item is added.
        """
        return self.folder / os.urandom(8).hex()

    def add(self, id: str, item: _Item) -> None:
        size = sum(file.stat().st_size for file in (self.folder / id).iterdir())
        with self._lock:
            self._entries[id] = _Entry(item, size, time.time() + KEPT_HOURS * 3600)
            while len(self._entries) > 1 and self._is_overfull():
                self._delete(next(iter(self._entries)))

    def _is_overfull(self) -> bool:
        entries = self._entries.values()
        return len(entries) > self._most or sum(it.size for it in entries) > KEPT_BYTES

    def use(self, id: str) -> _Item | None:
        with self._lock:
            if entry := self._entries.pop(id, None):
                self._entries[id] = entry
        return entry.item if entry else None

    def items(self) -> list[_Item]:
        with self._lock:
            return [entry.item for entry in self._entries.values()]

    def remove(self, id: str) -> None:
        with self._lock:
            if id in self._entries:
                self._delete(id)

    def expire(self) -> None:
        with self._lock:
            for id in [id for id, it in self._entries.items() if it.ends <= time.time()]:
                self._delete(id)

    def _delete(self, id: str) -> None:
        del self._entries[id]
        shutil.rmtree(self.folder / id, ignore_errors=True)
