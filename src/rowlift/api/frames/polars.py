"""A Polars frame. A lazy one is collected, and its result made lazy again."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import polars as pl

from rowlift.api.frames.frame import FEW_ROWS, Frame
from rowlift.api.frames.made import Made
from rowlift.io.formats.arrow.series import are_python_dates
from rowlift.io.formats.arrow.types import declared_types
from rowlift.model.columns.values import INT
from rowlift.model.types import Type

_PLAIN = {pl.String, pl.Int64, pl.Float64, pl.Boolean}
_NARROW = {pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32}


class PolarsFrame(Frame):
    def __init__(self, data: pl.DataFrame | pl.LazyFrame, rows: pl.Series | None = None) -> None:
        """With `rows`, the frame is those rows of `data`, gathered only for the columns in use."""
        self._lazy = isinstance(data, pl.LazyFrame)
        self._data = data.collect() if isinstance(data, pl.LazyFrame) else data.clone()
        self._rows = rows
        super().__init__(self._data.columns, self._data.height if rows is None else len(rows))

    def type_at(self, number: int) -> Type | None:
        return _type_of(self._data.to_series(number).dtype)

    def cells(self, number: int, start: int, stop: int) -> Any:
        whole = self._data.to_series(number)
        if self._rows is None:
            series = whole if stop - start == len(self) else whole.slice(start, stop - start)
        else:
            series = whole.gather(self._rows.slice(start, stop - start))
        if type(dtype := series.dtype) in _PLAIN:
            return series
        if type(dtype) is pl.Date and are_python_dates(series):
            return series
        if type(dtype) in _NARROW:
            return series.cast(INT)
        return series.to_list() if _type_of(dtype) is None else series.to_arrow()

    def taken(self, positions: pl.Series) -> PolarsFrame:
        few = len(positions) <= FEW_ROWS and self._data.width
        frame = PolarsFrame(self._data[positions]) if few else PolarsFrame(self._data, positions)
        frame._lazy = self._lazy
        return frame

    def own(self, number: int) -> pl.Series:
        whole = self._data.to_series(number)
        return whole if self._rows is None else whole.gather(self._rows)

    def made(self, made: Made) -> pl.Series:
        if (series := made.series()) is not None:
            return series
        array = made.typed_array()
        if array is not None and "decimal256" not in str(array.type):
            return pl.Series(array)
        values = made.values()
        whole = all(it is None or (type(it) is int and -(2**127) <= it < 2**127) for it in values)
        return pl.Series(values, dtype=pl.Int128 if whole else pl.Object)

    def build(
        self, labels: list[Any], columns: list[tuple[int | None, Any]]
    ) -> pl.DataFrame | pl.LazyFrame:
        named = zip(map(str, labels), columns, strict=True)
        frame = pl.DataFrame([series.alias(name) for name, (_, series) in named])
        return frame.lazy() if self._lazy else frame


@lru_cache(maxsize=256)
def _type_of(dtype: pl.DataType) -> Type | None:
    """The type of a dtype, or None for a dtype that Arrow lacks."""
    if any(name in str(dtype).partition("categories")[0] for name in ("Object", "Int128")):
        return None
    return declared_types(pl.DataFrame(schema={"v": dtype}).to_arrow().schema)["v"]
