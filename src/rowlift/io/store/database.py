"""A project's SQLite database, in `.rowlift/` under its folder.

- A transaction that `write` has left is on the disk. One that failed, for lack of space or any
  other reason, changed nothing, and the next may succeed.
- Readers see one moment, and hold up no writer until the log passes `LOG_BYTES` or the disk is
  nearly full.
- Other processes may have the same store open.
"""

from __future__ import annotations

import errno
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rowlift.io.files.syncing import sync
from rowlift.io.store import schema
from rowlift.io.store.folder import FOLDER as FOLDER
from rowlift.io.store.folder import make_folder
from rowlift.model.errors import Place, RunError
from rowlift.model.specs import MIB

FILE = "store.db"
LOG_BYTES = 256 * MIB
"""Past this log size, the writer waits for the readers that keep SQLite from reusing the log."""
WAIT_SECONDS = 20.0
"""How long to wait for a lock that another connection holds."""

_BLOCKED = 1
"""The answer of a checkpoint that could not finish."""
_SECONDS_FOR_READERS = 0.05
_IDLE_READERS = 4
_CHECKPOINT_PAGES = 4096
_KEPT_LOG_BYTES = 32 * MIB
_WRITER_CACHE_KIB = 32 * 1024
_RESTORE = f"restore {FOLDER} from a backup, or move it aside to start with an empty store"


class StoreError(RunError):
    def __init__(
        self,
        cause: str,
        fix: str = "",
        place: Place | None = None,
        *,
        full: bool = False,
        locked: bool = False,
    ) -> None:
        super().__init__(cause, fix, place)
        self.full = full
        """Whether the disk has no room."""
        self.locked = locked
        """Whether another process held the store for too long."""


class Database:
    def __init__(self, project_folder: str | os.PathLike[str]) -> None:
        self.folder = os.path.abspath(os.path.join(project_folder, FOLDER))
        self.path = os.path.join(self.folder, FILE)
        self._writing = threading.Lock()
        self._pooling = threading.Lock()
        self._idle: list[sqlite3.Connection] = []
        self._listeners: tuple[Callable[[], object], ...] = ()
        self._log_limit = LOG_BYTES
        self._closed = False
        with self._explained():
            self._make_files()
            self._writer = self._connect()
            try:
                self._prepare()
            except BaseException:
                self._writer.close()
                raise

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """A read transaction that any thread may open. Fetch all results before leaving it."""
        with self._explained():
            with self._pooling:
                self._require_open()
                idle = self._idle.pop() if self._idle else None
            connection = idle or self._connect("PRAGMA query_only = ON")
            try:
                connection.execute("BEGIN")
                yield connection
            finally:
                self._give_back(connection)

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """One transaction, synced on leaving and undone by any exception. It does not nest."""
        with self._writing, self._explained():
            self._require_open()
            try:
                with self._transaction():
                    yield self._writer
            finally:
                self._bound_log()
        for listener in self._listeners:
            listener()

    def on_commit(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call it in the writing thread after each `write`, until the result is called.

        It must be quick and must not raise. It hears nothing of other processes.
        """

        def cancel() -> None:
            with self._pooling:
                self._listeners = tuple(it for it in self._listeners if it is not callback)

        with self._pooling:
            self._listeners += (callback,)
        return cancel

    def close(self) -> None:
        with self._writing, self._pooling:
            self._closed = True
            while self._idle:
                self._idle.pop().close()
            self._writer.close()

    def _make_files(self) -> None:
        make_folder(self.folder)
        # Closing a descriptor drops every lock that this process has on the file, so one that
        # exists is left to SQLite. Its log takes the same permissions.
        with suppress(FileExistsError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            sync(os.path.dirname(self.folder))

    def _connect(self, *settings: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        for setting in settings:
            connection.execute(setting)
        return connection

    def _prepare(self) -> None:
        # Check the format before changing any setting, so that a foreign file is left as it was.
        found = self._format()
        self._insist("journal_mode = WAL", WAIT_SECONDS)
        for setting in (
            "synchronous = FULL",
            f"wal_autocheckpoint = {_CHECKPOINT_PAGES}",
            f"journal_size_limit = {_KEPT_LOG_BYTES}",
            f"cache_size = -{_WRITER_CACHE_KIB}",
            # Debian's default zeroes every freed page, which doubles what a queue writes.
            "secure_delete = FAST",
        ):
            self._writer.execute(f"PRAGMA {setting}")
        if found != schema.FORMAT:
            with self._transaction():
                schema.upgrade(self._writer, self._format())

    def _format(self) -> int:
        """The store's format version, or 0 for an empty file."""
        application, version, objects = self._writer.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or version or objects):
            return 0
        if application != schema.APPLICATION_ID or version < 1:
            raise self._error("this database is not a rowlift store", "move it somewhere else")
        if version > schema.FORMAT:
            raise self._error(
                f"the store has format {version}, and this rowlift reads up to {schema.FORMAT}",
                "upgrade rowlift to the release that wrote it",
            )
        return int(version)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._writer.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._writer.execute("COMMIT")
        except BaseException:
            self._writer.rollback()
            raise

    def _bound_log(self) -> None:
        """Keep the write-ahead log small.

        Errors are ignored, as the transaction has already ended.
        """
        with suppress(OSError, sqlite3.Error):
            size = os.path.getsize(self.path + "-wal")
            if size <= LOG_BYTES:
                self._log_limit = LOG_BYTES
                # Emptying the log can need as much room as it holds. One that had filled the disk
                # could never be emptied, and would refuse every write for good.
                if 2 * size > shutil.disk_usage(self.folder).free:
                    self._insist("wal_checkpoint(TRUNCATE)", _SECONDS_FOR_READERS)
            elif size > self._log_limit:
                # A reader that never lets go must not cost every commit the whole wait.
                self._log_limit = 2 * size
                self._insist("wal_checkpoint(TRUNCATE)", WAIT_SECONDS)

    def _insist(self, pragma: str, seconds: float) -> None:
        """Try until nothing is in the way, for the two that SQLite's own waiting does not serve.

        A change of journal mode does not wait at all, and a checkpoint waits for one slot, which
        readers may hand on to each other for ever.
        """
        deadline = time.monotonic() + seconds
        self._writer.execute("PRAGMA busy_timeout = 0")
        try:
            while True:
                late = time.monotonic() > deadline
                try:
                    if self._writer.execute(f"PRAGMA {pragma}").fetchone()[0] != _BLOCKED or late:
                        return
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or late:
                        raise
                time.sleep(0.005)
        finally:
            self._writer.execute(f"PRAGMA busy_timeout = {round(WAIT_SECONDS * 1000)}")

    def _give_back(self, connection: sqlite3.Connection) -> None:
        connection.rollback()
        with self._pooling:
            if not self._closed and len(self._idle) < _IDLE_READERS:
                self._idle.append(connection)
                return
        connection.close()

    def _require_open(self) -> None:
        if self._closed:
            raise self._error("the store has been closed", "")

    def _error(self, cause: str, fix: str, **kind: bool) -> StoreError:
        return StoreError(cause, fix, Place(self.path), **kind)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._explanation(error) from error

    def _explanation(self, error: sqlite3.Error | OSError) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        no_room = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        # SQLite reports a quota, a limit on file size and a failed sync as a plain I/O error.
        unwritten = getattr(error, "sqlite_errorcode", 0) in (
            sqlite3.SQLITE_IOERR_WRITE,
            sqlite3.SQLITE_IOERR_SHMSIZE,
        )
        if no_room or unwritten or code == sqlite3.SQLITE_FULL:
            cause = "the disk is full or failing" if unwritten else "the disk is full"
            return self._error(cause, "free some space; what was stored is safe", full=True)
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self._error(f"the store is damaged: {error}", _RESTORE)
        if code == sqlite3.SQLITE_BUSY:
            cause = "another program keeps the store locked"
            return self._error(cause, "stop it, or try again", locked=True)
        if code == sqlite3.SQLITE_ERROR:
            return self._error(f"the store is not as rowlift expects: {error}", _RESTORE)
        reason = error.strerror if isinstance(error, OSError) else error
        fix = f"check that the project's folder exists, and that you may write to {FOLDER} in it"
        return self._error(f"cannot use the store: {reason}", fix)
