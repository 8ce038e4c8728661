"""A decimal as whole units and a scale."""

from __future__ import annotations

import decimal
import operator
from decimal import Decimal
from typing import Annotated

import polars as pl

from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.primitives.composite import on_numbers, parts, repeated, struct
from rowlift.engine.lift.rows import Rows
from rowlift.model.columns.values import DECIMAL, INT, MAX_SCALE

Decimals = Annotated[pl.Series, Decimal]
Exact = Annotated[pl.Series, Decimal, int]

_POWERS = pl.Series([10**exponent for exponent in range(MAX_SCALE + 1)])
_TRAPS = {decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow}


def context() -> decimal.Context:
    """The current context, if it never rounds 64 bits of units and has the default traps."""
    current = decimal.getcontext()
    traps = {signal for signal, trapped in current.traps.items() if trapped}
    roomy = current.prec >= 24 and min(current.Emax, -current.Emin) >= 2 * current.prec
    # Rounding down makes `1 - 1` a negative zero.
    if not roomy or traps != _TRAPS or current.rounding == decimal.ROUND_FLOOR:
        raise NoForm("the decimal context is too unusual to lift")
    return current


def units_of(rows: Rows, number: pl.Series) -> tuple[pl.Series, pl.Series]:
    return (number, repeated(rows, 0)) if number.dtype == INT else parts(number)


def power(exponent: pl.Series) -> pl.Series:
    return _POWERS.gather(exponent.clip(0, MAX_SCALE))


def shifted(rows: Rows, units: pl.Series, places: pl.Series) -> pl.Series:
    """Multiply the units by ten to the power `places`. A negative number of places adds none."""
    if not (places > 0).any():
        return units
    rows.doubt(places > MAX_SCALE)
    return on_numbers(rows, operator.mul, units, power(places))


def aligned(rows: Rows, left: pl.Series, right: pl.Series) -> tuple[pl.Series, ...]:
    """The units of both at the larger of their scales, and that scale."""
    (first, first_scale), (second, second_scale) = units_of(rows, left), units_of(rows, right)
    extra = second_scale - first_scale
    scale = first_scale + extra.clip(lower_bound=0)
    return shifted(rows, first, extra), shifted(rows, second, -extra), scale


def decimals_of(
    rows: Rows, units: pl.Series, scale: pl.Series, negative: pl.Series | None = None
) -> pl.Series:
    """Build decimals. Zeros in the `negative` rows are doubtful, as no column holds -0."""
    if negative is not None:
        rows.doubt(negative & (units == 0))
    rows.doubt(~scale.is_between(0, MAX_SCALE))
    return struct(DECIMAL, units, scale.clip(0, MAX_SCALE))
