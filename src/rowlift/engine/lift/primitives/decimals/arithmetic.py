"""Sums, products, comparisons and conversions, none of which rounds."""

import math
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import polars as pl

from rowlift.engine.lift.primitives.composite import (
    COMPARISONS,
    on_numbers,
    parts,
    trimmed,
)
from rowlift.engine.lift.primitives.decimals.units import (
    Decimals,
    Exact,
    aligned,
    context,
    decimals_of,
    power,
    units_of,
)
from rowlift.engine.lift.primitives.numbers import EXACT, beyond, quotient
from rowlift.engine.lift.registry import Floats, Ints, primitive
from rowlift.engine.lift.rows import Rows

Operation = Callable[[Rows, pl.Series, pl.Series], Any]


def between_decimals(key: Any) -> Callable[[Operation], Operation]:
    """Register an operator for two decimals, and for a decimal with an int on either side."""

    def register(operation: Operation) -> Operation:
        @primitive(key)
        def decimal_first(rows: Rows, left: Decimals, right: Exact, /) -> Any:
            context()
            return operation(rows, left, right)

        @primitive(key)
        def int_first(rows: Rows, left: Ints, right: Decimals, /) -> Any:
            return decimal_first(rows, left, right)

        return operation

    return register


def _register_sum(key: Callable[[Any, Any], Any]) -> None:
    @between_decimals(key)
    def total(rows: Rows, left: pl.Series, right: pl.Series) -> pl.Series:
        first, second, scale = aligned(rows, left, right)
        return decimals_of(rows, on_numbers(rows, key, first, second), scale)


def _register_comparison(compare: Callable[[Any, Any], Any]) -> None:
    @between_decimals(compare)
    def compare_exactly(rows: Rows, left: pl.Series, right: pl.Series) -> Any:
        return compare(*aligned(rows, left, right)[:2])

    @primitive(compare)
    def with_float(rows: Rows, left: Decimals, right: Floats, /) -> pl.Series:
        return on_numbers(rows, compare, _beside(rows, left, right), right)

    @primitive(compare)
    def float_first(rows: Rows, left: Floats, right: Decimals, /) -> pl.Series:
        return on_numbers(rows, compare, left, _beside(rows, right, left))


def _beside(rows: Rows, number: pl.Series, other: pl.Series) -> pl.Series:
    """The nearest float, for comparing with `other`. Rows where that could mislead are doubtful."""
    context()
    units, scale = parts(number)
    nearest = to_float(rows, number)
    rows.doubt(other.is_nan() | ((nearest == other) & (units % power(scale) != 0)))
    return nearest


_register_sum(operator.add)
_register_sum(operator.sub)
for _compare in COMPARISONS:
    _register_comparison(_compare)


@between_decimals(operator.mul)
def product(rows: Rows, left: pl.Series, right: pl.Series) -> pl.Series:
    (first, first_scale), (second, second_scale) = units_of(rows, left), units_of(rows, right)
    units = on_numbers(rows, operator.mul, first, second)
    return decimals_of(rows, units, first_scale + second_scale, (first < 0) | (second < 0))


def _register_sign(key: Callable[[Any], Any]) -> None:
    @primitive(key)
    def signed(rows: Rows, number: Decimals, /) -> pl.Series:
        context()
        units, scale = parts(number)
        return decimals_of(rows, on_numbers(rows, key, units), scale)


for _sign in (operator.neg, operator.pos, abs):
    _register_sign(_sign)


@primitive(Decimal)
def from_number(rows: Rows, value: Exact, /) -> pl.Series:
    return decimals_of(rows, *units_of(rows, value))


@primitive(float)
def to_float(rows: Rows, number: Decimals, /) -> pl.Series:
    units, scale = parts(number)
    # Both sides are floats exactly, so the one division rounds as Python's reading of text does.
    rows.doubt(beyond(units, EXACT))
    return quotient(units.cast(pl.Float64), power(scale).cast(pl.Float64))


@primitive(Decimal.normalize)
def normalize(rows: Rows, number: Decimals, /) -> pl.Series:
    context()
    units, scale = trimmed(*parts(number))
    # Python goes on to write 100 as 1E+2.
    rows.doubt((scale == 0) & (units % 10 == 0) & (units != 0))
    return decimals_of(rows, units, scale)


@primitive(bool)
def not_zero(rows: Rows, number: Decimals, /) -> pl.Series:
    return parts(number)[0] != 0


@primitive(Decimal.is_zero)
def is_zero(rows: Rows, number: Decimals, /) -> pl.Series:
    return parts(number)[0] == 0


@primitive(Decimal.is_signed)
def is_signed(rows: Rows, number: Decimals, /) -> pl.Series:
    return parts(number)[0] < 0


@primitive(Decimal.is_finite, math.isfinite)
def is_finite(rows: Rows, number: Decimals, /) -> bool:
    return True


@primitive(Decimal.is_nan, Decimal.is_infinite, math.isnan, math.isinf)
def is_special(rows: Rows, number: Decimals, /) -> bool:
    return False
