"""What several built-ins share."""

from datetime import date, time
from typing import Any, Literal

from rowlift.catalog.values import ValueType, value_type
from rowlift.model.errors import Invalid
from rowlift.model.types import NUMBERS, Row

_NOUNS = (
    (type(None), "null"),
    (str, "text"),
    (bool, "a boolean"),
    (NUMBERS, "a number"),
    (date, "a date"),
    (time, "a time"),
    (list, "a list"),
    (dict, "a record"),
)


def wrong_type(value: Any, wanted: str) -> Invalid:
    found = next((noun for kind, noun in _NOUNS if isinstance(value, kind)), type(value).__name__)
    hint = "; give the field a type in a schema step" if isinstance(value, str) else ""
    return Invalid.because("type", f"expected {wanted}, found {found}{hint}")


def only_null(value: Any, wanted: str) -> Any:
    """Handle a value of the wrong type for a transform: null passes, and all else is rejected."""
    if value is None:
        return None
    raise wrong_type(value, wanted)


def absent(name: str) -> Invalid:
    return Invalid.because("missing_field", f'the record has no field "{name}"')


def field_of(row: Row, name: str) -> Any:
    if name in row:
        return row[name]
    raise absent(name)


def choice_with_null(*others: str) -> ValueType:
    """A choice of words, one of which is `null`, which YAML does not read as a word."""
    words = value_type(Literal[("null", *others)])
    return ValueType(words.label, lambda value: words.read("null" if value is None else value))
