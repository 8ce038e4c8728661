"""What the forms for dates, decimals and matches share, being built from simpler columns."""

from __future__ import annotations

import operator
from typing import Any

import polars as pl

from rowlift.engine.lift.dispatch import apply
from rowlift.engine.lift.registry import PRIMITIVES
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Vec
from rowlift.model.columns.values import INT

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def parts(value: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A decimal's units and scale, or a datetime's clock and offset, as ints."""
    first, second = value.struct.unnest().get_columns()
    return first.to_physical(), second.cast(INT)


def repeated(rows: Rows, number: float) -> pl.Series:
    return pl.Series([number]).new_from_index(0, rows.height)


def on_numbers(rows: Rows, key: Any, *operands: pl.Series | int) -> pl.Series:
    """Python's own operation on ints or floats, with the doubts and failures that it has."""
    given = [
        Vec(int if series.dtype == INT else float, series, nullable=False)
        for series in (repeated(rows, it) if isinstance(it, int) else it for it in operands)
    ]
    result = apply(rows, key, *given)
    assert isinstance(result, Vec)
    return result.series


def take_precedence(key: Any) -> None:
    """Try the form that was registered last before those that accept any value."""
    PRIMITIVES[key].insert(0, PRIMITIVES[key].pop())


def nulls_of(dtype: pl.DataType, height: int) -> pl.Series:
    return pl.Series([None], dtype=dtype).new_from_index(0, height)


def where(series: pl.Series, keep: pl.Series) -> pl.Series:
    if keep.all():
        return series
    return series.zip_with(keep.fill_null(False), nulls_of(series.dtype, 1))


def struct(dtype: pl.Struct, first: pl.Series, second: pl.Series | int | None) -> pl.Series:
    """Build a struct column, which is null where `first` is."""
    if not isinstance(second, pl.Series):
        second = pl.Series([second]).new_from_index(0, len(first))
    named = zip(dtype.fields, (first, second), strict=True)
    frame = pl.DataFrame([part.cast(field.dtype).alias(field.name) for field, part in named])
    return where(frame.to_struct(), first.is_not_null())


def trimmed(
    units: pl.Series, scale: pl.Series, least: pl.Series | int = 0
) -> tuple[pl.Series, pl.Series]:
    """Strip a decimal's trailing zeros, down to the scale `least`."""
    while (spare := ((scale > least) & (units % 10 == 0)).fill_null(False)).any():
        units, scale = (units // 10).zip_with(spare, units), scale - spare.cast(INT)
    return units, scale
