"""What the sink and the source need of a table format."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import pyarrow as pa

from rowlift.io.formats.arrow.types import DataType
from rowlift.model import secrets
from rowlift.model.errors import Place, RowliftError, RunError
from rowlift.model.flow import Commit

Config = Mapping[str, Any]
Batches = Callable[[], Iterator[pa.RecordBatch]]


class LakeTable(Protocol):
    """Its methods raise whatever the library does. Callers put them within `failures`."""

    format: str
    name: str

    def schema(self) -> pa.Schema | None:
        """The table's columns as they are now, or None if there is no such table."""

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The rows of the version that `schema` last saw."""

    def stored(self, kind: DataType) -> DataType | None:
        """The type that holds the values of a type that is not nested, if the format has one."""

    def last_commit(self, writer: str) -> Commit | None: ...

    def write(
        self,
        schema: pa.Schema,
        batches: Batches,
        config: Config,
        writer: str,
        commit: Commit | None,
    ) -> None:
        """Make one atomic commit, which creates the table and adds new columns as needed."""


def gathered(batches: Iterator[pa.RecordBatch], least_bytes: int) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) >= least_bytes:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


@contextmanager
def failures(action: str, table: LakeTable) -> Iterator[None]:
    try:
        yield
    except RowliftError:
        raise
    # The libraries raise plain Exception, and pass on the errors of every catalogue and store.
    except Exception as error:
        detail = secrets.redact(" ".join(str(error).split())[:400]) or type(error).__name__
        cause = f"cannot {action} this {table.format} table: {detail}"
        fix = "check its address, its permissions and its constraints, then run again"
        raise RunError(cause, fix, Place(table.name)) from None
