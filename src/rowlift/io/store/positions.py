"""The records that were accepted from a broker, until the broker has committed their offsets.

They are saved in the transaction that accepts them, so whatever a crash makes the broker send again
is known. A record counts as a repeat only if its id matches too. An offset alone would skip the
records of a topic that was made anew.
"""

from __future__ import annotations

from collections import defaultdict
from sqlite3 import Connection
from typing import Protocol, runtime_checkable

from msgspec import msgpack

from rowlift.model.messages import Message, partition_and_offset

TABLES = """
CREATE TABLE positions (
    subscription TEXT NOT NULL,
    part INTEGER NOT NULL,
    last INTEGER NOT NULL,
    records BLOB NOT NULL
);
CREATE INDEX positions_by_part ON positions (subscription, part, last);
"""

_Record = tuple[int, str]
"""An offset and an id."""
_Indexes = dict[int, dict[_Record, int]]
"""By partition, the index of each record among the messages."""
_RECORDS = msgpack.Decoder(list[_Record])


@runtime_checkable
class Positioned(Protocol):
    """A source whose every message has a `position`."""

    subscription: str
    """A key that is equal for all readers that share offsets, whatever their pipelines' names."""
    committed: dict[int, int]
    """By partition, the offset from which the broker would send again. Any thread may read it."""
    alone: bool
    """Set before `chunks` if the pipeline has state, so that no other reader may share it."""


def accept(connection: Connection, subscription: str, messages: list[Message]) -> list[Message]:
    """Save the positions of the messages that were not accepted before, and return those."""
    parts = _unseen(connection, subscription, messages)
    for part, records in parts.items():
        if records:
            row = subscription, part, max(records)[0], msgpack.encode(list(records))
            connection.execute("INSERT INTO positions VALUES (?, ?, ?, ?)", row)
    return _picked(messages, parts)


def _picked(messages: list[Message], parts: _Indexes) -> list[Message]:
    return [messages[at] for at in sorted(at for it in parts.values() for at in it.values())]


def _unseen(connection: Connection, subscription: str, messages: list[Message]) -> _Indexes:
    parts: _Indexes = defaultdict(dict)
    for index, message in enumerate(messages):
        part, offset = partition_and_offset(message.position)
        parts[part][offset, message.id] = index
    for part, records in parts.items():
        for (saved,) in connection.execute(
            "SELECT records FROM positions WHERE subscription = ? AND part = ? AND last >= ?",
            (subscription, part, min(records)[0]),
        ):
            for record in _RECORDS.decode(saved):
                records.pop(record, None)
    return parts


def forget(connection: Connection, subscription: str, committed: dict[int, int]) -> None:
    """Drop the positions that the broker will not send again."""
    connection.executemany(
        "DELETE FROM positions WHERE subscription = ? AND part = ? AND last < ?",
        [(subscription, *it) for it in committed.items()],
    )
