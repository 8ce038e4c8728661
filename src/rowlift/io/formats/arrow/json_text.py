"""JSON for every value that a typed file can hold, including those that JSON output refuses."""

from __future__ import annotations

import json
import math
from decimal import Decimal
from typing import Any

from rowlift.io.formats.json.codec import NESTING, Number, dumps, make_plain, too_deep
from rowlift.io.formats.json.encoding import encode_lines
from rowlift.model.types import Row


def json_text(value: Any) -> str:
    """NaN and the infinities become JSON strings. Raises Invalid."""
    try:
        return dumps(_spelled_out(value)).decode()
    except RecursionError:
        raise too_deep(NESTING) from None


def json_texts(rows: list[Row]) -> list[bytes]:
    data, refused = encode_lines(rows, NESTING)
    return [json_text(row).encode() for row in rows] if refused else data.split(b"\n")[:-1]


def json_bytes(value: Any) -> bytes:
    """JSON for a value that has text which is not UTF-8, keeping those bytes as they were."""
    text = json.dumps(_spelled_out(value), ensure_ascii=False, default=_as_json)
    return text.encode("utf-8", "surrogateescape")


def with_text_keys(row: Row) -> Row:
    return dict(zip(make_plain(dict.fromkeys(row), 1), row.values(), strict=True))


def _as_json(value: Any) -> str:
    return json_text(value).strip('"')


def _spelled_out(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spelled_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_spelled_out, value))
    if isinstance(value, float) and not math.isfinite(value) and not isinstance(value, Number):
        return str(Decimal(value))
    if isinstance(value, Decimal) and not value.is_finite():
        return str(value)
    return value
