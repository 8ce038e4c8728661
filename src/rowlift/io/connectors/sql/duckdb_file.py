"""Opening a DuckDB file, which one process at a time may write, and what its errors mean."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from rowlift.model.delivery import Outage
from rowlift.model.errors import Place, RunError

Connection = Any

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
}
_IN_USE = ("Could not set lock", "different configuration", "already attached")
_PASSING = (*_IN_USE, "No space left", "onflict")


def connect(path: str, seconds: float, *, read_only: bool) -> Connection:
    """Waits that long for another program to close the file."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            # DuckDB gives other meanings to some relative paths, such as those that start `md:`.
            connection = duckdb.connect(os.path.abspath(path), read_only, _CONFIG)
            break
        except duckdb.Error as error:
            if not any(it in str(error) for it in _IN_USE) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    # Given a CSV or a Parquet file, DuckDB opens a database in memory, whose rows would be lost.
    about = "SELECT path, type FROM duckdb_databases() WHERE database_name = current_database()"
    ((stored, kind),) = connection.execute(about).fetchall()
    if not stored or kind != "duckdb":
        connection.close()
        raise RunError("this is not a DuckDB file", "set path to one", Place(path))
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


@contextmanager
def failures(path: str, fix: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        said = " ".join(str(error).partition("\n\nLINE ")[0].split())
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise error.__cause__ from None
        if any(it in said for it in _PASSING):
            raise Outage(f"{path}: {said}") from None
        raise RunError(said, fix, Place(path)) from None
