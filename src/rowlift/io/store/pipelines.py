"""What outlasts the edits of a served pipeline: the name of its queue, and its destinations."""

from __future__ import annotations

from collections.abc import Mapping
from sqlite3 import Connection

from msgspec import Struct, msgpack

from rowlift.model.identities import Identity

TABLES = "CREATE TABLE pipelines (name TEXT PRIMARY KEY, description BLOB NOT NULL);"


class KnownPipeline(Struct, frozen=True):
    queue: str
    """The name of the pipeline's queue in the inbox, which outlasts a rename."""
    destinations: tuple[Identity, ...] = ()
    """The destinations of the last version that loaded."""


def read(connection: Connection) -> dict[str, KnownPipeline]:
    rows = connection.execute("SELECT name, description FROM pipelines")
    return {name: msgpack.decode(data, type=KnownPipeline) for name, data in rows}


def write(connection: Connection, known: Mapping[str, KnownPipeline]) -> None:
    """Save the known pipelines. The rejects of a renamed pipeline move to its new name."""
    names = {it.queue: name for name, it in known.items()}
    for name, before in read(connection).items():
        if (now := names.get(before.queue, name)) != name:
            connection.execute("UPDATE rejects SET pipeline = ? WHERE pipeline = ?", (now, name))
    connection.execute("DELETE FROM pipelines")
    rows = [(name, msgpack.encode(it)) for name, it in known.items()]
    connection.executemany("INSERT INTO pipelines VALUES (?, ?)", rows)
