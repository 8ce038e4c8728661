"""Writes parts to a file that has one schema throughout.

- Parts go straight to the file while the schema holds. Once it may not, the rest are spooled,
  and at the end everything is written again under the schema that holds it all.
- The schema, and the place where each batch ends, depend only on the records. So the bytes are
  the same however the records were cut into parts, and whether or not they were spooled.
- Workers gather and encode each batch. A column is read here only if its type has to change.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pickle import PickleBuffer
from typing import IO, Any, Protocol

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.files.spool import Spool
from rowlift.io.files.tasks import OrderedTasks
from rowlift.io.formats.arrow.arrays import weight_of
from rowlift.io.formats.arrow.batches import Columns, PartRows, encoded_batch
from rowlift.io.formats.arrow.layout import Seen
from rowlift.io.formats.arrow.to_python import carried, cast_to
from rowlift.io.formats.arrow.types import Array, carried_type
from rowlift.io.formats.arrow.unify import ColumnPiece, Dictionaries, OpenedPart, Unifier
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Part, Shape, Workers
from rowlift.model.specs import MIB

BATCH_ROWS = 1 << 17
BATCH_BYTES = 64 * MIB
_FEW_BATCHES = 8
"""These cost less to encode here than it costs every worker to import pyarrow."""


class BatchWriter(Protocol):
    def add(self, encoded: Any, /) -> None: ...

    def close(self) -> None: ...


class ContainerFormat(Struct, frozen=True):
    """What differs between the formats that store a schema."""

    encode: Callable[[Columns], Any]
    """Runs in a worker, and gives what the writer adds to the file."""
    writer: Callable[[Callable[[Any], object], pa.Schema], BatchWriter]
    batches: Callable[[IO[bytes]], Iterator[pa.RecordBatch]] | None = None
    """Reads back what the writer wrote. Without it, every part waits for the final schema."""
    parquet: bool = False


class _Waiting(Struct, frozen=True):
    """Rows of one part that are not yet in a batch."""

    body: Any
    pieces: list[ColumnPiece]
    start: int
    stop: int

    def arrays(self) -> list[Array]:
        return [piece.array[self.start : self.stop] for piece in self.pieces]

    def weight(self) -> int:
        return sum(map(weight_of, self.arrays()))

    def rows(self) -> PartRows:
        # Copy the rows, since a slice would be pickled with the whole of its array.
        columns = [
            it.place or pa.concat_arrays([it.array[self.start : self.stop]]) for it in self.pieces
        ]
        return PartRows(PickleBuffer(self.body), columns, self.start, self.stop)


class _Batches:
    """Cuts parts of one schema into batches, and has them encoded and written."""

    def __init__(
        self,
        file: OutputFile,
        container: ContainerFormat,
        unifier: Unifier,
        short: bool,
        metadata: Any = None,
    ) -> None:
        self.schema = unifier.schema
        self._left_for_here = _FEW_BATCHES if short else 0
        self._file, self._container, self._unifier = file, container, unifier
        self._dictionaries = Dictionaries(unifier)
        self._abandoned = False
        described = self.schema.with_metadata(metadata) if metadata else self.schema
        self._writer = container.writer(self._write, described)
        self._tasks = OrderedTasks[Any](self._writer.add)
        self._waiting: list[_Waiting] = []
        self._rows = self._weight = 0

    def _write(self, data: Any) -> None:
        if not self._abandoned:
            self._file.write(data)

    def add(self, block: OpenedPart) -> None:
        self.add_pieces(block.body, self._unifier.pieces(block), block.count)

    def add_pieces(self, body: Any, pieces: list[ColumnPiece], count: int) -> None:
        self._waiting.append(_Waiting(body, pieces, 0, count))
        self._rows += count
        self._weight += self._waiting[-1].weight()
        while self._rows >= BATCH_ROWS or self._weight > BATCH_BYTES:
            self._left_for_here -= 1
            self._write_one(self._file.workers if self._left_for_here < 0 else None)

    def _write_one(self, workers: Workers | None) -> None:
        rows = BATCH_ROWS
        while (weight := self._weigh(rows)) > BATCH_BYTES and rows > 1:
            rows //= 2
        taken, self._waiting = self._split(rows)
        self._rows, self._weight = max(self._rows - rows, 0), self._weight - weight
        position = self.schema.get_field_index
        used = self._dictionaries.of_batch(
            lambda name: (it.arrays()[position(name)] for it in taken)
        )
        arguments = self.schema.serialize().to_pybytes(), [it.rows() for it in taken], used
        self._tasks.add(workers, encoded_batch, self._container.encode, *arguments)

    def _weigh(self, rows: int) -> int:
        return sum(it.weight() for it in self._split(rows)[0])

    def _split(self, rows: int) -> tuple[list[_Waiting], list[_Waiting]]:
        before, after = [], []
        for it in self._waiting:
            cut = min(it.start + max(rows, 0), it.stop)
            if cut > it.start:
                before.append(replace(it, stop=cut))
            if cut < it.stop:
                after.append(replace(it, start=cut))
            rows -= it.stop - it.start
        return before, after

    def close(self) -> None:
        # A small output is encoded here sooner than a worker could import pyarrow.
        while self._rows:
            self._write_one(self._file.workers if self._tasks.used_workers else None)
        self._tasks.finish()
        self._writer.close()

    def abandon(self) -> None:
        self._abandoned = True
        self._tasks.cancel()
        with suppress(Exception):
            self._writer.close()


class ArrowSink(FileSink):
    def __init__(self, file: OutputFile, shape: Shape, container: ContainerFormat) -> None:
        super().__init__(file)
        # Even a pipe gets nothing until the end.
        self.immediate = False
        self._container, self._unifier = container, Unifier(shape, container.parquet)
        self.encoder, self._short = self._unifier.encoder, shape.short
        self._batches: _Batches | None = None
        self._seen: dict[str, Seen | None] = {}
        """A summary of each column, over the records that went straight to the file."""
        self._early: tuple[IO[bytes], pa.Schema] | None = None
        self._spool: Spool[Part] | None = None
        self._metadata: Mapping[bytes, bytes] = {}

    def use_workers(self, workers: Workers) -> bool:
        super().use_workers(workers)
        return True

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
                self._batches.add(block)
                self._seen = self._unifier.seen
                return
            self._spooled().add(part)

    def note_metadata(self, metadata: Mapping[bytes, bytes]) -> None:
        self._metadata = metadata
        if self._batches:
            with self.file.failures():
                self._spooled()

    def _spooled(self) -> Spool[Part]:
        """The spool for the remaining parts. What went straight to the file is written again."""
        if self._batches:
            self._batches.close()
            self._early, self._batches = (self.file.restart(), self._batches.schema), None
        self._spool = self._spool or self.file.spool()
        return self._spool

    def write_whole(self, unifier: Unifier, batches: Iterable[pa.RecordBatch]) -> None:
        """Write and prepare a file from batches in the carried types of a settled schema."""
        self._batches = _Batches(self.file, self._container, unifier, self._short)
        for batch in batches:
            pieces = [ColumnPiece(array, None) for array in batch.columns]
            self._batches.add_pieces(b"", pieces, batch.num_rows)
        self.prepare()

    def _goes_straight(self) -> bool:
        if not self._container.batches:
            return False
        schema = self._unifier.schema
        unchanged = self._batches is None or schema.equals(self._batches.schema)
        return self.file.rewindable and self._unifier.reversible and unchanged and bool(schema)

    def _open(self) -> _Batches:
        return _Batches(self.file, self._container, self._unifier, self._short, self._metadata)

    def finish(self) -> None:
        if self._batches is None:
            self._unifier.settle(self._blocks)
            if self._unifier.count and not self._unifier.schema:
                cause = "the records have no fields, and this format needs at least one column"
                raise RunError(cause, "keep a field, or write JSON", Place(self.file.name))
            self._batches = self._open()
            for block in self._blocks():
                self._batches.add(block)
        self._batches.close()
        self._release()

    def _blocks(self) -> Iterator[OpenedPart]:
        if self._early and self._container.batches:
            early, schema = self._early
            early.seek(0)
            for batch in self._container.batches(early):
                pieces = {
                    it.name: ColumnPiece(
                        cast_to(carried_type(it.type), carried(array)), self._seen[it.name]
                    )
                    for it, array in zip(schema, batch.columns, strict=True)
                }
                yield OpenedPart(pieces, batch.num_rows)
        if self._spool:
            yield from map(self._unifier.open, self._spool)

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
