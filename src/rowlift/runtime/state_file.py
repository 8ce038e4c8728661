"""A SQLite file in which runs remember something, locked against a second run."""

from __future__ import annotations

import fcntl
import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import blake2b
from typing import Any

from rowlift.catalog.declaration import GENERATOR, INCREMENTAL
from rowlift.catalog.paths import from_project, is_relative, path_from
from rowlift.io.store.folder import make_folder
from rowlift.model import secrets
from rowlift.model.credentials import is_private
from rowlift.model.errors import Place
from rowlift.model.specs import Endpoint
from rowlift.runtime.verdicts import Verdict

_SAY_HOW_NOT_WHERE = {"mode", "key", "newer_by", "headers", "user", "username", "options"}
_SAY_HOW_NOT_WHERE |= {"incremental", "lag", "partition_by", "file_bytes", "file_seconds"}
_CREDENTIALS = r"(?i)(?<=://)[^/@]*@|\b(?:user|password|\w*key|sig\w*)=[^\s;&]*"


def digest(*parts: object) -> bytes:
    return blake2b(ascii(parts).encode(), digest_size=16).digest()


def place_of(endpoint: Endpoint, project: str | None = None) -> bytes:
    """A digest that is equal for endpoints at the same place, whatever their credentials.

    With `project`, a path within that folder keeps its digest when the folder is moved.
    """
    where: dict[str, Any] = {}
    parameters = secrets.resolve(endpoint.parameters)
    if project and endpoint.type == "file":
        parameters = {"path": parameters.get("path", "-")}
    for name, value in parameters.items():
        if endpoint.type == GENERATOR:
            # Any parameter of the user's may say what is read, whatever it means to a connector.
            if name != INCREMENTAL.name and not is_private(name):
                where[name] = re.sub(_CREDENTIALS, "", str(value))
        elif name == "path" and project and value != "-":
            paths = [value] if isinstance(value, str) else value
            where[name] = sorted(
                from_project(path_from(endpoint.folder, it), project, is_relative(it))
                for it in paths
            )
        elif name == "path" and endpoint.type == "sqlite":
            where[name] = os.path.realpath(path_from(endpoint.folder, value))
        elif name == "conn_str" or not (name in _SAY_HOW_NOT_WHERE or is_private(name)):
            where[name] = re.sub(_CREDENTIALS, "", str(value))
    return digest(endpoint.type, sorted(where.items()))


class StateFile:
    def __init__(
        self, path: str, format: int, tables: str, *, lock: str | None = None, busy: str = ""
    ) -> None:
        """Runs with the same `lock` exclude each other. `busy` is the second one's message."""
        self.path = path
        self._in_use = threading.Lock()
        with state_failures(path), ExitStack() as stack:
            folder = os.path.dirname(os.path.abspath(path))
            os.makedirs(os.path.dirname(folder), exist_ok=True)
            make_folder(folder)
            if lock:
                guard = stack.enter_context(open(f"{path}.{lock}.lock", "ab"))
                try:
                    fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise Verdict(busy, "wait for the other to end", Place(path)) from None
            self._database = sqlite3.connect(path, timeout=60, check_same_thread=False)
            stack.callback(self._database.close)
            (found,) = self._database.execute("PRAGMA user_version").fetchone()
            if found > format:
                cause = f"this is in format {found}, and this rowlift reads format {format}"
                raise Verdict(cause, "use the rowlift that wrote it", Place(path))
            if not found:
                tables = re.sub("CREATE (TABLE|INDEX)", r"\g<0> IF NOT EXISTS", tables)
                version = f"PRAGMA user_version = {format}"
                self._database.executescript(f"PRAGMA journal_mode = WAL; {tables}; {version}")
            self._opened = stack.pop_all()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        # Chunks are read ahead on one thread while results are written on another.
        with self._in_use, state_failures(self.path), self._database:
            yield self._database

    def close(self) -> None:
        with self._in_use:
            # A worker may still have the file open, and closing would then leave the log unmerged.
            with suppress(sqlite3.Error):
                self._database.execute("PRAGMA wal_checkpoint(PASSIVE)")
            self._opened.close()


@contextmanager
def state_failures(path: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise damaged(path, "its tables cannot be read") from None
    except (OSError, sqlite3.Error) as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            raise damaged(path, str(error)) from None
        cause = f"cannot keep state here: {getattr(error, 'strerror', error)}"
        fix = "check its permissions and the free space, or name another folder with --state"
        raise Verdict(cause, fix, Place(path)) from None


def damaged(path: str, detail: str) -> Verdict:
    fix = "restore it from a backup, or move it away to start afresh"
    return Verdict(f"the saved state is damaged: {detail}", fix, Place(path))
