"""The saved state of steps, by key. Workers read it, and only a commit of an epoch writes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from sqlite3 import Connection
from zlib import crc32

from rowlift.model.functions import Change

TABLES = """
CREATE TABLE step_state (
    owner TEXT NOT NULL,
    key BLOB NOT NULL,
    value,
    PRIMARY KEY (owner, key)
) WITHOUT ROWID;
"""

_KEYS_FOR_A_QUERY = 500
_ROW = """
    SELECT CAST(ifnull(
        substr(owner, instr(owner, '/')) || typeof(key) || key || typeof(value) || value, ''
    ) AS BLOB) FROM step_state
"""
"""A row as bytes. Its owner's first part, the pipeline, is left out, since that may be changed."""


def save(connection: Connection, changes: Mapping[str, Sequence[Change]]) -> None:
    """Save each owner's changes, as `Result.changes` has them."""
    for owner, each in changes.items():
        latest = sorted(dict(each).items())
        kept = ((owner, key, value) for key, value in latest if value is not None)
        connection.executemany("REPLACE INTO step_state VALUES (?, ?, ?)", kept)
        gone = ((owner, key) for key, value in latest if value is None)
        connection.executemany("DELETE FROM step_state WHERE owner = ? AND key = ?", gone)


def checksum(connection: Connection, pipeline: str) -> int:
    """The sum of the checksums of a pipeline's rows."""
    return _sum(connection, "owner GLOB ?", [f"{pipeline}/*"])


def checksum_at(connection: Connection, changes: Mapping[str, Sequence[Change]]) -> int:
    """The same sum, for only the saved rows that have the keys of these changes."""
    total = 0
    for owner, each in changes.items():
        keys = sorted(dict(each))
        for start in range(0, len(keys), _KEYS_FOR_A_QUERY):
            some = keys[start : start + _KEYS_FOR_A_QUERY]
            among = f"owner = ? AND key IN ({','.join('?' * len(some))})"
            total += _sum(connection, among, [owner, *some])
    return total


def _sum(connection: Connection, condition: str, values: Sequence[object]) -> int:
    rows = connection.execute(f"{_ROW} WHERE {condition}", values)
    return sum(map(crc32, chain.from_iterable(rows)))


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
