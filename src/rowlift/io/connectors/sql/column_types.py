"""The type of a new column, by the inference that Parquet and Arrow use.

A database differs from a typed file in three ways. A record or a list is JSON, whatever is in it. A
decimal may have no limit to its digits. A time of day may have an offset.
"""

from __future__ import annotations

from datetime import UTC, date, datetime, time
from decimal import Decimal
from types import NoneType
from typing import Any

from rowlift.io.connectors.sql.fits import is_exact
from rowlift.io.formats.arrow.layout import Seen, join, kind_of, observe, settle
from rowlift.io.formats.json.codec import Number, builtin
from rowlift.model.spelling.nanoseconds import nanoseconds_of
from rowlift.model.types import KINDS, PYTHON_CLASSES, OutOfRange, Type

NUMBERS = frozenset({"long", "double", "decimal"})
NESTED = frozenset({"record", "array"})
MIXED = Type("any")
"""The type of values that no other type holds, and of a column of which nothing is known."""

_AS_THEY_ARE = {NoneType, str, bool, int, float, Decimal, bytes, date, time, datetime}
_OUT_OF_RANGE = {
    "date": date.min,
    "time": time.min,
    "datetime": datetime.min,
    "datetimetz": datetime.min.replace(tzinfo=UTC),
}


def observe_cells(values: list[Any]) -> tuple[Seen, list[str | None] | None]:
    """A summary of the values, and the kind of each if they differ."""
    seen = observe(values) if set(map(type, values)) <= _AS_THEY_ARE else None
    if seen is None or "json" in seen.kinds or not _is_long(seen.low) or not _is_long(seen.high):
        seen = observe(values := list(map(_stand_in, values)))
    if len(seen.kinds) < 2:
        return seen, None
    kinds = {cls: kind_of(cls) for cls in set(map(type, values)) - {NoneType}}
    return seen, list(map(kinds.get, map(type, values)))


def _is_long(number: int) -> bool:
    return -(1 << 63) <= number < 1 << 63


def _stand_in(value: Any) -> Any:
    """A plain value that needs the same type of column."""
    if isinstance(value, dict | list | tuple):
        return {} if isinstance(value, dict) else []
    if isinstance(value, datetime | time):
        # No new column counts in nanoseconds.
        return "" if nanoseconds_of(value) else value
    if type(value) is OutOfRange:
        return _OUT_OF_RANGE[value.kind]
    if type(value) is Number:
        if is_exact(value.text, value):
            return 0.0
        try:
            return Decimal(value.text)
        except ArithmeticError:
            return Decimal(0)
    if type(value) not in _AS_THEY_ARE:
        value = builtin(value)
    if type(value) is int and not _is_long(value):
        return Decimal(value)
    if type(value) is Decimal and not value.is_finite():
        return Decimal(0)
    return value if type(value) in _AS_THEY_ARE else ""


def with_declared(seen: Seen, declared: Type | None) -> Seen:
    """Add what a declaration shows and the values do not: their kind, or how large numbers get."""
    if not declared or declared.kind not in PYTHON_CLASSES:
        return seen
    kind = "decimal" if declared.kind == "big_integer" else KINDS[PYTHON_CLASSES[declared.kind]]
    if seen.kinds and not (seen.kinds <= {"long", kind} and kind in NUMBERS):
        return seen
    zones = {"UTC" if declared.zone else ""} if kind == "datetime" else set[str]()
    digits, scales = declared.precision - declared.scale, frozenset({declared.scale})
    return join(seen, Seen(frozenset({kind}), digits=digits, scales=scales, zones=frozenset(zones)))


def column_type(seen: Seen) -> Type:
    """The type that holds all these values. A decimal with no precision needs unlimited digits."""
    kinds = seen.kinds
    if kinds and kinds <= NESTED:
        return Type("record")
    if kinds == {"time"} and seen.zones == {None}:
        return Type("time", zone="UTC")
    if not kinds or (len(kinds) > 1 and not kinds <= NUMBERS):
        return MIXED
    layout = settle(seen, None)
    if layout.kind in ("json", "iso"):
        return Type("decimal") if kinds <= NUMBERS else MIXED
    return layout


def decimal_digits(seen: Seen) -> int:
    """The least precision that holds all these decimals and integers."""
    return max(seen.digits, len(str(max(-seen.low, seen.high)))) + max(seen.scales | {0})
