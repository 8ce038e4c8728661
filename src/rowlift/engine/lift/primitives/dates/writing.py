"""Dates and datetimes as text.

A column has few distinct days and offsets, so Python writes each of those once, with whatever its
platform and locale do. The time of day is put together from tables.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache
from operator import methodcaller
from typing import Any

import polars as pl

from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.primitives.composite import (
    parts,
)
from rowlift.engine.lift.primitives.dates.counts import (
    DAY,
    EPOCH,
    FIRST_DAY,
    LAST_DAY,
    SECOND,
    Dates,
    Datetimes,
    Moments,
    days_of,
)
from rowlift.engine.lift.primitives.numerals import digits
from rowlift.engine.lift.primitives.readers import per_distinct
from rowlift.engine.lift.registry import primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.texts import concatenated
from rowlift.model.columns.values import DATE, TEXT

_PIECE = re.compile(
    r"(?P<day>(?:%-?[aAbBCdDeFgGhjmuUVwWyY%]|[^%])+)"
    r"|(?P<minute>(?:%-?[HIklMpR%]|[^%])+)"
    r"|(?P<other>%.?)"
)
_TIMESPECS = {"hours": "%H", "minutes": "%H:%M"} | dict.fromkeys(
    ("auto", "seconds", "milliseconds", "microseconds"), "%H:%M:"
)
_MINUTE = 60 * SECOND
_BLOCK = 512
"""How many days are written, and kept, at a time."""
_KEPT_BLOCKS = 256
_DAYS_A_ROW = 4


@lru_cache(maxsize=1 << 16)
def _day_text(days: int | None, form: str) -> str | None:
    return None if days is None else date.fromordinal(days + EPOCH).strftime(form)


def _offset_text(seconds: int | None, write: Callable[[time], str]) -> str:
    return "" if seconds is None else write(time(tzinfo=timezone(timedelta(seconds=seconds))))


@lru_cache(maxsize=64)
def _minutes(form: str) -> pl.Series:
    return pl.Series([time(*divmod(minute, 60)).strftime(form) for minute in range(1440)])


def _by_day(moment: pl.Series, write: Callable[..., str | None], *settings: str) -> pl.Series:
    days = days_of(moment)
    low: Any = days.min()
    high: Any = days.max()
    most = min(_DAYS_A_ROW * len(days), _BLOCK * _KEPT_BLOCKS // 4)
    if low is None or low < FIRST_DAY or high > LAST_DAY or high - low > most:
        return per_distinct(TEXT, write, *settings)(days)
    blocks = range(low // _BLOCK, high // _BLOCK + 1)
    table = pl.concat([_block(it, write, settings) for it in blocks], rechunk=True)
    return table.gather(days - blocks[0] * _BLOCK)


@lru_cache(maxsize=_KEPT_BLOCKS)
def _block(number: int, write: Callable[..., str | None], settings: tuple[str, ...]) -> pl.Series:
    days = range(number * _BLOCK, (number + 1) * _BLOCK)
    texts = [write(it, *settings) if FIRST_DAY <= it <= LAST_DAY else None for it in days]
    return pl.Series(texts, dtype=TEXT)


def _clock_and_offset(moment: pl.Series) -> tuple[pl.Series, pl.Series]:
    if moment.dtype == DATE:
        midnight = days_of(moment) * 0
        return midnight, midnight.clear(len(moment))
    clock, offset = parts(moment)
    return clock % DAY, offset


def _fraction(clock: pl.Series) -> list[pl.Series]:
    return [digits(clock // size % 1000, 3) for size in (1000, 1)]


@primitive(date.strftime)
def formatted(rows: Rows, moment: Moments, /, format: str) -> pl.Series:
    if not format.isprintable() or not format:
        raise NoForm("this date format has no lifted form")
    clock, offset = _clock_and_offset(moment)
    pieces = []
    for piece in _PIECE.finditer(re.sub("%.", _spelled_out, format)):
        form = piece[0]
        if piece.lastgroup == "day":
            pieces.append(_by_day(moment, _day_text, form))
        elif piece.lastgroup == "minute":
            pieces.append(_minutes(form).gather(clock // _MINUTE))
        elif form == "%S":
            pieces.append(digits(clock // SECOND % 60, 2))
        elif form == "%f":
            pieces += _fraction(clock)
        elif form in ("%z", "%Z"):
            pieces.append(per_distinct(TEXT, _offset_text, methodcaller("strftime", form))(offset))
        else:
            raise NoForm(f"{form} in a date format has no lifted form")
    return concatenated(*pieces)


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
        _by_day(moment, _iso_day),
        _minutes(sep.replace("%", "%%") + _TIMESPECS[timespec]).gather(clock // _MINUTE),
    ]
    if timespec not in ("hours", "minutes"):
        pieces.append(digits(clock // SECOND % 60, 2))
    if timespec in ("milliseconds", "microseconds"):
        milliseconds, rest = _fraction(clock)
        pieces += ["." + milliseconds, rest][: 1 if timespec == "milliseconds" else 2]
    elif timespec == "auto" and (inexact := clock % SECOND != 0).any():
        pieces.append(concatenated(".", *_fraction(clock)).zip_with(inexact, pl.Series([""])))
    if offset.null_count() < len(offset):
        pieces.append(per_distinct(TEXT, _offset_text, lambda at: at.isoformat()[8:])(offset))
    return concatenated(*pieces)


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
