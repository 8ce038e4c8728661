"""The columns of a caller's table, as the engine sees them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import polars as pl
from msgspec import Struct

from rowlift.api.held import Unreadable
from rowlift.api.records import copied
from rowlift.io.formats.json.codec import NESTING
from rowlift.model.columns import Column, ObjectColumn, SeriesColumn, Table
from rowlift.model.columns.table import Elements, Fields, parts_of
from rowlift.model.columns.values import to_series
from rowlift.model.errors import Invalid, RunError
from rowlift.model.types import IMMUTABLE, Row


class Objects:
    """The caller's own objects, which a function gets only copies of."""

    def __init__(self, values: list[Any], deep: bool) -> None:
        self._values, self._deep = values, deep

    def series(self) -> pl.Series | None:
        return to_series(self._values)

    def values(self) -> list[Any]:
        if IMMUTABLE.issuperset(map(type, self._values)):
            return list(self._values)
        try:
            return [copied(value, self._deep, NESTING) for value in self._values]
        except Invalid as invalid:
            raise RunError(f"a cell cannot be read: {invalid}", "leave that column out") from None

    def take(self, positions: pl.Series) -> Objects:
        return Objects([self._values[position] for position in positions.to_list()], self._deep)


def column_over(cells: Any, deep: bool = False) -> Column:
    """Wrap a list of objects, a series in one of the engine's dtypes, or Arrow data as a column."""
    if isinstance(cells, list):
        return Objects(cells, deep)
    if isinstance(cells, pl.Series):
        return SeriesColumn(cells)
    from rowlift.io.formats.arrow.column import ArrowColumn

    return ArrowColumn(cells)


class Untouched:
    """A column that no step has written. Its rows are gathered only if a step reads them."""

    def __init__(self, name: str, column: Column | None, rows: pl.Series | None = None) -> None:
        self.name, self._whole, self._rows = name, column, rows

    @cached_property
    def _column(self) -> Column:
        assert self._whole
        return self._whole if self._rows is None else self._whole.take(self._rows)

    @cached_property
    def _series(self) -> pl.Series | None:
        return self._column.series()

    def series(self) -> pl.Series | None:
        return self._series

    def values(self) -> list[Any]:
        return self._column.values()

    def parts(self) -> Fields | Elements | None:
        return parts_of(self._column)

    def with_field(self, name: str, column: Column) -> Any:
        return self._column.with_field(name, column)  # type: ignore[attr-defined]

    def take(self, positions: pl.Series) -> Untouched:
        rows = positions if self._rows is None else self._rows.gather(positions)
        return Untouched(self.name, self._whole, rows)

    @property
    def array(self) -> Any:
        """The column's Arrow form, if it has one, which the writers of typed files pass through."""
        return getattr(self._column, "array", None)


def without_untouched(table: Table) -> Table:
    """The table with only the names of its untouched columns, whose values the caller has."""
    hollow = {
        name: Untouched(column.name, None)
        for name, column in table.columns.items()
        if isinstance(column, Untouched)
    }
    return Table(table.columns | hollow, table.height)


class FrameSlice(Struct, frozen=True):
    cells: dict[str, Any]
    height: int
    listed: dict[str, list[Any]] | None = None
    """If given, it keeps the values of each column that becomes rows, unless they can change."""

    def records(self, columnar: bool, deep: bool) -> tuple[list[Row] | Table, Unreadable]:
        if not columnar:
            lists = {name: ObjectColumn(self._values(name, deep)) for name in self.cells}
            return Table(dict(lists), self.height).rows(), []
        columns = {name: Untouched(name, column_over(it, deep)) for name, it in self.cells.items()}
        return Table(dict(columns), self.height), []

    def _values(self, name: str, deep: bool) -> list[Any]:
        if self.listed and name in self.listed:
            return self.listed[name]
        values = column_over(self.cells[name], deep).values()
        if self.listed is not None and IMMUTABLE.issuperset(map(type, values)):
            self.listed[name] = values
        return values

    def originals(self, positions: Sequence[int]) -> list[Any]:
        table = Table({name: column_over(it) for name, it in self.cells.items()}, self.height)
        return table.take(pl.Series(positions, dtype=pl.UInt32)).rows()

    def __reduce__(self) -> tuple[Any, ...]:
        return FrameSlice, ({name: _compact(it) for name, it in self.cells.items()}, self.height)


def _compact(cells: Any) -> Any:
    """Copy Arrow data, since a slice would be pickled with all that it was cut from."""
    if isinstance(cells, list | pl.Series):
        return cells
    import pyarrow as pa

    from rowlift.io.formats.arrow.to_python import carried

    return pa.concat_arrays([carried(cells)])
