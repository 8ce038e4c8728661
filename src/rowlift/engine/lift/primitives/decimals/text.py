"""Decimals from and to text."""

from decimal import Decimal, InvalidOperation

import polars as pl

from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.primitives.composite import (
    on_numbers,
    parts,
    repeated,
    where,
)
from rowlift.engine.lift.primitives.decimals.rounding import Roundable, rounded
from rowlift.engine.lift.primitives.decimals.units import Decimals, context, power
from rowlift.engine.lift.primitives.numerals import grouped, numeral, parse_spec
from rowlift.engine.lift.primitives.readers import (
    in_turn,
    per_distinct,
    read_decimals,
    settle_unread,
)
from rowlift.engine.lift.registry import Texts, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.model.columns.values import DECIMAL, TEXT

_NEVER_IN_A_NUMBER = r"[!-*,/:-@\[-^`{-~[A-Za-z--AEFINSTYaefinsty]]"


def _finite(text: str | None) -> Decimal | None:
    try:
        number = Decimal(text or "")
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def _candidates(text: pl.Series) -> pl.Series:
    return where(text, ~text.str.contains(_NEVER_IN_A_NUMBER))


@primitive(Decimal)
def from_text(rows: Rows, value: Texts, /) -> pl.Series:
    context()
    result = in_turn(
        value,
        read_decimals,
        lambda rest: read_decimals(rest.str.strip_chars()),
        lambda rest: per_distinct(DECIMAL, _finite)(_candidates(rest)),
    )
    candidates = _candidates(value) if rows.catcher and result.has_nulls() else value
    return settle_unread(rows, candidates, result, Decimal, InvalidOperation)


def _positional(size: pl.Series, scale: pl.Series, negative: pl.Series, spec: str) -> pl.Series:
    layout = parse_spec(spec, ("f",))
    if layout["group"] == "_":
        raise NoForm(f"the format {spec!r} has no lifted form")
    unit = power(scale)
    whole = size // unit
    # The leading 1 keeps the fraction's leading zeros, and then gives way to the point.
    fraction = (size - whole * unit + unit).cast(TEXT).str.slice(1)
    point = pl.Series(["", "."]).gather((scale > 0).cast(pl.UInt32))
    return numeral(layout, negative, grouped(whole, layout["group"]), point, fraction)


@primitive(str)
def to_text(rows: Rows, number: Decimals, /) -> pl.Series:
    units, scale = parts(number)
    size = on_numbers(rows, abs, units)
    # Python writes decimals below 0.000001 with an exponent.
    rows.doubt((scale > 6) & (size < power(scale - 6)))
    return _positional(size, scale, units < 0, "f")


@primitive(format)
def formatted(rows: Rows, number: Roundable, spec: str = "", /) -> pl.Series:
    if spec and (places := parse_spec(spec, ("f",))["places"]):
        size, negative = rounded(rows, number, int(places), None)
        return _positional(size, repeated(rows, int(places)), negative, spec)
    if number.kind is not Decimal:
        raise NoForm("a quotient of decimals has no lifted form until it is rounded")
    if not spec:
        return to_text(rows, number.series)
    units, scale = parts(number.series)
    return _positional(on_numbers(rows, abs, units), scale, units < 0, spec)
