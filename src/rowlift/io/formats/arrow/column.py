"""Arrow data as a Table. A column stays Arrow until a function reads it."""

from __future__ import annotations

from datetime import timezone
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import types

from rowlift.io.formats.arrow.arrays import refloated
from rowlift.io.formats.arrow.series import FIRST_DAY, LAST_DAY, are_python_dates
from rowlift.io.formats.arrow.to_python import carried, values_of
from rowlift.io.formats.arrow.types import TEXTS, Array, is_list, moment_of
from rowlift.io.formats.moments import DAY, zone_named
from rowlift.model.columns import Column, Table
from rowlift.model.columns.table import Elements, Fields
from rowlift.model.columns.values import BOOL, DECIMAL, FLOAT, INT, MAX_SCALE, TEXT, TEXT_LIST

_EXACT = {pa.int64(): INT, pa.float64(): FLOAT, pa.bool_(): BOOL}


class ArrowColumn:
    def __init__(self, array: Array) -> None:
        self.array = carried(array)
        self._series: pl.Series | None = None
        self._converted = False

    def series(self) -> pl.Series | None:
        if not self._converted:
            self._series, self._converted = _exact_series(self.array), True
        return self._series

    def values(self) -> list[Any]:
        return values_of(self.array)

    def parts(self) -> Fields | Elements | None:
        array, kind = self.array, self.array.type
        present = pl.Series(array.is_valid())
        if types.is_struct(kind) and len({it.name for it in kind}) == kind.num_fields:
            named = zip(kind, array.flatten(), strict=True)
            return Fields(present, {field.name: ArrowColumn(part) for field, part in named})
        if is_list(kind):
            sizes = pl.Series(array.value_lengths()).cast(INT).fill_null(0)
            return Elements(present, sizes, ArrowColumn(array.flatten()))
        return None

    def with_field(self, name: str, column: Column) -> ArrowColumn | None:
        """These records with other values in one field, if its type holds them as they are."""
        kind = self.array.type
        field, new = kind.field(name), getattr(column, "array", None)
        if new is None and (series := column.series()) is not None:
            exact = TEXT if field.type in TEXTS else _EXACT.get(field.type)
            new = series.to_arrow().cast(field.type) if series.dtype == exact else None
        if new is None or new.type != field.type or (new.null_count and not field.nullable):
            return None
        parts = [new if it.name == name else self.array.field(it.name) for it in kind]
        nulls = self.array.is_null() if self.array.null_count else None
        return ArrowColumn(pa.StructArray.from_arrays(parts, fields=list(kind), mask=nulls))

    def take(self, positions: pl.Series) -> ArrowColumn:
        return ArrowColumn(self.array.take(positions.to_arrow()))


def table_of(data: pa.RecordBatch | pa.Table) -> Table:
    columns = zip(data.schema.names, data.columns, strict=True)
    return Table({name: ArrowColumn(array) for name, array in columns}, data.num_rows)


def _exact_series(array: Array) -> pl.Series | None:
    kind = array.type
    if types.is_null(kind):
        return pl.Series(array)
    if types.is_boolean(kind):
        return pl.Series(array).cast(BOOL)
    if kind in TEXTS:
        return pl.Series(array).cast(TEXT)
    if types.is_integer(kind):
        return _if_whole(pl.Series(array).cast(INT, strict=False), array)
    if types.is_float32(kind):
        return pl.Series(refloated(array, pa.float64()))
    if types.is_floating(kind):
        return pl.Series(array).cast(FLOAT)
    if types.is_date32(kind):
        series = pl.Series(array)
        return series if are_python_dates(series) else None
    if types.is_timestamp(kind):
        return _datetimes(array)
    if types.is_decimal(kind) and 0 <= kind.scale <= MAX_SCALE and kind.precision <= 38:
        return _decimals(array)
    if is_list(kind) and kind.value_type in TEXTS and not array.flatten().null_count:
        return pl.Series(array).cast(TEXT_LIST)
    return None


def _if_whole(series: pl.Series, array: Array) -> pl.Series | None:
    return series if series.null_count() == array.null_count else None


def _decimals(array: Array) -> pl.Series | None:
    kind = array.type
    wide = array if types.is_decimal128(kind) else array.cast(pa.decimal128(38, kind.scale))
    units = _if_whole(pl.Series(wide.view(pa.decimal128(38, 0))).cast(INT, strict=False), array)
    if units is None:
        return None
    return _pairs(units.alias("units"), pl.lit(kind.scale, pl.Int8).alias("scale")).cast(DECIMAL)


def _datetimes(array: Array) -> pl.Series | None:
    zone = zone_named(array.type.tz) if array.type.tz else None
    if not isinstance(zone, timezone | None):
        return None
    _, step = moment_of(array.type) or ("", 1)
    counts = pl.Series(array.view(pa.int64()))
    ends: list[Any] = [counts.min() or 0, counts.max() or 0]
    # A day's margin leaves room for any offset.
    if not all(FIRST_DAY < end * step // DAY < LAST_DAY for end in ends):
        return None
    if step == 1 and (counts % 1000 != 0).any():
        return None
    offset = int(zone.utcoffset(None).total_seconds()) if zone else None
    micros = counts // 1000 if step == 1 else counts * (step // 1000)
    local = (micros + (offset or 0) * 10**6).cast(pl.Datetime("us"))
    return _pairs(local.alias("local"), pl.lit(offset, pl.Int32).alias("offset"))


def _pairs(first: pl.Series, second: pl.Expr) -> pl.Series:
    both = pl.when(pl.first().is_not_null()).then(pl.struct(pl.first(), second))
    return first.to_frame().select(both).to_series()
