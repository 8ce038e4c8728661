"""Arrow IPC, in its file form (also called Feather) and its stream form."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa

from rowlift.formats.arrow.arrays import is_sound, tidied
from rowlift.formats.arrow.chunks import damage
from rowlift.formats.arrow.reading import RangeIndex, begin, chunk_weight, held_chunks
from rowlift.formats.arrow.sink import ArrowSink, Container
from rowlift.formats.input_file import InputFile
from rowlift.formats.output_file import OutputFile
from rowlift.model.flow import Chunk, Sample, Shape, Wanted

_FILE_MAGIC = b"ARROW1"


class _Mapped:
    """A mapped file, so that a batch of any size can be read a slice at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.size = len(self._map)
        source = pa.BufferReader(pa.py_buffer(self._map))
        self.batches: Iterator[tuple[pa.RecordBatch, int]]
        """Each with its share of the file."""
        if self._map[: len(_FILE_MAGIC)] == _FILE_MAGIC:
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
        self._map.madvise(mmap.MADV_DONTNEED)


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    with file.seekable() as data, damage(file.name, "Arrow"):
        mapped = _Mapped(data)
        schema, pairs = mapped.schema, mapped.batches
        if index := RangeIndex.of(schema, lambda: sum(len(it) for it, _ in _Mapped(data).batches)):
            schema, pairs = schema.append(index.field), _indexed(pairs, index)
        head, rows = [], 0
        for pair in pairs:
            head.append(pair)
            rows += len(pair[0])
            if rows >= wanted.sample_rows:
                break
        batches = [batch for batch, _ in head]
        sample, origin = begin(file, "Arrow", schema, batches, wanted, mapped.size)
        yield sample
        for chunk in held_chunks(origin, chain(head, pairs), chunk_weight(file) // 2):
            mapped.release()
            yield chunk


def _indexed(
    pairs: Iterator[tuple[pa.RecordBatch, int]], index: RangeIndex
) -> Iterator[tuple[pa.RecordBatch, int]]:
    start = 0
    for batch, size in pairs:
        yield index.added_to(batch, start), size
        start += len(batch)


def write(file: OutputFile, shape: Shape) -> ArrowSink:
    streamed = file.immediate or ".arrows" in PurePath(file.name.lower()).suffixes
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)

    def writer(outlet: Any, schema: pa.Schema) -> Any:
        return (pa.ipc.new_stream if streamed else pa.ipc.new_file)(outlet, schema, options=options)

    def batches(data: IO[bytes]) -> Iterator[pa.RecordBatch]:
        return (batch for batch, _ in _Mapped(data).batches)

    return ArrowSink(file, shape, Container(writer, batches, tidied))
