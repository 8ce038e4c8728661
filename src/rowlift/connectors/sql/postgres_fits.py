"""The values that Postgres would round, cut or guess at without a word."""

from __future__ import annotations

import re
import struct
from binascii import a2b_base64
from contextlib import suppress
from decimal import Decimal
from functools import partial
from math import isfinite
from typing import Any

from msgspec import Struct

from rowlift.connectors.sql.blocks import NUMBERS, is_exact
from rowlift.connectors.sql.database import Fit
from rowlift.formats.cells import cell_text
from rowlift.formats.json.codec import loads
from rowlift.model.errors import Invalid
from rowlift.model.specs import WriteOptions

_HEADER = 4
"""What Postgres adds to a length, or to a precision and scale, to make a type's modifier."""
_SHORT_TEXT = {"name": 63, "char": 1}
_MOMENT = re.compile(
    r"\s*(?P<date>\d{4}-\d\d-\d\d)?[T ]?(?P<time>\d\d?:\d\d(?::\d\d(?:\.(?P<fraction>\d+))?)?)?"
    r" ?(?P<offset>Z|UTC|[+-]\d\d(?::?\d\d){0,2})?\s*"
)
_OWN_KIND = {
    "date": "date",
    "time": "time",
    "timetz": "timetz",
    "timestamp": "datetime",
    "timestamptz": "datetimetz",
}


class Base(Struct, frozen=True):
    """A column's type, under any domain."""

    name: str
    """As in pg_type. For an array, that of its elements."""
    modifier: int
    is_array: bool
    cast: str
    """A spelling to which a cast cuts nothing off."""


def fit(base: Base, kind: str) -> Fit | None:
    if base.is_array:
        item = _scalar(base.name, base.modifier, "text")
        return partial(_array, base.name, item) if kind == "json" else None
    return _scalar(base.name, base.modifier, kind)


def _scalar(name: str, modifier: int, kind: str) -> Fit | None:
    if name in ("int2", "int4", "int8"):
        return _whole if kind in ("float", "decimal") else None
    if name == "money" or (name == "numeric" and modifier >= _HEADER):
        # The scale is the low eleven bits, with a sign.
        scale = 2 if name == "money" else ((modifier - _HEADER) % 2048 ^ 1024) - 1024
        if scale >= 0 and kind in NUMBERS - {"float", "decimal"}:
            return None
        return partial(_within_scale, scale)
    if name in ("float4", "float8"):
        safe = name == "float8" and kind in ("int", "float")
        return None if safe else partial(_as_float, name == "float4")
    if name in ("varchar", "bpchar") and modifier >= _HEADER:
        return partial(_within_length, modifier - _HEADER)
    if name in _SHORT_TEXT:
        return partial(_within_bytes, _SHORT_TEXT[name])
    if name in _OWN_KIND:
        safe = kind == _OWN_KIND[name] and modifier in (-1, 6)
        return None if safe else partial(_moment, name, 6 if modifier < 0 else modifier)
    if name == "bytea":
        return lambda cell: "\\x" + (a2b_base64(cell) if kind == "bytes" else cell.encode()).hex()
    return None


def _lossy(cause: str) -> Invalid:
    return Invalid.because("lossy", cause)


def _number(cell: str) -> Decimal | None:
    """None for what is no finite number, which Postgres takes or refuses by itself."""
    with suppress(ArithmeticError):
        if (number := Decimal(cell)).is_finite():
            return number
    return None


def _places(number: Decimal) -> int:
    """The scale that it needs, which is below 0 for a round number."""
    _, digits, exponent = number.as_tuple()
    return len(bytes(digits).rstrip(b"\0")) - len(digits) - int(exponent)


def _whole(cell: str) -> str:
    if (number := _number(cell)) is None or number.adjusted() > 20:
        return cell
    if number and _places(number) > 0:
        raise _lossy("this number has a fraction; round it, or change the column")
    return str(int(number))


def _within_scale(scale: int, cell: str) -> str:
    fraction = cell.rpartition(".")[2]
    if len(fraction) <= scale and fraction.isdigit():
        return cell
    if (number := _number(cell)) and _places(number) > scale:
        raise _lossy("it would round this number; round it first, or change the column")
    return cell


def _as_float(single: bool, cell: str) -> str:
    if _number(cell) is None or not isfinite(number := float(cell)):
        return cell
    if single:
        try:
            packed = struct.pack("f", number)
        except OverflowError:
            return cell
        (stored,) = struct.unpack("f", packed)
        if stored != number:
            spellings = (float(f"{stored:.{digits}g}") for digits in range(1, 10))
            in_range = (it for it in spellings if abs(it) < 3.4e38)
            number = next((it for it in in_range if struct.pack("f", it) == packed), stored)
    if not is_exact(cell, number):
        raise _lossy("it would round this number; round it first, or change the column")
    return cell


def _within_length(length: int, cell: str) -> str:
    if len(cell) > length:
        raise _lossy(f"this text has {len(cell):,} characters; shorten it, or widen the column")
    return cell


def _within_bytes(size: int, cell: str) -> str:
    if len(cell.encode()) > size:
        raise _lossy("it would cut this text short; shorten it, or make the column text")
    return cell


def _moment(name: str, digits: int, cell: str) -> str:
    if cell in ("infinity", "-infinity"):
        return cell
    parts = _MOMENT.fullmatch(cell)
    if not parts:
        raise _lossy("this is not ISO 8601; type the field in a schema, with its pattern")
    if len((parts["fraction"] or "").rstrip("0")) > digits:
        raise _lossy("it would round the fraction of a second; round it first")
    if parts["offset"] and not name.endswith("tz"):
        raise _lossy("it would drop the offset; use a column with a time zone")
    if name == "date" and (parts["time"] or "").strip("0:."):
        raise _lossy("it would drop the time of day; give a date, or change the column")
    if name in ("time", "timetz") and parts["date"]:
        raise _lossy("it would drop the date; give a time, or change the column")
    return cell


def _array(name: str, item: Fit | None, cell: str) -> str:
    def literal(value: Any) -> str:
        if isinstance(value, list) and not name.startswith("json"):
            return "{" + ",".join(map(literal, value)) + "}"
        if (text := cell_text(value, WriteOptions())) is None:
            return "NULL"
        text = item(text) if item else text
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    if not isinstance(values := loads(cell), list):
        raise _lossy("this is a record, not a list")
    return "{" + ",".join(map(literal, values)) + "}"
