"""Devices and the keys with which they send messages.

A key is 256 random bits, so one round of SHA-256 keeps it as safe as a slow hash would.
"""

from __future__ import annotations

import hashlib
import mmap
import os
import secrets
import time

from msgspec import Struct

from rowlift.io.store.database import Database, StoreError
from rowlift.model.errors import PipelineError

TABLES = """
CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    key_hash BLOB NOT NULL UNIQUE,
    added INTEGER NOT NULL
);
"""

KEY_PREFIX = "rlk_"
"""Starts every key, so that a log or a scanner for leaked secrets can recognise one."""
ID_LENGTH = 128

_STAMP_FILE = "devices.stamp"
_STAMP_BYTES = 8
_REMEMBER_SECONDS = 30
"""How long a key stays cached, in case a process that removes it dies before announcing that."""


class Device(Struct, frozen=True):
    id: str
    added: int
    """When the device was added, in nanoseconds since 1970."""


class BadDeviceId(PipelineError):
    def __init__(self) -> None:
        super().__init__(
            "that is not a device id",
            f"use 1 to {ID_LENGTH} printable characters, not only dots, "
            "with no slash and no space at either end",
        )


class DeviceExists(PipelineError):
    pass


class NoSuchDevice(PipelineError):
    pass


def checked_id(text: str) -> str:
    """Check a device id, which becomes one segment of addresses and of object names."""
    plain = text.isprintable() and text == text.strip() and not set(text) & set("/\\")
    if not (plain and text.strip(".") and len(text) <= ID_LENGTH):
        raise BadDeviceId
    return text


class Devices:
    """A removal in any process holds for the next `owner_of` in every other.

    Known keys are remembered, and a stamp in a shared page of memory says when to forget them.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._stamp = _shared_stamp(os.path.join(database.folder, _STAMP_FILE))
        self._owners: dict[bytes, str] = {}
        self._seen = b""
        self._forget_at = 0.0

    def add(self, device: str) -> str:
        """Add a device and return its key, which cannot be read again later."""
        checked_id(device)
        key = KEY_PREFIX + secrets.token_urlsafe(32)
        row = (device, hashlib.sha256(key.encode()).digest(), int(time.time()) * 10**9)
        with self._database.write() as connection:
            added = connection.execute(
                "INSERT INTO devices VALUES (?, ?, ?) ON CONFLICT (id) DO NOTHING", row
            ).rowcount
        if not added:
            raise DeviceExists(
                f'the device "{device}" already has a key', "to replace it, remove the device first"
            )
        return key

    def remove(self, device: str) -> None:
        checked_id(device)
        with self._database.write() as connection:
            removed = connection.execute("DELETE FROM devices WHERE id = ?", (device,)).rowcount
        self._stamp[:] = os.urandom(_STAMP_BYTES)
        if not removed:
            raise NoSuchDevice(
                f'the device "{device}" has no key', "to see which have, run: rowlift device list"
            )

    def page(self, after: int = 0, limit: int | None = None) -> tuple[list[Device], int | None]:
        """A page of devices in the order of adding, with the `after` of the next page if any."""
        with self._database.read() as connection:
            rows = connection.execute(
                "SELECT rowid, id, added FROM devices WHERE rowid > ? ORDER BY rowid LIMIT ?",
                (after, -1 if limit is None else limit + 1),
            ).fetchall()
        shown = rows[:limit]
        return [Device(*row[1:]) for row in shown], shown[-1][0] if rows[len(shown) :] else None

    def owner_of(self, key: bytes) -> str | None:
        """The device with this key.

        Not thread-safe. It compares hashes, so timing reveals no key.
        """
        stamp, now = self._stamp[:], time.monotonic()
        if stamp != self._seen or now > self._forget_at:
            self._owners.clear()
            self._seen, self._forget_at = stamp, now + _REMEMBER_SECONDS
        digest = hashlib.sha256(key).digest()
        owner = self._owners.get(digest)
        if owner is None and key.startswith(KEY_PREFIX.encode()):
            with self._database.read() as connection:
                query = "SELECT id FROM devices WHERE key_hash = ?"
                if row := connection.execute(query, (digest,)).fetchone():
                    owner = self._owners[digest] = row[0]
        return owner


def _shared_stamp(path: str) -> mmap.mmap:
    try:
        with open(os.open(path, os.O_CREAT | os.O_RDWR, 0o600), "r+b", buffering=0) as file:
            # Write the bytes rather than extend the file: touching a hole on a full disk is a
            # SIGBUS.
            if os.fstat(file.fileno()).st_size < _STAMP_BYTES:
                file.write(os.urandom(_STAMP_BYTES))
            return mmap.mmap(file.fileno(), _STAMP_BYTES)
    except OSError as error:
        raise StoreError(
            f"cannot use {path}: {error.strerror}", "check its permissions and the disk's space"
        ) from None
