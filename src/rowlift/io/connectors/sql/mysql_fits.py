"""The values that MySQL and MariaDB would round, cut or guess at, even in strict mode."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from rowlift.io.connectors.sql import fits
from rowlift.io.connectors.sql.fits import Fit, lossy
from rowlift.io.formats.arrow.layout import Seen

INTEGERS = ("tinyint", "smallint", "mediumint", "int", "bigint")
NUMERIC = (*INTEGERS, "decimal", "float", "double", "bit")
_TRUTHS = {"true": "1", "false": "0"}
_MEMBER = re.compile(r"'((?:[^']|'')*)'")
_SPAN = re.compile(r"-?\d{2,3}:\d\d:\d\d(?:\.(\d+))?", re.ASCII)


class Details(NamedTuple):
    name: str
    """The type's name alone, such as `varchar`."""
    spelt: str
    """The whole type, such as `varchar(20)` or `int unsigned`."""
    size: int
    """The digits after the point, of a number or a second, or the length of text. -1 if unset."""
    zoned: bool
    """Whether a datetime is an instant in UTC."""
    rewrites_json: bool
    """Whether JSON is stored parsed, as in MySQL, and not as text, as in MariaDB."""


def fit(column: Details, kind: str, seen: Seen) -> Fit | None:
    name = column.name
    if name in NUMERIC and kind == "boolean":
        # A block spells a column of booleans in SQL, and a mixture as text.
        return None if len(seen.kinds) == 1 else lambda cell: int(cell == "true")
    if name in INTEGERS:
        is_flag = column.spelt == "tinyint(1)" and kind == "string"
        return None if kind == "long" else _flag if is_flag else fits.whole
    if name in ("decimal", "float", "double"):
        scale = fits.to_decimal(column.size, kind, seen) if column.size >= 0 else None
        exact = None if name == "decimal" else fits.to_float(name == "float", kind, seen)
        return (lambda cell: exact(scale(cell))) if scale and exact else scale or exact
    if name in ("date", "datetime", "timestamp", "time"):
        return _to_moment(column, kind, seen)
    if name in ("enum", "set"):
        members = set(_MEMBER.findall(column.spelt.replace("\\\\", "\\")))
        members = {it.replace("''", "'") for it in members}
        return partial(_member, members, name == "set")
    if name == "bit" and kind != "bytes":
        return _bits
    if "binary" in name or "blob" in name or name == "bit" or (kind == "bytes" and _is_shape(name)):
        return partial(_binary, kind, column.size if name == "binary" else None)
    if name == "json" and column.rewrites_json:
        return _json
    return {"char": _unpadded, "year": _year}.get(name)


def _is_shape(name: str) -> bool:
    return name.startswith(("geom", "multi", "point", "linestring", "polygon", "vector"))


def _flag(cell: str) -> str:
    return _TRUTHS.get(cell.lower()) or fits.whole(cell)


def _to_moment(column: Details, kind: str, seen: Seen) -> Fit | None:
    of = "datetime" if column.name == "timestamp" else column.name
    digits = 6 if of == "date" else column.size
    if fits.to_moment(of, False, digits, kind, seen) is None:
        return None
    return partial(_moment, of, column.zoned, digits)


def _moment(of: str, zoned: bool, digits: int, cell: str) -> str:
    if of == "time" and (span := _SPAN.fullmatch(cell)):
        fits.moment(of, False, digits, f"00:00:00.{span[1] or 0}")
        return cell
    parts = fits.MOMENT.fullmatch(fits.moment(of, zoned, digits, cell))
    if parts and of != "time" and not parts["date"]:
        raise lossy("it would read this time as a date; give the date too")
    if not (parts and parts["offset"]):
        return cell
    try:
        return str(datetime.fromisoformat(cell).astimezone(UTC).replace(tzinfo=None))
    except (ValueError, OverflowError):
        raise lossy("this time cannot be put in UTC; type the field in a schema") from None


def _member(members: set[str], several: bool, cell: str) -> str:
    if not members.issuperset((cell.split(",") if cell else ()) if several else [cell]):
        raise lossy("it would guess which member this is; spell it as the column does")
    return cell


def _bits(cell: str) -> int:
    if not (digits := _flag(cell)).isascii() or not digits.isdigit() or len(digits) > 20:
        raise lossy("it would store the letters of this text; give a whole number, or bytes")
    return int(digits)


def _binary(kind: str, size: int | None, cell: str) -> bytes:
    if len(data := fits.as_bytes(kind, cell)) < (size or 0):
        raise lossy("it would pad these bytes with zeros; make the column VARBINARY")
    return data


def _unpadded(cell: str) -> str:
    if cell.endswith(" "):
        raise lossy("it would drop the spaces at the end; trim them, or make the column VARCHAR")
    return cell


def _year(cell: str) -> str:
    if not (len(cell) == 4 and cell.isdigit()):
        raise lossy("it would guess at this year; give four digits")
    return cell


def _json(cell: str) -> str:
    def number(text: str) -> None:
        if text.lstrip("-").isdigit():
            kept = len(text) < 21 and -(2**63) <= int(text) < 2**64
        else:
            kept = fits.is_exact(text, float(text))
        if not kept:
            raise lossy("it would round a number in this JSON; make the column text")

    def pairs(items: list[tuple[str, object]]) -> None:
        if len(dict(items)) < len(items):
            raise lossy("it would drop a repeated key of this JSON; make the column text")

    with suppress(json.JSONDecodeError, RecursionError):
        json.loads(cell, parse_float=number, parse_int=number, object_pairs_hook=pairs)
    return cell
