"""The tables that hold a message from its acceptance to its delivery or its reject.

- An accepted message is, for each pipeline that takes it, in `inbox`, or its results are in the
  stores, `outbox` and `rejects`. One transaction moves it from the one to the others.
- A row of `outbox` leaves only once delivered, or in the transaction that makes it a reject.
- An original lives exactly as long as a row of `outbox` or `rejects` names it.
- Parameters are kept as written, so no row holds the value of a secret.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from typing import Any

from msgspec import msgpack
from msgspec.structs import astuple

from rowlift.io.store.bulk import insert_many
from rowlift.model.messages import Message

_FORGET_ORIGINAL = """
    DELETE FROM originals WHERE id = old.original
        AND NOT EXISTS (SELECT 1 FROM outbox WHERE original = old.original)
        AND NOT EXISTS (SELECT 1 FROM rejects WHERE original = old.original);
"""

TABLES = f"""
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,
    pipeline TEXT NOT NULL,
    aside INTEGER NOT NULL,
    count INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    replays BLOB,
    messages BLOB NOT NULL
);
CREATE TABLE originals (id INTEGER PRIMARY KEY, message BLOB NOT NULL);
CREATE TABLE destinations (
    id TEXT PRIMARY KEY,
    resume INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    description BLOB NOT NULL,
    pending BLOB
);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    destination TEXT NOT NULL,
    device TEXT,
    bytes INTEGER NOT NULL,
    original INTEGER NOT NULL,
    child BLOB NOT NULL,
    message BLOB NOT NULL,
    siblings BLOB
);
CREATE INDEX outbox_by_destination ON outbox (destination);
CREATE INDEX outbox_by_original ON outbox (original);
CREATE TABLE rejects (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,
    pipeline TEXT,
    device TEXT,
    original INTEGER NOT NULL,
    reason BLOB NOT NULL
);
CREATE INDEX rejects_by_pipeline ON rejects (pipeline);
CREATE INDEX rejects_by_device ON rejects (device);
CREATE INDEX rejects_by_original ON rejects (original);
CREATE TRIGGER outbox_left AFTER DELETE ON outbox BEGIN {_FORGET_ORIGINAL} END;
CREATE TRIGGER reject_left AFTER DELETE ON rejects BEGIN {_FORGET_ORIGINAL} END;
CREATE TABLE idempotency (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,
    time INTEGER NOT NULL,
    digest BLOB NOT NULL,
    event TEXT NOT NULL
);
CREATE TABLE routes (file BLOB PRIMARY KEY, description BLOB NOT NULL);
"""


def pack(messages: Iterable[Message]) -> bytes:
    """Encode messages by field position, so a field may be added only at the end of `Message`."""
    return msgpack.encode(list(map(astuple, messages)))


def unpack(data: bytes) -> list[Message]:
    return [Message(*fields) for fields in msgpack.decode(data)]


def size_of(messages: Iterable[Message]) -> int:
    return sum([len(message.payload) for message in messages])


def last_id(connection: sqlite3.Connection, table: str) -> int:
    return int(connection.execute(f"SELECT coalesce(max(id), 0) FROM {table}").fetchone()[0])


def insert_rows(connection: sqlite3.Connection, into: str, rows: list[tuple[Any, ...]]) -> None:
    if rows:
        values = [value for row in rows for value in row]
        insert_many(connection, into, len(rows[0]), values)


def keep_originals(connection: sqlite3.Connection, messages: Iterable[Message]) -> range:
    """Store messages and return their ids. The same transaction must add a row that names each."""
    first = last_id(connection, "originals") + 1
    rows = [(number, pack([message])) for number, message in enumerate(messages, first)]
    insert_rows(connection, "originals", rows)
    return range(first, first + len(rows))
