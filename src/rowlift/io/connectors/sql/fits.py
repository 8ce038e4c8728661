"""Checks for the values that SQL's common types would silently round, cut or guess at.

A cell that a check cannot read is left for the database to accept or refuse.
"""

from __future__ import annotations

import re
import struct
from binascii import a2b_base64
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from math import isfinite
from typing import Any

from rowlift.io.formats.arrow.layout import Seen
from rowlift.model.errors import Invalid

Fit = Callable[[str], Any]
"""Converts a cell for the database. Raises Invalid if the column would alter the value."""

ROUNDS = "it would round this number; round it first, or change the column"
ROUNDS_INTERVAL = "it would round this interval; round it first, or change the column"
_FINER_THAN_MICROSECONDS = re.compile(r"\.\d{6}\d*[1-9]")
_PART_OF_A_YEAR = re.compile(r"(\.\d+)\s*y", re.IGNORECASE)
MOMENT = re.compile(
    r"\s*(?P<date>\d{4,7}-\d\d-\d\d)?[T ]?(?P<time>\d\d?:\d\d(?::\d\d(?:\.(?P<fraction>\d+))?)?)?"
    r" ?(?P<offset>Z|UTC|[+-]\d\d(?::?\d\d){0,2})?(?: BC)?\s*"
)


def to_decimal(scale: int, kind: str, seen: Seen) -> Fit | None:
    """`kind` is that of the cells to fit, and `seen` sums up their whole field."""
    safe = kind in ("long", "decimal") and max(seen.scales | {0}) <= scale
    return None if safe else partial(_within_scale, scale)


def to_float(single: bool, kind: str, seen: Seen) -> Fit | None:
    safe = kind == "double" or (kind == "long" and is_exact_as_double(seen))
    return None if safe and not single else partial(_as_float, single)


def to_moment(column: str, zoned: bool, digits: int, kind: str, seen: Seen) -> Fit | None:
    """For a column of the kind `date`, `time` or `datetime`, with these digits of a second."""
    safe = kind == column and digits >= 6 and not seen.distant and (zoned or seen.zones <= {""})
    return None if safe else partial(moment, column, zoned, digits)


def as_bytes(kind: str, cell: str) -> bytes:
    return a2b_base64(cell) if kind == "bytes" else cell.encode()


def is_exact_as_double(seen: Seen) -> bool:
    """Whether a double holds all the integers."""
    return max(-seen.low, seen.high) <= 1 << 53


def is_exact(text: str, number: float) -> bool:
    """Whether the float stands for just the number that the text spells."""
    shortest = float.__repr__(number)
    with suppress(ArithmeticError):
        return shortest == text or Decimal(text) in (Decimal(shortest), Decimal(number))
    return False


def lossy(cause: str) -> Invalid:
    return Invalid.because("lossy", cause)


def number_in(cell: str) -> Decimal | None:
    """The finite number that the cell spells, if any."""
    with suppress(ArithmeticError):
        if (number := Decimal(cell)).is_finite():
            return number
    return None


def places(number: Decimal) -> int:
    """The scale that the number needs, which is below 0 for a round number."""
    _, digits, exponent = number.as_tuple()
    return len(bytes(digits).rstrip(b"\0")) - len(digits) - int(exponent)


def whole(cell: str) -> str:
    if cell.isdigit() or (number := number_in(cell)) is None or number.adjusted() > 20:
        return cell
    if number and places(number) > 0:
        raise lossy("this number has a fraction; round it, or change the column")
    return str(int(number))


def _within_scale(scale: int, cell: str) -> str:
    fraction = cell.rpartition(".")[2]
    if len(fraction) <= scale and fraction.isdigit():
        return cell
    if (number := number_in(cell)) and places(number) > scale:
        raise lossy(ROUNDS)
    return cell


def _as_float(single: bool, cell: str) -> str:
    if number_in(cell) is None or not isfinite(number := float(cell)):
        return cell
    if single:
        try:
            (stored,) = struct.unpack("f", struct.pack("f", number))
        except OverflowError:
            return cell
        number = number if stored == number else shortest_single(stored)
    if not is_exact(cell, number):
        raise lossy(ROUNDS)
    return cell


def shortest_single(stored: float) -> float:
    """The number with the fewest digits that a 32-bit float stores as this."""
    spellings = (float(f"{stored:.{digits}g}") for digits in range(1, 10))
    in_range, packed = (it for it in spellings if abs(it) < 3.4e38), struct.pack("f", stored)
    return next((it for it in in_range if struct.pack("f", it) == packed), stored)


def within_length(length: int, cell: str) -> str:
    if len(cell) > length:
        raise lossy(f"this text has {len(cell):,} characters; shorten it, or widen the column")
    return cell


def moment(column: str, zoned: bool, digits: int, cell: str) -> str:
    if cell in ("infinity", "-infinity"):
        return cell
    parts = MOMENT.fullmatch(cell)
    if not parts:
        raise lossy("this is not ISO 8601; type the field in a schema, with its pattern")
    if len((parts["fraction"] or "").rstrip("0")) > digits:
        raise lossy("it would round the fraction of a second; round it first")
    if parts["offset"] and not zoned:
        raise lossy("it would drop the offset; use a column with a time zone")
    if column == "date" and (parts["time"] or "").strip("0:."):
        raise lossy("it would drop the time of day; give a date, or change the column")
    if column == "time" and parts["date"]:
        raise lossy("it would drop the date; give a time, or change the column")
    return cell


def interval(cell: str) -> str:
    years = _PART_OF_A_YEAR.search(cell)
    if _FINER_THAN_MICROSECONDS.search(cell) or (years and Decimal(years[1]) * 12 % 1):
        raise lossy(ROUNDS_INTERVAL)
    return cell
