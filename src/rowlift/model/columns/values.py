"""The exact Polars form of each kind of Python value.

Polars' own decimals have one scale a column and its datetimes one zone, while Python's have one
each a value: `1.50` is not `1.5`, and `.date()` depends on the offset. So both are structs here.
"""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec
import polars as pl

from rowlift.model.types import KINDS

TEXT = pl.String()
INT = pl.Int64()
FLOAT = pl.Float64()
BOOL = pl.Boolean()
DATE = pl.Date()
NULL = pl.Null()
TEXT_LIST = pl.List(TEXT)
DECIMAL = pl.Struct({"units": INT, "scale": pl.Int8()})
"""`units / 10**scale`, with a scale from 0 to MAX_SCALE. Negative zero has no such form."""
DATETIME = pl.Struct({"local": pl.Datetime("us"), "offset": pl.Int32()})
"""The clock's reading, and seconds east of UTC, which are null for a naive value."""

MAX_SCALE = 18

CLASS_DTYPES: dict[type, pl.DataType] = {
    str: TEXT,
    int: INT,
    float: FLOAT,
    bool: BOOL,
    date: DATE,
    Decimal: DECIMAL,
    datetime: DATETIME,
}
"""How a table holds each class of scalar."""
DTYPE_KINDS = {dtype: KINDS[cls] for cls, dtype in CLASS_DTYPES.items()}

NATIVE_DTYPES: dict[str, pl.DataType] = {
    "string": TEXT,
    "byte": pl.Int8(),
    "short": pl.Int16(),
    "int": pl.Int32(),
    "long": INT,
    "float": pl.Float32(),
    "double": FLOAT,
    "boolean": BOOL,
    "date": DATE,
    "datetime": pl.Datetime("us", "UTC"),
    "bytes": pl.Binary(),
}
"""Polars' own dtype for each kind of scalar, for data that is generated or on its way to a file."""


def to_series(values: list[Any]) -> pl.Series | None:
    """A series that `to_values` turns back into exactly these values, or None if there is none."""
    classes = set(map(type, values)) - {type(None)}
    if len(classes) != 1:
        return None if classes else pl.Series(values, dtype=NULL)
    (kind,) = classes
    try:
        if kind is Decimal:
            return _struct(values, _decimal_parts, DECIMAL)
        if kind is datetime:
            return _struct(values, _datetime_parts, DATETIME)
        if kind in CLASS_DTYPES:
            return pl.Series(values, dtype=CLASS_DTYPES[kind])
        if kind is list and all(type(item) is str for value in values for item in value or ()):
            # Given Python lists, Polars makes a series of each one, which is many times slower.
            whole = pl.Series([msgspec.json.encode(values)]).cast(TEXT)
            return whole.str.json_decode(pl.List(TEXT_LIST)).explode()
    # A number is too large for the dtype, or a text has a lone surrogate.
    except (OverflowError, TypeError, ValueError):
        pass
    return None


def to_values(series: pl.Series) -> list[Any]:
    if series.dtype == DECIMAL:
        return [
            None if units is None else Decimal(f"{units}E-{scale}")
            for units, scale in _parts(series)
        ]
    if series.dtype == DATETIME:
        return [
            local if offset is None or local is None else local.replace(tzinfo=_zone(offset))
            for local, offset in _parts(series)
        ]
    return series.to_list()


def spelled_dates(dates: pl.Series) -> pl.Series:
    """Format dates as ISO text. That is slow, so a short range of days is formatted once each."""
    days = dates.to_physical()
    first: Any = days.min()
    last: Any = days.max()
    if first is None or last - first >= len(days):
        return dates.cast(TEXT)
    every = pl.int_range(first, last + 1, dtype=pl.Int32, eager=True)
    positions: pl.Series = (days - first).cast(pl.UInt32)
    return every.cast(DATE).cast(TEXT)[positions]


def _parts(series: pl.Series) -> zip[tuple[Any, Any]]:
    first, second = series.struct.unnest().get_columns()
    return zip(first.to_list(), second.to_list(), strict=True)


def _struct(values: list[Any], split: Any, dtype: pl.Struct) -> pl.Series:
    parts = zip(*((None, None) if value is None else split(value) for value in values), strict=True)
    frame = pl.DataFrame(
        [
            pl.Series(field.name, part, dtype=field.dtype)
            for field, part in zip(dtype.fields, parts, strict=True)
        ]
    )
    return frame.select(pl.when(pl.nth(0).is_not_null()).then(pl.struct(pl.all()))).to_series()


def _decimal_parts(value: Decimal) -> tuple[int, int]:
    sign, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int) or not 0 <= -exponent <= MAX_SCALE or (sign and not value):
        raise ValueError(value)
    return int(Decimal((sign, digits, 0))), -exponent


def _datetime_parts(value: datetime) -> tuple[datetime, int | None]:
    if value.fold:
        raise ValueError(value)
    if value.tzinfo is None:
        return value, None
    # A named zone changes its offset under arithmetic, so only plain offsets have this form.
    offset = value.utcoffset()
    if offset is None or repr(value.tzinfo) != repr(_zone(seconds := int(offset.total_seconds()))):
        raise ValueError(value)
    return value.replace(tzinfo=None), seconds


@cache
def _zone(seconds: int) -> timezone:
    return timezone(timedelta(seconds=seconds)) if seconds else UTC
