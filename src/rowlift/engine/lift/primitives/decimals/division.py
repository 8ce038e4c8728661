"""Dividing decimals.

Most quotients have 28 digits, which no column holds, but are rounded at once. So a quotient is
kept as a fraction, of a class that only rounding and multiplying accept.
"""

import operator
from decimal import Decimal, DivisionByZero
from typing import Annotated

import polars as pl

from rowlift.engine.lift.primitives.composite import (
    on_numbers,
    parts,
    take_precedence,
    trimmed,
)
from rowlift.engine.lift.primitives.decimals.arithmetic import between_decimals
from rowlift.engine.lift.primitives.decimals.units import (
    Decimals,
    Exact,
    aligned,
    context,
    decimals_of,
    units_of,
)
from rowlift.engine.lift.primitives.numbers import beyond
from rowlift.engine.lift.registry import primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Const, Value, Vec, series_of
from rowlift.model.columns.values import MAX_SCALE


class UnroundedDecimal(Decimal):
    """The kind of a quotient. Its `detail` says whether Python has rounded it more than once."""


Quotients = Annotated[Vec, UnroundedDecimal]
_INT_LIMIT = 2**63 - 1


def fraction_of(number: Vec) -> list[pl.Series]:
    """The numerator, the positive denominator, the scale, and where the sign is minus."""
    return number.series.struct.unnest().get_columns()


def _quotient(*columns: pl.Series, multiplied: bool) -> Vec:
    frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    return Vec(UnroundedDecimal, frame.to_struct(), multiplied, nullable=False)


def _check_divisor(rows: Rows, dividend: pl.Series, divisor: pl.Series) -> None:
    rows.doubt((divisor == 0) & (dividend == 0))
    rows.doubt(beyond(dividend, _INT_LIMIT))
    rows.doubt(beyond(divisor, _INT_LIMIT))


@primitive(operator.truediv)
def divide_by_constant(
    rows: Rows, number: Decimals, constant: int | Decimal, /
) -> Value | pl.Series:
    """Divide exactly if the divisor has only the factors 2 and 5, as 100 has."""
    context()
    divisor = series_of(Const(constant), max(rows.height, 1))
    if divisor is None:
        rows.stop()
    size, divisor_scale = (part[0] for part in units_of(Rows(1), divisor.head(1)))
    places = next((it for it in range(MAX_SCALE) if size and 10**it % size == 0), None)
    if places is None:
        return divide(rows, number, divisor.head(rows.height))  # type: ignore[no-any-return]
    units, scale = parts(number)
    ideal = scale - divisor_scale
    product = on_numbers(rows, operator.mul, units, 10**places // size)
    negative = units.is_not_null() if size < 0 else None
    return decimals_of(rows, *trimmed(product, ideal + places, ideal), negative)


@between_decimals(operator.truediv)
def divide(rows: Rows, left: pl.Series, right: pl.Series) -> Vec:
    (dividend, scale), (divisor, divisor_scale) = units_of(rows, left), units_of(rows, right)
    _check_divisor(rows, dividend, divisor)
    rows.fail(divisor == 0, DivisionByZero)
    negative = (dividend < 0) != (divisor < 0)
    size = divisor.abs().clip(lower_bound=1)
    return _quotient(dividend.abs(), size, scale - divisor_scale, negative, multiplied=False)


@primitive(operator.mul)
def multiply(rows: Rows, number: Quotients, factor: Exact, /) -> Vec:
    numerator, denominator, scale, negative = fraction_of(number)
    units, factor_scale = units_of(rows, factor)
    numerator = on_numbers(rows, abs, on_numbers(rows, operator.mul, numerator, units))
    negative = negative != (units < 0)
    return _quotient(numerator, denominator, scale + factor_scale, negative, multiplied=True)


@primitive(operator.mul)
def multiply_reversed(rows: Rows, factor: Exact, number: Quotients, /) -> Vec:
    return multiply(rows, number, factor)


@primitive(type)
def class_of(rows: Rows, number: Quotients, /) -> Value:
    return Const(Decimal)


take_precedence(type)


def _truncating(rows: Rows, left: pl.Series, right: pl.Series) -> tuple[pl.Series, ...]:
    """Align and check the operands of `//` or `%`, which for decimals round towards zero."""
    dividend, divisor, scale = aligned(rows, left, right)
    _check_divisor(rows, dividend, divisor)
    rows.doubt(divisor == 0)
    return dividend, divisor, scale


@between_decimals(operator.floordiv)
def whole_times(rows: Rows, left: pl.Series, right: pl.Series) -> pl.Series:
    dividend, divisor, scale = _truncating(rows, left, right)
    units = dividend.abs() // divisor.abs() * dividend.sign() * divisor.sign()
    return decimals_of(rows, units, scale * 0, (dividend < 0) != (divisor < 0))


@between_decimals(operator.mod)
def remainder(rows: Rows, left: pl.Series, right: pl.Series) -> pl.Series:
    dividend, divisor, scale = _truncating(rows, left, right)
    return decimals_of(rows, dividend.abs() % divisor.abs() * dividend.sign(), scale, dividend < 0)
