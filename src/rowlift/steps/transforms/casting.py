"""Changing a value's type on request. A schema step is the stricter way to type a file."""

from datetime import date, time
from math import isinf
from typing import Annotated, Any, Literal, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import Default
from rowlift.io.formats.json.codec import dumps
from rowlift.model.errors import Invalid
from rowlift.model.spelling.numbers import EXACT_FLOATS
from rowlift.model.types import NUMBERS, Row
from rowlift.steps.transforms.common import wrong_type
from rowlift.steps.transforms.conditions import truth_of


def _text_of(value: Any) -> str:
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (list, dict, bytes)):
        return dumps(value).decode().strip('"')
    return str(value)


def _whole(value: Any) -> int:
    number = int(value)
    if isinstance(value, float) and abs(value) > EXACT_FLOATS:
        raise Invalid.because(
            "lossy", "the value is a float too large to have kept its last digits"
        )
    return number


def _float(value: Any) -> float:
    nearest = float(value)
    if abs(nearest) >= EXACT_FLOATS and not isinstance(value, float):
        text = str(value).strip().lstrip("+-")
        if isinf(nearest) and text[0] not in "iI":
            raise Invalid.because("lossy", "the value is out of the range of a double")
        if text.isdecimal() and int(text) != int(abs(nearest)):
            raise Invalid.because("lossy", "the value has more digits than a double holds")
    return nearest


class Cast(TypedDict):
    toDataType: Annotated[
        Literal["string", "int", "long", "float", "double", "boolean"],
        "`int` and `long` are the same, as are `float` and `double`.",
        Default("string"),
    ]


def cast_data_type(value: Any, row: Row, config: Cast) -> Any:
    """Convert to another type. Null stays null.

    A fraction is cut towards zero to make a whole number. Lists and records become JSON text.
    A whole number too long for a float to hold is rejected, on its way to or from a float.
    The booleans are 1, true, t, yes, y and on, and 0, false, f, no, n and off, in any case.
    """
    kind = config["toDataType"]
    if value is None:
        return None
    if kind == "string":
        return _text_of(value)
    if kind == "boolean":
        truth = truth_of(value)
        if truth is None:
            raise Invalid.because("type", "the value is neither true nor false")
        return truth
    if not isinstance(value, str) and not isinstance(value, NUMBERS):
        raise wrong_type(value, "a number or text")
    try:
        return _whole(value) if kind in ("int", "long") else _float(value)
    except (ValueError, OverflowError):
        raise Invalid.because("type", f"the value cannot be read as {kind}") from None


ENTRIES = [
    declare(
        "cast-data-type",
        "field",
        cast_data_type,
        Example("Text to a whole number", "42", {"toDataType": "int"}, 42),
        Example("A fraction is cut", -1.9, {"toDataType": "long"}, -1),
        Example("Text is never cut", "1.5", {"toDataType": "int"}, Rejected("type")),
        Example("Text to a fraction", "0.5", {"toDataType": "double"}, 0.5),
        Example("A word to a boolean", "Yes", {"toDataType": "boolean"}, True),
        Example("An unknown word", "maybe", {"toDataType": "boolean"}, Rejected("type")),
        Example("A number to text", 7, gives="7"),
    )
]
