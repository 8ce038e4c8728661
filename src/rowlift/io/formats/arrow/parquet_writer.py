"""Writes the bytes that pyarrow would, on several cores.

pyarrow encodes one column after another, which no number of workers could outrun. So each column
of a row group is written as a file of its own, and their pages and footers are joined.
"""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rowlift.io.files.threads import started
from rowlift.io.formats.arrow.annotations import annotate, without_notes
from rowlift.io.formats.arrow.thrift import STRUCT, Fields, decode, encode
from rowlift.model.specs import MIB

_MAGIC = b"PAR1"
_LENGTH_BYTES = 4
_CELLS_WORTH_A_FILE = 1 << 16

# The numbers of fields in parquet.thrift.
_FILE_ROWS, _FILE_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_START, _GROUP_SIZES, _GROUP_ORDINAL = 1, 5, (2, 6), 7
_COLUMN_DETAILS = 3
_DETAIL_OFFSETS = 9, 10, 11
_VALUE = 1


class ParquetWriter:
    def __init__(self, outlet: Any, schema: pa.Schema, codec: Any) -> None:
        self._outlet, self._codec = outlet, codec
        self._footer = self._encoded(without_notes(schema), None)[1]
        annotate(self._footer, schema)
        self._groups: list[bytes] = []
        outlet.write(_MAGIC)
        self._position = len(_MAGIC)

    def _encoded(self, schema: pa.Schema, batch: pa.RecordBatch | None) -> tuple[Any, Fields]:
        """The pages and the footer of a file."""
        sink = pa.BufferOutputStream()
        # Filling a large dictionary for a column of distinct values is a third of the work.
        with pq.ParquetWriter(
            sink, schema, compression=self._codec, dictionary_pagesize_limit=MIB // 16
        ) as writer:
            if batch is not None:
                writer.write_batch(batch)
        data = memoryview(sink.getvalue())
        stop = len(data) - len(_MAGIC) - _LENGTH_BYTES
        start = stop - int.from_bytes(data[stop : stop + _LENGTH_BYTES], "little")
        return data[len(_MAGIC) : start], decode(bytes(data[start:stop]))

    def write_batch(self, batch: pa.RecordBatch) -> None:
        """As one row group."""
        step, every = -(-_CELLS_WORTH_A_FILE // len(batch)), range(batch.num_columns)
        shares = [batch.select(list(every[at : at + step])) for at in every[::step]]
        group: Fields = {}
        for encoded in [started(self._encoded, it.schema, it) for it in shares]:
            pages, footer = encoded()
            (share,) = footer[_FILE_GROUPS][_VALUE][_VALUE]
            _move(share, self._position - len(_MAGIC))
            group = _joined(group, share) if group else share
            self._outlet.write(pages)
            self._position += len(pages)
        # Only an encrypted file needs one, and it has no room for a large count.
        group.pop(_GROUP_ORDINAL, None)
        self._groups.append(encode(group))
        self._footer[_FILE_ROWS][_VALUE] += len(batch)

    def close(self) -> None:
        self._footer[_FILE_GROUPS][_VALUE] = STRUCT, self._groups
        footer = encode(self._footer)
        self._outlet.write(footer + len(footer).to_bytes(_LENGTH_BYTES, "little") + _MAGIC)


def _columns_of(group: Fields) -> list[Fields]:
    columns: list[Fields] = group[_GROUP_COLUMNS][_VALUE][_VALUE]
    return columns


def _move(group: Fields, by: int) -> None:
    group[_GROUP_START][_VALUE] += by
    for column in _columns_of(group):
        details = column[_COLUMN_DETAILS][_VALUE]
        for number in details.keys() & _DETAIL_OFFSETS:
            details[number][_VALUE] += by


def _joined(group: Fields, more: Fields) -> Fields:
    _columns_of(group).extend(_columns_of(more))
    for number in _GROUP_SIZES:
        group[number][_VALUE] += more[number][_VALUE]
    return group
