"""Messages that wait for a destination, already transformed, and where each is going."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from sqlite3 import Connection
from typing import NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from rowlift.model.errors import Problem
from rowlift.model.messages import Message
from rowlift.model.specs import Endpoint, Limits
from rowlift.store import rejects
from rowlift.store.queues import insert_rows, pack, unpack

_AMONG = "id IN (SELECT value FROM json_each(?))"


class Destination(Struct, frozen=True):
    """All that delivery needs, so that it can go on when the pipeline has changed or gone."""

    id: str
    pipeline: str
    name: str
    endpoint: Endpoint
    limits: Limits

    @classmethod
    def of(
        cls, pipeline: str, name: str, endpoint: Endpoint, limits: Limits, earlier: Sequence[str]
    ) -> Destination:
        """`earlier` are the ids of the pipeline's other destinations, which may be just the same.

        The id outlasts any edit that leaves the endpoint alone, even one that renames its step.
        """
        identity = msgpack.encode([pipeline, endpoint.type, endpoint.parameters])
        while (key := f"{endpoint.type}.{blake2b(identity, digest_size=8).hexdigest()}") in earlier:
            identity += b"+"
        # With no folder, relative paths follow a project that is moved or copied.
        return cls(key, pipeline, name, replace(endpoint, place=None, folder=""), limits)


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


def add(
    connection: Connection,
    destination: Destination,
    deliveries: Sequence[tuple[Message, int, tuple[int, ...]]],
) -> None:
    """Each with the id of its original, and which of that one's children it is."""
    connection.execute(
        "INSERT INTO destinations (id, description) VALUES (?, ?) ON CONFLICT DO UPDATE"
        " SET description = excluded.description WHERE description != excluded.description",
        (destination.id, msgpack.encode(destination)),
    )
    insert_rows(
        connection,
        "outbox (destination, device, bytes, original, child, message)",
        [
            (
                destination.id,
                message.device,
                len(message.payload),
                original,
                msgpack.encode(child),
                pack([message]),
            )
            for message, original, child in deliveries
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
        f"SELECT id, device, original, child FROM outbox WHERE {_AMONG} ORDER BY id",
        (json.dumps(ids),),
    )
    refused = []
    for number, device, original, child in rows:
        reason = rejects.Reason(
            name, (problems[number],), tuple(msgpack.decode(child)), (name,), (destination.id,)
        )
        refused.append((device, original, reason))
    rejects.add(connection, destination.pipeline, refused)
    remove(connection, ids)


def postpone(connection: Connection, destination: str, resume: int, error: str | None) -> None:
    connection.execute(
        "UPDATE destinations SET resume = ?, error = ? WHERE id = ?", (resume, error, destination)
    )


def forget(connection: Connection, destination: str) -> None:
    """Unless a message waits for it."""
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
