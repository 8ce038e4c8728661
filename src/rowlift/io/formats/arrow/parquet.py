"""Parquet files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from rowlift.io.files.input_file import InputFile, too_long
from rowlift.io.files.output_file import OutputFile
from rowlift.io.files.stamps import stamp_of
from rowlift.io.formats.arrow.annotations import annotated
from rowlift.io.formats.arrow.chunks import (
    ParquetChunk,
    ParquetFile,
    damage,
    share_of,
)
from rowlift.io.formats.arrow.file_metadata import with_metadata
from rowlift.io.formats.arrow.parquet_batches import batches_of, check_count, open_parquet
from rowlift.io.formats.arrow.parquet_writer import ParquetWriter, row_group
from rowlift.io.formats.arrow.reading import (
    PROBE_ROWS,
    RangeIndex,
    begin,
    chunk_weight,
    held_chunks,
    row_weight,
)
from rowlift.io.formats.arrow.sink import ArrowSink, ContainerFormat
from rowlift.io.formats.arrow.types import TEXTS, is_ordered
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.flow import Chunk, Sample, Shape, Wanted

_PLAIN = (
    *TEXTS,
    pa.int8(),
    pa.int16(),
    pa.int32(),
    pa.int64(),
    pa.float64(),
    pa.bool_(),
    pa.date32(),
)
_MOST_SLICES = 16
"""The most slices per row group, since a worker skips the group's start to reach its slice."""
_MOST_COLUMN_CHUNKS = 50_000
"""The largest footer that Polars is used for, since it reads it again for every chunk."""
_CHECKSUMMED = re.compile(rb"(?:\x15[\x80-\xff]*[\x00-\x7f]){4}")
"""A page header, in Thrift's compact form, that has its fourth field."""
_NUMBER = rb"\x15([\x80-\xff]*[\x00-\x7f])"
_DICTIONARY_PAGE = re.compile(rb"\x15\x04%b(?:%b){1,2}[\x3c\x4c]%b" % ((_NUMBER,) * 3))
"""A page header that gives a dictionary's decompressed size first, and its length last."""
_COLUMN_OVERHEAD = 1 << 15
"""Room for the headers and statistics that a row group's size includes."""


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    with file.seekable() as data, damage(file.name, "Parquet"):
        unit = _int96_unit(data, file.name)
        parquet = open_parquet(data, unit)
        schema, metadata = annotated(parquet, data), parquet.metadata
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        total = sum(group.num_rows for group in groups)
        stored = file.size or os.fstat(data.fileno()).st_size
        for group in groups:
            if _shows_long_record(data, group, file.limits.record_bytes):
                raise too_long("a record", file.limits.record_bytes, file.name)
        head = _head(parquet, wanted.sample_rows)
        if index := RangeIndex.of(schema, lambda: total):
            schema, head = schema.append(index.field), list(index.added(head))
        sample, origin = begin(file, "Parquet", schema, head, wanted, stored if total else 0)
        yield with_metadata(sample, metadata.metadata)
        if not total:
            return
        plain = (
            all(field.type in _PLAIN and not field.metadata for field in schema)
            and len(groups) * len(schema) <= _MOST_COLUMN_CHUNKS
            and not _has_checksums(data, groups[0])
        )
        shared = ParquetFile(origin, file.path or "", stamp_of(data.fileno()), unit, plain)
        limit, probed = chunk_weight(file), row_weight(head[0])
        del head
        share = partial(share_of, stored, total)
        start = 0
        for span, rows, weight in _spans(groups, probed, limit):
            step = max(rows * limit // weight, 1)
            slices = 1 if weight <= 2 * limit else -(-rows // step)
            if file.path and not index and slices <= (_MOST_SLICES if plain else 1):
                for at in range(slices):
                    low, high = rows * at // slices, rows * (at + 1) // slices
                    size = share(start + low, start + high)
                    yield ParquetChunk(shared, span, low, start + low, high - low, size)
            else:
                # Several such chunks wait in the supervisor at once, so they are half the size.
                batches = batches_of(parquet, step // 2 or 1, span)
                batches = index.added(batches, start) if index else batches
                yield from held_chunks(origin, _shared_out(batches, start, rows, share), limit // 2)
            start += rows


def sample_in_footer(file: InputFile) -> Sample | None:
    """The columns of a file that may lack its pages. None if those have categories in an order."""
    with file.seekable() as data, damage(file.name, "Parquet"):
        schema = annotated(open_parquet(data), data)
        ordered = any(map(is_ordered, schema.types))
        return None if ordered else begin(file, "Parquet", schema, [], Wanted(), 0)[0]


def _shows_long_record(data: IO[bytes], group: Any, limit: int) -> bool:
    """Whether the average record, or the average value in a dictionary, is past the limit."""
    if group.total_byte_size <= limit:
        return False
    if group.total_byte_size > limit * group.num_rows + _COLUMN_OVERHEAD * group.num_columns:
        return True
    for column in map(group.column, range(group.num_columns)):
        start = column.dictionary_page_offset or column.data_page_offset
        if header := _DICTIONARY_PAGE.match(os.pread(data.fileno(), 32, start)):
            size, _, count = (
                sum((byte & 0x7F) << 7 * at for at, byte in enumerate(number)) // 2
                for number in header.groups()
            )
            if size > limit * count:
                return True
    return False


def _head(parquet: pq.ParquetFile, rows: int) -> list[pa.RecordBatch]:
    head, count = [], 0
    for batch in batches_of(parquet, PROBE_ROWS):
        head.append(batch)
        count += len(batch)
        if count >= rows:
            break
    if not head and parquet.metadata.num_rows and len(parquet.schema):
        raise ValueError("its pages hold none of the records that its footer counts")
    return head


def _spans(groups: list[Any], probed: int, limit: int) -> Iterator[tuple[range, int, int]]:
    """Runs of row groups, small ones joined, each with its records and its decoded bytes."""
    first = rows = weight = 0
    for index, group in enumerate(groups):
        more = max(group.total_byte_size, group.num_rows * probed)
        if rows and weight + more > limit:
            yield range(first, index), rows, weight
            first, rows, weight = index, 0, 0
        rows, weight = rows + group.num_rows, weight + more
    if rows:
        yield range(first, len(groups)), rows, weight


def _shared_out(
    batches: Iterator[pa.RecordBatch], start: int, rows: int, share: Any
) -> Iterator[tuple[pa.RecordBatch, int]]:
    done = 0
    for batch in batches:
        yield batch, share(start + done, start + done + len(batch))
        done += len(batch)
    check_count(done, rows)


def _has_checksums(data: IO[bytes], group: Any) -> bool:
    """Whether the row group's pages have checksums, which Polars does not check."""
    column = group.column(0)
    start = column.dictionary_page_offset or column.data_page_offset
    return bool(_CHECKSUMMED.match(os.pread(data.fileno(), 32, start)))


def _int96_unit(data: IO[bytes], source: str) -> str:
    """The unit for INT96 timestamps. Arrow can keep their nanoseconds or their range, not both."""
    fine = open_parquet(data)
    leaves = map(fine.schema.column, range(len(fine.schema)))
    old = [at for at, leaf in enumerate(leaves) if leaf.physical_type == "INT96"]
    if not old:
        return "ns"
    import pyarrow.compute as pc

    coarse = open_parquet(data, "us", fine.metadata)
    distant = nanos = False
    for group in range(fine.num_row_groups):
        readers: Any = (
            it.reader.iter_batches(1 << 16, [group], old, False) for it in (fine, coarse)
        )
        for pair in zip(*readers, strict=True):
            for in_ns, in_us in zip(*(_timestamps(it.columns) for it in pair), strict=True):
                # Both readings wrap alike in 64 bits, which leaves the nanoseconds between them.
                scaled = in_us.cast(pa.timestamp("ns"), safe=False).view(pa.int64())
                nanos |= bool(pc.any(pc.not_equal(in_ns.view(pa.int64()), scaled)).as_py())
                ends: Any = pc.min_max(in_us.view(pa.int64())).as_py()
                distant |= any(abs(end or 0) >= 2**63 // 1000 for end in ends.values())
    if distant and nanos:
        raise RunError(
            "its INT96 timestamps have nanoseconds and also years outside 1677 to 2262, "
            "and no timestamp type holds both",
            "write the file with microsecond timestamps",
            Place(source),
        )
    return "us" if distant else "ns"


def _timestamps(arrays: list[Any]) -> Iterator[Any]:
    for array in arrays:
        if pa.types.is_timestamp(array.type):
            yield array
        elif pa.types.is_struct(array.type):
            yield from _timestamps(array.flatten())
        elif pa.types.is_nested(array.type):
            yield from _timestamps([array.values])


def write(file: OutputFile, shape: Shape) -> ArrowSink:
    if (codec := file.options.compression or "snappy") in ("bz2", "xz"):
        raise PipelineError(f"Parquet has no codec {codec}", "use zstd or gzip", Place(file.name))
    container = ContainerFormat(
        partial(row_group, codec),
        partial(ParquetWriter, codec),
        lambda data: batches_of(open_parquet(data), 1 << 14),
        parquet=True,
    )
    return ArrowSink(file, shape, container)
