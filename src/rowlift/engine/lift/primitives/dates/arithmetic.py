"""Moving dates and datetimes, and comparing them."""

import operator
from collections.abc import Callable
from typing import Any

import polars as pl

from rowlift.engine.lift.primitives.composite import COMPARISONS, on_numbers, parts
from rowlift.engine.lift.primitives.dates.counts import (
    DAY,
    DURATION,
    SECOND,
    Dates,
    Datetimes,
    Durations,
    Moments,
    dates_of,
    datetimes_of,
    days_of,
)
from rowlift.engine.lift.registry import primitive
from rowlift.engine.lift.rows import Rows
from rowlift.model.columns.values import DATE


def _move(
    rows: Rows, key: Callable[[Any, Any], Any], moment: pl.Series, by: pl.Series
) -> pl.Series:
    span = by.to_physical()
    if moment.dtype == DATE:
        return dates_of(rows, key(days_of(moment), span // DAY), OverflowError)
    clock, offset = parts(moment)
    return datetimes_of(rows, on_numbers(rows, key, clock, span), offset, OverflowError)


@primitive(operator.add)
def later(rows: Rows, moment: Moments, span: Durations, /) -> pl.Series:
    return _move(rows, operator.add, moment, span)


@primitive(operator.add)
def later_reversed(rows: Rows, span: Durations, moment: Moments, /) -> pl.Series:
    return _move(rows, operator.add, moment, span)


@primitive(operator.sub)
def earlier(rows: Rows, moment: Moments, span: Durations, /) -> pl.Series:
    return _move(rows, operator.sub, moment, span)


def _gap(left: pl.Series, right: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The microseconds between datetimes, and where only one of them has an offset."""
    (first, first_offset), (second, second_offset) = parts(left), parts(right)
    gap = first - second - (first_offset - second_offset).fill_null(0) * SECOND
    return gap, first_offset.is_null() != second_offset.is_null()


@primitive(operator.sub)
def days_between(rows: Rows, left: Dates, right: Dates, /) -> pl.Series:
    return ((days_of(left) - days_of(right)) * DAY).cast(DURATION)


@primitive(operator.sub)
def time_between(rows: Rows, left: Datetimes, right: Datetimes, /) -> pl.Series:
    gap, unlike = _gap(left, right)
    rows.fail(unlike, TypeError)
    return gap.cast(DURATION)


def _register_comparison(compare: Callable[[Any, Any], Any]) -> None:
    @primitive(compare)
    def compare_dates(rows: Rows, left: Dates, right: Dates, /) -> Any:
        return compare(left, right)

    @primitive(compare)
    def compare_datetimes(rows: Rows, left: Datetimes, right: Datetimes, /) -> Any:
        gap, unlike = _gap(left, right)
        if compare in (operator.eq, operator.ne):
            return compare((gap == 0) & ~unlike, True)
        rows.fail(unlike, TypeError)
        return compare(gap, 0)


for _compare in COMPARISONS:
    _register_comparison(_compare)


@primitive(bool)
def is_true(rows: Rows, moment: Moments, /) -> bool:
    return True
