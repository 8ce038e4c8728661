"""Which messages each pipeline file took when it last loaded, for a start that finds it broken."""

from __future__ import annotations

import os
from sqlite3 import Connection

from msgspec import Struct, msgpack

from rowlift.model.messages import Route


class Claim(Struct, frozen=True):
    name: str
    route: Route | None
    """The pipeline's route, or None if it takes nothing from devices."""


def read(connection: Connection) -> dict[str, Claim]:
    """The saved claims, by file name."""
    rows = connection.execute("SELECT file, description FROM routes")
    return {os.fsdecode(file): msgpack.decode(data, type=Claim) for file, data in rows}


def write(connection: Connection, claims: dict[str, Claim]) -> None:
    connection.execute("DELETE FROM routes")
    rows = [(os.fsencode(file), msgpack.encode(claim)) for file, claim in claims.items()]
    connection.executemany("INSERT INTO routes VALUES (?, ?)", rows)
