"""Arrow IPC, in its file form (also called Feather) and its stream form."""

from __future__ import annotations

import mmap
import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import PurePath
from pickle import PickleBuffer
from typing import IO, Any

import pyarrow as pa

from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats.arrow.arrays import is_sound, packed, tidied
from rowlift.io.formats.arrow.batches import Columns, in_field_type, joined
from rowlift.io.formats.arrow.chunks import damage
from rowlift.io.formats.arrow.file_metadata import with_metadata
from rowlift.io.formats.arrow.reading import RangeIndex, begin, chunk_weight, held_chunks
from rowlift.io.formats.arrow.sink import ArrowSink, ContainerFormat
from rowlift.io.formats.arrow.types import Array, types_within
from rowlift.model.flow import Chunk, Sample, Shape, Wanted
from rowlift.model.specs import MIB

_FILE_MAGIC = b"ARROW1"
_LARGEST_READ = 64 * MIB


class _Batches:
    """Reads a file's batches. Mapping the file lets a large batch be read a slice at a time."""

    def __init__(self, file: IO[bytes], *, mapped: bool = True) -> None:
        descriptor = file.fileno()
        self.size = os.fstat(descriptor).st_size
        self._map = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) if mapped else None
        source = (
            pa.BufferReader(pa.py_buffer(self._map)) if self._map else pa.OSFile(file.name, "r")
        )
        self.batches: Iterator[tuple[pa.RecordBatch, int]]
        """Each batch with its share of the file's size."""
        if os.pread(descriptor, len(_FILE_MAGIC), 0) == _FILE_MAGIC:
            whole = pa.ipc.open_file(source)
            count = whole.num_record_batches
            self.schema = whole.schema
            ends = ((whole.get_batch(at), self.size * (at + 1) // count) for at in range(count))
        else:
            stream = pa.ipc.open_stream(source)
            self.schema = stream.schema
            ends = ((batch, source.tell()) for batch in stream)
        self.batches = self._checked(ends)

    def _checked(self, ends: Iterator[tuple[Any, int]]) -> Iterator[tuple[pa.RecordBatch, int]]:
        start = 0
        for batch, end in ends:
            batch.validate()
            for array in batch.columns:
                is_sound(array)
                self.release()
            if len(batch):
                yield batch, end - start
                start = end

    def release(self) -> None:
        """Give back the pages that have been read. They return if they are read again."""
        if self._map:
            self._map.madvise(mmap.MADV_DONTNEED)


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    # Truncating a mapped file kills its reader, so only a private copy is ever mapped.
    with damage(file.name, "Arrow"):
        large = not (file.path and _has_small_batches(file.path))
    with file.seekable(private=large) as data, damage(file.name, "Arrow"):
        stored = _Batches(data, mapped=large)
        schema, pairs = stored.schema, stored.batches
        again = partial(_Batches, data, mapped=large)
        if index := RangeIndex.of(schema, lambda: sum(len(it) for it, _ in again().batches)):
            schema, pairs = schema.append(index.field), _indexed(pairs, index)
        head, rows = [], 0
        for pair in pairs:
            head.append(pair)
            rows += len(pair[0])
            if rows >= wanted.sample_rows:
                break
        batches = [batch for batch, _ in head]
        sample, origin = begin(file, "Arrow", schema, batches, wanted, stored.size)
        yield with_metadata(sample, schema.metadata)
        for chunk in held_chunks(origin, chain(head, pairs), chunk_weight(file) // 2):
            stored.release()
            yield chunk


def _has_small_batches(path: str) -> bool:
    with pa.OSFile(path, "r") as file:
        counted = file.read(len(_FILE_MAGIC)) == _FILE_MAGIC
        count = pa.ipc.open_file(file).num_record_batches if counted else 1
        return file.size() <= _LARGEST_READ * max(count, 1)


def _indexed(
    pairs: Iterator[tuple[pa.RecordBatch, int]], index: RangeIndex
) -> Iterator[tuple[pa.RecordBatch, int]]:
    start = 0
    for batch, size in pairs:
        yield index.added_to(batch, start), size
        start += len(batch)


def _packed_batch(columns: Columns) -> PickleBuffer:
    made = ((it, in_field_type(it, _tidy(joined(it, own)), used)) for it, own, used in columns)
    fields, arrays = zip(*made, strict=True)
    batch = pa.RecordBatch.from_arrays(list(arrays), schema=pa.schema(fields))
    return PickleBuffer(batch.serialize() if _is_one_message(batch.schema) else packed(batch))


def _tidy(joined: Array) -> Array:
    """Joining has copied the array, which leaves no stale bytes among plain values with no null."""
    plain = joined.type in (pa.string(), pa.large_string(), pa.int64(), pa.float64(), pa.date32())
    return joined if plain and not joined.null_count else tidied(joined)


def _is_one_message(schema: pa.Schema) -> bool:
    """Whether a batch is sure to need no message before its own, as a dictionary does."""
    kinds = (kind for field in schema for kind in types_within(field.type))
    return not any(isinstance(it, pa.DictionaryType | pa.BaseExtensionType) for it in kinds)


class _Writer:
    """Wraps pyarrow's IPC writer, and also acts as the file that it writes to."""

    closed = False

    def __init__(self, streamed: bool, write: Callable[[Any], object], schema: pa.Schema) -> None:
        self._write, self._schema, self._one_message = write, schema, _is_one_message(schema)
        self._pieces: list[Any] = []
        """What pyarrow has written, which still points into the batch."""
        options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
        file: Any = pa.PythonFile(self, "w")  # type: ignore[arg-type]
        self._writer = (pa.ipc.new_stream if streamed else pa.ipc.new_file)(
            file, schema, options=options
        )

    def write(self, data: Any) -> None:
        self._pieces.append(data)

    def add(self, data: Any) -> None:
        buffer = pa.py_buffer(data)
        if self._one_message:
            self._writer.write_batch(pa.ipc.read_record_batch(buffer, self._schema))
            # The last pieces spell this very message, which can be passed on without being read.
            repeated = 0
            while repeated < len(buffer):
                repeated += len(self._pieces.pop())
            self._pieces.append(data)
        else:
            self._writer.write_batch(pa.ipc.open_stream(buffer).read_next_batch())
        self._flush()

    def _flush(self) -> None:
        pieces, self._pieces = self._pieces, []
        for piece in pieces:
            self._write(piece)

    def close(self) -> None:
        self._writer.close()
        self._flush()


def write(file: OutputFile, shape: Shape) -> ArrowSink:
    streamed = file.immediate or ".arrows" in PurePath(file.name.lower()).suffixes

    def batches(data: IO[bytes]) -> Iterator[pa.RecordBatch]:
        return (batch for batch, _ in _Batches(data).batches)

    return ArrowSink(
        file, shape, ContainerFormat(_packed_batch, partial(_Writer, streamed), batches)
    )
