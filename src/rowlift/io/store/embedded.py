"""The destinations that live in the project's own database.

Each is called within a write transaction, so the caller can mark its messages as done in the same
one. What is wrong with a message makes a refusal and never fails the others.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any

from rowlift.io.store import locations, logs, state, stream
from rowlift.model.delivery import Refusal
from rowlift.model.messages import Message

Store = Callable[[sqlite3.Connection, Any, Sequence[Message]], Sequence[Refusal]]

STORES: dict[str, Store] = {
    "lightdb-stream": stream.append,
    "lightdb-state": state.update,
    "logs": logs.append,
    "location": locations.update,
}


def expire(connection: sqlite3.Connection, before_ns: int, limit: int) -> int:
    """Delete up to `limit` stream rows and log entries that were stored before then.

    A message's own time does not count: a device with a wrong clock would lose its data at once.
    Rows go from the front only, which needs no index and lets a feed tell what it has missed.
    """
    deleted = 0
    for table in "logs", "stream":
        (end,) = connection.execute(
            "SELECT coalesce(min(id) FILTER (WHERE stored >= ?), max(id) + 1)"
            f" FROM (SELECT id, stored FROM {table} ORDER BY id LIMIT ?)",
            (before_ns, limit - deleted),
        ).fetchone()
        deleted += connection.execute(f"DELETE FROM {table} WHERE id < ?", (end,)).rowcount
    return deleted


def devices_seen(connection: sqlite3.Connection, after: str, limit: int) -> list[str]:
    """The devices with anything in a store, in order. It seeks along the indexes, one at a time."""
    found: set[str] = set()
    for table in "stream", "logs", "state", "locations":
        rows = connection.execute(
            f"""
            WITH RECURSIVE hops (name) AS (
                SELECT min(device) FROM {table} WHERE device > ?
                UNION ALL
                SELECT (SELECT min(device) FROM {table} WHERE device > name)
                FROM hops WHERE name NOT NULL LIMIT ?
            ) SELECT name FROM hops WHERE name NOT NULL
            """,
            (after, limit),
        )
        found.update(name for (name,) in rows)
    return sorted(found)[:limit]
