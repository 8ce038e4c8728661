"""Format specs, and the digits, groups, sign and padding that they ask for."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import polars as pl

from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.primitives.text import literal
from rowlift.engine.lift.texts import concatenated
from rowlift.model.columns.values import TEXT

_TABLED_DIGITS = 3
_ROWS_AN_ENTRY = 3
_SPEC = (
    r"(?s)(?:(?P<fill>.)?(?P<align>[<>]))?(?P<sign>[-+ ])?(?P<zero>0)?(?P<width>[1-9][0-9]{0,2})?"
    r"(?P<group>[,_])?(?:\.(?P<places>[0-9]{1,2}))?(?P<type>[sdf%])?"
)


def parse_spec(spec: str, types: tuple[str | None, ...], *refused: str) -> re.Match[str]:
    parts = re.fullmatch(_SPEC, literal(spec))
    if not parts or parts["type"] not in types or any(parts[name] for name in refused):
        raise NoForm(f"the format {spec!r} has no lifted form")
    if parts["zero"] and (parts["align"] or parts["group"]):
        raise NoForm(f"the format {spec!r} has no lifted form")
    return parts


def padded(text: pl.Series, parts: re.Match[str], usual: str) -> pl.Series:
    if not parts["width"]:
        return text
    pad = text.str.pad_end if (parts["align"] or usual) == "<" else text.str.pad_start
    return pad(int(parts["width"]), parts["fill"] or " ")


@cache
def _table(size: int) -> pl.Series:
    return pl.int_range(10**size, eager=True).cast(TEXT).str.zfill(size)


def digits(number: pl.Series, size: int) -> pl.Series:
    """Format numbers from 0 to below `10**size`, with leading zeros."""
    if size <= _TABLED_DIGITS:
        return _table(size).gather(number)
    marked: pl.Series = number + 10**size
    return marked.cast(TEXT).str.slice(1)


def grouped(number: pl.Series, mark: str | None = None) -> pl.Series:
    """Format whole numbers. With a `mark` between thousands, they must not be negative."""
    low: Any = number.min()
    high: Any = number.max()
    # If the numbers lie close together, each is formatted once and then looked up.
    if low is not None and (high - low + 1) * _ROWS_AN_ENTRY < len(number):
        every = pl.int_range(high - low + 1, eager=True) + low
        return grouped(every, mark).gather(number - low)
    if not mark or (high or 0) < 1000:
        return number.cast(TEXT)
    powers = range((len(str(high)) - 1) // 3, -1, -1)
    groups = [it for power in powers for it in (mark, digits(number // 1000**power % 1000, 3))]
    return concatenated(*groups[1:]).str.strip_chars_start("0" + mark).str.pad_start(1, "0")


def numeral(parts: re.Match[str], negative: pl.Series, *pieces: pl.Series | str) -> pl.Series:
    text = concatenated(*pieces)
    plus = (parts["sign"] or "").strip("-")
    if plus or negative.any():
        text = pl.Series([plus, "-"]).gather(negative.cast(pl.UInt32)) + text
    if parts["zero"] and parts["width"]:
        if plus:
            raise NoForm("a sign with leading zeros has no lifted form")
        return text.str.zfill(int(parts["width"]))
    return padded(text, parts, ">")
