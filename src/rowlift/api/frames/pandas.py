"""A pandas frame. Each result keeps the index label of the row that it came from."""

from __future__ import annotations

from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from rowlift.api.frames.arrow import type_of
from rowlift.api.frames.frame import FEW_ROWS, Frame
from rowlift.api.frames.made import Made
from rowlift.io.formats.arrow.types import Array
from rowlift.model.types import Type


class PandasFrame(Frame):
    def __init__(self, data: pd.DataFrame, rows: Any = None, labels: Any = None) -> None:
        """With `rows`, the frame is those rows of `data`, gathered only for the columns in use."""
        self._data, self._rows = data, rows
        self._columns: dict[int, Any] = {}
        self._converted: dict[int, Any] = {}
        super().__init__(labels or data.columns, len(data if rows is None else rows))

    def _column(self, number: int) -> Any:
        if number not in self._columns:
            self._columns[number] = self._data[self.labels[number]].array
        return self._columns[number]

    def type_at(self, number: int) -> Type | None:
        cells = self.cells(number, 0, len(self) if len(self) <= FEW_ROWS else 1)
        return None if isinstance(cells, list) else type_of(cells.type)

    def cells(self, number: int, start: int, stop: int) -> Any:
        if self._rows is not None or not stop - start == len(self) <= FEW_ROWS:
            return _cells(self._part(number, start, stop))
        if number not in self._converted:
            self._converted[number] = _cells(self._column(number))
        return self._converted[number]

    def _part(self, number: int, start: int, stop: int) -> Any:
        column = self._column(number)
        return column[start:stop] if self._rows is None else column.take(self._rows[start:stop])

    def taken(self, positions: pl.Series) -> PandasFrame:
        frame = PandasFrame(self._data, positions.to_numpy().astype(np.intp), self.labels)
        frame._columns = self._columns
        return frame

    def originals(self, positions: list[int]) -> Any:
        # Copy the rows now: unlike other tables, this one can be changed before the rejects are
        # read.
        return Frame.originals(PandasFrame(self._data.take(positions)), list(range(len(positions))))

    def own(self, number: int) -> Any:
        return self._part(number, 0, len(self))

    def build(self, labels: list[Any], columns: list[tuple[int | None, Any]]) -> pd.DataFrame:
        index = self._data.index.take(self._rows)
        named = {
            number: pd.Series(it, dtype=object, copy=False) if _may_be_inferred(it) else it
            for number, (_, it) in enumerate(columns)
        }
        frame = pd.DataFrame(named, index=pd.RangeIndex(len(self)), copy=False)
        frame.columns = self._data.columns if labels == self.labels else pd.Index(labels)
        frame.index, frame.attrs = index, self._data.attrs
        return frame

    def build_new(self, labels: list[Any], columns: list[tuple[int | None, Any]]) -> pd.DataFrame:
        height = len(columns[0][1]) if columns else 0
        blank = PandasFrame(pd.DataFrame(index=pd.RangeIndex(height)), np.arange(height))
        return blank.build(labels, columns).reset_index(drop=True)

    def made(self, made: Made) -> Any:
        old = None if made.replaces is None else self._column(made.replaces)
        if old is not None and _holds_objects(old) and made.hint is None:
            return _objects(made.values())
        plain = made.plain_array()
        array = made.typed_array() if plain is None else plain
        dtype = None if old is None else old.dtype
        if array is not None and isinstance(dtype, pd.ArrowDtype):
            keeps = plain is not None and made.native is not None
            return pd.arrays.ArrowExtensionArray(array.cast(made.native) if keeps else array)
        if array is None or pa.types.is_nested(array.type):
            return _objects(made.values())
        if plain is not None and pa.types.is_date32(plain.type):
            return plain.to_numpy(zero_copy_only=False).astype(object)
        return _from_arrow(array, dtype)


def with_index(data: pd.DataFrame) -> pd.DataFrame:
    """Turn the index's named levels into columns, except any that is a column already."""
    levels = [
        level
        for level, name in enumerate(data.index.names)
        if name is not None
        and not (name in data and data.index.get_level_values(level).equals(pd.Index(data[name])))
    ]
    return data.reset_index(levels, allow_duplicates=True) if levels else data


def _holds_objects(array: Any) -> bool:
    return bool(array.dtype.type is np.object_)


def _may_be_inferred(array: Any) -> bool:
    """Whether a new frame might give these objects another dtype, as it does if all are text."""
    return _holds_objects(array) and not (len(array) and type(array[0]) is date)


def _cells(array: Any) -> Any:
    """Convert a column. NaN, NA and NaT become nulls, except a NaN in a dtype with its own null."""
    dtype = array.dtype
    inner = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    # Arrow has no sparse arrays, and no float of over 64 bits.
    if isinstance(inner, pd.ArrowDtype | pd.StringDtype) or (
        inner.kind in "biufmM"
        and not isinstance(inner, pd.SparseDtype)
        and inner.type is not np.longdouble
    ):
        if isinstance(array, pd.arrays.NumpyExtensionArray) and inner.kind != "O":
            array = array.to_numpy()
            # Files such as FITS and netCDF give big-endian numbers, which Arrow refuses.
            array = array.astype(array.dtype.newbyteorder("="), copy=False)
        return pa.array(array, from_pandas=True)
    values: list[Any] = np.asarray(array, dtype=object).tolist()
    for position in np.flatnonzero(np.asarray(array.isna())):
        values[position] = None
    return values


def _objects(values: list[Any]) -> Any:
    return np.fromiter(values, dtype=object, count=len(values))


def _from_arrow(array: Array, old: Any) -> Any:
    kind = array.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        text = old if isinstance(old, pd.StringDtype) else pd.StringDtype(na_value=np.nan)
        return text.__from_arrow__(array)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_floating(kind):
        masked = getattr(old, "na_value", None) is pd.NA
        # Use a nullable dtype: NumPy's only null is NaN, which would round large integers.
        if masked or (array.null_count and not pa.types.is_floating(kind)):
            empty = pd.array(np.empty(0, kind.to_pandas_dtype()))
            return empty.dtype.__from_arrow__(array)
        return np.array(array)
    return array.to_pandas().array
