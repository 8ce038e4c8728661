"""Writes the bytes that pyarrow would, from row groups that were encoded apart.

pyarrow cannot add a finished row group to a file. So a worker writes each group as files of its
own, and their pages and footers are joined. A file has few columns, which keeps memory low.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import chain, islice
from pickle import PickleBuffer
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from rowlift.io.formats.arrow.annotations import annotate, without_notes
from rowlift.io.formats.arrow.batches import Columns, in_field_type, joined
from rowlift.io.formats.arrow.thrift import STRUCT, Fields, decode, encode
from rowlift.io.formats.arrow.types import Array, Field
from rowlift.model.specs import MIB

_MAGIC = b"PAR1"
_LENGTH_BYTES = 4
_CELLS_WORTH_A_FILE = 1 << 16
_TEXTS = pa.string(), pa.large_string()

# The numbers of fields in parquet.thrift.
_FILE_ROWS, _FILE_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_ROWS, _GROUP_START, _GROUP_ORDINAL = 1, 3, 5, 7
_GROUP_SIZES = 2, 6
_COLUMN_DETAILS = 3
_DETAIL_OFFSETS = 9, 10, 11
_VALUE = 1


class RowGroup(Struct, frozen=True):
    pages: Any
    metadata: Fields
    """The group's metadata, with offsets as if it were the first group of the file."""


def _column(field: Field, pieces: list[Array], dictionary: Array | None) -> Array:
    # Both kinds of text give the same pages, so a cast from one to the other would be wasted.
    kind = pieces[0].type
    if field.type in _TEXTS and kind in _TEXTS and all(it.type == kind for it in pieces):
        return pa.concat_arrays(pieces)
    return in_field_type(field, joined(field, pieces), dictionary)


def row_group(codec: Any, columns: Columns) -> RowGroup:
    pages, metadata = BytesIO(), Fields()
    for batch in _narrow_batches(columns):
        more, footer = _encoded(codec, batch.schema, batch)
        (share,) = footer[_FILE_GROUPS][_VALUE][_VALUE]
        _move(share, pages.tell())
        metadata = _joined(metadata, share) if metadata else share
        pages.write(more)
        del batch, more
    # Only an encrypted file needs the ordinal, whose field is too small for a large count.
    metadata.pop(_GROUP_ORDINAL, None)
    # What the supervisor leaves unchanged is encoded here, which spares it most of the work.
    for details in _details_of(metadata):
        for field in details.values():
            if isinstance(field[_VALUE], dict | tuple):
                field[_VALUE] = encode(field[_VALUE], field[0])
    return RowGroup(PickleBuffer(pages.getvalue()), metadata)


def _narrow_batches(columns: Columns) -> Iterator[pa.RecordBatch]:
    for field, pieces, dictionary in columns:
        count = -(-_CELLS_WORTH_A_FILE // sum(map(len, pieces)))
        share = chain([(field, pieces, dictionary)], islice(columns, count - 1))
        fields, arrays = zip(*((it[0], _column(*it)) for it in share), strict=True)
        schema = pa.schema(it.with_type(own.type) for it, own in zip(fields, arrays, strict=True))
        yield pa.RecordBatch.from_arrays(list(arrays), schema=schema)
        del arrays


def whole_file(codec: Any, schema: pa.Schema, batch: pa.RecordBatch | None) -> memoryview:
    """A file of one row group. The schema must have none of the notes that `annotate` reads."""
    sink = pa.BufferOutputStream()
    # Filling a large dictionary for a column of distinct values is a third of the work.
    with pq.ParquetWriter(
        sink, schema, compression=codec, dictionary_pagesize_limit=MIB // 16
    ) as writer:
        if batch is not None:
            writer.write_batch(batch)
    return memoryview(sink.getvalue())


def _encoded(codec: Any, schema: pa.Schema, batch: pa.RecordBatch | None) -> tuple[Any, Fields]:
    """The pages and the footer of a file."""
    data = whole_file(codec, schema, batch)
    stop = len(data) - len(_MAGIC) - _LENGTH_BYTES
    start = stop - int.from_bytes(data[stop : stop + _LENGTH_BYTES], "little")
    return data[len(_MAGIC) : start], decode(bytes(data[start:stop]))


def _columns_of(group: Fields) -> list[Fields]:
    columns: list[Fields] = group[_GROUP_COLUMNS][_VALUE][_VALUE]
    return columns


def _details_of(group: Fields) -> list[Fields]:
    return [column[_COLUMN_DETAILS][_VALUE] for column in _columns_of(group)]


def _move(group: Fields, by: int) -> None:
    group[_GROUP_START][_VALUE] += by
    for details in _details_of(group):
        for number in details.keys() & _DETAIL_OFFSETS:
            details[number][_VALUE] += by


def _joined(group: Fields, more: Fields) -> Fields:
    _columns_of(group).extend(_columns_of(more))
    for number in _GROUP_SIZES:
        group[number][_VALUE] += more[number][_VALUE]
    return group


class ParquetWriter:
    def __init__(self, codec: Any, write: Callable[[Any], object], schema: pa.Schema) -> None:
        self._write = write
        self._footer = _encoded(codec, without_notes(schema), None)[1]
        annotate(self._footer, schema)
        self._groups: list[bytes] = []
        self._page_bytes = 0
        write(_MAGIC)

    def add(self, group: RowGroup) -> None:
        _move(group.metadata, self._page_bytes)
        self._write(group.pages)
        self._page_bytes += memoryview(group.pages).nbytes
        self._groups.append(encode(group.metadata))
        self._footer[_FILE_ROWS][_VALUE] += group.metadata[_GROUP_ROWS][_VALUE]

    def close(self) -> None:
        self._footer[_FILE_GROUPS][_VALUE] = STRUCT, self._groups
        footer = encode(self._footer)
        self._write(footer + len(footer).to_bytes(_LENGTH_BYTES, "little") + _MAGIC)
