"""A record that a step made, as JSON with a note of the types that JSON lacks, and the way back."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from rowlift.io.formats.arrow.json_text import json_text
from rowlift.io.formats.json.codec import dumps
from rowlift.io.formats.moments import from_nanos, parse_nanos
from rowlift.model.errors import Invalid
from rowlift.model.flow import Original
from rowlift.model.types import Row

AFTER = "after"
"""The key of a reject's context that names the step after which its replay starts."""
TYPES = "value_types"


def _datetime(text: str) -> Any:
    return from_nanos(
        "datetime", parse_nanos("datetime", text), datetime.fromisoformat(text).tzinfo
    )


_READERS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "decimal": (Decimal, Decimal),
    "double": (float, float),
    "datetime": (datetime, _datetime),
    "date": (date, date.fromisoformat),
    "time": (time, time.fromisoformat),
    "duration": (timedelta, lambda text: from_nanos("duration", parse_nanos("duration", text))),
    "bytes": (bytes, lambda text: base64.b64decode(text, validate=True)),
}


def typed_original(row: Row, line: int, source: str | None) -> Original:
    try:
        record = json_text(row).encode()
    except Invalid:
        return Original(line, None, ascii(row).encode(), None, source)
    types = list(_types_in(row, []))
    return Original(line, record, None, {TYPES: types} if types else None, source)


def _types_in(value: Any, trail: list[Any]) -> Iterator[list[Any]]:
    """Each value's type, followed by the keys and indices that lead to it."""
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _types_in(item, [*trail, key])
    elif not (isinstance(value, float) and math.isfinite(value)):
        kinds = (kind for kind, (cls, _) in _READERS.items() if isinstance(value, cls))
        if kind := next(kinds, None):
            yield [kind, *trail]


def restore_types(row: Row, context: dict[str, Any]) -> None:
    """Give values their types again. One edited into something else is left for the pipeline."""
    for kind, *trail, last in context.get(TYPES, ()):
        holder: Any = row
        with suppress(LookupError, TypeError, ValueError, ArithmeticError):
            for key in trail:
                holder = holder[key]
            text = holder[last] if isinstance(holder[last], str) else dumps(holder[last]).decode()
            if holder[last] is not None:
                holder[last] = _READERS[kind][1](text)
