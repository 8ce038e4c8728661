"""Taking dates and datetimes apart, and putting them together."""

import calendar
import operator
from collections.abc import Callable
from datetime import date, datetime, time, timezone
from functools import cache
from types import EllipsisType
from typing import Any

import polars as pl

from rowlift.engine.lift.containers import Items, sequence_of, tuple_of
from rowlift.engine.lift.dispatch import apply, name_of
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import mask_of
from rowlift.engine.lift.primitives.composite import parts, struct, take_precedence, where
from rowlift.engine.lift.primitives.dates.counts import (
    DAY,
    EPOCH,
    OMITTED,
    SECOND,
    Dates,
    Datetimes,
    Moments,
    clock_of,
    dates_of,
    days_of,
)
from rowlift.engine.lift.primitives.dates.zones import seconds_east
from rowlift.engine.lift.registry import Ints, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Const, Value, choose
from rowlift.model.columns.values import DATE, DATETIME, INT

_CLOCK_FIELDS = {
    "hour": (3600 * SECOND, 24),
    "minute": (60 * SECOND, 60),
    "second": (SECOND, 60),
    "microsecond": (1, SECOND),
}
"""Each field's length in microseconds, and how many of it make up the next."""
_MONTHS = 9999 * 12


def _field(moment: pl.Series, name: str) -> pl.Series:
    if name in _CLOCK_FIELDS:
        length, count = _CLOCK_FIELDS[name]
        return parts(moment)[0] // length % count
    found: pl.Series = getattr(clock_of(moment).dt, name)()
    return found.cast(INT)


def _register_date_field(name: str) -> None:
    @primitive((date, name))
    def date_field(rows: Rows, moment: Moments, /) -> pl.Series:
        return _field(moment, name)


def _register_clock_field(name: str) -> None:
    @primitive((datetime, name))
    def clock_field(rows: Rows, moment: Datetimes, /) -> pl.Series:
        return _field(moment, name)


for _name in ("year", "month", "day"):
    _register_date_field(_name)
for _name in _CLOCK_FIELDS:
    _register_clock_field(_name)


@primitive(date.weekday)
def weekday(rows: Rows, moment: Moments, /) -> pl.Series:
    return (days_of(moment) + 3) % 7


@primitive(date.isoweekday)
def iso_weekday(rows: Rows, moment: Moments, /) -> pl.Series:
    return weekday(rows, moment) + 1


@primitive(date.toordinal)
def ordinal(rows: Rows, moment: Moments, /) -> pl.Series:
    return days_of(moment) + EPOCH


@primitive(date.fromordinal)
def from_ordinal(rows: Rows, number: Ints, /) -> pl.Series:
    return dates_of(rows, number - EPOCH)


@primitive(datetime.date)
def day_of(rows: Rows, moment: Datetimes, /) -> pl.Series:
    return dates_of(rows, days_of(moment))


@cache
def _month_starts() -> pl.Series:
    """The first day of every month from the year 1, and the day after the last."""
    months = pl.int_range(_MONTHS + 1, eager=True)
    # Counting years from March puts the leap day at the end.
    years, since_march = (months + 10) // 12, (months + 10) % 12
    leap_days = years // 4 - years // 100 + years // 400
    return years * 365 + leap_days + (since_march * 153 + 2) // 5 - (EPOCH + 305)


def _require(rows: Rows, valid: pl.Series, *numbers: pl.Series) -> None:
    if rows.trial or not valid.all():
        for number in numbers:
            # Beyond 32 bits, Python raises OverflowError rather than ValueError.
            rows.doubt(~number.is_between(-(2**31), 2**31 - 1))
        rows.fail(~valid, ValueError)


def _month(year: pl.Series, month: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A month's first day and its length, or nulls if there is no such month."""
    at = where(year * 12 + month - 13, year.is_between(1, 9999) & month.is_between(1, 12))
    start = _month_starts().gather(at)
    return start, _month_starts().gather(at + 1) - start


def _days(year: pl.Series, month: pl.Series, day: pl.Series) -> pl.Series:
    start, length = _month(year, month)
    return where(start + day - 1, ((day >= 1) & (day <= length)).fill_null(False))


@primitive(date)
def make_date(rows: Rows, year: Ints, month: Ints, day: Ints) -> pl.Series:
    days = _days(year, month, day)
    _require(rows, days.is_not_null(), year, month, day)
    return days.cast(pl.Int32).cast(DATE)


def _with_clock(
    rows: Rows,
    days: pl.Series,
    clock: pl.Series,
    given: tuple[pl.Series, ...],
    offset: pl.Series | int | None,
) -> pl.Series:
    """`given` has the year, month and day that made `days`, then what to change in `clock`."""
    valid = days.is_not_null()
    for number, (length, count) in zip(given[3:], _CLOCK_FIELDS.values(), strict=True):
        if number is not OMITTED:
            valid &= number.is_between(0, count - 1)
            clock += (number - clock // length % count) * length
    _require(rows, valid, *(number for number in given if number is not OMITTED))
    return struct(DATETIME, where(days * DAY + clock, valid.fill_null(False)), offset)


@primitive(datetime)
def make_datetime(
    rows: Rows,
    year: Ints,
    month: Ints,
    day: Ints,
    hour: Ints = OMITTED,
    minute: Ints = OMITTED,
    second: Ints = OMITTED,
    microsecond: Ints = OMITTED,
    tzinfo: timezone | None = None,
) -> pl.Series:
    given = (year, month, day, hour, minute, second, microsecond)
    return _with_clock(rows, _days(year, month, day), year * 0, given, seconds_east(tzinfo))


def _replaced(moment: pl.Series, *given: pl.Series) -> list[pl.Series]:
    named = zip(given, ("year", "month", "day"), strict=True)
    return [_field(moment, name) if new is OMITTED else new for new, name in named]


@primitive(date.replace)
def replace_in_date(
    rows: Rows, moment: Dates, /, year: Ints = OMITTED, month: Ints = OMITTED, day: Ints = OMITTED
) -> pl.Series:
    return make_date(rows, *_replaced(moment, year, month, day))


@primitive(datetime.replace)
def replace_in_datetime(
    rows: Rows,
    moment: Datetimes,
    /,
    year: Ints = OMITTED,
    month: Ints = OMITTED,
    day: Ints = OMITTED,
    hour: Ints = OMITTED,
    minute: Ints = OMITTED,
    second: Ints = OMITTED,
    microsecond: Ints = OMITTED,
    tzinfo: timezone | None = ...,  # type: ignore[assignment]
) -> pl.Series:
    clock, offset = parts(moment)
    same_day = year is month is day is OMITTED
    days = clock // DAY if same_day else _days(*_replaced(moment, year, month, day))
    given = (year, month, day, hour, minute, second, microsecond)
    kept = isinstance(tzinfo, EllipsisType)
    return _with_clock(rows, days, clock % DAY, given, offset if kept else seconds_east(tzinfo))


@primitive(datetime.combine)
def combine(rows: Rows, day: Moments, at: time, /) -> pl.Series:
    if at.fold or not isinstance(at.tzinfo, timezone | None):
        raise NoForm("a time in a named zone has no lifted form")
    clock = sum(getattr(at, name) * length for name, (length, _) in _CLOCK_FIELDS.items())
    return struct(DATETIME, days_of(day) * DAY + clock, seconds_east(at.tzinfo))


@primitive(calendar.monthrange)
def month_range(rows: Rows, year: Ints, month: Ints) -> Value:
    start, length = _month(year, month)
    rows.doubt(start.is_null())
    first = (start + 3) % 7
    # From Python 3.12 weekdays are members of an enum. The year 2024 began on a Monday.
    names = [(mask_of(first == at), Const(calendar.weekday(2024, 1, at + 1))) for at in range(7)]
    return tuple_of(choose(names), length)


@primitive(calendar.isleap)
def is_leap(rows: Rows, year: Ints) -> pl.Series:
    return (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))


_IsoDate = type(date.min.isocalendar())


@primitive(date.isocalendar)
def iso_calendar(rows: Rows, moment: Moments, /) -> Value:
    numbers = (_field(moment, name) for name in ("iso_year", "week", "weekday"))
    return sequence_of(_IsoDate, numbers)


def _register_iso_field(at: int, name: str) -> None:
    @primitive((_IsoDate, name))
    def iso_field(rows: Rows, week_date: Items, /) -> Value:
        return week_date.entries[at][1]


for _at, _name in enumerate(("year", "week", "weekday")):
    _register_iso_field(_at, _name)


def _as_tuple(value: Value) -> Value:
    return (
        Items(tuple, value.entries)
        if isinstance(value, Items) and value.kind is _IsoDate
        else value
    )


def _register_as_tuple(key: Callable[[Any, Any], Any]) -> None:
    @primitive(key)
    def like_a_tuple(rows: Rows, left: Items | Const, right: Items | Const, /) -> Value:
        if _IsoDate not in (left.kind, right.kind):
            kinds = f"{left.kind.__name__} and {right.kind.__name__}"
            raise NoForm(f"{name_of(key)} has no lifted form for this use of {kinds}")
        return apply(rows, key, _as_tuple(left), _as_tuple(right))

    take_precedence(key)


for _key in (operator.getitem, operator.eq, operator.ne):
    _register_as_tuple(_key)
