"""Changing a value's type on request. A schema step is the stricter way to type a file."""

from datetime import date, time
from typing import Annotated, Any, Literal, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import Default
from rowlift.io.formats.json.codec import dumps
from rowlift.model.errors import Invalid
from rowlift.model.types import NUMBERS, Row
from rowlift.steps.transforms.common import wrong_type
from rowlift.steps.transforms.conditions import truth_of


def _text_of(value: Any) -> str:
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (list, dict, bytes)):
        return dumps(value).decode().strip('"')
    return str(value)


class Cast(TypedDict):
    toDataType: Annotated[
        Literal["string", "int", "long", "float", "double", "boolean"],
        "`int` and `long` are the same, as are `float` and `double`.",
        Default("string"),
    ]


def cast_data_type(value: Any, row: Row, config: Cast) -> Any:
    """Convert to another type. Null stays null.

    A fraction is cut towards zero to make a whole number. Lists and records become JSON text.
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
        return int(value) if kind in ("int", "long") else float(value)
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
        Example("A word to a boolean", "Yes", {"toDataType": "boolean"}, True),
        Example("An unknown word", "maybe", {"toDataType": "boolean"}, Rejected("type")),
        Example("A number to text", 7, gives="7"),
    )
]
