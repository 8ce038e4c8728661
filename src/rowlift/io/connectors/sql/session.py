"""The transaction that a run's sinks into one database share."""

from __future__ import annotations

import threading
from typing import Any

from rowlift.io.connectors.sql.database import Name, SqlDatabase
from rowlift.io.files.spool import Spool
from rowlift.io.formats.arrow.layout import Seen
from rowlift.model.flow import Part

Write = tuple[int, Part | None, set[int], set[int]]
"""A sink's index and a part, with its refused and its older records. None empties the table."""

_sessions: dict[tuple[int, str], Session] = {}
"""The open sessions, by thread and address."""


def is_being_written(address: str) -> bool:
    return any(address == it for _, it in list(_sessions))


class Session:
    def __init__(self, database: SqlDatabase) -> None:
        self.database = database
        self.sinks: list[Any] = []
        self.replacing = False
        self.writes: Spool[Write] | None = None
        """What to repeat if the database must roll back in order to alter a table."""
        self.begun = False
        self.made: set[Name] = set()
        self.logged: set[Name] = set()
        self.seen: dict[tuple[Name, str], tuple[Seen, str]] = {}
        """For each column that this transaction made, the values given so far, and its type."""

    @classmethod
    def shared(cls, address: str, database: SqlDatabase) -> Session:
        return _sessions.setdefault((threading.get_ident(), address), cls(database))

    def forget(self) -> None:
        """Forget the transaction, which has ended."""
        if self.writes:
            self.writes.close()
        self.begun, self.writes = False, None

    def begin(self) -> None:
        self.database.begin(replacing=self.replacing)
        self.begun, self.made, self.logged, self.seen = True, set(), set(), {}

    def note(self, write: Write) -> None:
        self.writes = self.writes or Spool()
        self.writes.add(write)

    def commit(self) -> None:
        self.database.commit()
        self.forget()

    def roll_back(self) -> None:
        self.forget()
        self.database.close()

    def leave(self, sink: object) -> None:
        if sink in self.sinks:
            self.sinks.remove(sink)
        if not self.sinks:
            self.roll_back()
            for key in [key for key, it in list(_sessions.items()) if it is self]:
                del _sessions[key]
