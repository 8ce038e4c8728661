"""A record's time, in microseconds since 1970 in UTC. This defines what a window takes as one."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from rowlift.io.formats.moments import to_nanos
from rowlift.model.errors import Invalid, Problem

SECOND = 10**6
EARLIEST, LATEST = -59 * 10**9 * SECOND, 10**11 * SECOND
"""The years 100 and 5138. Milliseconds that are taken for seconds lie beyond."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_MICROSECOND = timedelta(microseconds=1)
_SECONDS = re.compile(r"[0-9]{9,19}(\.[0-9]+)?")
"""Shorter text, such as 20240131, may be a date."""
_FIX = "give it the type datetime in a schema step before this one"


def time_of(value: Any, field: str) -> int:
    """Raises Invalid. A number counts seconds, and a time with no offset is in UTC."""
    time = value * SECOND if type(value) is int else _parsed(value)
    if time is None and value in (None, ""):
        raise Invalid(Problem(field, "missing_field", "the record has no time for its window"))
    if time is None:
        raise Invalid(
            Problem(field, "type", f"not a time in ISO 8601; {_FIX}; found {value!r:.60}")
        )
    if not EARLIEST <= time < LATEST:
        cause = f"the time is out of range; if it does not count seconds, {_FIX}, with its epoch"
        raise Invalid(Problem(field, "type", cause))
    return time


def _parsed(value: Any) -> int | None:
    if isinstance(value, str):
        if value[4:5] != "-":
            return _parsed(Decimal(value)) if _SECONDS.fullmatch(value) else None
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            return None
    if type(value) is datetime:
        return (value - (_NAIVE_EPOCH if value.utcoffset() is None else _EPOCH)) // _MICROSECOND
    with suppress(ValueError, ArithmeticError):
        if isinstance(value, date):
            return to_nanos(value) // 1000
        if isinstance(value, float):
            return math.floor(value * SECOND + 0.5)
        if isinstance(value, Decimal):
            return math.floor(value * SECOND) if value.adjusted() < 20 else LATEST
    return None


def moment_at(time: int) -> datetime:
    return _EPOCH + timedelta(0, 0, time)
