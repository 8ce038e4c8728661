"""JSON for every value that a typed file can hold, including those that JSON output refuses."""

from __future__ import annotations

import math
from datetime import timedelta
from decimal import Decimal
from typing import Any

from rowlift.formats.arrow.moments import NanoDatetime, NanoTime, duration_text, to_nanos
from rowlift.formats.json.codec import dumps


def json_text(value: Any) -> str:
    """NaN, infinities and durations become JSON strings. Raises Invalid."""
    return dumps(spelled_out(value)).decode()


def spelled_out(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: spelled_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(spelled_out, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))
    if isinstance(value, Decimal) and not value.is_finite():
        return str(value)
    if isinstance(value, timedelta):
        return duration_text(to_nanos(value))
    return value.isoformat() if isinstance(value, NanoDatetime | NanoTime) else value
