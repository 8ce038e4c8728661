"""Offsets from UTC, and seconds since 1970."""

import operator
import time
from datetime import date, datetime, timedelta, timezone
from typing import Annotated

import polars as pl

from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import mask_of
from rowlift.engine.lift.primitives.composite import on_numbers, parts
from rowlift.engine.lift.primitives.dates.counts import (
    DAY,
    DURATION,
    FIRST_DAY,
    LAST_DAY,
    SECOND,
    Datetimes,
    dates_of,
    datetimes_of,
)
from rowlift.engine.lift.registry import Ints, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Vec
from rowlift.model.columns.values import FLOAT, INT

Stamps = Annotated[pl.Series, int, float]


def seconds_east(zone: timezone | None) -> int | None:
    if zone is None:
        return None
    offset = zone.utcoffset(None)
    if offset.microseconds or repr(zone) != repr(timezone(offset)):
        raise NoForm("a time zone with a name has no lifted form")
    return offset // timedelta(seconds=1)


def _local_time_is_utc() -> bool:
    return time.tzname == ("UTC", "UTC") and time.timezone == time.altzone == 0


def _require_utc() -> None:
    if not _local_time_is_utc():
        raise NoForm("local time is lifted only where it is UTC")


def _away_from_the_ends(rows: Rows, clock: pl.Series) -> pl.Series:
    """Doubt times near the ends of the calendar, since Python looks at the days around them."""
    rows.doubt(~clock.is_between((FIRST_DAY + 3) * DAY, (LAST_DAY - 3) * DAY))
    return clock


def _instant(rows: Rows, moment: pl.Series) -> pl.Series:
    clock, offset = parts(moment)
    if not _local_time_is_utc():
        rows.doubt(offset.is_null())
    return _away_from_the_ends(rows, clock) - offset.fill_null(0) * SECOND


@primitive(datetime.astimezone)
def in_zone(rows: Rows, moment: Datetimes, /, tz: timezone) -> pl.Series:
    east = seconds_east(tz) or 0
    return datetimes_of(rows, _instant(rows, moment) + east * SECOND, east)


@primitive(datetime.timestamp)
def timestamp(rows: Rows, moment: Datetimes, /) -> pl.Series:
    instant = _instant(rows, moment)
    exact = on_numbers(rows, operator.truediv, instant, SECOND)
    naive = parts(moment)[1].is_null()
    if mask_of(naive) is False:
        return exact
    # For a local time CPython rounds twice.
    twice = on_numbers(rows, operator.truediv, instant % SECOND, SECOND) + instant // SECOND
    return twice.zip_with(naive, exact)


def microseconds_of(rows: Rows, stamp: pl.Series) -> pl.Series:
    if stamp.dtype != FLOAT:
        return _away_from_the_ends(rows, on_numbers(rows, operator.mul, stamp, SECOND))
    whole = stamp.cast(INT, strict=False)
    fraction = ((stamp - whole) * 1e6).round(0, mode="half_to_even").cast(INT, strict=False)
    return microseconds_of(rows, whole) + fraction


@primitive(datetime.fromtimestamp)
def from_timestamp(rows: Rows, timestamp: Stamps, /, tz: timezone | None = None) -> pl.Series:
    if tz is None:
        _require_utc()
    east = seconds_east(tz)
    return datetimes_of(rows, microseconds_of(rows, timestamp) + (east or 0) * SECOND, east)


@primitive((datetime, "utcfromtimestamp"))
def from_utc_timestamp(rows: Rows, stamp: Stamps, /) -> pl.Series:
    return datetimes_of(rows, microseconds_of(rows, stamp), None)


@primitive(date.fromtimestamp)
def day_of_timestamp(rows: Rows, stamp: Ints, /) -> pl.Series:
    _require_utc()
    return dates_of(rows, microseconds_of(rows, stamp) // DAY)


@primitive(datetime.utcoffset)
def offset_of(rows: Rows, moment: Datetimes, /) -> pl.Series:
    return (parts(moment)[1] * SECOND).cast(DURATION)


@primitive(datetime.tzinfo)
def zone_of(rows: Rows, moment: Datetimes, /) -> Vec:
    """`tzinfo`, with only enough detail to tell whether it is None."""
    return Vec(timezone, parts(moment)[1])


@primitive(bool)
def is_zone(rows: Rows, zone: Annotated[Vec, timezone], /) -> bool:
    return True
