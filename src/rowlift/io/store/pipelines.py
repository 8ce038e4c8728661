"""What outlasts the edits of a served pipeline: the name of its queue, and its destinations."""

from __future__ import annotations

from collections.abc import Mapping
from sqlite3 import Connection

from msgspec import Struct, msgpack

from rowlift.model.identities import Identity

TABLES = "CREATE TABLE pipelines (name TEXT PRIMARY KEY, description BLOB NOT NULL);"


class Known(Struct, frozen=True):
    queue: str
    """What the inbox calls it, which a new name does not change."""
    destinations: tuple[Identity, ...] = ()
    """Those of the last version that loaded."""


def read(connection: Connection) -> dict[str, Known]:
    rows = connection.execute("SELECT name, description FROM pipelines")
    return {name: msgpack.decode(data, type=Known) for name, data in rows}


def write(connection: Connection, known: Mapping[str, Known]) -> None:
    """The rejects of a pipeline whose queue now has another name move to that name."""
    names = {it.queue: name for name, it in known.items()}
    for name, before in read(connection).items():
        if (now := names.get(before.queue, name)) != name:
            connection.execute("UPDATE rejects SET pipeline = ? WHERE pipeline = ?", (now, name))
    connection.execute("DELETE FROM pipelines")
    rows = [(name, msgpack.encode(it)) for name, it in known.items()]
    connection.executemany("INSERT INTO pipelines VALUES (?, ?)", rows)
