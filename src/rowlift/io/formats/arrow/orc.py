"""ORC files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pickle import PickleBuffer
from typing import Any

import pyarrow as pa
from pyarrow import orc, types

from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats.arrow.arrays import packed, tidied, unpacked
from rowlift.io.formats.arrow.batches import Columns
from rowlift.io.formats.arrow.chunks import damage, share_of
from rowlift.io.formats.arrow.fitting import fitted_batch, fitted_schema
from rowlift.io.formats.arrow.reading import begin, chunk_weight, held_chunks
from rowlift.io.formats.arrow.sink import ArrowSink, ContainerFormat
from rowlift.io.formats.arrow.types import DataType
from rowlift.model.errors import PipelineError, Place
from rowlift.model.flow import Chunk, Sample, Shape, Wanted
from rowlift.model.specs import MIB

_BATCH_ROWS = 4096
_STRIPE_BYTES = 16 * MIB
_CODECS = {None: "snappy", "gzip": "zlib", "zstd": "zstd", "none": "uncompressed"}


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    with file.seekable() as data, damage(file.name, "ORC"):
        stored: Any = orc.ORCFile(data)
        size, total = file.size or os.fstat(data.fileno()).st_size, stored.nrows

        def batches() -> Iterator[tuple[pa.RecordBatch, int]]:
            done = 0
            try:
                for batch in stored.iter_batches(batch_size=_BATCH_ROWS):
                    yield batch, share_of(size, total, done, done + len(batch))
                    done += len(batch)
            except (OSError, pa.ArrowException) as error:
                raise ValueError(f"after record {done:,}: {error}") from None
            if done != total:
                raise ValueError(f"it holds {done:,} of the {total:,} records that it counts")

        pairs, head = batches(), []
        for pair in pairs:
            head.append(pair)
            if len(head) * _BATCH_ROWS >= wanted.sample_rows:
                break
        first = [batch for batch, _ in head]
        sample, origin = begin(file, "ORC", stored.schema, first, wanted, size if total else 0)
        yield sample
        yield from held_chunks(origin, chain(head, pairs), chunk_weight(file) // 2)


def _in_orc(kind: DataType) -> DataType:
    return pa.string() if types.is_time(kind) else kind


def _packed_batch(columns: Columns) -> PickleBuffer:
    batch = fitted_batch(columns, _in_orc)
    arrays = list(map(tidied, batch.columns))
    return PickleBuffer(packed(pa.RecordBatch.from_arrays(arrays, schema=batch.schema)))


class _Writer:
    """Wraps pyarrow's writer, and also acts as the file that it writes to."""

    closed = False

    def __init__(self, codec: Any, write: Callable[[Any], object], schema: pa.Schema) -> None:
        self.write = write
        file: Any = pa.PythonFile(self, "w")  # type: ignore[arg-type]
        self._writer = orc.ORCWriter(file, compression=codec, stripe_size=_STRIPE_BYTES)
        self._writer.write(fitted_schema(schema, _in_orc).empty_table())

    def add(self, data: Any) -> None:
        self._writer.write(unpacked(data))

    def close(self) -> None:
        # pyarrow closes the file as it finishes, and that is this object too.
        if not self.closed:
            self.closed = True
            self._writer.close()


def write(file: OutputFile, shape: Shape) -> ArrowSink:
    if not (codec := _CODECS.get(option := file.options.compression)):
        raise PipelineError(f"ORC has no codec {option}", "use zstd or gzip", Place(file.name))
    return ArrowSink(file, shape, ContainerFormat(_packed_batch, partial(_Writer, codec)))
