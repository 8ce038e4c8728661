"""A field combined with another field of the same record."""

import re
from decimal import Decimal
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import IDLE
from rowlift.catalog.values import FieldName
from rowlift.model.rows import snapshot
from rowlift.model.types import NUMBERS, Row
from rowlift.steps.transforms.arithmetic import remainder
from rowlift.steps.transforms.common import field_of, only_null, wrong_type

_NUMERAL = re.compile(r" *[-+]?[0-9.,]+ *")


class Other(TypedDict):
    fieldName: Annotated[FieldName, "The other field. A record without it is rejected.", IDLE]


def _number(value: Any, partner: Any) -> Any:
    """Check a number. Beside a decimal, a float becomes the decimal that it prints as."""
    if not isinstance(value, NUMBERS):
        raise wrong_type(value, "a number")
    if isinstance(value, float) and isinstance(partner, Decimal):
        return Decimal(str(value))
    return value


def add_field(value: Any, row: Row, config: Other) -> Any:
    """Add another field. Null on either side gives null.

    Two lists are joined, and so are two texts, unless both look like numbers that lack a schema.
    """
    other = field_of(row, config["fieldName"])
    if value is None or other is None:
        return None
    if isinstance(value, list) and isinstance(other, list):
        return value + snapshot(other)
    if isinstance(value, str) and isinstance(other, str):
        if _NUMERAL.fullmatch(value) and _NUMERAL.fullmatch(other):
            raise wrong_type(value, "a number")
        return value + other
    return _number(value, other) + _number(other, value)


def subtract_field(value: Any, row: Row, config: Other) -> Any:
    """Subtract another field. Null on either side gives null."""
    other = field_of(row, config["fieldName"])
    if value is None or other is None:
        return None
    return _number(value, other) - _number(other, value)


def multiply_field(value: Any, row: Row, config: Other) -> Any:
    """Multiply by another field. Null on either side gives null."""
    other = field_of(row, config["fieldName"])
    if value is None or other is None:
        return None
    return _number(value, other) * _number(other, value)


def divide_field(value: Any, row: Row, config: Other) -> Any:
    """Divide by another field. Null on either side gives null, and zero rejects the record."""
    other = field_of(row, config["fieldName"])
    if value is None or other is None:
        return None
    return _number(value, other) / _number(other, value)


def modulo_field(value: Any, row: Row, config: Other) -> Any:
    """Take the remainder of division by another field. Null on either side gives null."""
    other = field_of(row, config["fieldName"])
    if value is None or other is None:
        return None
    return remainder(_number(value, other), _number(other, value))


def _text_in(row: Row, name: str) -> str:
    other = field_of(row, name)
    if isinstance(other, str):
        return other
    only_null(other, f'text in "{name}"')
    return ""


def append_field(value: Any, row: Row, config: Other) -> Any:
    """Put another field's text at the end, with no separator. A null there adds nothing."""
    if isinstance(value, str):
        return value + _text_in(row, config["fieldName"])
    return only_null(value, "text")


def prepend_field(value: Any, row: Row, config: Other) -> Any:
    """Put another field's text at the start, with no separator. A null there adds nothing."""
    if isinstance(value, str):
        return _text_in(row, config["fieldName"]) + value
    return only_null(value, "text")


def replace_field(value: Any, row: Row, config: Other) -> Any:
    """Take another field's value."""
    return snapshot(field_of(row, config["fieldName"]))


_B = {"fieldName": "b"}
ENTRIES = [
    declare(
        "add-field",
        "field",
        add_field,
        Example("Two numbers", 2, _B, 5, {"b": 3}),
        Example("Two texts", "ab", _B, "abcd", {"b": "cd"}),
        Example("Numbers that are still text", "2", _B, Rejected("type"), {"b": "3"}),
    ),
    declare(
        "subtract-field",
        "field",
        subtract_field,
        Example("Two decimals", Decimal("5.00"), _B, Decimal("4.25"), {"b": Decimal("0.75")}),
        Example("A null", 5, _B, None, {"b": None}),
    ),
    declare(
        "multiply-field",
        "field",
        multiply_field,
        Example("Price times quantity", Decimal("2.50"), _B, Decimal("7.50"), {"b": 3}),
        Example("Text is not repeated", "7", _B, Rejected("type"), {"b": 2}),
    ),
    declare("divide-field", "field", divide_field, Example("A share", 1, _B, 0.25, {"b": 4})),
    declare("modulo-field", "field", modulo_field, Example("What is left", 7, _B, 3, {"b": 4})),
    declare(
        "append-field",
        "field",
        append_field,
        Example("Two texts", "12", _B, "1234", {"b": "34"}),
        Example("Numbers are not summed", 12, _B, Rejected("type"), {"b": 34}),
    ),
    declare(
        "prepend-field",
        "field",
        prepend_field,
        Example("Two texts", "1234", _B, "DE1234", {"b": "DE"}),
        Example("A null", "1234", _B, "1234", {"b": None}),
    ),
    declare(
        "replace-field",
        "field",
        replace_field,
        Example("Copy a field", "old", _B, 7, {"b": 7}),
        Example("The other field is absent", "old", _B, Rejected("missing_field")),
    ),
]
