"""A table of columns, each of which may or may not have a Polars form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, Protocol

import polars as pl

from rowlift.model.columns.values import CLASS_DTYPES, to_series, to_values
from rowlift.model.rows import WHOLE, rows_from
from rowlift.model.types import Row


class Column(Protocol):
    """An immutable column. A format may add its own kind, to carry untouched data past Polars."""

    def series(self) -> pl.Series | None:
        """The values in one of the dtypes of `columns.values`, or None if none holds them."""

    def values(self) -> list[Any]:
        """The values as a function sees them."""

    def take(self, positions: pl.Series) -> Column: ...


class Fields(NamedTuple):
    """A column of records, as a column for each key."""

    present: pl.Series
    """Which records are not null."""
    columns: dict[str, Column]
    having: Mapping[str, pl.Series] = {}
    """For a key that some records lack, those that have it. Only a `WHOLE` column has such."""


class Elements(NamedTuple):
    """A column of lists, as their sizes and one column of all their items."""

    present: pl.Series
    """Which lists are not null. The size of the others is 0."""
    sizes: pl.Series
    items: Column


def parts_of(column: Column) -> Fields | Elements | None:
    """What a nested column is made of, if it can tell without making Python's objects."""
    return column.parts() if hasattr(column, "parts") else None


class SeriesColumn:
    def __init__(self, series: pl.Series) -> None:
        self._series = series

    def series(self) -> pl.Series:
        return self._series

    def values(self) -> list[Any]:
        return to_values(self._series)

    def take(self, positions: pl.Series) -> SeriesColumn:
        # Indexing is quicker than `gather`, which plans a query.
        return SeriesColumn(self._series[positions])


class ObjectColumn:
    """Python objects that no dtype holds exactly, such as ints among floats, or 2**70."""

    def __init__(self, values: list[Any]) -> None:
        self._values = values

    def series(self) -> None:
        return None

    def values(self) -> list[Any]:
        return list(self._values)

    def take(self, positions: pl.Series) -> ObjectColumn:
        return ObjectColumn(list(map(self._values.__getitem__, positions.to_list())))


def column_of(values: list[Any]) -> Column:
    series = to_series(values)
    return ObjectColumn(values) if series is None else SeriesColumn(series)


def typed_column(values: list[Any], kind: type) -> Column:
    """A column of nulls and of values that are known to have this class of scalar."""
    try:
        return SeriesColumn(pl.Series(values, dtype=CLASS_DTYPES[kind]))
    # An integer may be too large for a column.
    except (OverflowError, TypeError):
        return ObjectColumn(values)


class Table:
    """Records that all have the same keys in the same order, unless its one column is `WHOLE`."""

    def __init__(self, columns: dict[str, Column], height: int) -> None:
        self.columns = columns
        self.height = height

    def __len__(self) -> int:
        return self.height

    def take(self, positions: pl.Series) -> Table:
        taken = {name: column.take(positions) for name, column in self.columns.items()}
        return Table(taken, len(positions))

    def filter(self, mask: pl.Series) -> Table:
        """Keep the masked rows. Where most rows stay, this is several times as fast as `take`."""
        positions = cache(mask.arg_true)
        kept = {
            name: SeriesColumn(column.series().filter(mask))
            if type(column) is SeriesColumn
            else column.take(positions())
            for name, column in self.columns.items()
        }
        return Table(kept, int(mask.sum()))

    def select(self, names: Iterable[str]) -> Table:
        """The named columns that exist, in the table's order."""
        wanted = {*names, WHOLE}
        kept = {name: column for name, column in self.columns.items() if name in wanted}
        return Table(kept, self.height)

    def rows(self) -> list[Row]:
        if WHOLE in self.columns:
            return self.columns[WHOLE].values()
        if not self.columns:
            return [{} for _ in range(self.height)]
        cells = zip(*(column.values() for column in self.columns.values()), strict=True)
        return rows_from(tuple(self.columns), cells)
