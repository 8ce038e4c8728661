"""The keys that devices have sent within a day, each with the message it stood for."""

from __future__ import annotations

import hashlib
from sqlite3 import Connection

from rowlift.model.messages import Message

LIFETIME_NS = 24 * 3600 * 10**9


def claim(connection: Connection, key: str, message: Message) -> str | None:
    """The id of the first message with this key, which may be this one. None if they differ."""
    name, digest = _name(key, message), _digest(message)
    if connection.execute(
        "INSERT INTO idempotency (key, time, digest, event) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (key) DO NOTHING",
        (name, message.time, digest, message.id),
    ).rowcount:
        return message.id
    time, first, event = connection.execute(
        "SELECT time, digest, event FROM idempotency WHERE key = ?", (name,)
    ).fetchone()
    if time < message.time - LIFETIME_NS:
        release(connection, key, message)
        return claim(connection, key, message)
    return str(event) if first == digest else None


def release(connection: Connection, key: str, message: Message) -> None:
    connection.execute("DELETE FROM idempotency WHERE key = ?", (_name(key, message),))


def expire(connection: Connection, now_ns: int, limit: int) -> int:
    return connection.execute(
        "DELETE FROM idempotency WHERE time < ?"
        " AND id IN (SELECT id FROM idempotency ORDER BY id LIMIT ?)",
        (now_ns - LIFETIME_NS, limit),
    ).rowcount


def _name(key: str, message: Message) -> bytes:
    return hashlib.blake2b(ascii((message.device, key)).encode(), digest_size=16).digest()


def _digest(message: Message) -> bytes:
    """The same bytes at another path, or of another type, are another message."""
    digest = hashlib.blake2b(ascii((message.path, message.content_type)).encode(), digest_size=16)
    digest.update(message.payload)
    return digest.digest()
