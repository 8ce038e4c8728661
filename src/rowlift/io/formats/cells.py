"""A value as the text of a cell."""

from __future__ import annotations

import re
from binascii import b2a_base64
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from types import NoneType
from typing import Any

from rowlift.model.specs import WriteOptions

FORMULA = r"^[=+\-@\t\r]"
"""How text starts if a spreadsheet would run it."""
SIGNED_NUMBER = r"[+\-][0-9]+(?:[.,][0-9]+)?"

# Plain digits would turn the eleven characters of 1E+99999999 into a hundred megabytes.
_MOST_PLAIN_ZEROS = 10_000

Speller = Callable[[Any], str]


def cell_text(value: object, options: WriteOptions) -> str | None:
    """A value's text, or None for a null. Raises `Invalid` for a value that has no text."""
    return None if value is None else _speller(type(value), options)(value)


def cell_texts(values: list[Any], options: WriteOptions) -> list[str | None]:
    """`cell_text` of each value. The result may be the list that was given."""
    kinds = set(map(type, values))
    spellers = {kind: _speller(kind, options) for kind in kinds - {NoneType}}
    if len(spellers) != 1:
        return [None if value is None else spellers[type(value)](value) for value in values]
    ((kind, spell),) = spellers.items()
    if kind is str and not options.spreadsheet:
        return values
    if NoneType in kinds:
        return [None if value is None else spell(value) for value in values]
    return list(map(spell, values))


def line_end_of(options: WriteOptions) -> str:
    return "\r\n" if options.line_end == "crlf" else "\n"


def _speller(kind: type, options: WriteOptions) -> Speller:
    if issubclass(kind, str):
        return _defused if options.spreadsheet else str.__str__
    if kind is bool:
        return {True: "true", False: "false"}.__getitem__
    if issubclass(kind, int):
        return _integer
    if issubclass(kind, float | Decimal):
        spell = float.__repr__ if kind is float else _float if issubclass(kind, float) else _decimal
        return spell if options.decimal == "." else lambda value: spell(value).replace(".", ",")
    if issubclass(kind, date):
        pattern = options.datetime_pattern if issubclass(kind, datetime) else options.date_pattern
        return _formatter(pattern) if pattern else kind.isoformat
    if issubclass(kind, time):
        return kind.isoformat
    if issubclass(kind, bytes | bytearray | memoryview):
        return lambda value: b2a_base64(value, newline=False).decode()
    return lambda value: _through_json(value, options)


def _defused(text: str) -> str:
    risky = re.match(FORMULA, text) and not re.fullmatch(SIGNED_NUMBER, text)
    return "'" + text if risky else str.__str__(text)


def _integer(value: int) -> str:
    try:
        return int.__repr__(value)
    # Python limits the digits of an int's text, but not those of a Decimal's.
    except ValueError:
        return str(Decimal(value))


def _float(value: float) -> str:
    text = getattr(value, "text", None)
    return text if isinstance(text, str) else float.__repr__(value)


def _decimal(value: Decimal) -> str:
    text = str(value)
    if "E" in text and abs(value.adjusted()) <= _MOST_PLAIN_ZEROS:
        return format(value, "f")
    return text


@lru_cache(maxsize=16)
def _formatter(pattern: str) -> Speller:
    from rowlift.model.spelling.patterns import formatter

    return formatter(pattern)


def _through_json(value: object, options: WriteOptions) -> str:
    from rowlift.io.formats.json.codec import dumps, loads

    text = dumps(value)
    if text.startswith(b'"'):
        return _speller(str, options)(loads(text))
    return text.decode()
