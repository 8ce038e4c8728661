"""Rounding decimals to a number of places, in each of the modes."""

import decimal
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any

import polars as pl

from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.primitives.composite import on_numbers, parts, repeated
from rowlift.engine.lift.primitives.decimals.division import UnroundedDecimal, fraction_of
from rowlift.engine.lift.primitives.decimals.units import context, decimals_of, power, shifted
from rowlift.engine.lift.registry import primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Vec
from rowlift.model.columns.values import INT, MAX_SCALE

Roundable = Annotated[Vec, Decimal, UnroundedDecimal]

_GOES_UP: dict[str, Callable[..., Any]] = {
    decimal.ROUND_DOWN: lambda size, below, above, negative: below < 0,
    decimal.ROUND_UP: lambda size, below, above, negative: below > 0,
    decimal.ROUND_CEILING: lambda size, below, above, negative: (below > 0) & ~negative,
    decimal.ROUND_FLOOR: lambda size, below, above, negative: (below > 0) & negative,
    decimal.ROUND_05UP: lambda size, below, above, negative: (below > 0) & (size % 5 == 0),
    decimal.ROUND_HALF_UP: lambda size, below, above, negative: below >= above,
    decimal.ROUND_HALF_DOWN: lambda size, below, above, negative: below > above,
    decimal.ROUND_HALF_EVEN: lambda size, below, above, negative: below + size % 2 > above,
}
"""Whether a magnitude rounds up, given its distances from the whole numbers around it."""


def rounded(rows: Rows, number: Vec, places: int, mode: str | None) -> tuple[pl.Series, pl.Series]:
    """The size in units at that scale, and where the sign is minus.

    Python first rounds a quotient to the context's precision. A fraction of 64-bit numbers is too
    far from any tie for that to move it across, unless it is on the tie and was then multiplied.
    """
    default = context().rounding
    mode = default if mode is None else mode
    if mode not in _GOES_UP or not 0 <= places <= MAX_SCALE:
        raise NoForm(f"rounding a Decimal to {places} places by {mode} has no lifted form")
    if number.kind is Decimal:
        units, scale = parts(number.series)
        numerator, negative = on_numbers(rows, abs, units), units < 0
        denominator = power(scale - places)
    else:
        numerator, denominator, scale, negative = fraction_of(number)
        denominator = shifted(rows, denominator, scale - places)
    numerator = shifted(rows, numerator, places - scale)
    size = numerator // denominator
    below = numerator - size * denominator
    above = denominator - below
    if number.detail:
        rows.doubt(below == above if "HALF" in mode else below == 0)
    return size + _GOES_UP[mode](size, below, above, negative).cast(INT), negative


def _signed(size: pl.Series, negative: pl.Series) -> pl.Series:
    return (-size).zip_with(negative, size) if negative.any() else size


def _to_places(rows: Rows, number: Vec, places: int, mode: str | None) -> pl.Series:
    size, negative = rounded(rows, number, places, mode)
    return decimals_of(rows, _signed(size, negative), repeated(rows, places), negative)


@primitive(Decimal.quantize)
def quantize(
    rows: Rows, number: Roundable, /, exp: Decimal | int, rounding: str | None = None
) -> pl.Series:
    exponent = Decimal(exp).as_tuple().exponent
    if not isinstance(exponent, int):
        raise NoForm(f"rounding to {exp} has no lifted form")
    return _to_places(rows, number, -exponent, rounding)


@primitive(round)
def round_to_places(rows: Rows, number: Roundable, ndigits: int) -> pl.Series:
    return _to_places(rows, number, ndigits, None)


@primitive(Decimal.to_integral_value, Decimal.to_integral)
def to_integral(
    rows: Rows, number: Annotated[Vec, Decimal], /, rounding: str | None = None
) -> pl.Series:
    return _to_places(rows, number, 0, rounding)


def _register_whole(key: Callable[[Any], int], mode: str) -> None:
    @primitive(key)
    def to_int(rows: Rows, number: Roundable, /) -> pl.Series:
        return _signed(*rounded(rows, number, 0, mode))


_register_whole(int, decimal.ROUND_DOWN)
_register_whole(math.trunc, decimal.ROUND_DOWN)
_register_whole(math.floor, decimal.ROUND_FLOOR)
_register_whole(math.ceil, decimal.ROUND_CEILING)
_register_whole(round, decimal.ROUND_HALF_EVEN)
