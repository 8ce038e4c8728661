"""Any value that a function can give, as JSON or as text: with every digit, and no secret."""

from __future__ import annotations

from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from msgspec import Raw

from rowlift.engine.stand_ins import StandIn
from rowlift.io.formats.json.codec import ENCODER, NESTING, dumps, rebuild
from rowlift.model import secrets
from rowlift.model.errors import Invalid

_TYPES: tuple[tuple[Any, str], ...] = (
    (str, "string"),
    (int, "int"),
    (float, "float"),
    (Decimal, "decimal"),
    (datetime, "datetime"),
    (date, "date"),
    (time, "time"),
    (bytes | bytearray, "bytes"),
    (dict, "record"),
    (list | tuple, "array"),
)
_SHOWN_AS_PRINTED = {int: "int", float: "float", Decimal: "decimal", date: "date"}
_CONSTANTS = {None: ("null", "null"), True: ("boolean", "true"), False: ("boolean", "false")}


def safe_text(text: str) -> str:
    text = secrets.redact(text)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_json(value: Any) -> Raw:
    """A value as JSON. What JSON cannot hold, such as NaN or a set, becomes its Python text."""
    try:
        return Raw(ENCODER.encode(rebuild(value, NESTING, _scalar, as_name)))
    except Invalid as invalid:
        return Raw(ENCODER.encode(f"<{safe_text(str(invalid))}>"))


def _scalar(value: Any) -> str | Raw:
    if isinstance(value, str):
        return safe_text(str.__str__(value))
    try:
        text = dumps(value).decode()
    except Invalid:
        return _printed(value)
    return Raw(text) if secrets.redact(text) == text else secrets.HIDDEN


def _printed(value: Any) -> str:
    try:
        return safe_text(repr(value))
    except Exception as error:
        return safe_text(f"<{type(value).__name__}: {error}>")


def as_name(key: object) -> str:
    return safe_text(key) if isinstance(key, str) else _printed(key)


def as_cell(value: Any) -> tuple[str, str]:
    """The name of a value's type, and the value's text."""
    if type(value) is str:
        return "string", safe_text(value)
    if type(value) in _SHOWN_AS_PRINTED and (type(value) is not int or value.bit_length() < 64):
        return _SHOWN_AS_PRINTED[type(value)], secrets.redact(str(value))
    if value is None or type(value) is bool:
        return _CONSTANTS[value]
    if isinstance(value, StandIn):
        return safe_text(value.kind), _printed(value)
    kind = next((name for it, name in _TYPES if isinstance(value, it)), type(value).__name__)
    if kind in ("record", "array"):
        return kind, bytes(as_json(value)).decode()
    shown = _scalar(value)
    return kind, shown if isinstance(shown, str) else bytes(shown).decode().strip('"')
