"""Dates and datetimes as text.

A column has few distinct days and offsets, so Python writes each of those once, with whatever its
platform and locale do. The time of day is put together from tables.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from functools import cache, lru_cache
from operator import methodcaller

import polars as pl

from rowlift.columns.values import DATE, TEXT
from rowlift.lift.errors import NoForm
from rowlift.lift.primitives.composite import parts, per_distinct
from rowlift.lift.primitives.dates.counts import (
    DAY,
    EPOCH,
    SECOND,
    Dates,
    Datetimes,
    Moments,
    days_of,
)
from rowlift.lift.registry import primitive
from rowlift.lift.rows import Rows

_PIECE = re.compile(
    r"(?P<day>(?:%-?[aAbBCdDeFgGhjmuUVwWyY%]|[^%])+)"
    r"|(?P<minute>(?:%-?[HIklMpR%]|[^%])+)"
    r"|(?P<other>%.?)"
)
_TIMESPECS = {"hours": "%H", "minutes": "%H:%M"} | dict.fromkeys(
    ("auto", "seconds", "milliseconds", "microseconds"), "%H:%M:"
)
_MINUTE = 60 * SECOND


@lru_cache(maxsize=1 << 16)
def _day_text(days: int | None, form: str) -> str | None:
    return None if days is None else date.fromordinal(days + EPOCH).strftime(form)


def _offset_text(seconds: int | None, write: Callable[[time], str]) -> str:
    return "" if seconds is None else write(time(tzinfo=timezone(timedelta(seconds=seconds))))


@lru_cache(maxsize=64)
def _minutes(form: str) -> pl.Series:
    return pl.Series([time(*divmod(minute, 60)).strftime(form) for minute in range(1440)])


@cache
def _padded(width: int) -> pl.Series:
    return pl.int_range(10**width, eager=True).cast(TEXT).str.zfill(width)


def _joined(pieces: list[pl.Series]) -> pl.Series:
    return pieces[0] if len(pieces) == 1 else pl.select(pl.concat_str(pieces)).to_series()


def _clock_and_offset(moment: pl.Series) -> tuple[pl.Series, pl.Series]:
    if moment.dtype == DATE:
        midnight = days_of(moment) * 0
        return midnight, midnight.clear(len(moment))
    clock, offset = parts(moment)
    return clock % DAY, offset


def _fraction(clock: pl.Series) -> list[pl.Series]:
    return [_padded(3).gather(clock // size % 1000) for size in (1000, 1)]


@primitive(date.strftime)
def formatted(rows: Rows, moment: Moments, /, format: str) -> pl.Series:
    if not format.isprintable() or not format:
        raise NoForm("this date format has no lifted form")
    clock, offset = _clock_and_offset(moment)
    pieces = []
    for piece in _PIECE.finditer(re.sub("%.", _spelled_out, format)):
        form = piece[0]
        if piece.lastgroup == "day":
            pieces.append(per_distinct(TEXT, _day_text, form)(days_of(moment)))
        elif piece.lastgroup == "minute":
            pieces.append(_minutes(form).gather(clock // _MINUTE))
        elif form == "%S":
            pieces.append(_padded(2).gather(clock // SECOND % 60))
        elif form == "%f":
            pieces += _fraction(clock)
        elif form in ("%z", "%Z"):
            pieces.append(per_distinct(TEXT, _offset_text, methodcaller("strftime", form))(offset))
        else:
            raise NoForm(f"{form} in a date format has no lifted form")
    return _joined(pieces)


def _spelled_out(directive: re.Match[str]) -> str:
    return "%H:%M:%S" if directive[0] == "%T" else directive[0]


@primitive(date.isoformat, str)
def iso_date(rows: Rows, day: Dates, /) -> pl.Series:
    return day.cast(TEXT)


@primitive(datetime.isoformat)
def iso_datetime(
    rows: Rows, moment: Datetimes, /, sep: str = "T", timespec: str = "auto"
) -> pl.Series:
    if len(sep) != 1 or not sep.isprintable() or timespec not in _TIMESPECS:
        raise NoForm("these arguments of isoformat() have no lifted form")
    clock, offset = _clock_and_offset(moment)
    pieces = [
        per_distinct(TEXT, _iso_day)(days_of(moment)),
        _minutes(sep.replace("%", "%%") + _TIMESPECS[timespec]).gather(clock // _MINUTE),
    ]
    if timespec not in ("hours", "minutes"):
        pieces.append(_padded(2).gather(clock // SECOND % 60))
    if timespec in ("milliseconds", "microseconds"):
        milliseconds, rest = _fraction(clock)
        pieces += ["." + milliseconds, rest][: 1 if timespec == "milliseconds" else 2]
    elif timespec == "auto" and (inexact := clock % SECOND != 0).any():
        pieces.append(("." + _joined(_fraction(clock))).zip_with(inexact, pl.Series([""])))
    if offset.null_count() < len(offset):
        pieces.append(per_distinct(TEXT, _offset_text, lambda at: at.isoformat()[8:])(offset))
    return _joined(pieces)


@lru_cache(maxsize=1 << 16)
def _iso_day(days: int | None) -> str | None:
    return None if days is None else date.fromordinal(days + EPOCH).isoformat()


@primitive(str)
def datetime_text(rows: Rows, moment: Datetimes, /) -> pl.Series:
    return iso_datetime(rows, moment, " ")


@primitive(format)
def in_field(rows: Rows, moment: Moments, spec: str = "", /) -> pl.Series:
    if spec:
        return formatted(rows, moment, spec)
    return iso_date(rows, moment) if moment.dtype == DATE else datetime_text(rows, moment)
