"""The destinations that live in the project's own database.

Each is called within a write transaction, so the caller can mark its messages as done in the same
one. What is wrong with a message makes a refusal and never fails the others.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any

from rowlift.model.delivery import Refusal
from rowlift.model.messages import Message
from rowlift.store import stream

Store = Callable[[sqlite3.Connection, Any, Sequence[Message]], Sequence[Refusal]]

STORES: dict[str, Store] = {
    "lightdb-stream": stream.append,
}


def expire(connection: sqlite3.Connection, before_ns: int, limit: int) -> int:
    """Delete up to `limit` stream rows and log entries that were stored before then.

    A message's own time does not count: a device with a wrong clock would lose its data at once.
    """
    deleted = 0
    for table in ("stream",):
        deleted += connection.execute(
            f"DELETE FROM {table} WHERE stored < ?"
            f" AND id IN (SELECT id FROM {table} ORDER BY id LIMIT ?)",
            (before_ns, limit - deleted),
        ).rowcount
    return deleted
