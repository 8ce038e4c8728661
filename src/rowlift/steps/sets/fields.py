"""The fields that a step over many records names."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from rowlift.model.errors import Invalid
from rowlift.model.functions import MESSAGE_FIELDS
from rowlift.model.paths import split_path
from rowlift.model.sets import Field, SetStep
from rowlift.model.types import NUMBERS, Row, Type
from rowlift.steps.keys import reader_of
from rowlift.steps.sets.keys import NUMBER, TEXT

_KINDS: list[tuple[Any, str]] = [
    (str, TEXT),
    (NUMBERS, NUMBER),
    (datetime, "date-times"),
    (date, "dates"),
]


def field_reader(name: str) -> Callable[[Row], Any]:
    """A function that reads a field, as null if it is absent. It raises Invalid."""
    read = reader_of(name)

    def or_null(row: Row) -> Any:
        try:
            return read(row)
        except Invalid as invalid:
            if invalid.problems[0].code != "missing_field":
                raise
        return None

    return or_null


def type_of_field(types: dict[str, Type], name: str) -> Type | None:
    """The type that an input or a schema declares for a key or a path."""
    if name in types:
        return types[name]
    found: Type | None = Type("record", fields=tuple(types.items()))
    for key in split_path(name):
        found = dict(found.fields).get(key) if found and key else None
    return found


def is_typed_text(types: dict[str, Type], name: str) -> bool:
    declared = type_of_field(types, name)
    return declared.kind in ("string", "char") if declared else name in MESSAGE_FIELDS


def kind_of_class(cls: type) -> str | None:
    """In words, what the values of this class can equal. None if that is not known."""
    return next((kind for base, kind in _KINDS if issubclass(cls, base)), None)


def refuse_numerals(step: SetStep, field: Field, texts: int, numerals: int) -> None:
    """Raise if a field of untyped text is to be ordered, and half its values are numbers."""
    if numerals and 2 * numerals >= texts:
        cause = f'"{field.name}" is text that holds numbers, so "10" would come before "9"'
        fix = "give it a number type in a schema step before this one, or the type string"
        raise step.error(cause, fix, field.place)
