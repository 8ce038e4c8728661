"""The results of calls, in a SQLite database that only its owner can read.

Keys are keyed hashes, and a result that holds a secret is not stored. Results are committed before
further calls start, so that a kill loses none. A power cut may lose the last few.
"""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rowlift.catalog.paths import shown
from rowlift.model import secrets
from rowlift.model.errors import Place, ServiceDown

FILE = "cache.db"

_FORMAT = 1
_SECONDS_FOR_LOCKS = 30
_PAGES_BETWEEN_SYNCS = 16_000
"""No call starts during a sync, so there are fewer of them than SQLite would make."""
_SCHEMA = f"""
begin immediate;
create table if not exists results (
    key blob not null unique,
    pipeline text not null,
    step text not null,
    made real not null,
    expires real not null,
    value blob not null
);
create index if not exists expiring on results (expires);
create table if not exists secret (value blob not null);
insert into secret select randomblob(32) where not exists (select 1 from secret);
pragma user_version = {_FORMAT};
commit;
"""


class ResultCache:
    def __init__(self, folder: str | None, pipeline: str = "", step: str = "") -> None:
        """With no `folder`, results last only until it is closed."""
        self._path = os.path.join(folder, FILE) if folder else ":memory:"
        self._owner = pipeline, step
        self._unsaved: list[tuple[object, ...]] = []
        with self._failures():
            if folder:
                os.makedirs(folder, 0o700, exist_ok=True)
                # SQLite gives its other files the permissions of this one.
                if not os.path.exists(self._path):
                    os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._database = database = sqlite3.connect(
                self._path, timeout=_SECONDS_FOR_LOCKS, isolation_level=None
            )
            database.execute("pragma synchronous = normal")
            database.execute(f"pragma wal_autocheckpoint = {_PAGES_BETWEEN_SYNCS}")
            (found,) = database.execute("pragma user_version").fetchone()
            if found > _FORMAT:
                raise sqlite3.DatabaseError("a newer release of rowlift wrote it")
            if not found:
                database.execute("pragma journal_mode = wal")
                database.executescript(_SCHEMA)
            database.execute("delete from results where expires < ?", (time.time(),))
            self.secret: bytes = database.execute("select value from secret").fetchone()[0]
            """The key of the hashes, without which they say nothing of what was hashed."""

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> ServiceDown:
        cause = f"cannot use the cache: {getattr(error, 'strerror', None) or error}"
        fix = "check its folder and the free space, or delete the file if it is damaged"
        return ServiceDown(cause, fix, Place(shown(self._path)))

    def get(self, key: bytes, seconds: float) -> bytes | None:
        """The result, if it was made no more than that long ago."""
        query = "select value from results where key = ? and made >= ?"
        try:
            found = self._database.execute(query, (key, time.time() - seconds)).fetchone()
        except sqlite3.Error as error:
            raise self._failure(error) from None
        return found[0] if found else None

    def put(self, key: bytes, value: bytes, seconds: float) -> None:
        if not secrets.occur_in(value):
            self._unsaved.append((key, *self._owner, (now := time.time()), now + seconds, value))

    def commit(self) -> None:
        rows, self._unsaved = self._unsaved, []
        if rows:
            with self._failures(), self._database as database:
                database.execute("begin immediate")
                database.executemany("replace into results values (?, ?, ?, ?, ?, ?)", rows)

    def contents(self, pipeline: str) -> list[tuple[str, int, int]]:
        """Each of a pipeline's steps, with the number of its results and their bytes."""
        query = "select step, count(*), sum(length(value)) from results where pipeline = ?"
        with self._failures():
            return self._database.execute(f"{query} group by step", (pipeline,)).fetchall()

    def clear(self, pipeline: str) -> None:
        """Remove a pipeline's results, and leave no trace of them in the file."""
        with self._failures():
            self._database.execute("delete from results where pipeline = ?", (pipeline,))
            self._database.execute("vacuum")
            self._database.execute("pragma wal_checkpoint(truncate)")

    def close(self) -> None:
        self._database.close()
