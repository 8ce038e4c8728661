"""Writes parts to a file that has one schema throughout.

- Parts go straight to the file while the schema holds. Once it may not, the rest are spooled,
  and at the end everything is written again under the schema that holds it all.
- The schema, and the place where each batch ends, depend only on the records. So the bytes are
  the same however the records were cut into parts, and whether or not they were spooled.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, Protocol

import pyarrow as pa
from msgspec import Struct

from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.formats.arrow.arrays import weight_of
from rowlift.io.formats.arrow.layout import Seen
from rowlift.io.formats.arrow.to_python import carried, cast_to
from rowlift.io.formats.arrow.types import Array, carried_type
from rowlift.io.formats.arrow.unify import Block, Piece, Unifier
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Part, Shape
from rowlift.model.specs import MIB

BATCH_ROWS = 1 << 17
BATCH_BYTES = 64 * MIB


class BatchWriter(Protocol):
    def write_batch(self, batch: pa.RecordBatch) -> None: ...

    def close(self) -> None: ...


class Container(Struct, frozen=True):
    """What differs between Parquet and Arrow IPC."""

    writer: Callable[[Any, pa.Schema], BatchWriter]
    batches: Callable[[IO[bytes]], Iterator[pa.RecordBatch]]
    """Reads back what the writer wrote."""
    prepared: Callable[[Array], Array] = lambda array: array
    parquet: bool = False


class _Outlet:
    """The output as pyarrow expects a file to be."""

    closed = False

    def __init__(self, file: OutputFile) -> None:
        self.file: OutputFile | None = file

    def write(self, data: Any) -> None:
        if self.file:
            self.file.write(data)


class _Batches:
    """Cuts arrays of one schema into batches, and writes them."""

    def __init__(self, file: OutputFile, container: Container, unifier: Unifier) -> None:
        self.schema = unifier.schema
        self._container, self._dress = container, unifier.dresser(self.schema)
        self._outlet = _Outlet(file)
        self._writer = container.writer(pa.PythonFile(self._outlet, "w"), self.schema)  # type: ignore[arg-type]
        self._waiting: list[list[Array]] = []
        self._rows = self._weight = 0

    def add(self, arrays: list[Array]) -> None:
        self._waiting.append(arrays)
        self._rows += len(arrays[0])
        self._weight += sum(map(weight_of, arrays))
        while self._rows >= BATCH_ROWS or self._weight > BATCH_BYTES:
            self._write_one()

    def _write_one(self) -> None:
        rows = BATCH_ROWS
        while (weight := self._weigh(rows)) > BATCH_BYTES and rows > 1:
            rows //= 2
        taken, self._waiting = self._split(rows)
        self._rows, self._weight = max(self._rows - rows, 0), self._weight - weight
        columns = [pa.concat_arrays(pieces) for pieces in zip(*taken, strict=True)]
        del taken
        self._writer.write_batch(self._dress(list(map(self._container.prepared, columns))))

    def _weigh(self, rows: int) -> int:
        return sum(weight_of(array) for arrays in self._split(rows)[0] for array in arrays)

    def _split(self, rows: int) -> tuple[list[list[Array]], list[list[Array]]]:
        before, after = [], []
        for arrays in self._waiting:
            if rows > 0:
                before.append([array[:rows] for array in arrays])
            if rows < len(arrays[0]):
                after.append([array[max(rows, 0) :] for array in arrays])
            rows -= len(arrays[0])
        return before, after

    def close(self) -> None:
        while self._rows:
            self._write_one()
        self._writer.close()

    def abandon(self) -> None:
        self._outlet.file = None
        with suppress(Exception):
            self._writer.close()


class ArrowSink(FileSink):
    def __init__(self, file: OutputFile, shape: Shape, container: Container) -> None:
        super().__init__(file)
        # Even a pipe gets nothing until the end.
        self.immediate = False
        self._container, self._unifier = container, Unifier(shape, container.parquet)
        self.encoder = self._unifier.encoder
        self._batches: _Batches | None = None
        self._seen: dict[str, Seen | None] = {}
        """Of the records that went straight to the file."""
        self._early: tuple[IO[bytes], pa.Schema] | None = None
        self._spool: IO[bytes] | None = None

    def widened(self) -> list[str]:
        return self._unifier.widened

    def write(self, part: Part) -> None:
        if not part.count:
            return
        with self.file.failures():
            block = self._unifier.open(part)
            self._unifier.add(block)
            if self._spool is None and self._goes_straight():
                self._batches = self._batches or self._open()
                self._batches.add(self._unifier.arrays(block))
                self._seen = self._unifier.seen
                return
            if self._batches:
                self._batches.close()
                self._early, self._batches = (self.file.restart(), self._batches.schema), None
            self._spool = self._spool or self.file.spool()
            pickle.dump(part, self._spool, 5)

    def _goes_straight(self) -> bool:
        schema = self._unifier.schema
        unchanged = self._batches is None or schema.equals(self._batches.schema)
        return self.file.rewindable and self._unifier.reversible and unchanged and bool(schema)

    def _open(self) -> _Batches:
        return _Batches(self.file, self._container, self._unifier)

    def finish(self) -> None:
        if self._batches is None:
            self._unifier.settle(self._blocks)
            if self._unifier.count and not self._unifier.schema:
                cause = "the records have no fields, and this format needs at least one column"
                raise RunError(cause, "keep a field, or write JSON", Place(self.file.name))
            self._batches = self._open()
            for block in self._blocks():
                self._batches.add(self._unifier.arrays(block))
        self._batches.close()
        self._release()

    def _blocks(self) -> Iterator[Block]:
        if self._early:
            early, schema = self._early
            early.seek(0)
            for batch in self._container.batches(early):
                pieces = {
                    it.name: Piece(
                        cast_to(carried_type(it.type), carried(array)), self._seen[it.name]
                    )
                    for it, array in zip(schema, batch.columns, strict=True)
                }
                yield Block(pieces, batch.num_rows)
        if self._spool:
            end = self._spool.seek(0, 2)
            self._spool.seek(0)
            while self._spool.tell() < end:
                yield self._unifier.open(pickle.load(self._spool))

    def _release(self) -> None:
        for file in self._spool, self._early and self._early[0]:
            if file:
                with suppress(OSError):
                    file.close()

    def abort(self) -> None:
        if self._batches:
            self._batches.abandon()
        self._release()
        super().abort()
