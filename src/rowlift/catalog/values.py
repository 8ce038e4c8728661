"""The types that a parameter can have, and how a written value becomes one.

DataCater's designer and every secret give text, so numbers and booleans are also read from text.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from types import NoneType, UnionType
from typing import Any, Literal, NewType, Union, get_args, get_origin

import msgspec

from rowlift.model.durations import EXAMPLES, nanoseconds_in

FieldName = NewType("FieldName", str)
"""A key or a path. The engine finds it, and the entry reads it from `row` under that name."""
Word = NewType("Word", str)
"""Text that is not empty."""
Path = NewType("Path", str)
"""A file, which is found from the pipeline's folder."""
Count = NewType("Count", int)
Duration = NewType("Duration", int)
"""A length of time in nanoseconds, written as `30s` or `1h30m`."""
Size = NewType("Size", int)
"""A number of bytes, which may be written as 128MiB."""
Source = NewType("Source", str)
"""Python code."""

_POWERS = {"k": 1, "m": 2, "g": 3}
_LARGEST_EXPONENT = 307
"""A constant with a larger exponent would be infinite or zero as a float."""


class Unset(ValueError):
    """The value is null or empty where the type has no use for that."""


class ValueType(msgspec.Struct, frozen=True):
    label: str
    read: Callable[[Any], Any]
    """Converts a value. Raises ValueError, with a cause that completes "the parameter ..."."""
    from_node: Callable[[Any], Any] | None = None
    """Reads a file's option from its YAML `Node`, so that an error can point at the value."""


def plain_number(value: Any) -> int | Decimal | None:
    """The finite number that a value spells, digit for digit."""
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    if not number.is_finite() or abs(number.adjusted()) > _LARGEST_EXPONENT:
        return None
    return int(number) if str(value).strip().lstrip("+-").isdigit() else number


def _converted(value: Any, annotation: Any) -> Any:
    try:
        return msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError:
        if value is None or value == "":
            raise Unset from None
        raise ValueError(f"must be {_label(annotation)}") from None


def _word(value: Any) -> str:
    if not (text := _converted(value, str)):
        raise Unset
    return str(text)


def _count(value: Any) -> int:
    if (count := _converted(value, int)) < 0:
        raise ValueError("must be 0 or more")
    return int(count)


def _duration(value: Any) -> int:
    if (nanos := nanoseconds_in(_word(str(value or "")))) is None:
        raise ValueError(f"must be a length of time with its unit, such as {EXAMPLES}")
    return nanos


def _number(value: Any) -> int | Decimal:
    if value is None or value == "":
        raise Unset
    if (number := plain_number(value)) is None:
        raise ValueError("must be a number")
    return number


def bytes_in(text: str) -> int | None:
    """The bytes in a size such as 512KiB, or None if the text is not a size."""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?(?:([kmg])(i?))?b?", text.lower())
    if not found or ("." in found[1] and not found[2]):
        return None
    return int(Decimal(found[1]) * (1024 if found[3] else 1000) ** _POWERS.get(found[2], 0))


def _size(value: Any) -> int:
    if value is None or value == "":
        raise Unset
    if not (size := bytes_in(str(value))):
        raise ValueError("must be a number of bytes above 0, or a size such as 128MiB")
    return size


def _names(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",") if name.strip()]
    if not (names := tuple(_converted(value, list[str]))):
        raise Unset
    if len(set(names)) < len(names):
        raise ValueError("must name each field once")
    return names


def _pattern(value: Any) -> re.Pattern[str]:
    try:
        return re.compile(_converted(value, str))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"must be a regular expression ({error})") from None


def _anything(value: Any) -> Any:
    if value is None:
        raise Unset
    return value


_TYPES: dict[Any, ValueType] = {
    Any: ValueType("any value", _anything),
    FieldName: ValueType("a field name", _word),
    Word: ValueType("text", _word),
    Path: ValueType("a path", _word),
    Source: ValueType("Python code", lambda value: _converted(value or 0, str)),
    Count: ValueType("a whole number", _count),
    Size: ValueType("a size", _size),
    Duration: ValueType("a length of time", _duration),
    int | Decimal: ValueType("a number", _number),
    tuple[FieldName, ...]: ValueType("a list of field names", _names),
    tuple[Word, ...]: ValueType("a list of field names", _names),
    re.Pattern[str]: ValueType("a regular expression", _pattern),
}
_LABELS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    Any: "values",
}


def _label(annotation: Any) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return "one of " + ", ".join(f'"{part}"' for part in parts)
    if origin in (Union, UnionType):
        return " or ".join(_label(part) for part in parts if part is not NoneType)
    if origin is list:
        return f"a list of {_label(parts[0])}"
    if origin is dict:
        return f"a map from names to {_label(parts[1])}"
    return _LABELS[annotation]


def value_type(annotation: Any) -> ValueType:
    return _TYPES.get(annotation) or ValueType(
        _label(annotation), lambda value: _converted(value, annotation)
    )


def choice(options: list[Any]) -> ValueType:
    """One of a plugin's `options`, which is passed on as the pipeline wrote it."""
    label = "one of " + ", ".join(f'"{option}"' for option in options)

    def read(value: Any) -> Any:
        if value in options or str(value) in map(str, options):
            return value
        raise Unset if value is None or value == "" else ValueError(f"must be {label}")

    return ValueType(label, read)
