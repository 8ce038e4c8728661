"""The saved state of steps, by key. Workers read it, and only a commit of an epoch writes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from sqlite3 import Connection

from rowlift.model.functions import Change

TABLES = """
CREATE TABLE step_state (
    owner TEXT NOT NULL,
    key BLOB NOT NULL,
    value,
    PRIMARY KEY (owner, key)
) WITHOUT ROWID;
"""


def save(connection: Connection, changes: Mapping[str, Sequence[Change]]) -> None:
    """Save each owner's changes, as `Result.changes` has them."""
    for owner, each in changes.items():
        latest = sorted(dict(each).items())
        kept = ((owner, key, value) for key, value in latest if value is not None)
        connection.executemany("REPLACE INTO step_state VALUES (?, ?, ?)", kept)
        gone = ((owner, key) for key, value in latest if value is None)
        connection.executemany("DELETE FROM step_state WHERE owner = ? AND key = ?", gone)


def owners(connection: Connection) -> Iterator[str]:
    """Yield each owner, seeking from one to the next, where DISTINCT might read every key."""
    owner, query = "", "SELECT min(owner) FROM step_state WHERE owner > ?"
    while owner := connection.execute(query, (owner,)).fetchall()[0][0]:
        yield owner


def size(connection: Connection, owner: str) -> int:
    """The bytes of an owner's keys and values."""
    query = "SELECT total(length(key) + length(value)) FROM step_state WHERE owner = ?"
    return int(connection.execute(query, (owner,)).fetchall()[0][0])


def delete(connection: Connection, owner: str, limit: int) -> int:
    return connection.execute(
        "DELETE FROM step_state WHERE owner = ?1"
        " AND key IN (SELECT key FROM step_state WHERE owner = ?1 LIMIT ?2)",
        (owner, limit),
    ).rowcount
