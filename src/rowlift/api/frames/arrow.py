"""An Arrow table or record batch."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import polars as pl
import pyarrow as pa

from rowlift.api.frames.frame import Frame
from rowlift.api.frames.made import Made
from rowlift.io.formats.arrow.to_python import carried
from rowlift.io.formats.arrow.types import Array, DataType, Field, declared_types
from rowlift.model.errors import RunError
from rowlift.model.types import Type


class ArrowFrame(Frame):
    def __init__(self, data: pa.Table | pa.RecordBatch, rows: Array | None = None) -> None:
        """With `rows`, the frame is those rows of `data`, gathered only for the columns in use."""
        self._data, self._rows = data, rows
        super().__init__(data.schema.names, len(data if rows is None else rows))

    def type_at(self, number: int) -> Type | None:
        return type_of(self._data.schema.field(number).type)

    def cells(self, number: int, start: int, stop: int) -> Any:
        column = self._data.column(number)
        return column[start:stop] if self._rows is None else _taken(column, self._rows[start:stop])

    def taken(self, positions: pl.Series) -> ArrowFrame:
        return ArrowFrame(self._data, positions.rechunk().to_arrow())

    def own(self, number: int) -> Array:
        return self.cells(number, 0, len(self))

    def made(self, made: Made) -> Array:
        if (array := made.plain_array()) is not None:
            kind = made.native or (pa.string() if array.type == pa.large_string() else array.type)
            return array.cast(kind) if kind != array.type and array.nbytes < 2**31 else array
        if (array := made.array()) is None:
            cause = f'the field "{made.name}" has a value that an Arrow table cannot hold'
            raise RunError(cause, "have its function return text, numbers, dates, lists or dicts")
        return array

    def build(
        self, labels: list[Any], columns: list[tuple[int | None, Any]]
    ) -> pa.Table | pa.RecordBatch:
        fields: list[Field] = []
        for label, (number, array) in zip(labels, columns, strict=True):
            field = None if number is None else self._data.schema.field(number)
            if field is None or field.type != array.type:
                field = pa.field("", array.type)
            nullable = field.nullable or array.null_count > 0
            fields.append(field.with_name(str(label)).with_nullable(nullable))
        arrays = [array for _, array in columns]
        metadata: Any = self._data.schema.metadata
        schema = pa.schema(fields, metadata)
        if isinstance(self._data, pa.Table):
            return pa.Table.from_arrays(arrays, schema=schema)
        whole = [it.combine_chunks() if isinstance(it, pa.ChunkedArray) else it for it in arrays]
        return pa.RecordBatch.from_arrays(whole, schema=schema)


def type_of(kind: DataType) -> Type:
    # An extension type that is written in Python may have no hash.
    return _type_of.__wrapped__(kind) if type(kind).__hash__ is None else _type_of(kind)


@lru_cache(maxsize=256)
def _type_of(kind: DataType) -> Type:
    return declared_types(pa.schema([("v", kind)]))["v"]


def _taken(column: Array, rows: Array) -> Array:
    try:
        return column.take(rows)
    # pyarrow cannot gather views and run-end encodings.
    except pa.ArrowNotImplementedError:
        plain = carried(column).take(rows)
        if pa.types.is_run_end_encoded(column.type):
            import pyarrow.compute as pc

            options = pc.RunEndEncodeOptions(column.type.run_end_type)
            return pc.call_function("run_end_encode", [plain], options)
        return plain.cast(column.type)
