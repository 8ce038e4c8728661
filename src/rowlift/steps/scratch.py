"""A temporary SQLite database, for what a built-in cannot hold in memory."""

from collections.abc import Iterable
from typing import Any

from rowlift.model.errors import RunError

_CACHE_KIB = 32 * 1024


class Scratch:
    def __init__(self, entry: str, table: str, path: str = "") -> None:
        """`entry` is named in errors, and `table` is the statement that creates its table."""
        import sqlite3

        self._entry, self._error = entry, sqlite3.Error
        # A database with no name is unlinked as it is made, so even a kill leaves nothing behind.
        settings = f"PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA journal_mode = OFF"
        try:
            cursor = sqlite3.connect(path, isolation_level=None, check_same_thread=False).cursor()
            cursor.executescript(f"{settings}; PRAGMA synchronous = OFF; {table}; BEGIN")
        except self._error as error:
            raise self._full(error) from None
        self._cursor = cursor

    def run(self, statement: str, values: tuple[Any, ...]) -> Any:
        try:
            return self._cursor.execute(statement, values)
        except self._error as error:
            raise self._full(error) from None

    def rows(self, query: str) -> Iterable[tuple[Any, ...]]:
        """Rows that can be read while other statements run."""
        return self._cursor.connection.execute(query)

    def run_many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        try:
            self._cursor.executemany(statement, rows)
        except self._error as error:
            raise self._full(error) from None

    def _full(self, error: Exception) -> RunError:
        fix = "free some space in the temporary folder, or set TMPDIR to a larger disk"
        return RunError(f"{self._entry} cannot store its keys: {error}", fix)
