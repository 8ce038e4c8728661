"""Booleans, text and bytes from other values."""

from __future__ import annotations

import binascii
from datetime import date, time
from decimal import Decimal
from typing import Any

from rowlift.model.spelling.faults import Unfit
from rowlift.model.spelling.numbers import read, written

TRUE_WORDS = ("true", "1", "yes", "y", "t", "on")
FALSE_WORDS = ("false", "0", "no", "n", "f", "off")


def to_boolean(value: Any, trues: tuple[str, ...], falses: tuple[str, ...]) -> bool | None:
    """Convert by lists of lower-case words. With the default lists, any number but zero is true."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | int | float | Decimal):
        word = str(value).strip().lower()
        if word in trues:
            return True
        if word in falses:
            return False
        if not word:
            return None
        if (trues, falses) == (TRUE_WORDS, FALSE_WORDS) and (number := read(word, ".")) is not None:
            return bool(number)
    raise Unfit("is not a boolean", "true_values and false_values list the words")


def to_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return written(value)
    if isinstance(value, int | Decimal):
        return format(Decimal(value), "f")
    if isinstance(value, date | time):
        return value.isoformat()
    raise Unfit("is not text")


def to_bytes(value: Any) -> bytes | None:
    """Convert to bytes. Text is read as base64, which is how bytes are written to JSON and CSV."""
    if value is None or isinstance(value, bytes):
        return value
    if not isinstance(value, str):
        raise Unfit("is not bytes")
    try:
        return binascii.a2b_base64(value.strip(), strict_mode=True)
    except ValueError:
        raise Unfit("is not base64") from None
