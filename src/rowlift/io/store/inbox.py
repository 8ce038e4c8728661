"""Messages that wait for a pipeline, many to a row.

A row's `count` and `bytes` cover only its unprocessed messages, which are its last ones.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from msgspec import Struct, msgpack

from rowlift.io.store.queues import pack, size_of, unpack
from rowlift.model.flow import Replay
from rowlift.model.messages import Message


class Address(NamedTuple):
    pipeline: str
    quarantine: bool = False
    """Whether this is the queue for devices whose messages have hung or crashed the pipeline."""


class Group(Struct, gc=False):
    id: int
    messages: list[Message]
    bytes: int
    replays: dict[int, Replay]
    """What is left to do for each replayed message, by position."""

    def split(self, count: int) -> tuple[Group, Group]:
        first, rest = self.messages[:count], self.messages[count:]
        size, replays = size_of(first), self.replays.items()
        return (
            Group(self.id, first, size, {at: it for at, it in replays if at < count}),
            Group(
                self.id,
                rest,
                self.bytes - size,
                {at - count: it for at, it in replays if at >= count},
            ),
        )


def add(connection: Connection, address: Address, group: Group) -> None:
    replays = msgpack.encode(group.replays) if group.replays else None
    connection.execute(
        "INSERT INTO inbox VALUES (?, ?, ?, ?, ?, ?, ?)",
        (group.id, *address, len(group.messages), group.bytes, replays, pack(group.messages)),
    )


def read(connection: Connection, address: Address, after: int, last: int) -> Iterator[Group]:
    for number, count, replays, data in connection.execute(
        "SELECT id, count, replays, messages FROM inbox"
        " WHERE id > ? AND id <= ? AND pipeline = ? AND aside = ? ORDER BY id",
        (after, last, *address),
    ):
        messages = unpack(data)
        owed = msgpack.decode(replays, type=dict[int, Replay]) if replays else {}
        yield Group(number, messages, size_of(messages), owed).split(len(messages) - count)[1]


def advance(connection: Connection, finished: Sequence[int], rest: Group | None) -> None:
    """Delete finished groups. `rest` is what is left of a group that has been begun."""
    connection.execute(
        "DELETE FROM inbox WHERE id IN (SELECT value FROM json_each(?))", (json.dumps(finished),)
    )
    if rest:
        connection.execute(
            "UPDATE inbox SET count = ?, bytes = ? WHERE id = ?",
            (len(rest.messages), rest.bytes, rest.id),
        )


def totals(connection: Connection) -> dict[Address, tuple[int, int, int]]:
    """The count, the bytes and the last id of each queue that is not empty."""
    rows = connection.execute(
        "SELECT pipeline, aside, sum(count), sum(bytes), max(id) FROM inbox GROUP BY 1, 2"
    )
    return {Address(row[0], bool(row[1])): row[2:] for row in rows}
