"""Types as Polars holds them, and written values as values of a type."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import polars as pl

from rowlift.generate.options import text_of, to_flag, to_number, to_whole
from rowlift.model.columns.values import NATIVE_DTYPES
from rowlift.model.tasks import spark_name
from rowlift.model.types import INTEGER_BITS, Type

LARGEST_FLOATS = {"float": 3.4028234663852886e38, "double": 1.7976931348623157e308}


def dtype_of(kind: Type) -> pl.DataType:
    if kind.kind == "decimal":
        return pl.Decimal(kind.precision, kind.scale)
    if kind.kind == "record":
        return pl.Struct({name: dtype_of(type) for name, type in kind.fields})
    if kind.item and kind.key:
        return pl.List(pl.Struct({"key": dtype_of(kind.key), "value": dtype_of(kind.item)}))
    return pl.List(dtype_of(kind.item)) if kind.item else NATIVE_DTYPES[kind.kind]


def largest_units(kind: Type) -> int:
    """The largest value of an integer type, or of a decimal counted in its last place."""
    limit: int = 10**kind.precision if kind.kind == "decimal" else 1 << INTEGER_BITS[kind.kind] - 1
    return limit - 1


def to_date(text: str) -> date:
    try:
        return datetime.fromisoformat(text).date()
    except ValueError:
        raise ValueError("must be a date such as 2024-03-09") from None


def to_timestamp(text: str) -> datetime:
    """Parse a timestamp. One with no offset is in UTC."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("must be a time such as 2024-03-09 14:30:00") from None


def _integer(text: str, kind: Type) -> int:
    if not ~largest_units(kind) <= (whole := to_whole(text)) <= largest_units(kind):
        raise ValueError(f"must fit the type {kind.kind}")
    return whole


def _float(text: str, kind: Type) -> float:
    if abs(number := float(to_number(text))) > LARGEST_FLOATS[kind.kind]:
        raise ValueError(f"must fit the type {kind.kind}")
    return number


def _decimal(text: str, kind: Type) -> Decimal:
    top, bottom = to_number(text).as_integer_ratio()
    units, rest = divmod(top * 10**kind.scale, bottom)
    if rest or abs(units) > largest_units(kind):
        raise ValueError(f"must fit the type decimal({kind.precision},{kind.scale})")
    return Decimal(f"{units}E-{kind.scale}")


_PARSERS: dict[str, Callable[[str, Type], Any]] = {
    **dict.fromkeys(INTEGER_BITS, _integer),
    **dict.fromkeys(LARGEST_FLOATS, _float),
    "decimal": _decimal,
    "string": lambda text, _: text,
    "bytes": lambda text, _: text.encode(),
    "boolean": lambda text, _: to_flag(text),
    "date": lambda text, _: to_date(text),
    "datetime": lambda text, _: to_timestamp(text),
}


def literal(written: Any, kind: Type) -> Any:
    """Convert a written value, or raise ValueError. An array, map or struct may be JSON text."""
    if written is None or (isinstance(written, bytes) and kind.kind == "bytes"):
        return written
    if kind.kind in _PARSERS:
        return _PARSERS[kind.kind](text_of(written), kind)
    if isinstance(written, str) and written.startswith(("[", "{")):
        try:
            written = json.loads(written, parse_float=str)
        except (ValueError, RecursionError):
            raise ValueError("must be valid JSON") from None
    if kind.item and not kind.key and isinstance(written, list | tuple):
        return [literal(item, kind.item) for item in written]
    if kind.item and kind.key and isinstance(written, dict):
        pairs = written.items()
        return [{"key": literal(k, kind.key), "value": literal(v, kind.item)} for k, v in pairs]
    members = dict(kind.fields)
    if members and isinstance(written, dict) and written.keys() <= members.keys():
        return {name: literal(written.get(name), member) for name, member in members.items()}
    raise ValueError(f"must have the shape of its {spark_name(kind.kind)}")


def edge_cases(kind: Type) -> list[Any]:
    """Extreme values that every format can still hold, so no NaN and no infinity."""
    if kind.kind in INTEGER_BITS:
        return [~largest_units(kind), -1, 0, largest_units(kind)]
    if kind.kind in LARGEST_FLOATS:
        tiniest = 1e-45 if kind.kind == "float" else 5e-324
        return [-LARGEST_FLOATS[kind.kind], -0.0, 0.0, tiniest, LARGEST_FLOATS[kind.kind]]
    if kind.kind == "decimal":
        ends = -largest_units(kind), 0, largest_units(kind)
        return [Decimal(f"{units}E-{kind.scale}") for units in ends]
    return _EDGE_CASES.get(kind.kind, [])


_EDGE_DAYS = ("0001-01-01", "1582-10-15", "1970-01-01")
_EDGE_CASES: dict[str, list[Any]] = {
    "string": ["", " ", "\n", "\r", "\t", '"', ",", "\\", "null", "Größe", "名前", "اسم", "🙂"],
    "bytes": [b"", b"\x00", b"\n", b"\xff"],
    "date": [*map(to_date, _EDGE_DAYS), date.max],
    "datetime": [*map(to_timestamp, (*_EDGE_DAYS, "9999-12-31 23:59:59.999"))],
}
