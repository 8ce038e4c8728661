"""Rows whose values a database has spelt as text, which workers read by their declared types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from rowlift.io.connectors.sql.rows import RowsChunk, UnreadableValue
from rowlift.io.formats.cell_grid import Texts
from rowlift.io.formats.json.codec import loads
from rowlift.io.formats.moments import from_nanos, parse_nanos
from rowlift.model.errors import Invalid
from rowlift.model.types import OutOfRange, Type

if TYPE_CHECKING:
    import polars as pl

    from rowlift.model.columns import Column

_JSON = ("any", "array", "record")
_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("byte", "short", "int", "long", "big_integer"), int),
    **dict.fromkeys(("float", "double"), float),
    **dict.fromkeys(_JSON, loads),
    "decimal": Decimal,
    "boolean": "t".__eq__,
    "date": date.fromisoformat,
    # From 3.14, Python reads 24:00:00 as the start of the day, so that value is made to fail.
    "time": lambda text: time.fromisoformat(text.replace("24:00:00", "")),
    **dict.fromkeys(("datetime", "datetimetz"), datetime.fromisoformat),
    "bytes": lambda text: bytes.fromhex(text.removeprefix("\\x")),
}


class TextChunk(RowsChunk, frozen=True):
    """Dates and times are in ISO 8601, bytes are in hex, and a boolean is `t` or `f`."""

    def texts(self) -> list[Texts]:
        """The text of each column's values."""
        raise NotImplementedError

    def series(self) -> list[pl.Series]:
        """The same as `texts`, in Polars."""
        import polars as pl

        return [pl.Series(it, dtype=pl.String) for it in self.texts()]

    def types(self) -> list[Type]:
        return list(map(self.heading.types.__getitem__, self.heading.names))

    def may_be_unreadable(self) -> bool:
        return any(it.kind in _JSON for it in self.types())

    def cells(self) -> list[Sequence[Any]]:
        return list(zip(*map(_read, self.types(), self.texts()), strict=True))

    def columns(self) -> list[Column] | None:
        return None if self.may_be_unreadable() else list(map(_column, self.types(), self.series()))


def _read(declared: Type, texts: Texts) -> list[Any]:
    kind = "datetimetz" if declared.zone else declared.kind
    if not (read := _with_nanoseconds if declared.nanos else _READERS.get(kind)):
        return texts
    try:
        return [None if it is None else read(it) for it in texts]
    except ValueError:
        return [None if it is None else _read_or_keep(read, kind, it) for it in texts]


def _with_nanoseconds(text: str) -> Any:
    return from_nanos("datetime", parse_nanos("datetime", text))


def _read_or_keep(read: Callable[[str], Any], kind: str, text: str) -> Any:
    try:
        return read(text)
    except Invalid as invalid:
        return UnreadableValue(text.encode(), invalid)
    # What Python has no value for, such as the date infinity, stays text.
    except ValueError:
        return OutOfRange.of(kind, text)


def _column(declared: Type, cells: pl.Series) -> Column:
    import polars as pl

    from rowlift.io.formats.arrow.series import are_python_dates
    from rowlift.model.columns import SeriesColumn, column_of

    kind, series = declared.kind, None
    if kind == "string":
        series = cells
    elif kind == "boolean":
        series = cells == "t"
    elif _READERS.get(kind) in (int, float):
        series = cells.cast(pl.Int64 if _READERS[kind] is int else pl.Float64, strict=False)
    elif kind == "date" and (cells.str.len_bytes() == len("2000-01-01")).all():
        series = cells.str.to_date("%Y-%m-%d", strict=False)
        series = series if are_python_dates(series) else None
    if series is not None and series.null_count() == cells.null_count():
        return SeriesColumn(series)
    return column_of(_read(declared, cells.to_list()))
