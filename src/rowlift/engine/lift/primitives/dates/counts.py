"""Dates as days, and datetimes as microseconds, since 1970."""

from __future__ import annotations

from datetime import date, datetime, time, timedelta, timezone
from typing import Annotated

import polars as pl

from rowlift.engine.lift.primitives.composite import parts, struct, where
from rowlift.engine.lift.registry import kind, plain, pure
from rowlift.engine.lift.rows import Rows
from rowlift.model.columns.values import DATE, DATETIME, INT

Dates = Annotated[pl.Series, date]
Datetimes = Annotated[pl.Series, datetime]
Moments = Annotated[pl.Series, date, datetime]
Durations = Annotated[pl.Series, timedelta]

OMITTED = pl.Series()
"""The default of an argument for which None would be an error."""
DURATION = pl.Duration("us")
SECOND = 10**6
DAY = 86400 * SECOND
EPOCH = date(1970, 1, 1).toordinal()
FIRST_DAY, LAST_DAY = date.min.toordinal() - EPOCH, date.max.toordinal() - EPOCH

kind(timedelta, DURATION)
plain(time, timezone)
pure(time, timezone)


def days_of(moment: pl.Series) -> pl.Series:
    return moment.to_physical().cast(INT) if moment.dtype == DATE else parts(moment)[0] // DAY


def clock_of(moment: pl.Series) -> pl.Series:
    """The date or the local time, in the dtype that Polars' `dt` functions take."""
    return moment if moment.dtype == DATE else moment.struct.field("local")


def _within(
    rows: Rows, count: pl.Series, low: int, high: int, error: type[Exception] | None
) -> pl.Series:
    fits = count.is_between(low, high)
    if error:
        rows.fail(~fits, error)
    else:
        rows.doubt(~fits)
    return where(count, fits)


def dates_of(rows: Rows, days: pl.Series, error: type[Exception] | None = None) -> pl.Series:
    """Convert days to dates. Outside the years 1 to 9999, rows raise `error` or become doubtful."""
    return _within(rows, days, FIRST_DAY, LAST_DAY, error).cast(pl.Int32).cast(DATE)


def datetimes_of(
    rows: Rows,
    clock: pl.Series,
    offset: pl.Series | int | None,
    error: type[Exception] | None = None,
) -> pl.Series:
    last = (LAST_DAY + 1) * DAY - 1
    return struct(DATETIME, _within(rows, clock, FIRST_DAY * DAY, last, error), offset)
