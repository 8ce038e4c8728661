"""The keys that devices have sent within a day, each with the message it stood for."""

from __future__ import annotations

import hashlib
from sqlite3 import Connection

from msgspec import json

from rowlift.io.store.bulk import insert_many
from rowlift.model.messages import Message

LIFETIME_NS = 24 * 3600 * 10**9

_NAME_BYTES = 16
_KNOWN = f"""
    SELECT key, time, digest, event FROM idempotency
    WHERE key IN (SELECT substr(?, value, {_NAME_BYTES}) FROM json_each(?))
"""
_Row = tuple[bytes, int, bytes, str]


class Claims:
    """Claims the keys of one group of messages, in two statements however many there are."""

    def __init__(self, connection: Connection, keyed: dict[int, tuple[str, Message]]) -> None:
        """`keyed` has each message with its key, by position in the group."""
        self._connection = connection
        self._rows = {
            at: (_name(key, message), message.time, _digest(message), message.id)
            for at, (key, message) in keyed.items()
        }
        names = b"".join([row[0] for row in self._rows.values()])
        starts = json.encode(list(range(1, len(names), _NAME_BYTES))).decode()
        known = connection.execute(_KNOWN, (names, starts)) if names else ()
        self._first: dict[bytes, _Row] = {row[0]: row for row in known}
        self._taken: list[object] = []

    def first(self, position: int) -> str | None:
        """The id of the first message with this key, perhaps this one.

        None if their contents differ.
        """
        name, time, digest, _ = row = self._rows[position]
        _, then, first_digest, event = self._first.get(name, row)
        if then < time - LIFETIME_NS:
            self._connection.execute("DELETE FROM idempotency WHERE key = ?", (name,))
            del self._first[name]
            return self.first(position)
        return event if first_digest == digest else None

    def take(self, position: int) -> None:
        """Claim the key of a message that is the first to have it, and is being stored."""
        row = self._rows[position]
        self._first[row[0]] = row
        self._taken += row

    def write(self) -> None:
        insert_many(self._connection, "idempotency (key, time, digest, event)", 4, self._taken)


def probe(connection: Connection) -> None:
    """Test that the store can be written, leaving nothing behind."""
    connection.execute("INSERT INTO idempotency VALUES (NULL, x'', 0, x'', '')")
    connection.execute("DELETE FROM idempotency WHERE key = x''")


def expire(connection: Connection, now_ns: int, limit: int) -> int:
    return connection.execute(
        "DELETE FROM idempotency WHERE time < ?"
        " AND id IN (SELECT id FROM idempotency ORDER BY id LIMIT ?)",
        (now_ns - LIFETIME_NS, limit),
    ).rowcount


def _name(key: str, message: Message) -> bytes:
    return hashlib.blake2b(ascii((message.device, key)).encode(), digest_size=_NAME_BYTES).digest()


def _digest(message: Message) -> bytes:
    """A digest of the payload, the path and the content type, which together identify a message."""
    digest = hashlib.blake2b(ascii((message.path, message.content_type)).encode(), digest_size=16)
    digest.update(message.payload)
    return digest.digest()
