"""The fields that a step over many records names."""

from __future__ import annotations

from collections.abc import Callable, Collection
from datetime import date, datetime
from typing import Any

from rowlift.model.errors import Invalid, nearest
from rowlift.model.functions import MESSAGE_FIELDS
from rowlift.model.paths import root_of, split_path
from rowlift.model.sets import Field, SetStep
from rowlift.model.types import NUMBERS, Row, Type
from rowlift.steps.keys import reader_of
from rowlift.steps.sets.keys import NUMBER, TEXT

_MOST_LISTED = 20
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


def name_fix(name: str, known: Collection[str]) -> str:
    """What to do about a name that is none of the `known` fields."""
    if close := nearest(name, known):
        return f'did you mean "{close}"?'
    # The keys within a field may be data that a later step conceals.
    outer = [it for it in known if root_of(it) == it or root_of(it) not in known]
    return f"use one of {', '.join(outer[:_MOST_LISTED])}" if outer else "check the name"


def refuse_offsets(step: SetStep, field: Field, offsets: Collection[str]) -> None:
    """Raise if a field of untyped text is to be ordered, and holds times with several offsets."""
    if len(offsets) > 1:
        cause = (
            f'"{field.name}" is text that holds times with different offsets,'
            " so a later time could come first"
        )
        fix = "give it the type datetime in a schema step before this one, or the type string"
        raise step.error(cause, fix, field.place)


def refuse_numerals(step: SetStep, field: Field, texts: int, numerals: int) -> None:
    """Raise if a field of untyped text is to be ordered, and half its values are numbers."""
    if numerals and 2 * numerals >= texts:
        cause = f'"{field.name}" is text that holds numbers, so "10" would come before "9"'
        fix = "give it a number type in a schema step before this one, or the type string"
        raise step.error(cause, fix, field.place)
