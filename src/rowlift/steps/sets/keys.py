"""Any value as bytes that are equal, and in order, just when Python's values are."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from rowlift.io.formats.json.codec import builtin
from rowlift.io.formats.moments import Distant, has_offset, to_nanos
from rowlift.model.errors import Invalid

NUMERAL = r"^\s*[-+(]?[$€£]?[0-9.,' ]*[0-9]\.?([eE][-+]?[0-9]+)?[-)%]?\s*$"
"""Text that holds a number in some spelling. Python and Polars read this pattern alike."""
is_numeral = re.compile(NUMERAL).match
_CLOCK = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]+"
IN_UTC, WITH_OFFSET = f"{_CLOCK}Z$", _CLOCK + r"[-+][0-9]{2}:[0-9]{2}$"
"""Text that holds a time in ISO 8601. The offset of the second is its last six characters."""
NO_OFFSET = "+00:00"

NUMBER, TEXT, RECORD = "numbers", "text", "records"
NAIVE, AWARE = "datetimes without an offset", "datetimes with an offset"
_KINDS: tuple[tuple[Any, str], ...] = (
    (int | float | Decimal, NUMBER),
    (str, TEXT),
    (date, "dates"),
    (time, "times"),
    (timedelta, "durations"),
    (bytes, "bytes"),
    (list | tuple, "lists"),
    (dict, RECORD),
)
_TAGS = {
    kind: bytes([number])
    for number, kind in enumerate([*(kind for _, kind in _KINDS), NAIVE, AWARE], 2)
}
_NULL, _END = b"\xff", b"\0"
_INVERTED = bytes(reversed(range(256)))


def kind_of(value: Any) -> str:
    """The kind of values with which this one can be ordered, in words. Raises Invalid."""
    if isinstance(value, datetime) or (isinstance(value, Distant) and value.kind == "datetime"):
        return AWARE if has_offset(value) else NAIVE
    if isinstance(value, Distant):
        return f"{value.kind}s"
    for classes, kind in _KINDS:
        if isinstance(value, classes):
            return kind
    return kind_of(_plain(value))


def key_of(value: Any) -> bytes:
    """Raises Invalid. Unlike in Python, NaN equals NaN and follows every other number."""
    if value is None:
        return _NULL
    kind = kind_of(value)
    if isinstance(value, Distant | date | time | timedelta):
        offset = value.utcoffset() if isinstance(value, time) else None
        body = _number(to_nanos(value) - (to_nanos(offset) if offset else 0))
    elif isinstance(value, str):
        body = _escaped(value.encode(errors="surrogatepass"))
    elif isinstance(value, int | float | Decimal):
        body = _number(value)
    elif isinstance(value, bytes):
        body = _escaped(value)
    elif isinstance(value, list | tuple):
        body = b"".join(map(key_of, value)) + _END
    elif isinstance(value, dict):
        body = b"".join(sorted(map(key_of, value.items()))) + _END
    else:
        return key_of(_plain(value))
    return _TAGS[kind] + body


def _plain(value: Any) -> Any:
    try:
        return builtin(value)
    except Invalid:
        cause = f"a value of type {type(value).__name__} cannot be compared"
        raise Invalid.because("type", f"{cause}; make it text, a number or a list") from None


def _escaped(data: bytes) -> bytes:
    return data.replace(b"\0", b"\0\xff") + b"\0\0"


def _number(value: int | float | Decimal) -> bytes:
    exact = Decimal.from_float(value) if isinstance(value, float) else Decimal(value)
    if exact.is_nan():
        return b"5"
    if exact.is_infinite():
        return b"0" if exact < 0 else b"4"
    if not exact:
        return b"2"
    digits = bytes(it + 1 for it in exact.as_tuple().digits).rstrip(b"\1")
    size = (exact.adjusted() + (1 << 63)).to_bytes(8) + digits + _END
    return b"1" + size.translate(_INVERTED) if exact < 0 else b"3" + size
