"""From the frames of the generators to the tables that pipelines and encoders take."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl
from msgspec.structs import replace

from rowlift.generate.options import OptionMap
from rowlift.generate.paths import Fields, edited
from rowlift.model.columns import Column, SeriesColumn, Table
from rowlift.model.columns.values import (
    BOOL,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    MAX_SCALE,
    NATIVE_DTYPES,
    TEXT,
)
from rowlift.model.tasks import StepSpec
from rowlift.model.types import Type

Changes = Mapping[str, Callable[[pl.Expr], pl.Expr]]
"""What is done to the scalars of each kind."""

# Floats widen by way of text, so that 0.1 does not become 0.10000000149.
AS_VALUES: Changes = {"float": lambda it: it.cast(TEXT).cast(FLOAT)}
AS_TEXT: Changes = {
    **AS_VALUES,
    "datetime": lambda it: it.dt.replace_time_zone(None).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"),
}


def written_fields(step: StepSpec, fields: Fields) -> Fields:
    kept = edited(fields, lambda _, field: None if OptionMap.of(field).flag("omit") else field)
    if not kept:
        raise OptionMap.of(step).error("", "no field is left to write", "omit or exclude fewer")
    return kept


def visible(frame: pl.DataFrame, fields: Fields, changes: Changes | None = None) -> pl.DataFrame:
    """Only these fields, at any depth, with maps as Polars' own maps."""
    return pl.DataFrame(
        {it.name: _visible(frame[it.name], it.type, changes or {}) for it in fields}
    )


def _visible(series: pl.Series, kind: Type, changes: Changes) -> pl.Series:
    if not (kind.item or kind.fields or kind.kind in changes):
        return series
    return series.to_frame("v").select(_shaped(pl.first(), series.dtype, kind, changes)).to_series()


def _shaped(value: pl.Expr, dtype: Any, kind: Type, changes: Changes) -> pl.Expr:
    if kind.item and kind.key:
        entry = Type("record", fields=(("key", kind.key), ("value", kind.item)))
        return value.list.eval(_shaped(pl.element(), dtype.inner, entry, changes)).list.to_map()
    if kind.item:
        return value.list.eval(_shaped(pl.element(), dtype.inner, kind.item, changes))
    if kind.fields:
        # Members are read by position, since Polars takes some names for patterns.
        plain = value.struct.rename_fields([str(at) for at in range(len(dtype.fields))])
        held = {it.name: (plain.struct[str(at)], it.dtype) for at, it in enumerate(dtype.fields)}
        parts = [_shaped(*held[name], type, changes).alias(name) for name, type in kind.fields]
        return pl.when(value.is_not_null()).then(pl.struct(parts))
    return changes[kind.kind](value) if kind.kind in changes else value


def declared(kind: Type) -> Type:
    """The type that steps and writers see, to which a map is a record of undeclared fields."""
    if kind.key:
        return Type("record")
    fields = tuple((name, declared(type)) for name, type in kind.fields)
    return replace(kind, item=kind.item and declared(kind.item), fields=fields)


class _OpaqueColumn:
    """A column in a dtype that the column lane does not compute with."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series

    def series(self) -> None:
        return None

    def values(self) -> list[Any]:
        return self._series.to_list()

    def take(self, positions: pl.Series) -> _OpaqueColumn:
        return _OpaqueColumn(self._series.gather(positions))


def _pairs(first: pl.Series, second: int, dtype: pl.Struct) -> Column:
    one, other = dtype.fields
    both = pl.struct(pl.first().alias(one.name), pl.lit(second, other.dtype).alias(other.name))
    paired = first.to_frame("v").select(pl.when(pl.first().is_not_null()).then(both))
    return SeriesColumn(paired.to_series())


def _column(series: pl.Series) -> Column:
    dtype = series.dtype
    if dtype in (TEXT, FLOAT, BOOL, DATE):
        return SeriesColumn(series)
    if dtype.is_integer():
        return SeriesColumn(series.cast(INT))
    if dtype == NATIVE_DTYPES["datetime"]:
        return _pairs(series.dt.replace_time_zone(None), 0, DATETIME)
    if isinstance(dtype, pl.Decimal) and dtype.scale <= MAX_SCALE:
        units = series.to_physical().cast(INT, strict=False)
        if units.null_count() == series.null_count():
            return _pairs(units, dtype.scale, DECIMAL)
    return _OpaqueColumn(series)


class FrameTable(Table):
    """A table that keeps its frame, so that an encoder can write it in one call."""

    def __init__(self, frame: pl.DataFrame) -> None:
        super().__init__({series.name: _column(series) for series in frame}, frame.height)
        self.frame = frame

    def take(self, positions: pl.Series) -> FrameTable:
        return FrameTable(self.frame[positions])
