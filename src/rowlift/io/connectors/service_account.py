"""A Google service account's key as a parameter. No error repeats any of it."""

from __future__ import annotations

from typing import Any

import msgspec

from rowlift.catalog.values import Unset, ValueType


def _key(value: Any) -> dict[str, Any]:
    if value is None:
        raise Unset
    try:
        key = msgspec.json.decode(value) if isinstance(value, str) else value
    except (msgspec.DecodeError, ValueError, RecursionError):
        key = None
    if not isinstance(key, dict):
        raise ValueError("must be the JSON text of a key file, and not its path")
    return key


KEY = ValueType("the text of a key file", _key)
