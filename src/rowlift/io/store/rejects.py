"""Messages that were dropped, kept with what a replay needs."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from sqlite3 import Connection

from msgspec import Struct, msgpack
from msgspec.structs import astuple

from rowlift.io.store.queues import insert_rows, keep_originals, unpack
from rowlift.model.errors import Problem
from rowlift.model.messages import Message
from rowlift.model.rejects import Reject
from rowlift.model.specs import MIB

_PAGE_BYTES = 32 * MIB


class StoredReject(Reject, frozen=True, kw_only=True):
    """A reject with everything that the store keeps about it."""

    id: int
    time: int
    """When it was rejected, in nanoseconds since 1970."""
    pipeline: str | None
    """The pipeline's name, or None if no pipeline takes the message."""
    message: Message
    """The message as its pipeline received it."""


class RejectPage(Struct, frozen=True):
    items: list[StoredReject]
    next: int | None
    """The cursor of the next page, if there is one."""


def add(
    connection: Connection, pipeline: str | None, rejects: Iterable[tuple[str | None, int, Reject]]
) -> None:
    """Store rejects, each given with its device and the id of its original."""
    now = time.time_ns()
    rows = [(now, pipeline, device, it, msgpack.encode(reject)) for device, it, reject in rejects]
    insert_rows(connection, "rejects (time, pipeline, device, original, reason)", rows)


def add_unmatched(
    connection: Connection, pipeline: str | None, step: str, messages: Sequence[Message]
) -> None:
    rejects = []
    for message, original in zip(messages, keep_originals(connection, messages), strict=True):
        cause = f"no pipeline takes {message.content_type} at {message.path}"
        reject = Reject(step, (Problem(None, "unmatched", cause),), unrouted=True)
        rejects.append((message.device, original, reject))
    add(connection, pipeline, rejects)


def page(
    connection: Connection,
    after: int,
    limit: int,
    pipeline: str | None = None,
    device: str | None = None,
    ids: Sequence[int] | None = None,
) -> RejectPage:
    """A page of rejects, oldest first. A page of large messages holds fewer than `limit`."""
    tests = {
        "rejects.id > ?": after,
        "pipeline = ?": pipeline,
        "device = ?": device,
        "rejects.id IN (SELECT value FROM json_each(?))": None if ids is None else json.dumps(ids),
    }
    given = {test: value for test, value in tests.items() if value is not None}
    rows = connection.execute(
        "SELECT rejects.id, time, pipeline, reason, message"
        " FROM rejects CROSS JOIN originals ON originals.id = original"
        f" WHERE {' AND '.join(given)} ORDER BY rejects.id",
        list(given.values()),
    )
    items: list[StoredReject] = []
    room = _PAGE_BYTES
    for number, when, name, packed, data in rows:
        if items and (len(items) >= limit or room < len(data)):
            return RejectPage(items, items[-1].id)
        room -= len(data)
        fields, (message,) = astuple(msgpack.decode(packed, type=Reject)), unpack(data)
        items.append(StoredReject(*fields, id=number, time=when, pipeline=name, message=message))
    return RejectPage(items, None)


def newest_messages(
    connection: Connection, pipeline: str | None, device: str | None, limit: int
) -> Iterator[Message]:
    """The newest messages that a pipeline rejected or, given None, that no pipeline took."""
    rows = connection.execute(
        "SELECT message FROM rejects CROSS JOIN originals ON originals.id = original"
        " WHERE pipeline IS ?1 AND (?2 IS NULL OR device = ?2) ORDER BY rejects.id DESC LIMIT ?3",
        (pipeline, device, limit),
    )
    with closing(rows):
        for (data,) in rows:
            yield from unpack(data)


def remove(connection: Connection, ids: Sequence[int]) -> None:
    connection.execute(
        "DELETE FROM rejects WHERE id IN (SELECT value FROM json_each(?))", (json.dumps(ids),)
    )


def expire(connection: Connection, before_ns: int, limit: int) -> int:
    return connection.execute(
        "DELETE FROM rejects WHERE time < ? AND id IN (SELECT id FROM rejects ORDER BY id LIMIT ?)",
        (before_ns, limit),
    ).rowcount
