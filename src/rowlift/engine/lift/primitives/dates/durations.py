"""`timedelta`, as whole microseconds."""

import operator
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any

import polars as pl

from rowlift.engine.lift.primitives.composite import COMPARISONS, on_numbers
from rowlift.engine.lift.primitives.dates.counts import DAY, DURATION, OMITTED, SECOND, Durations
from rowlift.engine.lift.registry import Ints, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.model.columns.values import FLOAT, INT, TEXT

Amounts = Annotated[pl.Series, int, float]


@primitive(timedelta)
def duration(
    rows: Rows,
    days: Amounts = OMITTED,
    seconds: Amounts = OMITTED,
    microseconds: Amounts = OMITTED,
    milliseconds: Amounts = OMITTED,
    minutes: Amounts = OMITTED,
    hours: Amounts = OMITTED,
    weeks: Amounts = OMITTED,
) -> pl.Series:
    # CPython adds up the fractions of a microsecond in this order, and rounds once.
    amounts = (microseconds, milliseconds, seconds, minutes, hours, days, weeks)
    units = (1, 1000, SECOND, 60 * SECOND, 3600 * SECOND, DAY, 7 * DAY)
    terms, leftovers = [], []
    for amount, unit in zip(amounts, units, strict=True):
        if amount is OMITTED:
            continue
        if amount.dtype == FLOAT:
            whole = amount.cast(INT, strict=False)
            rows.doubt(whole.is_null())
            part = (amount - whole) * float(unit)
            terms += [on_numbers(rows, operator.mul, whole, unit), part.cast(INT, strict=False)]
            leftovers.append(part - terms[-1])
        else:
            terms.append(on_numbers(rows, operator.mul, amount, unit))
    total, *others = terms
    for term in others:
        total = on_numbers(rows, operator.add, total, term)
    if leftovers:
        odd = total % 2
        left = sum(leftovers[1:], leftovers[0])
        nearest = left.round(0, mode="half_to_even").cast(INT, strict=False)
        even = (left + odd).round(0, mode="half_to_even").cast(INT, strict=False) - odd
        tied = ((left - nearest).abs() == 0.5).fill_null(False)
        total = on_numbers(rows, operator.add, total, even.zip_with(tied, nearest))
    return total.cast(DURATION)


def _register_pair(key: Callable[[Any, Any], Any], *, gives_duration: bool) -> None:
    @primitive(key)
    def between_durations(rows: Rows, left: Durations, right: Durations, /) -> pl.Series:
        result = on_numbers(rows, key, left.to_physical(), right.to_physical())
        return result.cast(DURATION) if gives_duration else result


def _register_single(key: Callable[[Any], Any]) -> None:
    @primitive(key)
    def of_duration(rows: Rows, span: Durations, /) -> pl.Series:
        return on_numbers(rows, key, span.to_physical()).cast(DURATION)


for _key in (operator.add, operator.sub, operator.mod):
    _register_pair(_key, gives_duration=True)
for _key in (*COMPARISONS, operator.floordiv, operator.truediv):
    _register_pair(_key, gives_duration=False)
for _single in (operator.neg, operator.pos, abs):
    _register_single(_single)


@primitive(operator.mul)
def multiple(rows: Rows, span: Durations, times: Ints, /) -> pl.Series:
    return on_numbers(rows, operator.mul, span.to_physical(), times).cast(DURATION)


@primitive(operator.mul)
def multiple_reversed(rows: Rows, times: Ints, span: Durations, /) -> pl.Series:
    return multiple(rows, span, times)


@primitive(operator.floordiv)
def share(rows: Rows, span: Durations, shares: Ints, /) -> pl.Series:
    return on_numbers(rows, operator.floordiv, span.to_physical(), shares).cast(DURATION)


@primitive(bool)
def lasts(rows: Rows, span: Durations, /) -> pl.Series:
    return span.to_physical() != 0


@primitive(timedelta.days)
def whole_days(rows: Rows, span: Durations, /) -> pl.Series:
    return span.to_physical() // DAY


@primitive(timedelta.seconds)
def seconds_left(rows: Rows, span: Durations, /) -> pl.Series:
    return span.to_physical() % DAY // SECOND


@primitive(timedelta.microseconds)
def microseconds_left(rows: Rows, span: Durations, /) -> pl.Series:
    return span.to_physical() % SECOND


@primitive(timedelta.total_seconds)
def total_seconds(rows: Rows, span: Durations, /) -> pl.Series:
    return on_numbers(rows, operator.truediv, span.to_physical(), SECOND)


@primitive(str)
def duration_text(rows: Rows, span: Durations, /) -> pl.Series:
    count = pl.first()
    days, seconds, fraction = count // DAY, count % DAY // SECOND, count % SECOND
    unit = pl.when(days.abs() == 1).then(pl.lit(" day, ")).otherwise(pl.lit(" days, "))
    pieces = (
        pl.when(days != 0).then(days.cast(TEXT) + unit),
        seconds // 3600,
        *(":" + (part % 60).cast(TEXT).str.zfill(2) for part in (seconds // 60, seconds)),
        pl.when(fraction != 0).then("." + fraction.cast(TEXT).str.zfill(6)),
    )
    frame = span.to_physical().to_frame()
    return frame.select(pl.concat_str(pieces, ignore_nulls=True)).to_series()
