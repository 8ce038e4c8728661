"""Messages that wait for a destination, already transformed, and where each is going."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from rowlift.io.store import rejects
from rowlift.io.store.queues import insert_rows, pack, unpack
from rowlift.model.errors import Problem
from rowlift.model.identities import Identity, Siblings
from rowlift.model.messages import Message
from rowlift.model.rejects import EVERY_FUNCTION, Reject
from rowlift.model.specs import Endpoint, Limits

_AMONG = "id IN (SELECT value FROM json_each(?))"


class Destination(Struct, frozen=True):
    """All that delivery needs, so that it can go on when the pipeline has changed or gone."""

    id: str
    """The id outlasts edits, so a backlog follows a destination to its new address."""
    pipeline: str
    name: str
    endpoint: Endpoint
    limits: Limits
    among: tuple[Identity, ...] = ()
    """All destinations of the pipeline, which a reject keeps for its replay."""
    gets_concealed: bool = False
    """Whether it is sent values that a later step conceals."""

    @staticmethod
    def portable(endpoint: Endpoint) -> Endpoint:
        """The endpoint without its folder, so that relative paths follow a moved project."""
        return replace(endpoint, place=None, folder="")


Delivery = tuple[Message, int, tuple[int, ...], tuple[Siblings, ...]]
"""A message, the id of its original, its child path, and the checksums of its siblings."""
Pending = tuple[str, int]
"""The id of a commit that a folder or a table may have, and the id of its last row."""


class Backlog(NamedTuple):
    destination: Destination
    messages: int
    bytes: int
    resume: int
    """When the next attempt is due, in nanoseconds since 1970."""
    error: str | None


class Waiting(NamedTuple):
    id: int
    device: str | None
    size: int
    packed: bytes

    @property
    def message(self) -> Message:
        return unpack(self.packed)[0]


def describe(connection: Connection, destination: Destination) -> None:
    connection.execute(
        "INSERT INTO destinations (id, description) VALUES (?, ?) ON CONFLICT DO UPDATE"
        " SET description = excluded.description WHERE description != excluded.description",
        (destination.id, msgpack.encode(destination)),
    )


def add(connection: Connection, destination: Destination, deliveries: Sequence[Delivery]) -> None:
    describe(connection, destination)
    insert_rows(
        connection,
        "outbox (destination, device, bytes, original, child, message, siblings)",
        [
            (
                destination.id,
                message.device,
                len(message.payload),
                original,
                msgpack.encode(child),
                pack([message]),
                msgpack.encode(siblings) if siblings else None,
            )
            for message, original, child, siblings in deliveries
        ],
    )


def read(connection: Connection, destination: str, after: int) -> Iterator[Waiting]:
    rows = connection.execute(
        "SELECT id, device, bytes, message FROM outbox"
        " WHERE destination = ? AND id > ? ORDER BY id",
        (destination, after),
    )
    return map(Waiting._make, rows)


def read_device(
    connection: Connection, destination: str, device: str | None, after: int, last: int
) -> Iterator[Waiting]:
    rows = connection.execute(
        "SELECT id, device, bytes, message FROM outbox"
        " WHERE destination = ? AND id > ? AND id <= ? AND device IS ? ORDER BY id",
        (destination, after, last, device),
    )
    return map(Waiting._make, rows)


def remove(connection: Connection, ids: Sequence[int]) -> None:
    connection.execute(f"DELETE FROM outbox WHERE {_AMONG}", (json.dumps(ids),))


def reject(connection: Connection, destination: Destination, problems: dict[int, Problem]) -> None:
    """Turn rows, by id, into rejects that owe only this destination."""
    ids, name = list(problems), destination.name
    rows = connection.execute(
        f"SELECT id, device, original, child, siblings FROM outbox WHERE {_AMONG} ORDER BY id",
        (json.dumps(ids),),
    )
    refused = []
    for number, device, original, child, siblings in rows:
        reason = Reject(
            name,
            (problems[number],),
            tuple(msgpack.decode(child)),
            (name,),
            destination_ids=() if destination.among else (destination.id,),
            among=destination.among,
            siblings=msgpack.decode(siblings, type=tuple[Siblings, ...]) if siblings else (),
            counted=(EVERY_FUNCTION,),
        )
        refused.append((device, original, reason))
    rejects.add(connection, destination.pipeline, refused)
    remove(connection, ids)


def remove_through(connection: Connection, destination: str, last: int) -> tuple[int, int]:
    """Delete a destination's rows up to an id. Gives their number and their bytes."""
    sizes = connection.execute(
        "DELETE FROM outbox WHERE destination = ? AND id <= ? RETURNING bytes", (destination, last)
    ).fetchall()
    return len(sizes), sum(size for (size,) in sizes)


def bytes_of(connection: Connection, ids: Sequence[int]) -> int:
    query = f"SELECT coalesce(sum(bytes), 0) FROM outbox WHERE {_AMONG}"
    return int(connection.execute(query, (json.dumps(ids),)).fetchone()[0])


def save_pending(connection: Connection, destination: str, pending: Pending | None) -> None:
    connection.execute(
        "UPDATE destinations SET pending = ? WHERE id = ?",
        (pending and msgpack.encode(pending), destination),
    )


def pending_commit(connection: Connection, destination: str) -> Pending | None:
    query = "SELECT pending FROM destinations WHERE id = ?"
    row = connection.execute(query, (destination,)).fetchone()
    return msgpack.decode(row[0], type=Pending) if row and row[0] else None


def postpone(connection: Connection, destination: str, resume: int, error: str | None) -> None:
    connection.execute(
        "UPDATE destinations SET resume = ?, error = ? WHERE id = ?", (resume, error, destination)
    )


def forget(connection: Connection, destination: str) -> None:
    """Delete a destination, unless a message waits for it."""
    connection.execute(
        "DELETE FROM destinations WHERE id = :id"
        " AND NOT EXISTS (SELECT 1 FROM outbox WHERE destination = :id)",
        {"id": destination},
    )


def backlogs(connection: Connection) -> list[Backlog]:
    rows = connection.execute(
        "SELECT description, count(outbox.id), coalesce(sum(bytes), 0), resume, error"
        " FROM destinations LEFT JOIN outbox ON destination = destinations.id"
        " GROUP BY destinations.id"
    )
    return [Backlog(msgpack.decode(row[0], type=Destination), *row[1:]) for row in rows]
