"""Spills of Arrow columns: how a worker sorts one, and how it reads rows back for their part."""

from __future__ import annotations

from array import array as python_array
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from rowlift.io.formats.arrow.arrays import packed, weight_of
from rowlift.io.formats.arrow.batches import array_in_stream
from rowlift.io.formats.arrow.encoder import Body, PackedColumns
from rowlift.io.formats.arrow.layout import NOTHING
from rowlift.io.formats.arrow.types import carried_type
from rowlift.io.formats.arrow.unify import ColumnPiece, Unifier
from rowlift.model.flow import Part

_ROWS_WORTH_A_BATCH = 2048


class SortedColumns(PackedColumns, frozen=True):
    order: slice | None = None
    """Where the rows' first positions are. The columns' copies still have that order."""


def reordered(data: PackedColumns, order: Any) -> tuple[Any, SortedColumns, int]:
    """The body with its rows in this order, its layout, and the weight of its values."""
    source = memoryview(data.body)
    arrays = [array_in_stream(source[it.stream]) for it in data.columns]
    weight = sum(map(weight_of, arrays))
    if order is None:
        return source, SortedColumns(None, data.columns), weight
    if isinstance(order, list):
        numbers = pa.py_buffer(python_array("I", order))
        positions: Any = pa.Array.from_buffers(pa.uint32(), len(order), [None, numbers])
    else:
        positions = order.to_arrow()
    body = Body()

    def stream(array: Any) -> slice | None:
        return body.place(packed(pa.RecordBatch.from_arrays([array], names=["v"])))

    columns = [
        replace(
            it,
            stream=stream(array.take(positions)),
            copy=it.copy and body.place(source[it.copy]),
            distinct=it.distinct and body.place(source[it.distinct]),
        )
        for it, array in zip(data.columns, arrays, strict=True)
    ]
    kept = stream(positions) if any(it.copy for it in columns) else None
    return memoryview(body.joined()), SortedColumns(None, columns, kept), weight


class _Rows(ColumnPiece, frozen=True):
    """Some rows of a column."""

    positions: Any = ()
    """Where they are in the copy, as a range or an array."""

    def values(self) -> list[Any]:
        values = ColumnPiece.values(self)
        if self.copy is None:
            return values
        at = self.positions if isinstance(self.positions, range) else self.positions.to_pylist()
        return list(map(values.__getitem__, at))


def batch_of(unifier: Unifier, part: Part, rows: slice) -> pa.RecordBatch:
    """Some rows of a spill, in the carried types of the unifier's schema."""
    block, order = unifier.open(part), part.data.order
    firsts = array_in_stream(memoryview(block.body)[order]) if order else range(part.count)
    absent = ColumnPiece(pa.nulls(part.count), NOTHING)
    pieces = ((it, block.pieces.get(name, absent)) for name, it in unifier.columns.items())
    arrays = [
        column.converted(_Rows(it.array[rows], it.seen, it.copy, positions=firsts[rows]))
        for column, it in pieces
    ]
    return pa.RecordBatch.from_arrays(arrays, names=list(unifier.columns))


def merged(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows in fewer batches, since a writer's cost for each is that of many rows."""
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        if (rows := rows + len(batch)) >= _ROWS_WORTH_A_BATCH:
            yield held[0] if len(held) == 1 else pa.concat_batches(held)  # type: ignore[attr-defined]
            held, rows = [], 0
    if held:
        yield pa.concat_batches(held)  # type: ignore[attr-defined]


def is_plain(schema: pa.Schema) -> bool:
    """Whether pyarrow can write the carried types as they are."""
    return all(not it.metadata and it.type == carried_type(it.type) for it in schema)


def small_parquet(codec: str | None, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Any:
    """A whole file in one call, which costs a fifth of what the sink for large files does."""
    from rowlift.io.formats.arrow.parquet_writer import whole_file

    batch = pa.concat_batches(list(batches))  # type: ignore[attr-defined]
    return whole_file(codec or "snappy", schema, pa.record_batch(batch.columns, schema=schema))
