"""A private folder for one step's records, and the DuckDB that works on them."""

from __future__ import annotations

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from rowlift.io.files.cleanup import private_folder
from rowlift.model.errors import RunError
from rowlift.model.sets import SetStep

_MOST_THREADS = 8
_MEGABYTES_A_THREAD = 200
_SECONDS_BETWEEN_INTERRUPTS = 0.05
_LOCKED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
}


class OutOfMemory(RunError):
    """A query held more than it may, in a form that DuckDB cannot spill."""


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def cause_of(error: Exception) -> str:
    """The first line of one of DuckDB's errors, without its class."""
    return re.sub(r"^([\w ]+ Error: )+", "", str(error).partition("\n")[0]).rstrip("!.")


def connect(threads: int = 1, folder: str | None = None) -> duckdb.DuckDBPyConnection:
    """A database that can reach no file outside `folder`, where it spills, and no network."""
    memory = f"{max(threads, 2) * _MEGABYTES_A_THREAD}MB"
    spill = os.path.join(folder, "spill") if folder else ""
    limits: dict[str, Any] = {"threads": threads, "memory_limit": memory, "temp_directory": spill}
    database = duckdb.connect(":memory:", config=_LOCKED | limits)
    database.execute(
        f"SET allowed_directories = [{quoted(folder + os.sep) if folder else ''}];"
        " SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian';"
        " SET enable_progress_bar = false; SET enable_external_access = false;"
        " SET lock_configuration = true"
    ).fetchall()
    return database


def as_bytes(batch: pa.RecordBatch) -> pa.Buffer:
    """An IPC stream. It is measured first, since a buffer that grows is copied again and again."""

    def write(sink: Any) -> Any:
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return sink

    buffer = pa.allocate_buffer(write(pa.MockOutputStream()).size())
    write(pa.FixedSizeBufferWriter(buffer))
    return buffer


class Database:
    """One thread may query it while another closes it."""

    def __init__(self, step: SetStep, threads: int) -> None:
        self._step, self._stack = step, ExitStack()
        self._busy, self._closed = threading.Lock(), False
        with self.failures():
            self.folder = self._stack.enter_context(private_folder(tempfile.gettempdir()))
        self._connection = connect(min(threads, _MOST_THREADS), self.folder)

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Word a lack of room on disk or in memory. Other errors of DuckDB's pass."""
        try:
            with self._busy:
                if self._closed:
                    raise RunError("the work was cancelled")
                yield
        except (OSError, MemoryError, duckdb.Error, pa.ArrowException) as error:
            # An error that passed through Arrow keeps only its text.
            if isinstance(error, MemoryError) or "Out of Memory Error" in str(error):
                if "temp" not in str(error).partition("\n")[0]:
                    fix = "split the input, or do less in this step"
                    told = self._step.error("it needs more memory than it may use", fix)
                    raise OutOfMemory(told.cause, told.fix, told.place) from None
            elif not (getattr(error, "errno", None) or "IO Error" in str(error)):
                raise
            why = getattr(error, "strerror", None) or cause_of(error).rpartition(": ")[2]
            cause = f"cannot hold records in {tempfile.gettempdir()}: {why}"
            raise self._step.error(cause, "free some space, or set TMPDIR") from None
        except RuntimeError as error:
            # DuckDB wraps an interrupt in an error of its own.
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise error.__cause__ from None
            raise

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self.failures():
            return self._connection.execute(query).fetchall()

    def describe(self, query: str) -> list[tuple[str, str]]:
        """The name and the type of each column of a query."""
        with self.failures():
            relation = self._connection.sql(query)
            return list(zip(relation.columns, map(str, relation.types), strict=True))

    def read(self, query: str, rows: int) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        """Start a query, whose batches have up to so many rows."""
        with self.failures():
            reader = self._connection.sql(query).to_arrow_reader(rows)
        return reader.schema, self._batches(reader)

    def _batches(self, reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        try:
            while True:
                with self.failures():
                    batch = next(reader, None)
                if batch is None:
                    return
                yield batch
        finally:
            reader.close()

    def close(self) -> None:
        self._closed = True
        while not self._busy.acquire(timeout=_SECONDS_BETWEEN_INTERRUPTS):
            self._connection.interrupt()
        try:
            self._connection.close()
            self._stack.close()
        finally:
            self._busy.release()
