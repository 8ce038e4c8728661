"""Times that are written as a count since 1970 began in UTC."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from rowlift.model.spelling.faults import Unfit
from rowlift.model.spelling.nanoseconds import with_nanoseconds

MICROSECONDS_IN = {"seconds": 10**6, "millis": 10**3, "micros": 1}
_UNITS = {size: unit for unit, size in MICROSECONDS_IN.items()}
_SURELY_IN_RANGE = 6 * 10**16
_START = datetime(1970, 1, 1, tzinfo=UTC)
_COUNT = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{0,30})?")


def from_epoch(value: Any, microseconds: int) -> Any:
    """The time that a count of such units stands for. A date or a time is given back as it is."""
    if isinstance(value, str) and len(value) < 18 and value.isascii() and value.isdecimal():
        value = int(value)
    if type(value) is int and abs(value) < _SURELY_IN_RANGE // microseconds:
        return _START + timedelta(0, 0, value * microseconds)
    unit = _UNITS[microseconds]
    if value is None or isinstance(value, date):
        return value
    if isinstance(value, str) and not value.strip():
        return None
    if isinstance(value, float | Decimal):
        number = Decimal(str(value))
        text = f"{number:f}" if abs(number.adjusted()) < 30 else ""
    else:
        text = value.strip() if isinstance(value, str) else ""
    if type(value) is not int and not _COUNT.fullmatch(text):
        raise Unfit(f"is not a number of {unit} since 1970")
    above, below = Decimal(text or value).as_integer_ratio()
    nanoseconds, finer = divmod(above * microseconds * 1000, below)
    if finer:
        raise Unfit("has digits finer than a nanosecond")
    whole, rest = divmod(nanoseconds, 1000)
    try:
        return with_nanoseconds(_START + timedelta(microseconds=whole), rest)
    except OverflowError:
        raise Unfit(f"is out of range, as {unit} since 1970", "check the unit in epoch") from None
