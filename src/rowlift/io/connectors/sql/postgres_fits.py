"""The values that Postgres would silently round, cut or guess at."""

from __future__ import annotations

import re
import struct
from binascii import a2b_base64
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from math import isfinite
from typing import Any

from rowlift.io.connectors.sql.blocks import NUMBERS, is_exact
from rowlift.io.connectors.sql.database import Fit
from rowlift.io.connectors.sql.postgres_literals import (
    fit_array,
    fit_members,
    fit_ranges,
    in_quotes,
)
from rowlift.io.connectors.sql.postgres_types import Base, Types
from rowlift.io.formats.cells import cell_text
from rowlift.io.formats.json.codec import dumps, loads
from rowlift.model.errors import Invalid
from rowlift.model.specs import WriteOptions

_HEADER = 4
"""What Postgres adds to a length, or to a precision and scale, to make a type's modifier."""
_SHORT_TEXT = {"name": 63, "char": 1}
_MOMENT = re.compile(
    r"\s*(?P<date>\d{4,7}-\d\d-\d\d)?[T ]?(?P<time>\d\d?:\d\d(?::\d\d(?:\.(?P<fraction>\d+))?)?)?"
    r" ?(?P<offset>Z|UTC|[+-]\d\d(?::?\d\d){0,2})?(?: BC)?\s*"
)
_OWN_KIND = {
    "date": "date",
    "time": "time",
    "timetz": "timetz",
    "timestamp": "datetime",
    "timestamptz": "datetimetz",
}
_FINER_THAN_MICROSECONDS = re.compile(r"\.\d{6}\d*[1-9]")
_PART_OF_A_YEAR = re.compile(r"(\.\d+)\s*y", re.IGNORECASE)
_ROUNDS = "it would round this number; round it first, or change the column"


def fit(types: Types, base: Base, kind: str) -> Fit | None:
    if base.form == "scalar":
        return _scalar(types, base.name, base.modifier, kind)
    if kind == "json" and base.form in ("array", "composite"):
        return lambda cell: _literal(types, base, loads(cell))
    # Within a literal, bytes are in Postgres' own spelling already.
    fits = [None if it.name == "bytea" else fit(types, it, "string") for it in base.parts]
    if not (first := next(filter(None, fits), None)):
        return None
    if base.form in ("array", "multirange"):
        return partial(fit_array if base.form == "array" else fit_ranges, first)
    return partial(fit_members, fits * 2 if base.form == "range" else fits)


def _scalar(types: Types, name: str, modifier: int, kind: str) -> Fit | None:
    if name in ("int2", "int4", "int8"):
        return _whole if kind in ("double", "decimal") else None
    if name == "money":
        return _money(*types.money).fit
    if name == "interval":
        return partial(_interval, types, modifier)
    if name == "numeric" and modifier >= _HEADER:
        # The scale is the low eleven bits, with a sign.
        scale = ((modifier - _HEADER) % 2048 ^ 1024) - 1024
        if scale >= 0 and kind in NUMBERS - {"double", "decimal"}:
            return None
        return partial(_within_scale, scale)
    if name in ("float4", "float8"):
        safe = name == "float8" and kind in ("safe_integer", "double")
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
    """Parse a finite number, or give None and leave Postgres to accept or refuse the cell."""
    with suppress(ArithmeticError):
        if (number := Decimal(cell)).is_finite():
            return number
    return None


def _places(number: Decimal) -> int:
    """The scale that the number needs, which is below 0 for a round number."""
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
        raise _lossy(_ROUNDS)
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
        raise _lossy(_ROUNDS)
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


def _interval(types: Types, modifier: int, cell: str) -> str:
    years = _PART_OF_A_YEAR.search(cell)
    rounds = _FINER_THAN_MICROSECONDS.search(cell) or (years and Decimal(years[1]) * 12 % 1)
    if rounds or (kept := cell if modifier < 0 else types.interval(modifier, cell)) is None:
        raise _lossy("it would round this interval; round it first, or change the column")
    return kept


class Money:
    """Checks money, which Postgres reads by its locale, skipping any thousands separator."""

    def __init__(self, positive: str, negative: str) -> None:
        """Takes the server's own spellings of 1234567 and -1234567."""
        spelling = re.compile(r"(\D*)1(\D*).*7(?:(\D)(0+))?(\D*)")
        found = [it for it in map(spelling.fullmatch, (positive, negative)) if it]
        _, separator, self._point, zeros, _ = found[0].groups("")
        self._scale = len(zeros)
        whole = rf"(?:\d+|\d{{1,3}}(?:{re.escape(separator)}\d{{3}})+)"
        fraction = rf"(?:{re.escape(self._point)}\d{{1,{self._scale}}})" if zeros else "(?!)"
        # With neither a symbol nor a fraction, 1,250 may be meant as one and a quarter.
        forms = [rf"{re.escape(it[1])}{whole}{fraction}?{re.escape(it[5])}" for it in found]
        self._local = re.compile("|".join([*forms, f"-?{whole}{fraction}"]), re.ASCII)

    def fit(self, cell: str) -> str:
        if (number := _number(cell)) is not None and abs(number.adjusted()) < 20:
            if number and _places(number) > self._scale:
                raise _lossy(_ROUNDS)
            return f"{number:.{self._scale}f}".replace(".", self._point)
        if not self._local.fullmatch(cell.strip()):
            raise _lossy("it would guess at this amount; type the field as a decimal in a schema")
        return cell


_money = cache(Money)


def _literal(types: Types, base: Base, value: Any) -> str:
    """Spells a JSON value as the text of that type."""
    if base.form == "array" and isinstance(value, dict):
        raise _lossy("this is a record, not a list")
    if base.form == "array" and isinstance(value, list):
        item = base.parts[0]
        nests = item.form != "array" and item.name not in ("json", "jsonb")
        elements = (
            _literal(types, base, it)
            if nests and isinstance(it, list)
            else ("NULL" if it is None else in_quotes(_literal(types, item, it)))
            for it in value
        )
        return "{" + ",".join(elements) + "}"
    if base.form == "composite" and isinstance(value, dict):
        if extra := [name for name in value if name not in base.names]:
            raise _lossy(f'{base.name} has no attribute "{extra[0]}"; add it, or drop the field')
        pairs = zip(base.parts, map(value.get, base.names), strict=True)
        members = ("" if it is None else in_quotes(_literal(types, part, it)) for part, it in pairs)
        return "(" + ",".join(members) + ")"
    if base.name in ("json", "jsonb"):
        return dumps(value).decode()
    text = cell_text(value, WriteOptions()) or ""
    if base.name == "bytea":
        if not text.startswith("\\x"):
            raise _lossy("it would guess whether this is text or base64; give \\x and hex digits")
        return text
    check = fit(types, base, "string")
    return str(check(text)) if check else text
