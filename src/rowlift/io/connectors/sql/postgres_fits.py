"""The values that Postgres would silently round, cut or guess at."""

from __future__ import annotations

import re
from functools import cache, partial
from typing import Any

from rowlift.io.connectors.sql import fits
from rowlift.io.connectors.sql.column_types import NESTED
from rowlift.io.connectors.sql.fits import ROUNDS, Fit, lossy, number_in, places
from rowlift.io.connectors.sql.postgres_literals import (
    fit_array,
    fit_members,
    fit_ranges,
    in_quotes,
)
from rowlift.io.connectors.sql.postgres_types import Base, Types
from rowlift.io.formats.arrow.layout import NOTHING, Seen
from rowlift.io.formats.cells import cell_text
from rowlift.io.formats.json.codec import dumps, loads
from rowlift.model.specs import WriteOptions

_HEADER = 4
"""What Postgres adds to a length, or to a precision and scale, to make a type's modifier."""
_SHORT_TEXT = {"name": 63, "char": 1}
_MOMENTS = {
    "date": ("date", False),
    "time": ("time", False),
    "timetz": ("time", True),
    "timestamp": ("datetime", False),
    "timestamptz": ("datetime", True),
}


def fit(types: Types, base: Base, kind: str, seen: Seen = NOTHING) -> Fit | None:
    if base.form == "scalar":
        return _scalar(types, base.name, base.modifier, kind, seen)
    if kind in NESTED and base.form in ("array", "composite"):
        return lambda cell: _literal(types, base, loads(cell))
    # Within a literal, bytes are in Postgres' own spelling already.
    each = [None if it.name == "bytea" else fit(types, it, "string") for it in base.parts]
    if not (first := next(filter(None, each), None)):
        return None
    if base.form in ("array", "multirange"):
        return partial(fit_array if base.form == "array" else fit_ranges, first)
    return partial(fit_members, each * 2 if base.form == "range" else each)


def _scalar(types: Types, name: str, modifier: int, kind: str, seen: Seen) -> Fit | None:
    if name in ("int2", "int4", "int8"):
        return fits.whole if kind in ("double", "decimal") else None
    if name == "money":
        return _money(*types.money).fit
    if name == "interval":
        return partial(_interval, types, modifier)
    if name == "numeric" and modifier >= _HEADER:
        # The scale is the low eleven bits, with a sign.
        return fits.to_decimal(((modifier - _HEADER) % 2048 ^ 1024) - 1024, kind, seen)
    if name in ("float4", "float8"):
        return fits.to_float(name == "float4", kind, seen)
    if name in ("varchar", "bpchar") and modifier >= _HEADER:
        return partial(fits.within_length, modifier - _HEADER)
    if name in _SHORT_TEXT:
        return partial(_within_bytes, _SHORT_TEXT[name])
    if name in _MOMENTS:
        return fits.to_moment(*_MOMENTS[name], 6 if modifier < 0 else modifier, kind, seen)
    if name == "bytea":
        return lambda cell: "\\x" + fits.as_bytes(kind, cell).hex()
    return None


def _within_bytes(size: int, cell: str) -> str:
    if len(cell.encode()) > size:
        raise lossy("it would cut this text short; shorten it, or make the column text")
    return cell


def _interval(types: Types, modifier: int, cell: str) -> str:
    fits.interval(cell)
    if (kept := cell if modifier < 0 else types.interval(modifier, cell)) is None:
        raise lossy(fits.ROUNDS_INTERVAL)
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
        if (number := number_in(cell)) is not None and abs(number.adjusted()) < 20:
            if number and places(number) > self._scale:
                raise lossy(ROUNDS)
            return f"{number:.{self._scale}f}".replace(".", self._point)
        if not self._local.fullmatch(cell.strip()):
            raise lossy("it would guess at this amount; type the field as a decimal in a schema")
        return cell


_money = cache(Money)


def _literal(types: Types, base: Base, value: Any) -> str:
    """Spells a JSON value as the text of that type."""
    if base.form == "array" and isinstance(value, dict):
        raise lossy("this is a record, not a list")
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
            raise lossy(f'{base.name} has no attribute "{extra[0]}"; add it, or drop the field')
        pairs = zip(base.parts, map(value.get, base.names), strict=True)
        members = ("" if it is None else in_quotes(_literal(types, part, it)) for part, it in pairs)
        return "(" + ",".join(members) + ")"
    if base.name in ("json", "jsonb"):
        return dumps(value).decode()
    text = cell_text(value, WriteOptions()) or ""
    if base.name == "bytea":
        if not text.startswith("\\x"):
            raise lossy("it would guess whether this is text or base64; give \\x and hex digits")
        return text
    check = fit(types, base, "string")
    return str(check(text)) if check else text
