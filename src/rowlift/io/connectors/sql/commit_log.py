"""The last commit of each incremental pipeline into a table, stored in the same transaction."""

from __future__ import annotations

from rowlift.io.connectors.sql.database import Name, SqlDatabase
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Commit

FORMAT = 1
_LOG = "rowlift_commits"
_DEFINITION = """
    format integer NOT NULL, table_name text NOT NULL, writer text NOT NULL, commit_id text NOT NULL
"""


class CommitLog:
    def __init__(self, database: SqlDatabase, table: Name, writer: str) -> None:
        self._database, self._table, self._writer = database, table, writer

    def last(self) -> Commit | None:
        """Waits for any commit that is under way, such as that of a run which was just killed."""
        self._database.lock(self._table, self._writer)
        if not self._database.describe(self._table):
            return None
        log = self._database.beside(self._table, _LOG, None)
        query = f"SELECT format, commit_id FROM {log} {self._where}"
        rows = self._database.execute(query).fetchall() if log else ()
        if any(int(version) != FORMAT for version, _ in rows):
            raise self._error(f"a later release wrote the table {_LOG}", "upgrade rowlift")
        return max((Commit.parse(text) for _, text in rows), default=None)

    def store(self, commit: Commit, *, made: bool) -> None:
        """`made` says that the table is new, so any entry is left from one that was dropped."""
        database, last = self._database, self.last()
        if last and last.number >= commit.number and not made:
            cause = f"another run of this pipeline has committed to {self._table[-1]} meanwhile"
            raise self._error(cause, "run the pipeline in one place, with one folder of state")
        if not (log := database.beside(self._table, _LOG, _DEFINITION)):
            cause = f"an incremental run records its commits in the table {_LOG}, and may not"
            raise self._error(cause, "let the user create that table, and read and write it")
        database.execute(f"DELETE FROM {log} {self._where}")
        name, writer = database.log_name(self._table), database.literal(self._writer)
        database.execute(f"INSERT INTO {log} VALUES ({FORMAT}, {name}, {writer}, '{commit}')")

    @property
    def _where(self) -> str:
        name, writer = self._database.log_name(self._table), self._database.literal(self._writer)
        return f"WHERE table_name = {name} AND writer = {writer}"

    def _error(self, cause: str, fix: str) -> RunError:
        return RunError(cause, fix, Place(self._database.label))
